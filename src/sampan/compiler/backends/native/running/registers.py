"""What Python, the machine and its threads agree on: the first registers, and why a run stops."""

import enum

from sampan.compiler.backends.native.code.loops import Kernel

FIXED = (
    # The address of the launch's record. `run_tile` takes it for its one argument.
    "record",
    # The addresses of the registers themselves, of the instructions and of the caller's scratch.
    "registers",
    "instructions",
    "scratch memory",
    # The word of the instruction to go on with.
    "position",
    "threads",
    # The addresses of two kernels, and of the pool's table once there is a pool.
    "run_tile",
    "team",
    "pool",
    # The job in the pool that the run holds, or 0.
    "job",
    # The address of `numpy.ndarray`.
    "array type",
)
REGISTER = {name: number for number, name in enumerate(FIXED)}


class Stop(enum.IntEnum):
    """Why the machine returns to Python. After the last four it can go on."""

    DONE = 0
    FAILED = 1
    GUESSED_WRONG = 2
    # An input is not a plain array in C's order.
    ODD_INPUT = 3
    NEEDS_MEMORY = 4
    NEEDS_THREADS = 5
    NEEDS_PYTHON = 6
    # So that Python can handle signals.
    PAUSED = 7


def declare_registers(k: Kernel) -> None:
    """Make the fixed registers the arguments of a kernel that is called on the registers."""
    for name in FIXED:
        k[name]
