"""Fleet's stopwatches, which trainers look for when they log a step."""

import collections
import time


class _Timer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._total = 0.0
        self._since: float | None = None

    def start(self) -> None:
        if self._since is not None:
            raise AssertionError("the timer is running already")
        self._since = time.perf_counter()

    def stop(self) -> None:
        if self._since is None:
            raise AssertionError("the timer is not running")
        self._total, self._since = self._total + time.perf_counter() - self._since, None

    def elapsed(self, reset: bool = True) -> float:
        """Return the seconds so far. A running timer goes on."""
        if self._since is not None:
            self.stop()
            self.start()
        total = self._total
        if reset:
            self._total = 0.0
        return total


class Timers:
    """Timers by name, each made on first use."""

    def __init__(self) -> None:
        self.timers: dict[str, _Timer] = collections.defaultdict(_Timer)

    def __call__(self, name: str, use_event: bool = False) -> _Timer:
        return self.timers[name]


_shared: Timers | None = None


def is_timer_initialized() -> bool:
    """Whether `set_timers` has been called."""
    return _shared is not None


def set_timers() -> None:
    """Make the timers of this process."""
    global _shared
    _shared = _shared or Timers()


def get_timers() -> Timers:
    """Return the timers of this process. Callers take an AssertionError to mean there are none."""
    if _shared is None:
        raise AssertionError("there are no timers; set_timers() makes them")
    return _shared
