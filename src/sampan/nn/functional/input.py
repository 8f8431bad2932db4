"""From ids to vectors: embedding and one-hot encoding."""

from typing import Any

from sampan.nn.functional.arguments import expect_axes
from sampan.nn.functional.distance import vector_norm
from sampan.runtime import dtypes, mutation, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api


@fusible(8)
def _without_negatives(ids: Tensor, count: int) -> Tensor:
    # A negative id must fail like one that is too large, and not count from the end.
    return ops.where(ids < 0, count, ids)


def _look_up(table: Tensor, ids: Tensor, what: str) -> Tensor:
    count = table.dims[0]
    try:
        return ops.gather(table, [_without_negatives(ids, count)])
    except IndexError:
        given = f"they range from {ops.reduce_min(ids).item()} to {ops.reduce_max(ids).item()}"
        raise invalid(IndexError, f"{what} must be from 0 to {count - 1}, but {given}") from None


def checked_ids(ids: Tensor, count: int, what: str) -> Tensor:
    """Return `ids` as int64, failing on any that is not from 0 to `count - 1`."""
    return _look_up(ops.iota(count), ids, what)


def with_gradient_scaled(x: Tensor, factor: Any) -> Tensor:
    """Return the values of a finite `x`, whose gradient is multiplied by `factor`."""
    fixed = mutation.detach(x)
    return fixed + (x - fixed) * factor


def _occurrences(ids: Tensor, weight: Tensor) -> Tensor:
    zeros = ops.full((weight.dims[0], 1), 0, weight.dtype)
    return ops.scatter(zeros, [ids], ops.scalar(1, weight.dtype), 0, "add")


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shrink, in place, the rows of `weight` that `x` names and whose norm is above `max_norm`."""
    with no_grad():
        norms = vector_norm(weight, norm_type, 1, keepdim=True)
        chosen = (_occurrences(x, weight) > 0) & (norms > max_norm)
        mutation.write(weight, ops.where(chosen, weight * (max_norm / (norms + 1e-7)), weight))
    return weight


@api
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """Look up rows of `weight`; `padding_idx` gives zeros. The gradient is dense in any case."""
    expect_axes(weight, 2, what="a weight")
    x, count = ops.as_tensor(x), weight.dims[0]
    if max_norm:
        embedding_renorm_(x, weight, max_norm, norm_type)
    rows = _look_up(weight, x, "ids")
    if scale_grad_by_freq:
        rows = with_gradient_scaled(rows, 1 / ops.gather(_occurrences(x, weight), [x]))
    if padding_idx is None:
        return rows
    if not -count <= padding_idx < count:
        expected = f"from {-count} to {count - 1}"
        raise invalid(ValueError, f"padding_idx must be {expected}, but got {padding_idx}")
    return ops.where(ops.expand_dims(ops.equal(x, padding_idx % count), -1), 0, rows)


@api
@fusible(30)
def one_hot(x: Tensor, num_classes: Any = -1, name: str | None = None) -> Tensor:
    """Add a last axis that is 1 at each id, in float32. With -1, the largest id sets its size."""
    count = ops.as_int(num_classes)
    if symbolic.same(count, -1):
        count = ops.item(ops.reduce_max(x)) + 1
    ids = ops.expand_dims(checked_ids(x, count, "ids"), -1)
    return ops.cast(ops.equal(ids, ops.iota(count)), dtypes.float32)
