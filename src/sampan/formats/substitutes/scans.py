"""Substitutes for the ops that walk along an axis."""

import math
from collections.abc import Callable
from typing import Any

from sampan.compiler.ir.control import loop
from sampan.compiler.ir.scanning import repeat, scan
from sampan.runtime import dtypes, ops
from sampan.runtime.ops.transcendental import log1p
from sampan.runtime.tensor import Tensor

# The logarithm of 0, but for the NaN that a difference of infinities would give.
_NEVER = -1e30


def _running(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Each turn doubles the run of elements that a result covers."""

    def substitute(x: Tensor, axis: int) -> Tensor:
        places, size = ops.iota(x.dims[axis]), x.dims[axis]
        along = ops.expand_dims(places, *range(1, x.ndim - axis))

        def turn(reach: Tensor, done: Tensor) -> list[Tensor]:
            earlier = ops.gather(done, [ops.maximum(places - reach, 0)], axis)
            done = ops.where(along >= reach, combine(earlier, done), done)
            return [reach * 2 < size, reach * 2, ops.with_shape(done, x.dims)]

        one = ops.scalar(1, dtypes.int64)
        return loop(one < size, [one, x], turn)[1]

    return substitute


def _log_add(x: Tensor, y: Tensor) -> Tensor:
    gap = ops.where(x == y, 0, abs(x - y))
    return ops.maximum(x, y) + log1p(ops.exp(-gap))


def _search_sorted(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    size = rows.dims[-1]
    wanted = ops.reshape(values, (math.prod(values.dims),)) if rows.ndim == 1 else values

    def turn(left: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
        middle = (low + high) // 2
        met = ops.take_along_axis(rows, ops.minimum(middle, size - 1), -1)
        # NaN sorts last.
        last = ops.not_equal(wanted, wanted)
        below = (met <= wanted) | last if right else (met < wanted) | (last & (met == met))
        below &= low < high
        return [
            left > 1,
            left // 2,
            ops.where(below, middle + 1, low),
            ops.where(below, high, middle),
        ]

    count, none = ops.scalar(size, dtypes.int64), ops.full(wanted.dims, 0, dtypes.int64)
    return ops.reshape(loop(count > 0, [count, none, none + count], turn)[1], values.dims)


def _backtrack(ids: Tensor, parents: Tensor) -> Tensor:
    steps, *shape = ids.dims

    def step(time: Any, _: Tensor, beams: Tensor) -> list[Tensor]:
        found, before = (ops.take_along_axis(x[steps - 1 - time], beams, 1) for x in (ids, parents))
        return [found, ops.cast(before, dtypes.int64)]

    start = [ops.full(shape, 0, ids.dtype), ops.broadcast_to(ops.iota(shape[1]), shape)]
    return scan(step, start, steps)[0][::-1]


def _log_total(scores: Tensor) -> Tensor:
    top = ops.reduce_max(scores, -1, True)
    return ops.drop_dims(top + ops.log(ops.reduce_sum(ops.exp(scores - top), -1, True)), -1)


def _ctc(emissions: Tensor, states: Tensor, lengths: Tensor, label_lengths: Tensor) -> list[Tensor]:
    """Even Paddle's op will not do: it takes the logits of all classes, and not these."""
    batch, steps, width = emissions.dims
    places = ops.iota(width)
    never, start = ops.full((batch, width), _NEVER, emissions.dtype), places == 0
    skips = (states != states[:, ops.maximum(places - 2, 0)]) & (places > 1)

    def step(time: Any, scores: Tensor) -> list[Tensor]:
        one, two = (scores[:, ops.maximum(places - back, 0)] for back in (1, 2))
        ways = ops.stack([scores, ops.where(start, never, one), ops.where(skips, two, never)], -1)
        return [ops.where((lengths > time)[:, None], _log_total(ways) + emissions[:, time], scores)]

    (scores,) = repeat(step, [ops.where(start, 0, never)], steps)
    left = 2 * label_lengths[:, None] - places
    likelihood = _log_total(ops.where((left == 0) | (left == 1), scores, never))
    return [ops.where(likelihood < _NEVER / 2, 0, -likelihood), ops.zeros_like(emissions)]


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "cummax": _running(ops.maximum),
    "cumprod": _running(ops.multiply),
    "logcumsumexp": _running(_log_add),
    "search_sorted": _search_sorted,
    "gather_tree": _backtrack,
    "ctc": _ctc,
}
