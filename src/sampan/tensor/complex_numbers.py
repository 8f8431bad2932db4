"""Building complex tensors and taking them apart."""

import math

from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import views
from sampan.runtime.ops.transcendental import atan2, imaginary_part, make_complex, real_part
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.spellings import api, unary


def _angle(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        x = ops.as_float(x)
        return ops.where(x < 0, math.pi, ops.where(x == x, 0, x))
    # The angle of 0 is 0, and its gradient too.
    return atan2(imaginary_part(x), ops.where(x == 0, 1, real_part(x)))


def _real(x: Tensor) -> Tensor:
    return apply(views.PART, x, imaginary=False) if x.dtype.is_complex else ops.copy(x)


def _imag(x: Tensor) -> Tensor:
    return apply(views.PART, x, imaginary=True) if x.dtype.is_complex else imaginary_part(x)


real = unary("real", _real, "Return a view of the real part.", out=False)
imag = unary("imag", _imag, "Return a view of the imaginary part.", out=False)
conj = unary("conj", lambda x: ops.copy(ops.conjugate(x)), "Negate the imaginary part.", out=False)
angle = unary("angle", _angle, "Return the angle in the complex plane.", out=False)
isreal = unary("isreal", lambda x: imaginary_part(x) == 0, "Whether `imag(x)` is 0.", out=False)


@api
def complex(
    real: Tensor, imag: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Return `real + 1j * imag`."""
    return make_complex(real, imag)


@api
def polar(
    abs: Tensor, angle: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Make complex numbers from magnitudes and angles."""
    return make_complex(abs * ops.cos(angle), abs * ops.sin(angle))


def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """Read the last axis, of size 2, as real and imaginary parts."""
    message = f"expected a last axis of size 2, but got the shape {show_shape(x.dims)}"
    check(x.ndim > 0 and x.dims[-1] == 2, message)
    if x.dtype in (dtypes.float32, dtypes.float64):
        return views.retyped(views.AS_COMPLEX, x)
    return make_complex(x[..., 0], x[..., 1])


def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """Put the real and imaginary parts on a new last axis."""
    if not x.dtype.is_complex:
        raise invalid(TypeError, f"expected a complex tensor, but got {x.dtype.label}")
    return views.retyped(views.AS_REAL, x)


def view_as_complex(input: Tensor) -> Tensor:
    """PyTorch's name for `as_complex`."""
    return as_complex(input)


def view_as_real(input: Tensor) -> Tensor:
    """PyTorch's name for `as_real`."""
    return as_real(input)
