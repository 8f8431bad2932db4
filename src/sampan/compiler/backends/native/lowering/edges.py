"""Lowers a whole program: takes the caller's arrays in, and has the results written to new ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.compiler.backends.native.lowering.blocks import lower_block
from sampan.compiler.backends.native.lowering.launches import Launches
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, dense_strides, product, times
from sampan.compiler.backends.native.running.machine import kind_of_array
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Output, Plan, PlanBuilder
from sampan.compiler.ir.program import Program, Value
from sampan.runtime.symbolic import same


def _taking(plan: PlanBuilder, register: int, position: int, tensor: Value | View) -> list[Any]:
    kind = kind_of_array(len(tensor.shape), tensor.dtype.itemsize)
    return ["array", register, plan.register(position), plan.register(kind)]


def _input(plan: PlanBuilder, position: int, value: Value) -> View:
    register, sizes = plan.fresh(2), []
    plan.emit(*_taking(plan, register, position, value))
    binds = dict(value.binds)
    for axis, declared in enumerate(value.shape):
        plan.emit("load.int64", size := plan.fresh(), register + 1, plan.register(8 * axis))
        if axis in binds and not plan.knows(declared):
            plan.bind(declared, size)
        elif plan.knows(declared):
            plan.require_same(size, declared)
        else:
            declared = plan.symbol_for(size)
        sizes.append(declared)
    buffer = Buffer(None, register=register, borrowed=True)
    return View(buffer, value.dtype, tuple(sizes), dense_strides(tuple(sizes)))


def _exclusive(g: Lowering, view: View, taken: set[Buffer]) -> View:
    """Return a view that is all of a buffer which can be the caller's: this one, or a copy."""
    buffer, size = view.buffer, times(product(view.shape), view.dtype.itemsize)
    free = buffer in g.until and not buffer.moves and buffer not in taken
    view = view if free and view.is_dense and same(buffer.size, size) else copied(g, view)
    taken.add(view.buffer)
    return view


def lower(
    program: Program, bfloat16: bool = False, watch: Callable[..., None] | None = None
) -> tuple[Plan, dict[str, str]]:
    """Return the plan, and why it leaves some ops to NumPy. `watch` goes to `Launches`."""
    plan, taken = PlanBuilder(), set[Buffer]()
    g = Lowering(plan, Launches(plan, watch), bfloat16, {})
    inputs = [_input(plan, position, value) for position, value in enumerate(program.inputs)]
    views = [_exclusive(g, view, taken) for view in lower_block(g, program, inputs)]
    g.launches.flush()
    outputs, ahead = [], list[int]()
    for position, view in enumerate(views):
        plan.reserve(view.buffer)
        register = plan.fresh(2)
        outputs.append(Output(view.dtype.label, list(map(plan.register, view.shape)), register))
        if all(type(size) is int for size in view.shape):
            taking = _taking(plan, register, len(inputs) + len(ahead), view)
            plan.hand_over(view.buffer, taking, register)
            ahead.append(position)
        else:
            plan.hand_over(view.buffer, ["python", ~position], register)
    types = [(value.dtype.label, len(value.shape)) for value in program.inputs]
    return plan.finish(types, outputs, ahead), g.fallbacks
