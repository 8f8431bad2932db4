"""How many threads this process may keep busy."""

import os

from sampan.runtime import control_groups, world

SETTING = "SAMPAN_NUM_THREADS"


def thread_count(wanted: int | None = None) -> int:
    """Return `wanted`, or SAMPAN_NUM_THREADS, or else this rank's share of the usable processors.

    It is never more than the usable processors, since threads that spin for a turn slow the rest.
    """
    usable = usable_processors()
    share = max(1, usable // (world.mpi_place() or world.Place()).local_size)
    return min(wanted or _setting() or share, usable)


def _setting() -> int | None:
    text = os.environ.get(SETTING, "").strip()
    if text and (not text.isdecimal() or int(text) < 1):
        raise ValueError(f"{SETTING} must be a whole number of at least 1, but is {text!r}")
    return int(text) if text else None


def usable_processors() -> int:
    """Return how many processors affinity and cgroup quotas allow."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    count = len(allowed) if allowed else os.cpu_count() or 1
    return max(1, min([count, *control_groups.processor_quotas()]))


def limit_blas() -> None:
    """Hold NumPy's BLAS to `thread_count()`. Without the setting, its own lower limit stays."""
    count, chosen = thread_count(), _setting() is not None
    if chosen or count < (os.cpu_count() or 1):
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if chosen or library.num_threads > count:
                library.set_num_threads(count)
