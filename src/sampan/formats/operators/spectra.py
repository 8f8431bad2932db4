"""Complex numbers, Fourier transforms, and the framing of signals."""

from typing import Any

from sampan import tensor
from sampan.formats.operators.table import add_rows, late
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


def _complex_transform(x: Tensor, axes: Any, normalization: str, forward: bool) -> Any:
    return late("fft.fftn" if forward else "fft.ifftn")(x, None, axes, normalization)


def _of_real(x: Tensor, axes: Any, normalization: str, forward: bool, onesided: bool) -> Any:
    if not onesided:
        return _complex_transform(x, axes, normalization, forward)
    return late("fft.rfftn" if forward else "fft.ihfftn")(x, None, axes, normalization)


def _to_real(x: Tensor, axes: Any, normalization: str, forward: bool, last_dim_size: int) -> Any:
    sizes = [*(x.dims[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return late("fft.hfftn" if forward else "fft.irfftn")(x, sizes, axes, normalization)


def _short_time(x: Tensor, window: Tensor, n_fft: int, hop_length: int, **attrs: bool) -> Any:
    window = ops.reshape(window, (n_fft,))
    return late("signal.stft")(x, n_fft, hop_length, None, window, center=False, **attrs)


_TRANSFORM = "X; axes:longs normalization forward"
add_rows(
    {
        "complex(X Y) -> Out": tensor.complex,
        "as_complex(X) -> Out": tensor.as_complex,
        "as_real(X) -> Out": tensor.as_real,
        "angle(X) -> Out": tensor.angle,
        f"fft_c2c({_TRANSFORM}) -> Out": _complex_transform,
        f"fft_r2c({_TRANSFORM} onesided) -> Out": _of_real,
        f"fft_c2r({_TRANSFORM} last_dim_size) -> Out": _to_real,
        "frame(X; frame_length hop_length axis) -> Out": late("signal.frame"),
        "overlap_add(X; hop_length axis) -> Out": late("signal.overlap_add"),
        "stft(X Window; n_fft hop_length normalized onesided) -> Out": _short_time,
    }
)
