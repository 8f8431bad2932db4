"""Locks that no forked child finds held: a fork waits until every other thread has left them.

Freeing them in the child instead would leave it the half-done work, such as an import.
"""

import _thread
import contextlib

# Fork hooks run in reverse order, so this one takes logging's lock only after the wait here.
import logging  # noqa: F401
import os
import weakref
from typing import Any

from sampan.runtime.context import context

# A fork that waits longer than this for one lock, in seconds, lets go of the others meanwhile.
_PATIENCE = 0.02

_roll_lock = _thread.RLock()
_roll: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_taken: list[_thread.RLock] = []


class Lock(_thread.RLock):  # type: ignore[misc]
    """A re-entrant lock for `with`. Both ends are native code, which no Ctrl-C can cut short."""

    def __init__(self) -> None:
        with _roll_lock:
            _roll.add(self)


# Held from reading to writing what threads update in turn: the state of the random generator,
# accumulated gradients, running statistics, and whatever a compiled function changes.
shared_state = Lock()
_NOTHING = contextlib.nullcontext()


def turn_at_state() -> contextlib.AbstractContextManager[Any]:
    """Return `shared_state` for eager code. A capture changes nothing, and need not wait."""
    return shared_state if context.recorder is None else _NOTHING


def _take_all() -> None:
    taken: list[_thread.RLock] = []
    first = _roll_lock
    while True:
        with first:
            if (refused := _try_all(taken)) is None:
                _taken[:] = taken
                return
            # Its holder may be waiting for one of these.
            _release(taken)
        first = refused


def _try_all(taken: list[_thread.RLock]) -> _thread.RLock | None:
    """Add each lock to `taken`, up to one that is not to be had. Return that one."""
    if not _roll_lock.acquire(timeout=_PATIENCE):
        return _roll_lock
    taken.append(_roll_lock)
    for lock in list(_roll):
        if not lock.acquire(timeout=_PATIENCE):
            return lock
        taken.append(lock)
    return None


def _release(taken: list[_thread.RLock]) -> None:
    while taken:
        taken.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_all,
        after_in_parent=lambda: _release(_taken),
        after_in_child=lambda: _release(_taken),
    )
