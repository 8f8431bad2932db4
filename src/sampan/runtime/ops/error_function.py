"""The error function of an array. SciPy's takes ten times as long in float32."""

import math

import numpy as np

from sampan.runtime.op import Array

# A minimax fit of atanh(erf(x)) / x in powers of x * x, highest first. Up to the limit, where erf
# has reached 1 in float32, it gives erf with a relative error below 1e-7 before rounding.
_COEFFICIENTS = (
    1.41900056e-07,
    -5.6691235e-06,
    8.76403445e-05,
    -0.000619790533,
    -0.000191826181,
    0.102769055,
    1.12837927,
)
_LIMIT = 4.1
# So many elements at a time keep the temporaries in the cache.
_BLOCK = 1 << 15
# Python is done with this many before NumPy has been called for each term.
_FEW = 160


def error_function(x: Array) -> Array:
    """Return erf of a float32 or float64 array."""
    if x.dtype != np.float32:
        from scipy.special import erf

        return erf(x)  # type: ignore[no-any-return]
    if x.size <= _FEW:
        return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)
    flat, result = x.reshape(-1), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _BLOCK):
        part, total = flat[start : start + _BLOCK].clip(-_LIMIT, _LIMIT), result[start:][:_BLOCK]
        square = part * part
        np.multiply(square, _COEFFICIENTS[0], out=total)
        for coefficient in _COEFFICIENTS[1:-1]:
            total += coefficient
            total *= square
        total += _COEFFICIENTS[-1]
        total *= part
        np.tanh(total, out=total)
    return result.reshape(x.shape)
