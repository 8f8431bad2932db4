"""The ops that own blocks: `if`, `while` and custom gradients, and how to build and derive them.

Their functions work on flat lists of tensors and their blocks must not write to outer tensors.
`capture.control` builds on them for arbitrary Python values and effects.

A kernel here takes each block as a function from arrays to a list of arrays.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sampan.compiler.ir.edits import in_edits
from sampan.compiler.ir.hoisting import hoisted
from sampan.compiler.ir.markers import unmarked
from sampan.compiler.ir.program import Program, Value
from sampan.compiler.ir.replay import REPLAYERS, Block, replay
from sampan.compiler.ir.scope import Scope, active_builder
from sampan.compiler.ir.unwinding import Kernel, unwind
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.backward import gradients
from sampan.runtime.context import GradientRule, context
from sampan.runtime.custom_gradient import attach_gradient, filled
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.op import Array, TensorType, define
from sampan.runtime.tensor import Tensor, current, payload, type_of

Tensors = Sequence[Tensor]


def _close(scope: Scope, outputs: Tensors) -> tuple[Program, list[Tensor]]:
    """Return a block, and the outer tensors to pass for the inputs that it captured."""
    builder = active_builder()
    with builder.inside(scope):
        program = builder.finish(outputs)
    return program, [tensor for tensor, _ in scope.captured.values()]


def _widened(a: TensorType, b: TensorType, inner: Sequence[Program] = ()) -> TensorType:
    """Return the type of a result that is either of two, with a new symbol where they differ."""
    if a.dtype is not b.dtype or a.ndim != b.ndim:
        raise TypeError(f"a result is a {a} on one path through a graph and a {b} on another")
    local = {u.serial for block in inner for value in block.values() for _, u in value.binds}

    def size(x: Any, y: Any) -> Any:
        escapes = any(unknown.serial in local for unknown in symbolic.symbols_in(x))
        return x if symbolic.same(x, y) and not escapes else symbolic.open_size()

    return TensorType(tuple(map(size, a.shape, b.shape)), a.dtype)


def pull_back(
    function: Callable[..., Tensors],
    inputs: Tensors,
    grads: Sequence[Tensor | None],
    needed: Sequence[bool],
) -> list[Tensor]:
    """Call `function` again and return the gradients of the needed inputs, zeros where none."""
    higher = context.grad_enabled
    with set_grad_enabled(True):
        leaves = [ops.copy(x if higher else x.detach()) for x in inputs]
        for leaf, wanted in zip(leaves, needed):
            if wanted:
                leaf.stop_gradient = False
        pairs = [(y, grad) for y, grad in zip(function(*leaves), grads) if grad is not None]
    wanted_leaves = [leaf for leaf, wanted in zip(leaves, needed) if wanted]
    outputs, seeds = [y for y, _ in pairs], [ops.with_shape(grad, y.dims) for y, grad in pairs]
    found = gradients(outputs, wanted_leaves, seeds, retain_graph=True, create_graph=higher)
    return filled(found, wanted_leaves)


def _spread(results: Tensors, inputs: Tensors, needed: Sequence[bool]) -> list[Tensor | None]:
    found = iter(results)
    return [ops.with_shape(next(found), x.dims) if w else None for x, w in zip(inputs, needed)]


# `if` takes a 0-D bool, the `split` inputs of `then`, and the inputs of `otherwise`.


def _if_type(*inputs: TensorType, then: Program, otherwise: Program, split: int) -> Any:
    pairs = zip(then.outputs, otherwise.outputs, strict=True)
    return [_widened(a.type, b.type, (then, otherwise)) for a, b in pairs]


def _if(test: Array, *inputs: Array, then: Kernel, otherwise: Kernel, split: int) -> list[Array]:
    return [x.copy() for x in (then(*inputs[:split]) if test else otherwise(*inputs[split:]))]


def _if_gradient(
    grads: Any,
    outputs: Any,
    inputs: Any,
    needed: Any,
    then: Program,
    otherwise: Program,
    split: int,
) -> list[Tensor | None]:
    def side(block: Program, part: slice) -> Callable[[], Tensors]:
        return lambda: pull_back(lambda *xs: replay(block, xs[part]), inputs, grads, needed)

    sides = side(then, slice(1, 1 + split)), side(otherwise, slice(1 + split, None))
    return _spread(branch(inputs[0], *sides), inputs, needed)


IF = define("if", _if_type, _if, _if_gradient, "inputs", multiple=True)


def emit_if(test: Tensor, scopes: Sequence[Scope], outputs: Sequence[Tensors]) -> list[Tensor]:
    """Add an `if` whose two blocks have been recorded."""
    (then, first), (otherwise, second) = map(_close, scopes, outputs)
    results = apply(IF, test, *first, *second, then=then, otherwise=otherwise, split=len(first))
    sides = zip(results, then.outputs, otherwise.outputs)
    return [x if a.tracked or b.tracked else x.detach() for x, a, b in sides]


def branch(
    test: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    """Return `then()` if the 0-D bool `test` is true, and else `otherwise()`."""
    decided = ops.item(test)
    if not isinstance(decided, symbolic.Sym):
        return list(then() if decided else otherwise())
    builder = active_builder()
    scopes, outputs = [Scope(builder.scope), Scope(builder.scope)], []
    for scope, function in zip(scopes, (then, otherwise)):
        with builder.inside(scope):
            outputs.append(function())
    return emit_if(test, scopes, outputs)


REPLAYERS[IF] = lambda test, *inputs, then, otherwise, split: branch(
    test, lambda: then(*inputs[:split]), lambda: otherwise(*inputs[split:])
)


# `while` takes a 0-D bool, `count` carried values and then values that stay. The body takes the
# latter two and gives the next condition and the next carried values, which are the results.


def _while_type(*inputs: TensorType, body: Program, count: int) -> list[TensorType]:
    return [_widened(value.type, value.type, [body]) for value in body.inputs[:count]]


def _while(test: Array, *inputs: Array, body: Kernel, count: int) -> list[Array]:
    carried, fixed = list(inputs[:count]), inputs[count:]
    while test:
        test, *carried = body(*carried, *fixed)
    return [x.copy() for x in carried]


def _recorded(body: Program, fixed: Tensors, count: int) -> Program:
    """Return a loop's body with its types inferred again."""
    builder = active_builder()
    with builder.inside(Scope(builder.scope)) as scope, set_grad_enabled(True):
        types = _while_type(body=body, count=count) + [type_of(x) for x in fixed]
        state = [builder.add_input(type, x.tracked) for type, x in zip(types, body.inputs)]
        return _close(scope, replay(body, state))[0]


