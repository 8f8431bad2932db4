"""Branches and loops of a file, whose values may be tensors, lists of them, or not yet set.

Paddle also gives a variable that is not yet set a one-element placeholder of any type. The IR
needs one type on every path, so an absent value or a placeholder becomes zeros of the real type.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.ir import loop
from sampan.compiler.ir.control import emit_if
from sampan.compiler.ir.scope import Scope, active_builder
from sampan.formats.operators.lists import Stacked, stacked
from sampan.formats.operators.table import add_rows
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.tensor import Tensor, payload


def _condition(test: Tensor) -> Tensor:
    return ops.cast(ops.reshape(test, ()) if test.ndim else test, dtypes.bool_)


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, Stacked))


def _as_tensor(value: Any) -> Tensor | None:
    return (stacked(value) if value else None) if _is_list(value) else value


def _is_single(x: Tensor) -> bool:
    return symbolic.same(math.prod(x.dims), 1)


def _like(x: Tensor | None, model: Tensor, is_list: bool, newest: int) -> Tensor:
    """Give `x` the dtype and rank of `model`, whose symbols after `newest` are out of reach."""
    if x is not None and (x.ndim == model.ndim or (_is_single(x) and _is_single(model))):
        return ops.cast(x if x.ndim == model.ndim else ops.reshape(x, model.dims), model.dtype)
    if x is not None and not _is_single(x):
        raise TypeError("a variable has tensors of different ranks on different paths")
    shape = [
        0 if any(unknown.serial > newest for unknown in symbolic.symbols_in(size)) else size
        for size in model.dims
    ]
    return ops.full([0, *shape[1:]] if is_list else shape, 0, model.dtype)


def _weight(x: Tensor | None) -> int:
    """Of two values that disagree, the one with less weight is the placeholder."""
    return 0 if x is None else 1 + (payload(x).known is None) + 2 * (not _is_single(x))


def choose(test: Tensor, *sides: Callable[[], Sequence[Any]]) -> list[Any]:
    """Return the values of the first side if `test` holds, and else those of the second."""
    test = _condition(test)
    decided = ops.item(test)
    if not isinstance(decided, symbolic.Sym):
        return list(sides[not decided]())
    builder, newest = active_builder(), symbolic.symbol().serial
    scopes, values, tensors = [Scope(builder.scope) for _ in sides], [], []
    for scope, side in zip(scopes, sides):
        with builder.inside(scope):
            values.append(side())
            tensors.append([_as_tensor(value) for value in values[-1]])
    lists = [_is_list(a) or _is_list(b) for a, b in zip(*values, strict=True)]
    present = [i for i, pair in enumerate(zip(*tensors)) if any(x is not None for x in pair)]
    outputs: list[list[Tensor]] = [[], []]
    for i in present:
        model: Any = max(tensors[0][i], tensors[1][i], key=_weight)
        for scope, found, output in zip(scopes, tensors, outputs):
            with builder.inside(scope):
                output.append(_like(found[i], model, lists[i], newest))
    results: list[Any] = [[] if is_list else None for is_list in lists]
    for i, result in zip(present, emit_if(test, scopes, outputs)):
        results[i] = Stacked(result) if lists[i] else result
    return results


def repeat(test: Tensor, initial: Sequence[Any], body: Callable[..., Sequence[Any]]) -> list[Any]:
    """Repeat `test, *values = body(values)` while `test` holds, and return the values."""
    if ops.item(_condition(test)) is False:
        # Such a body need not be valid: the one that `pop()` exports reads past the list's end.
        return list(initial)
    builder, newest = active_builder(), symbolic.symbol().serial
    start = [_as_tensor(value) for value in initial]
    # A trial turn, whose nodes are dropped, shows which type each variable really has.
    with builder.inside(Scope(builder.scope)):
        trial = body(initial)[1:]
        models = [_as_tensor(value) for value in trial]
    lists = [_is_list(value) for value in trial]
    carried = {
        i: _like(x, model, lists[i], newest)
        for i, (x, model) in enumerate(zip(start, models, strict=True))
        if model is not None
    }

    def values_of(tensors: Sequence[Tensor]) -> list[Any]:
        found = {i: Stacked(x) if lists[i] else x for i, x in zip(carried, tensors)}
        return [found.get(i, value) for i, value in enumerate(initial)]

    def turn(*tensors: Tensor) -> list[Tensor]:
        again, *values = body(values_of(tensors))
        pairs = zip(carried, tensors)
        return [
            _condition(again),
            *(_like(_as_tensor(values[i]), x, lists[i], 0) for i, x in pairs),
        ]

    return values_of(loop(_condition(test), list(carried.values()), turn))


def _select(options: list[Any], mask: Tensor) -> Any:
    first, second = options
    return choose(mask, lambda: [second], lambda: [first])[0]


add_rows({"select_input(X* Mask) -> Out": _select})
