"""Where a tensor's elements are: moving them, and handing them to and from a graph on a GPU."""

import warnings
from typing import Any

from sampan.runtime import mutation, ops
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.mirror import Mirror
from sampan.runtime.place import Place, gpu_named, place_of_gpu
from sampan.runtime.tensor import Tensor, hold, resident_mirror


def gpu_of(x: Tensor) -> int | None:
    """Return the number of the GPU that has the elements. In a graph, no tensor has a place."""
    mirror = resident_mirror(x._storage) if context.recorder is None else None
    return mirror.resident[1] if mirror is not None and mirror.resident else None


def place_of(x: Tensor) -> Place:
    """Return the GPU that has the elements, or else the CPU."""
    return place_of_gpu(gpu_of(x))


def mirror_of(x: Tensor) -> Mirror:
    """Return the elements for a graph. What it uploads stays with a tensor that is no view."""
    storage = x._storage
    if x._view is not None or storage.shared:
        return Mirror(ops.elements(x, "running a graph"))
    held = storage.held
    if type(held) is not Mirror:
        hold(storage, held := Mirror(ops.elements(x, "running a graph")))
    return held


def moved(x: Tensor, device: Any) -> Tensor:
    """Return `x` if it is on the device or that is None, and otherwise a copy that is there."""
    if device is None:
        return x
    gpu = gpu_named(device)
    if context.recorder is not None or gpu == gpu_of(x):
        return x
    result: Tensor = apply(ops.creation.COPY, x)
    if gpu is not None:
        if context.gpu is None:
            warnings.warn(
                "a tensor was moved to a GPU, but compiled functions run on the current device, "
                'which is the CPU; call paddle.set_device("gpu")',
                stacklevel=1,
            )
        mirror_of(result).on_gpu(gpu)
    return result


def move(x: Tensor, device: Any) -> None:
    """Move the elements of `x` itself, and those of its gradient."""
    with no_grad():
        for tensor in (x, x._grad):
            if isinstance(tensor, Tensor) and (there := moved(tensor, device)) is not tensor:
                mutation.write(tensor, there, donate=True)