def _while_gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, body: Program, count: int
) -> list[Tensor | None]:
    builder = active_builder()
    if context.grad_enabled:
        reason = "a second derivative of a tensor loop cannot be taken inside the graph"
        raise builder.refuse("loop-gradient", reason, "Take it outside the compiled function.")
    tracked = [value.tracked for value in body.inputs]
    attrs: dict[str, Any] = {"count": count, "tracked": tuple(tracked), "original": body}
    if loose := hoisted(body):
        body = _recorded(loose, inputs[1 + count :], count)
    with builder.inside(Scope(builder.scope)) as scope:
        # A loop that varies in size needs symbols of its own for those sizes.
        types = _while_type(body=body, count=count) + [type_of(x) for x in inputs[1 + count :]]
        state = [builder.add_input(type) for type in types]
        fresh = _while_type(body=body, count=count)
        seeds = [builder.add_input(t) if on else None for t, on in zip(fresh, tracked)]
        found = pull_back(lambda *xs: replay(body, xs)[1:], state, seeds, tracked)
    step, captured = _close(scope, found)
    assert not captured
    given = [seed for seed, on in zip(filled(grads, outputs), tracked) if on]
    attrs["body"], attrs["turn"] = in_edits(body, 1, body.inputs[:count], gradients=False)
    sources = [*step.inputs[len(tracked) :], *[None] * sum(tracked[count:])]
    attrs["step"], attrs["back"] = in_edits(step, 0, sources, gradients=True)
    results = _spread(apply(WHILE_GRADIENT, *inputs, *given, **attrs), inputs[1:], tracked)
    return [None, *results]


WHILE = define("while", _while_type, _while, _while_gradient, "inputs", multiple=True)


# Takes the inputs of a `while` and the gradients of its tracked results, and gives those of its
# tracked inputs. It runs `body` again, and then `step` on each turn's state, backwards. The two
# give edits: `turn` are those of the state, and `back` those of the gradients. `original`
# is the loop's own body, from which `keeping` derives a gradient that runs nothing again.
WHILE_GRADIENT = define(
    "while_gradient",
    lambda test, *inputs, tracked, **_: [x for x, on in zip(inputs, tracked) if on],
    unwind,
    multiple=True,
)


def _replay_unwind(
    test: Tensor, *inputs: Tensor, original: Block, count: int, tracked: Sequence[bool], **_: Any
) -> list[Tensor]:
    found = iter(inputs[len(tracked) :])
    seeds = [next(found) if on else None for on in tracked[:count]]
    with set_grad_enabled(context.grad_enabled and not all(x.stop_gradient for x in inputs)):
        return pull_back(
            lambda *xs: _replay_while(test, *xs, body=original, count=count),
            inputs[: len(tracked)],
            seeds,
            tracked,
        )


