"""Small private functions and settings of Paddle that toolkits use on a CPU too."""

import hashlib
import math
import os
from collections.abc import Iterable
from typing import Any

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


def in_auto_parallel_align_mode() -> bool:
    """Whether automatic parallelism, which Sampan has not, is being compared with a plain run."""
    return False


def unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """One `host:port` for each host, the same in every process."""
    hosts = {each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}
    return set(hosts.values())


def is_tensor_image(img: object) -> bool:
    """Whether an image is a tensor."""
    return isinstance(img, Tensor)


def jitter_range(
    value: Any,
    name: str,
    center: float = 1,
    bound: tuple[float, float] = (0, math.inf),
    clip_first_on_zero: bool = True,
) -> Any:
    """The range of a colour's factor, from two ends or a distance, or None if it does nothing."""
    if isinstance(value, (int, float)):
        value = [max(center - value, 0) if clip_first_on_zero else center - value, center + value]
    if len(value) != 2 or not bound[0] <= value[0] <= value[1] <= bound[1]:
        raise ValueError(f"{name} must give a range within {bound}, but got {value}")
    return None if value[0] == value[1] == center else value
