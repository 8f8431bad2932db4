"""How many threads this process may keep busy."""

import math
import os
from pathlib import Path

from sampan.runtime import world

SETTING = "SAMPAN_NUM_THREADS"
_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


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
    return max(1, min([len(allowed) if allowed else os.cpu_count() or 1, *_container_limits()]))


def _read(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _container_limits() -> list[int]:
    """Return the CPU quota of each control group that the process is in, rounded up."""
    own = Path(next((line[4:] for line in _read(_MEMBERSHIP) if line.startswith("0::/")), ""))
    quotas = [_read(_CGROUP / group / "cpu.max") for group in (own, *own.parents)]
    first_version = _CGROUP / "cpu"
    quotas.append(
        _read(first_version / "cpu.cfs_quota_us") + _read(first_version / "cpu.cfs_period_us")
    )
    limited = [pair for pair in quotas if len(pair) == 2 and pair[0].isdecimal()]
    return [math.ceil(int(quota) / int(period)) for quota, period in limited]


def limit_blas() -> None:
    """Hold NumPy's BLAS to `thread_count()`. Without the setting, its own lower limit stays."""
    count, chosen = thread_count(), _setting() is not None
    if chosen or count < (os.cpu_count() or 1):
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if chosen or library.num_threads > count:
                library.set_num_threads(count)
