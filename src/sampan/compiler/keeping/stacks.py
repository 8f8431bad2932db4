"""The ops by which a later loop reads what an earlier one has stacked, and edits it in place."""

from typing import Any

import numpy as np

from sampan.runtime.dispatch import apply
from sampan.runtime.op import Op, TensorType
from sampan.runtime.ops.creation import same_type
from sampan.runtime.tensor import Tensor

_APART = Op("apart", same_type, np.copy)
_ROWS = Op(
    "rows",
    lambda x, start, count: TensorType((count, *x.shape[1:]), x.dtype),
    lambda x, start, count: x[start : start + count].copy(),
)


def apart(x: Tensor) -> Tensor:
    """Return the same elements, computed by now, in memory that no other tensor needs."""
    return apply(_APART, x)


def rows_of(x: Tensor, start: Any, count: Any) -> Tensor:
    """Return rows that exist. Unlike a slice's, their number needs no arithmetic."""
    return apply(_ROWS, x, start=start, count=count)
