"""Scopes, which hold the values that programs share by name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.runtime import mutation, ops
from sampan.runtime.dtypes import DType
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.place import check_device
from sampan.runtime.tensor import Tensor, type_of


class Slot:
    """What a scope has under one name. It stands for Paddle's variable and for its tensor."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tensor: Tensor | None = None
        # For a learning rate, the number that its optimizer last put here.
        self.followed: float | None = None

    def get_tensor(self) -> Slot:
        """Return what `np.array` reads and `set` writes."""
        return self

    def set(self, array: Any, place: Any = None) -> None:
        """Hold a copy of an array or a tensor, of any shape and dtype."""
        check_device(place)
        with eagerly(), no_grad():
            value = ops.as_tensor(np.asarray(array) if isinstance(array, Slot) else array)
            if self.tensor is not None and type_of(self.tensor).same(type_of(value)):
                mutation.write(self.tensor, value)
            else:
                self.tensor = ops.copy(value)
                self.tensor.name = self.name

    def shape(self) -> list[int]:
        """Return the size of each axis."""
        with eagerly():
            return [0] if self.tensor is None else list(self.tensor.dims)

    def _dtype(self) -> DType | None:
        with eagerly():
            return None if self.tensor is None else self.tensor.dtype

    def _is_initialized(self) -> bool:
        return self.tensor is not None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        with eagerly():
            return np.array(
                np.zeros(0, "f4") if self.tensor is None else self.tensor.numpy(), dtype
            )


class Scope:
    """Parameters and other lasting variables by name. A child also sees those of its parent."""

    def __init__(self) -> None:
        self._slots: dict[str, Slot] = {}
        self._parent: Scope | None = None

    def var(self, name: str) -> Slot:
        """Return this scope's own variable of a name, which starts empty."""
        return self._slots.setdefault(name, Slot(name))

    def find_var(self, name: str) -> Slot | None:
        """Return the variable of a name, here or in a scope above, or None."""
        found = self._slots.get(name)
        return self._parent.find_var(name) if found is None and self._parent else found

    def new_scope(self) -> Scope:
        """Return a child."""
        child = Scope()
        child._parent = self
        return child

    def local_var_names(self) -> list[str]:
        """Return the names of this scope's own variables."""
        return list(self._slots)

    def erase(self, names: Iterable[str]) -> None:
        """Drop those of this scope's own variables."""
        for name in names:
            self._slots.pop(name, None)

    def _tensor(self, name: str) -> Tensor | None:
        slot = self.find_var(name)
        return None if slot is None else slot.tensor

    def _slot(self, name: str) -> Slot:
        return self.find_var(name) or self.var(name)


DEFAULT = Scope()


class _Current:
    scope = DEFAULT


def global_scope() -> Scope:
    """Return the scope that programs use unless they are given another."""
    return _Current.scope


def chosen(scope: Any) -> Scope:
    """Return the scope that an argument stands for."""
    if not isinstance(scope, Scope | None):
        raise TypeError(f"expected a Scope, but got a {type(scope).__name__}")
    return scope or global_scope()


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope inside the block."""
    before, _Current.scope = _Current.scope, chosen(scope)
    try:
        yield
    finally:
        _Current.scope = before
