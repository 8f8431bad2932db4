"""Lowers a whole program: takes the caller's arrays in, and has the results written to new ones."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sampan.compiler.backends.engine import Options
from sampan.compiler.backends.native.lowering.blocks import lower_block
from sampan.compiler.backends.native.lowering.launches import Launches
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.overwriting import overwrite
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, dense_strides, product, times
from sampan.compiler.backends.native.running.machine import kind_of_array
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Output, Plan, PlanBuilder
from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime.symbolic import same

# A launch with less than this part of a graph's work adds little even when it is ten times as slow.
_NEGLIGIBLE = 20_000


def _taking(
    plan: PlanBuilder, register: int, position: int, tensor: Value | View, is_written: bool
) -> list[Any]:
    kind = kind_of_array(len(tensor.shape), tensor.dtype.itemsize, is_written)
    return ["array", register, plan.register(position), plan.register(kind)]


def _input(
    plan: PlanBuilder, position: int, value: Value, order: Sequence[int], is_written: bool
) -> View:
    """Take an array that has the axes of a value in an order."""
    register, sizes = plan.fresh(2), list(value.shape)
    plan.emit(*_taking(plan, register, position, value, is_written))
    binds = dict(value.binds)
    for axis, declared in enumerate(value.shape):
        place = plan.register(8 * order.index(axis))
        plan.emit("load.int64", size := plan.fresh(), register + 1, place)
        if axis in binds and not plan.knows(declared):
            plan.bind(declared, size)
        elif plan.knows(declared):
            plan.require_same(size, declared)
        else:
            sizes[axis] = plan.symbol_for(size)
    buffer = Buffer(None, register=register, borrowed=True)
    return View(buffer, value.dtype, tuple(sizes), dense_strides(tuple(sizes), order))


def _exclusive(g: Lowering, view: View, taken: set[Buffer]) -> tuple[View, Sequence[int]]:
    """Return a view that is all of a buffer which can be the caller's, and its axes' order."""
    order = view.order(g.plan) if g.any_layout and not view.is_dense else range(len(view.shape))
    view, buffer = view.permuted(order), view.buffer
    free = buffer in g.until and not buffer.moves and buffer not in taken
    fills = view.is_dense and same(buffer.size, times(product(view.shape), view.dtype.itemsize))
    view = view if free and fills else copied(g, view)
    taken.add(view.buffer)
    return view, order


def _inverse(order: Sequence[int]) -> list[int]:
    return [] if list(order) == sorted(order) else [order.index(n) for n in sorted(order)]


def _likely_work(plan: PlanBuilder, node: Node) -> int:
    if node.op.name not in ("conv", "matmul"):
        return 0
    each = node.inputs[1].shape[1:] if node.op.name == "conv" else node.inputs[0].shape[-1:]
    return math.prod(map(plan.likely, (*node.outputs[0].shape, *each)))


def lower(
    program: Program,
    options: Options,
    watch: Callable[..., None] | None = None,
    orders: Mapping[int, Sequence[int]] | None = None,
) -> tuple[Plan, dict[str, str]]:
    """Return the plan, and why it leaves some ops to NumPy. `watch` goes to `Launches`.

    The plan takes the inputs at the positions in `orders` with their axes in that order.
    """
    plan, taken = PlanBuilder(guesses=not options.cautious), set[Buffer]()
    plan.slight_work = sum(_likely_work(plan, node) for node in program.nodes) // _NEGLIGIBLE
    g = Lowering(plan, Launches(plan, watch), options.bfloat16, {})
    g.any_layout = options.any_layout
    layouts = [(orders or {}).get(n, range(len(x.shape))) for n, x in enumerate(program.inputs)]
    pairs = {j: i for j, i in options.overwrites if program.inputs[i].dtype.itemsize <= 8}
    written = set(pairs.values())
    inputs = [_input(plan, n, x, layouts[n], n in written) for n, x in enumerate(program.inputs)]
    counts = collections.Counter(program.outputs)
    g.overwritten = {
        program.outputs[j]: inputs[i] for j, i in pairs.items() if counts[program.outputs[j]] == 1
    }
    g.changing = {inputs[i].buffer for i in written}
    results = lower_block(g, program, inputs)
    views = [_exclusive(g, view, taken) for n, view in enumerate(results) if n not in pairs]
    g.launches.flush()
    for view, _ in views:
        plan.reserve(view.buffer)
    shapes = [list(map(plan.register, view.shape)) for view, _ in views]
    if pairs:
        overwrite(g, [(results[j], inputs[i]) for j, i in pairs.items()])
    outputs, ahead = [], list[int]()
    for position, (view, order) in enumerate(views):
        register = plan.fresh(2)
        outputs.append(Output(view.dtype.label, shapes[position], register, _inverse(order)))
        if all(type(size) is int for size in view.shape):
            taking = _taking(plan, register, len(inputs) + len(ahead), view, True)
            plan.hand_over(view.buffer, taking, register)
            ahead.append(position)
        else:
            plan.hand_over(view.buffer, ["python", ~position], register)
    types = [(value.dtype.label, len(value.shape)) for value in program.inputs]
    overwritten = [(j, i, _inverse(layouts[i])) for j, i in sorted(pairs.items())]
    return plan.finish(types, outputs, ahead)._replace(overwritten=overwritten), g.fallbacks
