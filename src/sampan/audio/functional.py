"""Windows, the mel scale, and the matrices that turn spectra into features."""

import math
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

__all__ = [
    "compute_fbank_matrix",
    "create_dct",
    "fft_frequencies",
    "get_window",
    "hz_to_mel",
    "mel_frequencies",
    "mel_to_hz",
    "power_to_db",
]

# Slaney's scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_LOG = 1000.0, 15.0, 27 / math.log(6.4)


def _tensor(array: Array, dtype: DTypeLike) -> Tensor:
    return ops.as_tensor(array, dtypes.as_dtype(dtype))


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """Convert a number or a tensor to Slaney's mel scale, or to HTK's."""
    log = ops.log if isinstance(freq, Tensor) else math.log
    if htk:
        return 2595 / math.log(10) * log(1 + freq / 700)
    high = freq.clip(min=_KNEE_HZ) if isinstance(freq, Tensor) else max(freq, _KNEE_HZ)
    low = ops.where(freq < _KNEE_HZ, freq, _KNEE_HZ) if log is ops.log else min(freq, _KNEE_HZ)
    return low * (_KNEE_MEL / _KNEE_HZ) + log(high / _KNEE_HZ) * _MELS_PER_LOG


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """Return the inverse of `hz_to_mel`."""
    if htk:
        return 700 * (10 ** (mel / 2595) - 1)
    low, high = (
        mel * (_KNEE_HZ / _KNEE_MEL),
        _KNEE_HZ * math.e ** ((mel - _KNEE_MEL) / _MELS_PER_LOG),
    )
    if isinstance(mel, Tensor):
        return ops.where(mel > _KNEE_MEL, high, low)
    return high if mel > _KNEE_MEL else low


def _mel_points(count: int, f_min: float, f_max: float, htk: bool) -> Array:
    mels = np.linspace(hz_to_mel(float(f_min), htk), hz_to_mel(float(f_max), htk), count)
    return np.array([mel_to_hz(mel, htk) for mel in mels.tolist()])


def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Return frequencies that are evenly spaced on the mel scale."""
    return _tensor(_mel_points(n_mels, f_min, f_max, htk), dtype)


def fft_frequencies(sr: int, n_fft: int, dtype: DTypeLike = "float32") -> Tensor:
    """Return the frequency of each bin of a real FFT."""
    return _tensor(np.linspace(0, sr / 2, n_fft // 2 + 1), dtype)


def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Return triangular filters, [n_mels, bins], of equal area ("slaney") or of a p-norm of 1."""
    bins = np.linspace(0, sr / 2, n_fft // 2 + 1)
    corners = _mel_points(n_mels + 2, f_min, sr / 2 if f_max is None else f_max, htk)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    filters = np.minimum((bins - left) / (peak - left), (right - bins) / (right - peak)).clip(0)
    if isinstance(norm, (int, float)):
        filters /= np.linalg.norm(filters, norm, 1, keepdims=True).clip(1e-12)
    elif norm is not None:
        one_of(norm, ("slaney",), "a norm given by name")
        filters *= 2 / (right - left)
    return _tensor(filters, dtype)


def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Return `10 * log10(spect / ref_value)`, at most `top_db` below the peak."""
    if amin <= 0 or ref_value <= 0 or (top_db is not None and top_db < 0):
        raise invalid(ValueError, "amin and ref_value must be positive, and top_db not negative")
    decibels = 10 * ops.maximum(spect, amin).log10() - 10 * math.log10(max(ref_value, amin))
    return decibels if top_db is None else ops.maximum(decibels, decibels.max() - top_db)


def create_dct(
    n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32"
) -> Tensor:
    """Return the matrix [n_mels, n_mfcc] of the discrete cosine transform of type 2."""
    one_of(norm, ("ortho", None), "norm")
    orders = np.arange(n_mfcc)
    cosines = np.cos(np.outer(np.arange(n_mels) + 0.5, orders) * (math.pi / n_mels))
    return _tensor(cosines * (np.sqrt((1 + (orders > 0)) / n_mels) if norm else 2), dtype)


def get_window(
    window: str | tuple[Any, ...],
    win_length: int,
    fftbins: bool = True,
    dtype: DTypeLike = "float64",
) -> Tensor:
    """Return a window by name, or by (name, *parameters). `fftbins` makes it periodic."""
    # Imported late, since it takes longer than all of this package.
    import scipy.signal

    try:
        return _tensor(scipy.signal.get_window(window, win_length, fftbins), dtype)
    except ValueError as error:
        raise invalid(ValueError, f"cannot make the window {window!r}: {error}") from None
