"""The discrete Fourier transform of complex numbers along one axis."""

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, define, each
from sampan.runtime.ops.creation import same_type
from sampan.runtime.tensor import Tensor


def _transform(x: Array, axis: int, inverse: bool) -> Array:
    result = np.fft.ifft(x, None, axis, "forward") if inverse else np.fft.fft(x, None, axis)
    return result.astype(x.dtype, copy=False)


DFT = define(
    "dft",
    same_type,
    _transform,
    each(lambda grad, out, x, axis, inverse: dft(grad, axis, not inverse)),
)


def dft(x: Tensor, axis: int, inverse: bool) -> Tensor:
    """Transform along an axis that is not empty. Neither direction is scaled."""
    x = ops.cast(x, dtypes.complex_of(x.dtype))
    return apply(DFT, x, axis=ops.normalize_axis(axis, x.ndim), inverse=inverse)
