"""Where a tensor's elements are: moving them, and handing them to and from a graph on a GPU."""

import warnings
from typing import Any

from sampan.runtime import ops
from sampan.runtime.context import context, current_gpu
from sampan.runtime.dispatch import apply
from sampan.runtime.mirror import Mirror
from sampan.runtime.place import Place, gpu_named, name_of_gpu, place_of_gpu
from sampan.runtime.storage import hold, resident_mirror
from sampan.runtime.tensor import Tensor, view_chain


def gpu_of(x: Tensor) -> int | None:
    """Return the number of the GPU that has the elements. In a graph, that is the current one."""
    if context.recorder is not None:
        return current_gpu()
    mirror = resident_mirror(x._storage)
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
    _put(result, gpu)
    return result


def move(x: Tensor, device: Any) -> None:
    """Move the memory of `x` itself, and that of its gradient. This is no write."""
    if device is None:
        return
    gpu = gpu_named(device)
    if context.recorder is None:
        for tensor in (x, x._grad):
            if isinstance(tensor, Tensor):
                _put(view_chain(tensor)[-1], gpu)


def _put(base: Tensor, gpu: int | None) -> None:
    if gpu is None:
        base._storage.data = base._storage.data
        return
    if base._storage.shared:
        raise RuntimeError(
            "a tensor that shares its memory through DLPack, NumPy or data_ptr() cannot be moved "
            "to a GPU in place; replace it by its clone()"
        )
    if gpu != context.gpu:
        there, current = name_of_gpu(gpu), name_of_gpu(context.gpu)
        warnings.warn(
            f"a tensor was moved to {there}, but compiled functions run on the current device, "
            f"which is {current}; call paddle.set_device({there!r})",
            stacklevel=1,
        )
    mirror_of(base).on_gpu(gpu)
