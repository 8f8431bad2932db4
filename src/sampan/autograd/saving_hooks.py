"""A say in how tensors are kept for the backward pass."""

from collections.abc import Callable
from typing import Any

from sampan.runtime.context import context, eager_only
from sampan.runtime.tensor import Tensor


class saved_tensors_hooks:
    """Within the block, a tensor that a gradient will need is kept as `pack_hook(tensor)`.

    The backward pass gives that to `unpack_hook`, which returns the tensor.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        eager_only("saved_tensors_hooks")
        self._outer.append(context.saving_hooks)
        context.saving_hooks = self.pack_hook, self.unpack_hook

    def __exit__(self, *args: object) -> None:
        context.saving_hooks = self._outer.pop()
