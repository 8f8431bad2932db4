"""This process's place among those that a launcher started, known before MPI is loaded."""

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
PADDLE_RANK, PADDLE_SIZE = "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"


def announced() -> Place:
    """Return what the launcher says, whether or not this process can reach the others."""
    for names in _ANNOUNCEMENTS:
        if names[1] in os.environ:
            return Place(*(int(os.environ.get(name, alone)) for name, alone in zip(names, Place())))
    return Place()


@functools.cache
def mpi_place() -> Place | None:
    """Return this process's place among ranks that MPI can connect, if there are any."""
    found = announced()
    return found if found.size > 1 and importlib.util.find_spec("mpi4py") else None


def paddle_place() -> Place | None:
    """Return what Paddle's variables say, if they are set. They tell no way to reach the others."""
    if PADDLE_RANK not in os.environ and PADDLE_SIZE not in os.environ:
        return None
    return Place(_number(PADDLE_RANK, 0), _number(PADDLE_SIZE, 1))


def _number(name: str, least: int) -> int:
    text = os.environ.get(name, "").strip() or str(least)
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but is {text!r}")
    return int(text)


def place() -> Place:
    """Return this process's place."""
    return mpi_place() or paddle_place() or Place()


def rank() -> int:
    """Return the position of this process."""
    found = place()
    if found.rank >= found.size:
        raise ValueError(f"{PADDLE_RANK} is {found.rank}, but {PADDLE_SIZE} is {found.size}")
    return found.rank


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
