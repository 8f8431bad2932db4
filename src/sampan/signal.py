"""The short-time Fourier transform, and the framing that it rests on."""

from sampan import fft
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

__all__ = ["istft", "stft"]


def _positions(length: int, count: int, hop_length: int, axis: int) -> Tensor:
    """Return where each sample of each frame lies: [length, count], or reversed for axis 0."""
    one_of(axis, (0, -1), "axis")
    if length <= 0 or hop_length <= 0:
        raise invalid(
            ValueError,
            f"the frame and hop lengths must be positive, but are {length} and {hop_length}",
        )
    positions = ops.expand_dims(ops.iota(length), 1) + ops.iota(count) * hop_length
    return positions if axis else positions.T


def frame(
    x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Tensor:
    """Cut into overlapping frames: [..., frame_length, count], or [count, frame_length, ...]."""
    spare = x.dims[axis] - frame_length
    symbolic.require(
        spare >= 0,
        invalid(
            ValueError,
            f"a signal of shape {show_shape(x.dims)} is shorter than a frame of {frame_length}",
        ),
    )
    count = spare // max(hop_length, 1) + 1
    return ops.gather(x, [_positions(frame_length, count, hop_length, axis)], axis)


def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """Add frames, laid out as `frame` gives them, back into a signal."""
    length, count = x.dims[-2:] if axis else x.dims[1::-1]
    positions, size = _positions(length, count, hop_length, axis), (count - 1) * hop_length + length
    silence = ops.full((*x.dims[:-2], size) if axis else (size, *x.dims[2:]), 0, x.dtype)
    return ops.scatter(silence, [positions], x, axis, "add")


def _window(
    window: Tensor | None, win_length: int | None, n_fft: int, dtype: dtypes.DType
) -> Tensor:
    """Return the window as a column, centred in `n_fft` samples."""
    length = n_fft if win_length is None else win_length
    window = ops.full((length,), 1, dtypes.real_of(dtype)) if window is None else window
    if not 0 < length <= n_fft or window.dims != (length,):
        given = f"win_length {length} and a window of shape {show_shape(window.dims)}"
        raise invalid(
            ValueError, f"expected a window of win_length <= n_fft {n_fft}, but got {given}"
        )
    before = (n_fft - length) // 2
    return ops.expand_dims(ops.pad(window, [(before, n_fft - length - before)]), 1)


def _padded(x: Tensor, margin: int, mode: str) -> Tensor:
    one_of(mode, ("constant", "reflect"), "pad_mode")
    if mode == "constant":
        return ops.pad(x, [*[(0, 0)] * (x.ndim - 1), (margin, margin)])
    last = x.dims[-1] - 1
    symbolic.require(
        last >= margin, invalid(ValueError, f"reflecting needs more than {margin} samples")
    )
    return ops.gather(x, [last - abs(last - abs(ops.iota(last + 1 + 2 * margin) - margin))], -1)


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the spectra of the windowed frames of a signal: [..., frequencies, frames]."""
    x = _padded(x, n_fft // 2, pad_mode) if center else x
    frames = frame(x, n_fft, n_fft // 4 if hop_length is None else hop_length)
    frames = frames * _window(window, win_length, n_fft, x.dtype)
    halved = not frames.dtype.is_complex if onesided is None else onesided
    return (fft.rfft if halved else fft.fft)(
        frames, None, -2, "ortho" if normalized else "backward"
    )


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the signal whose `stft` is closest to `x`."""
    bins = n_fft // 2 + 1 if onesided else n_fft
    if x.ndim < 2 or symbolic.differ(x.dims[-2], bins):
        raise invalid(
            ValueError, f"expected the shape [..., {bins}, frames], but got {show_shape(x.dims)}"
        )
    if return_complex and onesided:
        raise invalid(ValueError, "a complex signal needs onesided=False")
    hop_length = n_fft // 4 if hop_length is None else hop_length
    frames = (fft.ifft if return_complex else fft.irfft)(
        x, n_fft, -2, "ortho" if normalized else "backward"
    )
    window = _window(window, win_length, n_fft, x.dtype)
    signal = overlap_add(frames * window, hop_length)
    cover = overlap_add(ops.broadcast_to(window * window, frames.dims[-2:]), hop_length)
    start = n_fft // 2 if center else 0
    kept = slice(start, cover.dims[0] - start if length is None else start + length)
    gap = invalid(ValueError, "the windows leave gaps in the signal; use a smaller hop_length")
    symbolic.require(ops.item(ops.reduce_all(abs(cover[kept]) > 1e-11)), gap)
    return signal[..., kept] / cover[kept]
