"""Applies a program's ops again: eagerly that runs it, and under capture it copies it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sampan.compiler.ir.markers import CHECK, DETACH, ITEM
from sampan.compiler.ir.program import Node, Program, Value, map_scalars
from sampan.runtime import ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Op
from sampan.runtime.tensor import Tensor


class Block(NamedTuple):
    """A nested program, with what the symbols around it stand for now."""

    program: Program
    scalars: Mapping[int, Any]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        return replay(self.program, inputs, self.scalars)


def _check(condition: Tensor, error: type[Exception], message: str) -> list[Tensor]:
    symbolic.require(ops.item(condition), error(message))
    return []


# Ops that are replayed by a function of their own, which gets a Block for each nested program.
REPLAYERS: dict[Op, Callable[..., list[Tensor]]] = {
    CHECK: _check,
    ITEM: lambda x: [x.detach()],
    DETACH: lambda x: [x.detach() if context.recorder is None else apply(DETACH, x)],
}


def replay(
    program: Program,
    inputs: Sequence[Tensor],
    scalars: Mapping[int, Any] | None = None,
    watch: Callable[[Node, Sequence[Value], Sequence[Tensor]], None] | None = None,
) -> list[Tensor]:
    """Return the outputs of `program`. They may be, or share memory with, its inputs.

    `watch` is shown each node with its inputs before it runs, and with its outputs afterwards.
    """
    bound = dict(scalars or {})
    tensors: dict[Value, Tensor] = {}
    computed: dict[int, Any] = {}

    def define(values: Sequence[Value], results: Sequence[Tensor]) -> None:
        for value, tensor in zip(values, results, strict=True):
            tensors[value] = tensor
            for axis, unknown in value.binds:
                bound[unknown.serial] = ops.item(tensor) if axis is None else tensor.dims[axis]

    define(program.inputs, inputs)
    for node in program.nodes:
        operands = [tensors[value] for value in node.inputs]
        if watch:
            watch(node, node.inputs, operands)
        attrs = map_scalars(node.attrs, lambda scalar: symbolic.substitute(scalar, bound, computed))
        if node.op in REPLAYERS:
            for name, attr in attrs.items():
                attrs[name] = Block(attr, bound) if isinstance(attr, Program) else attr
            define(node.outputs, REPLAYERS[node.op](*operands, **attrs))
        else:
            results = apply(node.op, *operands, **attrs)
            define(node.outputs, results if node.op.multiple else [results])
        if watch:
            watch(node, node.outputs, [tensors[value] for value in node.outputs])
    return [tensors[value] for value in program.outputs]
