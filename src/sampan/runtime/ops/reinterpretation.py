"""Reading the bytes of a tensor as another dtype."""

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.errors import invalid
from sampan.runtime.op import TensorType, define
from sampan.runtime.tensor import Tensor


def _bitcast_type(x: TensorType, dtype: DType) -> TensorType:
    if x.dtype.itemsize == dtype.itemsize:
        return TensorType(x.shape, dtype)
    if not x.ndim or symbolic.differ(x.shape[-1] * x.dtype.itemsize % dtype.itemsize, 0):
        raise invalid(
            ValueError, f"the last axis of {x} does not hold whole {dtype.label} elements"
        )
    return TensorType((*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize), dtype)


BITCAST = define("bitcast", _bitcast_type, lambda x, dtype: x.copy().view(dtype.numpy))


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Return a copy of the same bytes as `dtype`; the last axis takes up a change of width."""
    return apply(BITCAST, x, dtype=dtype)
