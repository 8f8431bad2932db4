"""The tape: a Step for each op whose result needs a gradient, with what its rule will read."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from sampan.runtime.op import Op, Shape
from sampan.runtime.storage import Storage

# Where a tensor's gradient goes: result `index` of a Step, or (leaf tensor, LEAF).
Edge = tuple[Any, int]
LEAF = -1
# The shape and dtype of a tensor; and its storage, view and version if its elements are kept.
# Where hooks keep them, there is no storage, and a `Packed` in the place of the view.
Saved = tuple[Shape, Any, Storage | None, Any, int]

_serials = itertools.count()


class Step:
    """One taped op. Later steps have higher serial numbers, which orders the backward pass."""

    __slots__ = (
        "attrs",
        "hooks",
        "inputs",
        "op",
        "outputs",
        "parents",
        "serial",
        "spent",
        "values",
    )

    def __init__(
        self,
        op: Op,
        attrs: dict[str, Any],
        parents: list[Edge | None],
        inputs: list[Saved],
        outputs: list[Saved],
    ) -> None:
        self.op, self.attrs, self.parents = op, attrs, parents
        self.inputs, self.outputs = inputs, outputs
        self.serial = next(_serials)
        # A backward pass that does not retain the graph has been through.
        self.spent = False
        # For each result, the user's hooks on its gradient.
        self.hooks: dict[int, dict[int, Callable[[Any], Any]]] | None = None
        # Under capture, the graph values of the results.
        self.values: list[Any] | None = None

    def release(self) -> None:
        """Drop the saved elements, keeping their types."""
        self.inputs, self.outputs = _types(self.inputs), _types(self.outputs)


def _types(tensors: list[Saved]) -> list[Saved]:
    types: list[Saved] = []
    for saved in tensors:
        types.append((saved[0], saved[1], None, None, 0))
    return types


class Missing:
    """Takes the place of elements that cannot be read, and says why when something tries."""

    def __init__(self, shape: Shape, dtype: Any, error: Callable[[], Exception]) -> None:
        self.shape, self.dtype, self.error = shape, dtype, error

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.error()

    __getitem__ = __array__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else self.error()
