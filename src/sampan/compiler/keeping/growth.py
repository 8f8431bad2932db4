"""Finds the values of a loop that are too large to keep from every turn."""

import math
from collections.abc import Iterator
from typing import Any

from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.program import Program, Value
from sampan.runtime import symbolic

# Sizes are tried with this for each symbol, and with parts of it for those that grow.
_TRIAL = 1 << 20
# A tensor of which the turns write parts may be kept whole if it is smaller than this.
_SMALL_BYTES = 4096


class Growth:
    """Judges the values of a program that holds one loop. A mistake costs only time or memory."""

    def __init__(self, root: Program) -> None:
        self._growing: set[int] = set()
        flows = list(_flows(root.nodes[-1].attrs["body"], root.nodes[-1].inputs[1:]))
        while found := {
            serial
            for serial, sizes in flows
            if serial not in self._growing and (sizes is None or any(map(self._exceeds, sizes)))
        }:
            self._growing |= found
        writes = (node for node in root.walk() if node.op.name in ("index_update", "scatter"))
        self._written = [math.prod(x.outputs[0].shape) for x in writes if _is_state(x.inputs[0])]

    def is_large(self, value: Value) -> bool:
        """Whether it grows with the turns, or has the size of a tensor that they fill."""
        size = math.prod(value.shape)
        if (size * value.dtype.itemsize < _SMALL_BYTES) is True:
            return False
        return self._grows(size) or any(symbolic.same(size, n) for n in self._written)

    def _grows(self, size: Any) -> bool:
        return bool(self._tried(size, _TRIAL // 4) != self._tried(size, _TRIAL // 2))

    def _exceeds(self, size: Any) -> bool:
        return self._grows(size) or self._tried(size, _TRIAL) > _TRIAL

    def _tried(self, size: Any, grown: int) -> Any:
        numbers = {
            unknown.serial: unknown.kind(grown if unknown.serial in self._growing else _TRIAL)
            for unknown in symbolic.symbols_in(size)
        }
        try:
            return symbolic.substitute(size, numbers)
        except (ArithmeticError, ValueError):
            return math.nan


def _is_state(value: Value) -> bool:
    while value.node and value.node.inputs and not value.node.blocks:
        if value.node.op.name not in ("copy", "detach", "redirect", "reshape", "transpose"):
            return False
        value = value.node.inputs[0]
    return value.node is None or bool(value.node.blocks)


def _flows(block: Program, initial: list[Value]) -> Iterator[tuple[int, list[Any] | None]]:
    """Yield each symbol of a block with the sizes that it follows from, or None for an element."""
    for value, first, following in zip(block.inputs, initial, block.outputs[1:]):
        for axis, unknown in value.binds:
            sizes = None if axis is None else [first.shape[axis], following.shape[axis]]
            yield unknown.serial, sizes
    for node in block.nodes:
        for inner in node.blocks:
            yield from _flows(inner, node.inputs[1:] if node.op is WHILE else [])
        for position, value in enumerate(node.outputs):
            for axis, unknown in value.binds:
                if axis is None:
                    yield unknown.serial, None
                elif node.op is IF:
                    yield unknown.serial, [x.outputs[position].shape[axis] for x in node.blocks]
                elif node.op is WHILE:
                    yield unknown.serial, [node.attrs["body"].inputs[position].shape[axis]]
                else:
                    yield unknown.serial, [size for x in node.inputs for size in x.shape]
