"""Message passing on graphs, and reductions over segments of rows."""

import math
from typing import Any

from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import Function, named

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]

_MESSAGES = {"add": ops.add, "sub": ops.subtract, "mul": ops.multiply, "div": ops.divide}
_COMBINERS = {"sum": "add", "mean": "add", "max": "maximum", "min": "minimum"}


def _receive(rows: Tensor, targets: Tensor, count: int, reduce_op: str) -> Tensor:
    """Reduce the rows that share a target. A target that gets none is 0."""
    one_of(reduce_op, _COMBINERS, "reduce_op")
    targets, shape = ops.reshape(targets, (-1,)), (count, *rows.dims[1:])
    if reduce_op in ("sum", "mean"):
        start = ops.full(shape, 0, rows.dtype)
    else:
        limit = math.inf if rows.dtype.is_inexact else 2 ** (8 * rows.dtype.itemsize - 1) - 1
        start = ops.full(shape, limit if reduce_op == "min" else -limit, rows.dtype)
    result = ops.scatter(start, [targets], rows, 0, _COMBINERS[reduce_op])
    if reduce_op == "sum":
        return result
    none = ops.full((count, *[1] * (rows.ndim - 1)), 0, rows.dtype)
    arrived = ops.scatter(none, [targets], ops.scalar(1, rows.dtype), 0, "add")
    if reduce_op == "mean":
        return ops.cast(result / ops.maximum(arrived, 1), rows.dtype)
    return ops.where(arrived > 0, result, 0)


def _segments(reduce_op: str) -> Function:
    def segment(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
        return _receive(data, segment_ids, ops.item(ops.reduce_max(segment_ids)) + 1, reduce_op)

    doc = f"Return the {reduce_op} of the rows of each segment."
    return named(segment, f"segment_{reduce_op}", __name__, doc)


segment_sum, segment_mean, segment_max, segment_min = map(_segments, _COMBINERS)


def _nodes(x: Tensor, out_size: Any) -> Any:
    size = 0 if out_size is None else ops.as_int(out_size)
    return symbolic.select(size > 0, size, x.dims[0])


def _rows(x: Tensor, index: Tensor) -> Tensor:
    return ops.gather(x, [ops.reshape(index, (-1,))])


def _message(x: Tensor, y: Tensor, message_op: str) -> Tensor:
    """Combine one row of each for every edge; the rows broadcast."""
    one_of(message_op, _MESSAGES, "message_op")
    rank = max(x.ndim, y.ndim)
    return _MESSAGES[message_op](
        *(ops.expand_dims(t, *range(1, 1 + rank - t.ndim)) for t in (x, y))
    )


def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Send each edge's source row of `x` to its destination, and reduce what arrives."""
    return _receive(_rows(x, src_index), dst_index, _nodes(x, out_size), reduce_op)


def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """`send_u_recv` of the source rows combined with the edges' own rows `y`."""
    messages = _message(_rows(x, src_index), y, message_op)
    return _receive(messages, dst_index, _nodes(x, out_size), reduce_op)


def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    name: str | None = None,
) -> Tensor:
    """For each edge, combine its source row of `x` with its destination row of `y`."""
    return _message(_rows(x, src_index), _rows(y, dst_index), message_op)
