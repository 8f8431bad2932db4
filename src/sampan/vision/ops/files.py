"""Image files as tensors."""

import io
from pathlib import Path

import numpy as np

from sampan.runtime import ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str, name: str | None = None) -> Tensor:
    """Return the bytes of a file as a uint8 vector."""
    eager_only("reading a file")
    return ops.as_tensor(np.frombuffer(Path(filename).read_bytes(), np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """Decode the bytes of a JPEG file to uint8 [C, H, W]. This needs Pillow."""
    from PIL import Image

    eager_only("decoding an image")
    one_of(mode, _MODES, "mode")
    try:
        image = Image.open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"])
        pixels = np.atleast_3d(np.asarray(image.convert(_MODES[mode] or image.mode)))
    except OSError as error:
        raise invalid(ValueError, f"the bytes are not a whole JPEG image: {error}") from None
    return ops.as_tensor(pixels.transpose(2, 0, 1))
