"""The state of one program while it is being built."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from sampan.compiler.ir.program import Node, Value
from sampan.runtime.context import context
from sampan.runtime.tensor import Tensor

if TYPE_CHECKING:
    from sampan.compiler.ir.builder import Builder


class Scope:
    """A program being built: the outermost one, or a block."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        # For each tensor of an enclosing scope that the block uses: that tensor, and its input.
        self.captured: dict[tuple[Any, ...], tuple[Tensor, Value]] = {}
        # All that the checks so far have required. No loop may start on a run that failed one.
        self.checked: Any = True
        self.reusable: dict[tuple[Any, ...], Value] = {}
        # The 0-D value that each symbol made by `item` was read from, by serial number.
        self.elements: dict[int, Value] = {}

    def encloses(self, other: Scope | None) -> bool:
        """Whether `other` is this scope or lies inside it."""
        while other is not None and other is not self:
            other = other.parent
        return other is self


def active_builder() -> Builder:
    """Return the builder that is recording."""
    return cast("Builder", context.recorder)
