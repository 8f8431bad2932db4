"""The connection to the other ranks, over MPI. A rank that fails or leaves never hangs the rest."""

import atexit
import functools
import hashlib
import os
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import world
from sampan.runtime.errors import invalid

# The tags of what one rank sends to another.
_FAREWELL, MESSAGE = 1, 2
# A waiting rank polls at full speed for this many seconds, and then sleeps as long between polls.
_PAUSE = 0.001

# The number of meetings that each channel has begun: here, and on each rank that has left.
_meetings: dict[Hashable, int] = {}
_departed: dict[int, dict[Hashable, int]] = {}


@functools.cache
def mpi() -> Any:
    """Connect to the other ranks, and return mpi4py's `MPI`."""
    from mpi4py import MPI

    if (connected := MPI.COMM_WORLD.size) != world.size():
        raise RuntimeError(
            f"{world.size()} processes were started, but MPI connects {connected}: "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    atexit.register(_leave, os.getpid())
    return MPI


@functools.cache
def everyone() -> Any:
    """Return a communicator of all ranks, apart from the one that a program may use itself."""
    return mpi().COMM_WORLD.Dup()


def _leave(process: int) -> None:
    from mpi4py.run import set_abort_status

    if os.getpid() != process:
        return
    if hasattr(sys, "last_value"):
        # An exception has ended the program.
        set_abort_status(1)
        return
    # No hook learns the status that sys.exit was given, so the others judge by what they miss.
    others = set(range(world.size())) - {world.rank()}
    sent = [everyone().isend(_meetings, other, _FAREWELL) for other in others]
    while others - _read_farewells().keys():
        time.sleep(10 * _PAUSE)
    mpi().Request.waitall(sent)


def _read_farewells() -> dict[int, dict[Hashable, int]]:
    status = mpi().Status()
    while message := everyone().improbe(tag=_FAREWELL, status=status):
        _departed[status.source] = message.recv()
    return _departed


def begin(channel: Hashable) -> int:
    """Count a meeting on a channel, and return its number."""
    number = _meetings[channel] = _meetings.get(channel, 0) + 1
    return number


def wait(
    is_done: Callable[[], bool], channel: Hashable, number: int, ranks: Sequence[int], purpose: str
) -> None:
    """Wait for the end of a meeting, unless one of `ranks` has exited before it."""
    start = time.monotonic()
    while not is_done():
        if time.monotonic() - start < _PAUSE:
            continue
        for rank, counts in _read_farewells().items():
            if rank in ranks and counts.get(channel, 0) < number:
                message = f"rank {rank} has exited, while rank {world.rank()} waits for {purpose}"
                raise invalid(RuntimeError, message)
        time.sleep(_PAUSE)


def meet(channel: int, communicator: Any, ranks: Sequence[int], purpose: str) -> None:
    """Wait for all `ranks`, and check that they have come for the same purpose."""
    number = begin(channel)
    own = np.frombuffer(hashlib.blake2b(purpose.encode(), digest_size=8).digest(), np.int64)
    digests = np.empty(len(ranks), np.int64)
    wait(communicator.Iallgather(own, digests).Test, channel, number, ranks, purpose)
    if (digests != own).any():
        calls = (f"rank {r}: {text}" for r, text in zip(ranks, communicator.allgather(purpose)))
        raise invalid(RuntimeError, f"all ranks must make the same call; {'; '.join(calls)}")
