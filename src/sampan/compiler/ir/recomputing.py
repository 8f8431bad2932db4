"""Gives a stretch of recorded nodes a gradient that computes them again, and so keeps none."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

from sampan.compiler.ir.control import WHILE, active_builder, emit_custom_gradient
from sampan.compiler.ir.markers import REDIRECT
from sampan.compiler.ir.program import Node, Program, Value, copied, live_nodes
from sampan.compiler.ir.replay import replay
from sampan.compiler.ir.scope import Scope
from sampan.runtime import ops
from sampan.runtime.anatomy import made_by, set_history, storage_of
from sampan.runtime.backward import gradients
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.tape import LEAF, Edge
from sampan.runtime.tensor import Tensor, alias, current, edge_of, payload, wrap

_tokens = itertools.count()
# Where each stretch starts. A graph break may end a capture in the middle of one.
_starts = weakref.WeakKeyDictionary[Scope, dict[int, int]]()


def begin() -> int:
    """Start a stretch, and return the number that stands for it."""
    scope, token = active_builder().scope, next(_tokens)
    _starts.setdefault(scope, {})[token] = len(scope.nodes)
    return token


def finish(token: int, arguments: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    """End a stretch. The gradients of its `results` will read nothing that it has computed."""
    if context.recorder is None:
        return
    scope = active_builder().scope
    start = _starts.get(scope, {}).get(token)
    results = list({id(y): y for y in map(current, results) if not y._stop_gradient}.values())
    if start is None or not results:
        return
    values = [active_builder().value_of(y) for y in results]
    nodes = live_nodes(scope.nodes[start:], values)
    own = {value for node in nodes for value in node.outputs}
    pairs = [(y, value) for y, value in zip(results, values) if value in own]
    # The rule must allow a second derivative, which that of a loop does not inside a graph.
    if not pairs or any(node.op is WHILE for node in Program(nodes=nodes).walk()):
        return
    results, values = map(list, zip(*pairs))
    free = list(dict.fromkeys(x for node in nodes for x in node.inputs if x not in own))
    edges = _edges_into(results, own)
    inputs = [_with_history(value, edges, scope) for value in free]
    tracked = [x for x in inputs if not x._stop_gradient]
    program = copied(free, nodes, values)
    for value in program.inputs:
        value.binds = ()
    known = {unknown.serial: unknown for unknown in program.free_symbols()}
    passed = {payload(x) for x in arguments} | {x for node in nodes for x in _state_of(node)}
    is_fenced = [x.known is None and (x in passed or x.node is not None) for x in free]

    def rule(grads: Sequence[Any]) -> list[Tensor | None]:
        with enable_grad():
            again = [_after(grads[0], x) if on else ops.copy(x) for x, on in zip(inputs, is_fenced)]
            leaves = [new for new, old in zip(again, inputs) if not old._stop_gradient]
            outputs = replay(program, again, known)
            outputs = [ops.with_shape(y, grad.dims) for y, grad in zip(outputs, grads)]
            return gradients(outputs, leaves, grads, create_graph=True)

    for result, twin in zip(results, emit_custom_gradient(results, tracked, rule), strict=True):
        set_history(result, made_by(twin), result._stop_gradient)


def _state_of(node: Node) -> list[Value]:
    return node.inputs[:1] if node.op.name == "random" else []


def _after(grad: Tensor, x: Tensor) -> Tensor:
    """Return `x` by way of a gradient, so that no pass sees that the work has been done before."""
    corner = ops.index(grad.detach(), (slice(1),) * grad.ndim)
    one = ops.maximum(ops.cast(ops.reduce_sum(corner) != 0, x.dtype), True)
    return x * one


def _edges_into(results: Sequence[Tensor], own: set[Value]) -> dict[Value, Edge]:
    """Return where the gradients go that leave the stretch, by the value that each is for."""
    edges: dict[Value, Edge] = {}
    stack, seen = list(map(edge_of, results)), set[int]()
    while stack:
        if (edge := stack.pop()) is None:
            continue
        owner, index = edge
        leaf: Any = active_builder()._leaves.get(id(owner), (None, None))[1]
        value = leaf if index == LEAF else owner.values[index]
        if value not in own or index == LEAF:
            edges[value] = edge
        elif id(owner) not in seen:
            seen.add(id(owner))
            stack += owner.parents
    return edges


def _with_history(value: Value, edges: dict[Value, Edge], scope: Scope) -> Tensor:
    source = value.node.inputs[1] if value.node and value.node.op is REDIRECT else value
    for outer, inner in scope.captured.values():
        if inner is source:
            return alias(
                storage_of(wrap(payload(outer) if source is value else value)), None, made_by(outer)
            )
    return alias(storage_of(wrap(value)), None, edges.get(source))
