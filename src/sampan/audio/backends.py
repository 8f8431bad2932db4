"""Reading and writing WAV files of integer samples."""

import contextlib
import dataclasses
import os
import wave
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.files import write_atomically
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]

_BACKEND = "wave_backend"


@dataclasses.dataclass
class AudioInfo:
    """What the header of a file says."""

    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


def list_available_backends() -> list[str]:
    """Return the names that `set_backend` takes."""
    return [_BACKEND]


def get_current_backend() -> str:
    """Return the name of what reads and writes files."""
    return _BACKEND


def set_backend(backend_name: str) -> None:
    """Choose what reads and writes files. There is only the one for WAV."""
    if backend_name != _BACKEND:
        raise invalid(
            NotImplementedError, f"the only backend is {_BACKEND!r}, not {backend_name!r}"
        )


@contextlib.contextmanager
def _opened(source: Any) -> Iterator[wave.Wave_read]:
    eager_only("reading a sound file")
    try:
        with wave.open(source if hasattr(source, "read") else os.fsdecode(source), "rb") as file:
            yield file
    except (wave.Error, EOFError) as error:
        cause = str(error) or "it ends early"
        raise NotImplementedError(f"{source} is no WAV file of PCM samples: {cause}") from None


def info(filepath: Any) -> AudioInfo:
    """Read the header of a path or a binary file."""
    with _opened(filepath) as file:
        bits = 8 * file.getsampwidth()
        counts = file.getframerate(), file.getnframes(), file.getnchannels()
        return AudioInfo(*counts, bits, "PCM_U" if bits == 8 else "PCM_S")


def load(
    filepath: Any,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """Return float32 samples [channels, time] and their rate. `normalize` scales to [-1, 1)."""
    if frame_offset < 0 or num_frames < -1:
        raise invalid(ValueError, "frame_offset must be at least 0, and num_frames at least -1")
    with _opened(filepath) as file:
        channels, width, rate, total = file.getparams()[:4]
        if width > 4:
            raise wave.Error(f"its samples have {8 * width} bits")
        file.setpos(min(frame_offset, total))
        data = file.readframes(total if num_frames == -1 else min(num_frames, total))
    count = len(data) // (width * channels) * channels
    # Each sample becomes the high bytes of an int32. Only those of one byte are unsigned.
    words = np.zeros((count, 4), np.uint8)
    words[:, 4 - width :] = np.frombuffer(data, np.uint8, count * width).reshape(count, width)
    words[:, 3] ^= 128 if width == 1 else 0
    samples = words.view("<i4").reshape(-1, channels).astype(np.float32)
    samples /= 2.0 ** (31 if normalize else 32 - 8 * width)
    return ops.as_tensor(samples.T if channels_first else samples), rate


def save(
    filepath: Any,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Write [channels, time] in 16 bits: int16 as it is, and floats clipped to [-1, 1)."""
    eager_only("writing a sound file")
    one_of(encoding, (None, "PCM_S", "PCM_16"), "encoding")
    one_of(bits_per_sample, (None, 16), "bits_per_sample")
    if src.ndim != 2 or not (src.is_floating_point() or src.dtype is dtypes.int16):
        given = f"{src.dtype.label}{list(src.dims)}"
        raise invalid(ValueError, f"expected a matrix of floats or int16, but got {given}")
    if src.is_floating_point():
        src = (src.astype(dtypes.float32).nan_to_num() * 32768).clip(-32768, 32767)
    frames = (src.T if channels_first else src).numpy().astype(np.int16)
    if not 0 < frames.shape[1] < 2**15 or sample_rate <= 0:
        found = f"{frames.shape[1]} channels at the rate {sample_rate}"
        raise invalid(ValueError, f"a WAV file cannot have {found}; see channels_first")
    is_open = hasattr(filepath, "write")
    target = contextlib.nullcontext(filepath) if is_open else write_atomically(filepath)
    with target as stream, wave.open(stream, "wb") as file:
        file.setparams((frames.shape[1], 2, sample_rate, len(frames), "NONE", ""))
        file.writeframes(frames.tobytes())
