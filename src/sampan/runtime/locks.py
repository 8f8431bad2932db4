"""Locks that no forked child finds held: a fork waits until every other thread has left them.

Freeing them in the child instead would leave it the half-done work, such as an import.
"""

# Fork hooks run in reverse order, so this one takes logging's lock only after the wait here.
import logging  # noqa: F401
import os
import threading
import weakref
from typing import Any

_roll_lock = threading.RLock()
_roll: weakref.WeakSet[Any] = weakref.WeakSet()
_stopped: list[Any] = []


class _Thread(threading.local):
    def __init__(self) -> None:
        # Held while the thread is inside any Lock, or waits for one.
        self.busy = threading.RLock()
        with _roll_lock:
            _roll.add(self.busy)


_thread = _Thread()


class Lock:
    """A re-entrant lock for `with`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        _thread.busy.acquire()
        try:
            self._lock.acquire()
        except BaseException:
            _thread.busy.release()
            raise

    def __exit__(self, *error: object) -> None:
        self._lock.release()
        _thread.busy.release()


def _stop_threads() -> None:
    _roll_lock.acquire()
    for busy in list(_roll):
        busy.acquire()
        _stopped.append(busy)


def _resume_threads() -> None:
    while _stopped:
        _stopped.pop().release()
    _roll_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_stop_threads, after_in_parent=_resume_threads, after_in_child=_resume_threads
    )
