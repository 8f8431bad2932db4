"""What a group can do with arrays and objects. The tensor collectives are built on these three."""

import copy
from typing import Any

import numpy as np

from sampan.distributed.groups import Group, meet, position
from sampan.distributed.transport import mpi
from sampan.runtime.context import eager_only
from sampan.runtime.op import Array, show_shape

# MPI counts elements in 32 bits.
_PIECE = 1 << 30
_FOR_BOOLEANS = {"SUM": "LOR", "MAX": "LOR", "MIN": "LAND", "PROD": "LAND"}


def described(array: Array) -> str:
    """Return the dtype and the shape, on which ranks must agree."""
    return f"{array.dtype}{show_shape(array.shape)}"


def pieces(array: Array) -> list[Array]:
    """Return views of a contiguous array that are each short enough for MPI."""
    flat = array.reshape(-1)
    return [flat[start : start + _PIECE] for start in range(0, flat.size, _PIECE)]


def reduced(array: Array, operation: str, group: Group, purpose: str) -> Array:
    """Return the SUM, MAX, MIN, PROD or AVG of the arrays of all ranks."""
    communicator = meet(group, f"{purpose} ({operation}) of {described(array)}")
    # MPI has no arithmetic on floats narrower than 32 bits.
    narrow = array.dtype.kind not in "biu" and array.itemsize < 4
    result = array.astype(np.float32 if narrow else array.dtype, order="C")
    name = "SUM" if operation == "AVG" else operation
    name = _FOR_BOOLEANS[name] if array.dtype.kind == "b" else name
    for piece in pieces(result):
        communicator.Allreduce(mpi().IN_PLACE, piece, getattr(mpi(), name))
    if operation == "AVG":
        result /= group.nranks
    return result.astype(array.dtype, copy=False)


def broadcast(array: Array, source: int, group: Group) -> Array:
    """Return the array of the rank `source`."""
    communicator = meet(group, f"broadcast of {described(array)} from rank {source}")
    result = array.copy(order="C")
    for piece in pieces(result.reshape(-1).view(np.uint8)):
        communicator.Bcast(piece, position(source, group))
    return result


def exchanged(outgoing: list[Any], group: Group, purpose: str) -> list[Any]:
    """Send each rank its entry, and return the entry that each rank has sent here."""
    eager_only("communication between ranks")
    if group.nranks == 1:
        return copy.deepcopy(outgoing)
    return list(meet(group, purpose).alltoall(outgoing))
