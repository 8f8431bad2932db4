"""Small private functions and settings of Paddle that toolkits use on a CPU too."""

import hashlib
import os

from sampan import tensor
from sampan.runtime.tensor import Tensor

CUDA_HOME = None

_pinned: bool | None = None


def md5file(fname: str | os.PathLike[str]) -> str:
    """The MD5 sum of a file, in hexadecimal."""
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def use_pinned_memory(*setting: bool) -> bool | None:
    """Set or, without an argument, return a choice that only Paddle's GPU loaders read."""
    global _pinned
    if not setting:
        return _pinned
    (_pinned,) = setting
    return None


def is_inference_mode(function: object) -> bool:
    """Whether `incubate.jit.inference` has wrapped a function. Sampan has no such decorator."""
    return False


def squared_l2_norm(x: Tensor) -> Tensor:
    """The sum of squares, with shape [1]."""
    return tensor.reshape(tensor.sum(x * x), [1])
