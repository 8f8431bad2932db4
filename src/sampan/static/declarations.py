"""Variables that live in a scope: how they get their first values, and where they are found.

A variable is a real tensor, so that layers and optimizers can hold it. The first scope that it is
started in takes that very tensor, and any other gets a tensor of its own under the same name.
A tensor that was made in eager mode has no declaration, and is the same in every scope.

All of this runs eagerly.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from sampan.framework import random
from sampan.runtime import mutation
from sampan.runtime.anatomy import version_of
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor, type_of
from sampan.static.scope import DEFAULT, Scope

# By the id of the tensor, which its declaration keeps alive.
_DECLARED: weakref.WeakValueDictionary[int, Declaration] = weakref.WeakValueDictionary()


class Declaration:
    """A variable, and what makes its first values. Without `make`, they have to be loaded."""

    def __init__(self, tensor: Tensor, make: Callable[[], Tensor] | None) -> None:
        self.tensor, self.name, self.type, self._make = tensor, tensor.name, type_of(tensor), make
        self._version = version_of(tensor)
        # Whether it has been started, and whether a scope has taken the tensor.
        self._started = self._placed = make is None
        # For a learning rate: gives the number, and whether that comes from a schedule.
        self.follows: Callable[[], tuple[float, bool]] | None = None
        self.first: float | None = None
        _DECLARED[id(tensor)] = self

    def start(self, scope: Scope, drawn: bool) -> None:
        """Give it first values. With `drawn`, those that it was made with will do."""
        assert self._make is not None
        slot = scope.var(self.name)
        if self._started or (self._placed and slot.tensor is not self.tensor):
            slot.set(self._make())
        else:
            # What a layer has set on its new parameter counts as that parameter's first values.
            if not drawn and version_of(self.tensor) == self._version:
                with no_grad():
                    mutation.write(self.tensor, self._make())
            slot.tensor, self._placed = self.tensor, True
        slot.followed, self._started = None, True

    def find(self, scope: Scope) -> Tensor:
        """Return its tensor in a scope. The default one takes a variable that was never started."""
        held = scope._tensor(self.name)
        if held is not None and type_of(held).same(self.type):
            return held
        if scope is DEFAULT and not self._placed:
            scope.var(self.name).tensor, self._placed = self.tensor, True
            return self.tensor
        if held is None:
            hint = "run the startup program in it, or load the values into it"
            raise RuntimeError(f"the variable {self.name!r} has no value in this scope; {hint}")
        found = f"the scope has a {type_of(held)} under that name"
        raise ValueError(f"the variable {self.name!r} is a {self.type}, but {found}")

    def read(self, scope: Scope) -> Tensor:
        """Like `find`, but a variable that no scope has yet gives the values it was made with."""
        return self.find(scope) if self._placed or self._is_in(scope) else self.tensor

    def write(self, scope: Scope, value: Tensor) -> None:
        """Set it in a scope, to a tensor of its type."""
        if not self._placed:
            self.tensor.set_value(value)
        if self._placed or scope is not DEFAULT or self._is_in(scope):
            scope._slot(self.name).set(value)
        else:
            self.find(scope)

    def follow(self, scope: Scope) -> None:
        """Bring a learning rate up to date. One that was loaded lasts until `set_lr`."""
        assert self.follows is not None
        (rate, scheduled), held, slot = self.follows(), self.find(scope), scope._slot(self.name)
        if scheduled or rate != (self.first if slot.followed is None else slot.followed):
            mutation.assign(held, rate)
            slot.followed = rate

    def _is_in(self, scope: Scope) -> bool:
        held = scope._tensor(self.name)
        return held is not None and type_of(held).same(self.type)


def declaration_of(tensor: Any) -> Declaration | None:
    """Return the declaration of a tensor, if it has one."""
    return _DECLARED.get(id(tensor))


class Startup:
    """The variables that a startup program gives values to."""

    def __init__(self) -> None:
        self.declarations: dict[str, Declaration] = {}
        self._generator: list[Any] = []

    def add(self, declaration: Declaration) -> None:
        """Take a variable that has just been made. Of several of one name, the first counts."""
        earlier = self.declarations.get(declaration.name)
        if earlier is None or not earlier.type.same(declaration.type):
            self.declarations[declaration.name] = declaration
        self._generator = _generator_state()

    def run(self, scope: Scope, seed: int = 0, only_missing: bool = False) -> None:
        """Give the variables their first values in a scope."""
        wanted = [d for d in self.declarations.values() if not (only_missing and d._is_in(scope))]
        if not wanted:
            return
        state = random.get_rng_state()
        if seed:
            random.seed(seed)
        # If nothing was drawn or seeded since they were made, it is as if they were drawn now.
        drawn = self._generator == _generator_state()
        for declaration in wanted:
            declaration.start(scope, drawn)
        if seed:
            random.set_rng_state(state)


def _generator_state() -> list[Any]:
    return [state.tolist() for state in random.get_rng_state()]
