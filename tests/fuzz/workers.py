"""Cases run in other processes, so that a crash or a hang is one more failure."""

import gc
import multiprocessing
import signal
import traceback
import warnings

from fuzz.judging import Verdict, eager, judge
from fuzz.writing import draw

# A process is replaced after this many cases, which frees what the engines have cached.
MAX_CASES = 3000
MAX_SECONDS, MAX_EAGER_SECONDS = 120, 0.3


class _Endless(BaseException):
    """Shrinking has taken the exit out of a loop."""


def _expire(*_):
    raise _Endless


def _verdict(case):
    try:
        # It repeats, since Python swallows an exception that arrives in a finaliser.
        signal.setitimer(signal.ITIMER_VIRTUAL, MAX_EAGER_SECONDS, MAX_EAGER_SECONDS)
        try:
            expected = eager(case)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except (_Endless, Exception):
        return Verdict(False, "not a program that eager code finishes")
    try:
        return judge(case, expected)
    except Exception as error:
        return Verdict(True, f"checking raises {type(error).__name__}", traceback.format_exc(-6))


def _serve(pipe):
    signal.signal(signal.SIGVTALRM, _expire)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    gc.set_threshold(20_000)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        pipe.send(function(*arguments))


class Worker:
    """One process, which is started again whenever it has ended."""

    def __init__(self):
        self._process, self._cases = None, 0

    def draw(self, seed, engines):
        """Return the case of a seed, or a Verdict if drawing it fails."""
        return self._call(draw, seed, engines)

    def judge(self, case):
        self._cases += 1
        if self._cases % MAX_CASES == 0:
            self.close()
        return self._call(_verdict, case)

    def _call(self, function, *arguments):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((function, arguments))
            if self._pipe.poll(MAX_SECONDS):
                return self._pipe.recv()
            outcome = "hangs"
        except (EOFError, ConnectionError):
            self._process.join()
            outcome = f"ends its process with the status {self._process.exitcode}"
        self.close()
        return Verdict(True, outcome)

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None
