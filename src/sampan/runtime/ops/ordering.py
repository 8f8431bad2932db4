"""Ops on ordered elements: the largest few, and places in a sorted row."""

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, show_shape, widened
from sampan.runtime.ops.reduction import ARGSORT
from sampan.runtime.ops.shapes import agreed_size, normalize_axis, replaced
from sampan.runtime.tensor import Tensor

# Below this length, sorting a whole row is quicker than selecting from it first.
_WORTH_SELECTING = 256


def _top_type(x: TensorType, k: int, axis: int, largest: bool) -> TensorType:
    if (k < 0) is True or (k > x.shape[axis]) is True:
        place = f"axis {axis} of the shape {show_shape(x.shape)}"
        raise invalid(ValueError, f"k = {show_shape([k])[1:-1]} is out of range for {place}")
    return TensorType(replaced(x.shape, axis, k), dtypes.int64)


def _top(x: Array, k: int, axis: int, largest: bool) -> Array:
    size = x.shape[axis]
    if not 0 <= k <= size:
        raise ValueError("k is out of range")
    rows = x.swapaxes(axis, -1)
    if size >= _WORTH_SELECTING and 0 < k < size // 4:
        edge = np.partition(rows, place := size - k if largest else k - 1)[..., place, None]
        chosen = ~(rows < edge) if largest else ~(rows > edge)
        # Ties at the edge, and NaNs, leave more than k; the stable sort below settles those.
        if np.count_nonzero(chosen) == k * (rows.size // size):
            places = np.nonzero(chosen)[-1].reshape(*rows.shape[:-1], k)
            order = ARGSORT.kernel(
                np.take_along_axis(rows, places, -1), axis=-1, descending=largest
            )
            return np.take_along_axis(places, order, -1).swapaxes(axis, -1)
    return ARGSORT.kernel(rows, axis=-1, descending=largest)[..., :k].swapaxes(axis, -1).copy()  # type: ignore[no-any-return]


TOP_POSITIONS = define("top_positions", _top_type, widened(_top))


def top_positions(x: Tensor, k: int, axis: int, largest: bool = True) -> Tensor:
    """Return the first `k` positions of `argsort(x, axis, descending=largest)`."""
    return apply(TOP_POSITIONS, x, k=k, axis=normalize_axis(axis, x.ndim), largest=bool(largest))


def _search_type(rows: TensorType, values: TensorType, right: bool) -> TensorType:
    leading = zip(rows.shape[:-1], values.shape, strict=False)
    if rows.ndim != 1 and (
        rows.ndim != values.ndim or not rows.ndim or any(agreed_size(p) is None for p in leading)
    ):
        shapes = f"{show_shape(values.shape)} do not fit sorted rows of {show_shape(rows.shape)}"
        raise invalid(ValueError, f"values of shape {shapes}")
    return TensorType(values.shape, dtypes.int64)


def _search(rows: Array, values: Array, right: bool) -> Array:
    if rows.ndim != 1 and (rows.shape[:-1] != values.shape[:-1] or rows.ndim != values.ndim):
        raise ValueError("the shapes differ")
    result = np.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        result[row] = np.searchsorted(rows[row], values[row], "right" if right else "left")
    return result


SEARCH_SORTED = define("search_sorted", _search_type, widened(_search))


def search_sorted(rows: Tensor, values: Tensor, right: bool = False) -> Tensor:
    """Count the elements of a sorted row below each value, or with `right` not above it.

    One row serves values of any shape; otherwise all axes but the last agree. Both have one dtype.
    """
    return apply(SEARCH_SORTED, rows, values, right=bool(right))


def _row_ranks(x: Array) -> Array:
    return np.unique(x, return_inverse=True, axis=0)[1].reshape(len(x)).astype(np.int64)


ROW_RANKS = define(
    "row_ranks", lambda x: TensorType(x.shape[:1], dtypes.int64), widened(_row_ranks)
)


def row_ranks(x: Tensor) -> Tensor:
    """Number the distinct rows of a matrix in dictionary order, and return each row's number."""
    return apply(ROW_RANKS, x)
