"""Lowers a block, step by step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from sampan.compiler.backends.native.kernels.formulas import REDUCTIONS, ROWS
from sampan.compiler.backends.native.lowering.expressions import GATHERS, expression_of
from sampan.compiler.backends.native.lowering.fusion import Group, Role, fuse
from sampan.compiler.backends.native.lowering.maps import best_order, copied, elementwise_work
from sampan.compiler.backends.native.lowering.numbers import computed_in_registers, element
from sampan.compiler.backends.native.lowering.on_numpy import call_numpy
from sampan.compiler.backends.native.lowering.overwriting import defer
from sampan.compiler.backends.native.lowering.reductions import reduce
from sampan.compiler.backends.native.lowering.state import RULES, Lowering, Tail, too_wide
from sampan.compiler.backends.native.lowering.views import View, element_of, product, stored_as
from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime.symbolic import same, same_shape

_VIEWS = ("reshape", "transpose", "index", "broadcast_to")
_WRITING = ("index_update", "scatter", "if", "while")
_LARGE = 1 << 12


def refusal(node: Node) -> str | None:
    """Give the reason why a node has to run on NumPy, if it has to."""
    name = node.op.name
    if name in RULES:
        return RULES[name].refuses(node)
    if name in GATHERS:
        return too_wide(node)
    if name not in ROWS and name not in REDUCTIONS and name != "cast":
        return "it has no kernel"
    odd = [x.dtype for x in (*node.inputs, *node.outputs) if element_of(x.dtype) is None]
    if name in ROWS and stored_as(node.inputs[-1].dtype).kind not in ROWS[name].kinds:
        odd.append(node.inputs[-1].dtype)
    return f"it has no kernel for {odd[0].label}" if odd else None


def _role(node: Node) -> Role:
    name = node.op.name
    if refusal(node):
        return None
    if name in RULES:
        return "head" if RULES[name].is_head else None
    return "gather" if name in GATHERS else "reduction" if name in REDUCTIONS else "elementwise"


def _define(g: Lowering, value: Value, view: View, until: float) -> None:
    """Give a value its view, and the symbols that it binds their registers."""
    for axis, unknown in value.binds:
        if not g.plan.knows(unknown):
            register = element(g, view) if axis is None else g.plan.register(view.shape[axis])
            g.plan.bind(unknown, register)
    g.views[value] = g.restated(view, value.shape)
    if view.buffer in g.until:
        g.until[view.buffer] = max(g.until[view.buffer], until)


def lower_block(
    g: Lowering, program: Program, inputs: Sequence[View], states: int = 0
) -> list[View]:
    """Emit a block, and return its outputs. Its first `states` inputs fill their buffers."""
    steps = fuse(program, _role, g.plan.guesses, g.overwritten.keys())
    nodes = [step.nodes if isinstance(step, Group) else [step] for step in steps]
    last: dict[Value, float] = {
        x: number for number, some in enumerate(nodes) for node in some for x in node.inputs
    }
    g.last_read = dict(last)
    last.update(dict.fromkeys(program.outputs, math.inf))
    outputs = set(program.outputs)
    g.in_order = set() if g.any_layout else outputs
    g.joins = {
        value: (node, number)
        for number, (node, *_) in reversed(list(enumerate(nodes)))
        if node.op.name == "concat" and node.attrs["axis"] > 0 and not refusal(node)
        for value in node.inputs
        if value not in outputs and node.inputs.count(value) == 1
    }
    for value, view in zip(program.inputs, inputs, strict=True):
        _define(g, value, view, last.get(value, -1))
    g.lengths = {
        x.buffer: product(g.views[value].shape) for value, x in zip(program.inputs[:states], inputs)
    }
    for g.now, step in enumerate(steps):
        g.nodes = nodes[g.now]
        if isinstance(step, Group):
            _lower_group(g, step)
            results = {value: g.views[value] for value in step.results}
        else:
            if step.op.name in _WRITING:
                _move_parts_out(g, step, last)
            results = dict(zip(step.outputs, _lower_node(g, step), strict=True))
        for value, view in results.items():
            _define(g, value, view, last.get(value, -1))
    g.now, g.nodes = len(steps), []
    return [g.views[value] for value in program.outputs]


def _move_parts_out(g: Lowering, node: Node, last: Mapping[Value, float]) -> None:
    """Copy the rows of a loop's state that are read later, so that a node can write to that."""
    for whole in [g.views[value] for value in node.inputs]:
        buffer = whole.buffer
        if not buffer.moves or buffer not in g.until or g.is_last_use(buffer) or g.deferred:
            continue
        later = {
            x: view
            for x, view in g.views.items()
            if view.buffer is buffer and last.get(x, -1) > g.now
        }
        size = sum(g.plan.likely(product(view.shape)) for view in later.values())
        if 2 * size <= g.plan.likely(product(whole.shape)):
            for value, view in later.items():
                g.views[value] = copied(g, view)
                g.until[g.views[value].buffer] = last[value]
            g.until[buffer] = g.now


def _in_memory(g: Lowering, node: Node) -> list[View]:
    """Return a node's inputs. Only formulas can read a range that is in no memory."""
    views = (g.views[value] for value in node.inputs)
    return [copied(g, view) if view.buffer.counts else view for view in views]


def _without_transposing(g: Lowering, group: Group, order: Sequence[int]) -> None:
    """Copy the large operands that lie in another order, which is faster than reading across."""
    inner = [axis for axis in order if not same(group.shape[axis], 1)][-1:]
    for value in {x: None for node in group.nodes for x in node.inputs if x in g.views}:
        view = g.views[value]
        is_whole = same_shape(view.shape, group.shape) and not any(same(n, 0) for n in view.strides)
        is_other = (
            is_whole and inner and view.dtype.itemsize == 4 and not same(view.strides[inner[0]], 1)
        )
        if (
            is_other
            and any(same(n, 1) for n in view.strides)
            and g.plan.likely(product(view.shape)) > _LARGE
        ):
            until = g.until.get(view.buffer, math.inf)
            g.views[value] = copied(g, view, order)
            g.until[g.views[value].buffer] = until


def _lower_group(g: Lowering, group: Group) -> None:
    if computed_in_registers(g, group):
        return
    expression, steps = expression_of(g.plan, group, g.views)
    if group.head is None and (targets := [g.overwritten.get(x) for x in group.results])[-1]:
        _without_transposing(g, group, targets[-1].order(g.plan))
        expression, steps = expression_of(g.plan, group, g.views)
        if defer(g, group, expression, steps):
            return
    tail, head = Tail(expression, group.results, steps), group.head
    if head is not None:
        RULES[head.op.name].lower(g, head, tail, *_in_memory(g, head))
    elif group.axes is None:
        order = best_order(expression)
        out = g.place(tail, order if g.in_order.isdisjoint(group.results) else sorted(order))
        g.run(elementwise_work(expression, out), finishes=True)
    else:
        order = best_order(expression)
        reduce(g, expression, g.place(tail, order), order, group.axes)


def _lower_node(g: Lowering, node: Node) -> list[View]:
    reason = refusal(node)
    is_view = node.op.name in _VIEWS and not reason
    views = [g.views[x] for x in node.inputs] if is_view else _in_memory(g, node)
    if reason:
        g.fallbacks.setdefault(node.op.name, reason)
        return call_numpy(g, node, views)
    results = RULES[node.op.name].lower(g, *views, **node.attrs)
    return results if node.op.multiple else [results]  # type: ignore[no-any-return]
