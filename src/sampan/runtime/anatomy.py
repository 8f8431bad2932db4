"""The parts of a tensor, for code outside the runtime: its storage, its view and its edge.

Each function takes a tensor as it is. Pass `current(tensor)` where a stand-in or a stale view
could matter.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sampan.runtime.storage import Storage
from sampan.runtime.tape import Edge
from sampan.runtime.tensor import Tensor, View, payload


def storage_of(tensor: Tensor) -> Storage:
    """Return what a tensor shares with its views and with its `detach()`."""
    return tensor._storage


def memory_key(tensor: Tensor) -> int:
    """Return a number that tensors have in common if they share a storage, while that lives."""
    return id(tensor._storage)


def version_of(tensor: Tensor) -> int:
    """Return how often a tensor's storage has been written."""
    return tensor._storage.version


def mark_written(tensor: Tensor) -> None:
    """Make stale all that was derived from a tensor's elements, or saved of them."""
    tensor._storage.version += 1


def view_of(tensor: Tensor) -> View | None:
    """Return how a tensor derives from its parent, if it has one."""
    return tensor._view


def last_payload(tensor: Tensor) -> Any:
    """Return the array or graph value that a tensor has, without deriving a view again."""
    return (tensor._view or tensor._storage).data


def set_memory(tensor: Tensor, storage: Storage, view: View | None = None) -> None:
    """Make a tensor stand for other elements."""
    tensor._storage, tensor._view = storage, view


def made_by(tensor: Tensor) -> Edge | None:
    """Return the taped step that made a tensor and which result it is, or None for a leaf."""
    return tensor._edge


def set_history(tensor: Tensor, edge: Edge | None, stop_gradient: bool) -> None:
    """Say what made a tensor, and whether gradients stop at it."""
    tensor._edge, tensor._stop_gradient = edge, stop_gradient


# The rest serves each call of a compiled function, which cannot afford a call for each input.


def payloads(tensors: Sequence[Tensor]) -> list[Any]:
    """Return the `payload` of each tensor, outside a capture."""
    return [x._storage.data if x._view is None else payload(x) for x in tensors]


def storages_at(tensors: Sequence[Tensor], positions: Sequence[int]) -> list[Storage]:
    """Return the storages of some of the tensors."""
    return [tensors[position]._storage for position in positions]


def any_shared(tensors: Sequence[Tensor]) -> bool:
    """Whether other code holds the memory of one of the tensors."""
    return any(x._storage.shared for x in tensors)


def in_source(tensor: str, part: Literal["storage", "view", "edge"]) -> str:
    """Return generated code's expression for `storage_of`, `view_of` or `made_by` of a tensor."""
    return f"{tensor}._{part}"
