"""Lets Ctrl-C stop a loop that runs in native code.

Python handles a signal only between instructions of the main thread, but it can write the signal's
number to a socket at once. A thread that sleeps on that socket tells the engine to give up.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

# Other signals come too often, or ask for nothing urgent. They are handled when the run ends.
_STOPPING = {getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGABRT")}


class _Watcher:
    def __init__(self) -> None:
        self._reader, self.writer = socket.socketpair()
        self.writer.setblocking(False)
        self.options: Any = None
        # Whom the signals would have woken, such as an event loop.
        self.forward_to = -1
        threading.Thread(target=self._watch, name="sampan-interrupts", daemon=True).start()

    def _watch(self) -> None:
        while numbers := self._reader.recv(64):
            options = self.options
            if self.forward_to >= 0:
                with contextlib.suppress(OSError):
                    os.write(self.forward_to, numbers)
            if options is not None and not _STOPPING.isdisjoint(numbers):
                options.terminate = True


_watchers: list[_Watcher] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchers.clear)


def run_interruptibly(run: Callable[..., Any], names: Any, feed: Any, options: Any) -> Any:
    """Call a session's `run` with options of its own. It fails soon after a signal to stop."""
    if threading.current_thread() is not threading.main_thread():
        return run(names, feed, options)
    if not _watchers:
        _watchers.append(_Watcher())
    watcher = _watchers[0]
    watcher.options = options
    watcher.forward_to = previous = signal.set_wakeup_fd(watcher.writer.fileno())
    try:
        return run(names, feed, options)
    finally:
        signal.set_wakeup_fd(previous)
        watcher.options = None