def emit_while(
    test: Any, initial: Tensors, scope: Scope, outputs: Tensors, origin: Hashable = None
) -> list[Tensor]:
    """Add a `while` whose body has been recorded. `test` is a bool, which may be symbolic."""
    test = ops.scalar(test & active_builder().scope.checked, dtypes.bool_)
    with active_builder().inside(scope):
        again = ops.scalar(ops.item(outputs[0]) & scope.checked, dtypes.bool_)
    body, fixed = _close(scope, [again, *outputs[1:]])
    body.origin = origin or body.origin
    results = apply(WHILE, test, *initial, *fixed, body=body, count=len(initial))
    return [x if value.tracked else x.detach() for x, value in zip(results, body.inputs)]


def loop(
    test: Tensor, initial: Tensors, body: Callable[..., Tensors], origin: Hashable = None
) -> list[Tensor]:
    """Repeat `test, *values = body(*values)` while the 0-D bool `test` is true."""
    if context.recorder is None:
        while test:
            test, *initial = body(*initial)
        return list(initial)
    builder = active_builder()
    types = [type_of(x) for x in initial]
    tracked = [not x.stop_gradient for x in initial]
    varying: set[tuple[int, int]] = set()
    while True:
        with builder.inside(Scope(builder.scope)) as scope:
            state = [
                builder.add_input(_opened(type, position, varying), tracked[position])
                for position, type in enumerate(types)
            ]
            outputs = body(*state)
        before = len(varying), sum(tracked)
        for position, (old, new) in enumerate(zip(state, outputs[1:], strict=True)):
            _widened(type_of(old), type_of(new))
            tracked[position] |= not new.stop_gradient
            same = map(symbolic.same, old.dims, new.dims)
            varying.update((position, axis) for axis, equal in enumerate(same) if not equal)
        if before == (len(varying), sum(tracked)):
            return emit_while(ops.item(test), initial, scope, outputs, origin)


def _opened(type: TensorType, position: int, varying: set[tuple[int, int]]) -> TensorType:
    sizes = enumerate(type.shape)
    shape = (symbolic.open_size() if (position, axis) in varying else n for axis, n in sizes)
    return TensorType(tuple(shape), type.dtype)


def _replay_while(test: Tensor, *inputs: Tensor, body: Block, count: int) -> list[Tensor]:
    origin = _origin(body, [test, *inputs]) if context.recorder else None
    return loop(test, inputs[:count], lambda *carried: body(*carried, *inputs[count:]), origin)


def _origin(body: Block, inputs: Tensors) -> Hashable:
    """Name the replay of a loop. That of its gradient replays it on the same inputs."""
    numbers = [body.scalars.get(x.serial, x) for x in body.program.free_symbols()]
    keys = [x.serial if isinstance(x, symbolic.Sym) else repr(x) for x in numbers]
    return body.program.origin, *keys, *(_outermost(payload(current(x))) for x in inputs)


def _outermost(value: Value) -> Value:
    """Return the first value with the same elements, also if a block has captured this one."""
    value = unmarked(value)
    captured = () if value.node or not value.scope else value.scope.captured.values()
    return next((_outermost(payload(outer)) for outer, own in captured if own is value), value)


REPLAYERS[WHILE], REPLAYERS[WHILE_GRADIENT] = _replay_while, _replay_unwind


# `custom_gradient` takes `count` values and gives them back. After them come the tensors that get
# a gradient, one for each output of `backward`, and then those that `backward` reads beside the
# gradients of the results.


def _custom_gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, backward: Program, count: int
) -> list[Tensor | None]:
    saved = inputs[count + len(backward.outputs) :]
    return [*[None] * count, *replay(backward, [*filled(grads, outputs), *saved])]


CUSTOM_GRADIENT = define(
    "custom_gradient",
    lambda *inputs, backward, count: list(inputs[:count]),
    lambda *inputs, backward, count: [x.copy() for x in inputs[:count]],
    _custom_gradient,
    "inputs",
    multiple=True,
)


def emit_custom_gradient(
    outputs: Tensors, inputs: Tensors, rule: GradientRule[Tensor]
) -> list[Tensor]:
    """Record `rule` as a block, and add the node that makes it the gradient of `outputs`."""
    builder = active_builder()
    with builder.inside(Scope(builder.scope)) as scope:
        found = rule([builder.add_input(type_of(y), tracked=True) for y in outputs])
    pairs = [(x, grad) for x, grad in zip(inputs, found) if grad is not None]
    backward, saved = _close(scope, [grad for _, grad in pairs])
    operands = [*(y.detach() for y in outputs), *(x for x, _ in pairs), *saved]
    return apply(CUSTOM_GRADIENT, *operands, backward=backward, count=len(outputs))


def _replay_custom(*inputs: Tensor, backward: Block, count: int) -> list[Tensor]:
    end = count + len(backward.program.outputs)
    outputs, saved = inputs[:count], inputs[end:]
    return attach_gradient(
        outputs, inputs[count:end], lambda grads: backward(*filled(grads, outputs), *saved)
    )


REPLAYERS[CUSTOM_GRADIENT] = _replay_custom
