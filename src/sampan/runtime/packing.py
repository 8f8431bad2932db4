"""Tensors that the user's hooks keep for the backward pass, in a form of their choice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from sampan.runtime.context import context, eager_only
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Shape, show_shape


class Shaped(Protocol):
    """What this module knows of a tensor."""

    @property
    def dims(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


T = TypeVar("T", bound=Shaped)


def _untracked(hook: Callable[[Any], Any], value: Any) -> Any:
    """Call a hook, whose own ops are neither taped nor packed."""
    outer = context.saving_hooks, context.grad_enabled
    context.saving_hooks, context.grad_enabled = None, False
    try:
        return hook(value)
    finally:
        context.saving_hooks, context.grad_enabled = outer


class Packed(Generic[T]):
    """What the present `saving_hooks` made of a tensor."""

    def __init__(self, tensor: T) -> None:
        assert context.saving_hooks is not None
        pack, self.unpack = context.saving_hooks
        self.dims, self.dtype = tensor.dims, tensor.dtype
        self.content = _untracked(pack, tensor)
        self.version = self._content_version()

    def _content_version(self) -> int:
        # A hook may keep the tensor itself, which later code can overwrite.
        return self.content._storage.version if hasattr(self.content, "_storage") else 0

    def tensor(self) -> T:
        """Return the tensor, without a history."""
        eager_only("unpacking a tensor of saved_tensors_hooks")
        if self._content_version() != self.version:
            raise RuntimeError("a tensor that pack_hook kept was overwritten in place since")
        found = _untracked(self.unpack, self.content)
        if not hasattr(found, "_storage") or found.dims != self.dims:
            given = show_shape(found.dims) if hasattr(found, "dims") else type(found).__name__
            expected = f"a tensor of shape {show_shape(self.dims)}"
            raise ValueError(f"unpack_hook must return {expected}, but returned a {given}")
        return found.detach().astype(self.dtype)  # type: ignore[no-any-return]
