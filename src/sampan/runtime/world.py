"""This process's place among those that `mpiexec` started, known before MPI is loaded."""

import functools
import importlib.util
import os
import weakref
from collections.abc import Iterable
from typing import NamedTuple, Protocol


class Place(NamedTuple):
    """A position and a count, in the whole job and on this machine."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1


# The variables in which MPICH and Open MPI announce a Place.
_ANNOUNCEMENTS = [
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    [f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")],
]


def announced() -> Place:
    """Return what the launcher says, whether or not this process can reach the others."""
    for names in _ANNOUNCEMENTS:
        if names[1] in os.environ:
            return Place(*(int(os.environ.get(name, alone)) for name, alone in zip(names, Place())))
    return Place()


@functools.cache
def place() -> Place:
    """Return this process's place. Without mpi4py it is alone."""
    found = announced()
    return found if found.size > 1 and importlib.util.find_spec("mpi4py") else Place()


def rank() -> int:
    """Return the position of this process."""
    return place().rank


def size() -> int:
    """Return the number of processes."""
    return place().size


class Exchange(Protocol):
    """Shares the gradients of some parameters with other ranks. All ranks agree on `serial`."""

    serial: int

    def run(self) -> None: ...


# By the id of each parameter, which its exchange keeps alive.
EXCHANGES: weakref.WeakValueDictionary[int, Exchange] = weakref.WeakValueDictionary()


def exchange_gradients(leaves: Iterable[object]) -> None:
    """Run the exchanges of the leaves that a backward pass has reached."""
    reached = {found.serial: found for leaf in leaves if (found := EXCHANGES.get(id(leaf)))}
    for serial in sorted(reached):
        reached[serial].run()
