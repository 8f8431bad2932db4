"""Captures a function of ops for an eager call, and compiles it for the native engine."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.executable import prepared
from sampan.compiler.backends.native.borrowing import Borrowing, compile_borrowing
from sampan.compiler.collector import collector_paused
from sampan.compiler.ir import Builder, Program
from sampan.runtime import ops, symbolic
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.fusion import Call
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.interruptions import is_interruption, shielded
from sampan.runtime.op import Shape, TensorType
from sampan.runtime.overwriting import overwritten
from sampan.runtime.tape import Missing
from sampan.runtime.tensor import Tensor, payload, wrap


class _Plan:
    """Makes the calls of one program."""

    def __init__(self, read: list[int], sizes: list[int], sources: list[int | None]) -> None:
        # The positions of the operands and of the sizes that the program takes.
        self.read, self.sizes = read, sizes
        # For each result: None, an operand's position, or the complement of an output's.
        self.sources = sources
        self.compiled: Borrowing | None = None

    def bound(self, operands: Sequence[Any], sizes: Sequence[int]) -> Call:
        """Return the call for operands like these, in which the open sizes are `sizes`."""
        if self.compiled is None:
            return lambda operands: self.sources
        inputs: list[Any] = [*self.read, *(np.array(sizes[position]) for position in self.sizes)]
        return self.compiled.bound(operands, inputs, self.sources)


class _Builder(Builder):
    def locate(self) -> None:
        """A plan serves calls from any line, and must not keep the first one's code alive."""


@shielded
@collector_paused()
def plan_for(
    function: Callable[..., Any],
    settings: tuple[Any, ...],
    operands: Sequence[Any],
    attrs: Mapping[str, Any],
    shapes: Sequence[Shape] | None = None,
    opened: Mapping[str, Shape] | None = None,
    sizes: Sequence[int] = (),
) -> _Plan | None:
    """Return None where NumPy has to compute some part, or has an error to raise.

    In `shapes` and the `opened` attributes, `~n` is an open size that is now `sizes[n]`.
    """
    unknowns = [symbolic.open_size(size) for size in sizes]
    for unknown in unknowns:
        unknown.low = 2

    def spelled(shape: Shape) -> Shape:
        return tuple(unknowns[~size] if size < 0 else size for size in shape)

    attrs = {**attrs, **{name: spelled(shape) for name, shape in (opened or {}).items()}}
    shapes = list(map(spelled, shapes or [x.shape for x in operands]))
    call = functools.partial(function, *settings, **attrs)
    overwrites = function is overwritten
    try:
        plan, program = _captured(call, operands, shapes, unknowns, overwrites)
    except Exception as error:
        if is_interruption(error):
            raise
        return None
    if not program.outputs:
        return plan
    # Views cost nothing where they are taken eagerly.
    if all(node.op.restore for node in program.nodes):
        return None
    plan.compiled = compile_borrowing(
        prepared(program, "native"), len(program.outputs) * overwrites
    )
    return plan if plan.compiled else None


def _captured(
    call: Callable[..., Any],
    operands: Sequence[Any],
    shapes: list[Shape],
    unknowns: list[Any],
    overwrites: bool,
) -> tuple[_Plan, Program]:
    read = [position for position, x in enumerate(operands) if type(x) is np.ndarray]
    with _Builder() as builder, no_grad():
        tensors = [
            builder.add_input(TensorType(shape, DTYPES[x.dtype]))
            if position in read
            else wrap(Missing(shape, x.dtype, LookupError))
            for position, (x, shape) in enumerate(zip(operands, shapes, strict=True))
        ]
        inputs = dict(zip(builder.top.inputs, read, strict=True))
        bound = {unknown.serial for value in inputs for _, unknown in value.binds}
        sizes = [n for n, unknown in enumerate(unknowns) if unknown.serial not in bound]
        for position in sizes:
            builder.add_scalar_input(unknowns[position])
        results, outputs, sources = call(*tensors), list[Tensor](), list[int | None]()
        for result in [results] if isinstance(results, Tensor) else results:
            if overwrites:
                outputs.append(ops.copy(result) if payload(result) in inputs else result)
            elif result is None or payload(result) in inputs:
                sources.append(None if result is None else inputs[payload(result)])
            else:
                sources.append(~len(outputs))
                outputs.append(result)
        if builder.lifted:
            raise LookupError("the function reads a tensor that is not among its operands")
        return _Plan(read, sizes, sources), builder.finish(outputs)
