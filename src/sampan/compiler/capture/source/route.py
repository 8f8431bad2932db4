"""Captures whole calls by running rewritten code, and serves later calls from the cache."""

import types
import warnings
from typing import Any

from sampan.compiler.capture import calls, table
from sampan.compiler.capture.compiled import Compiled, GraphFailed
from sampan.compiler.capture.interpreter.recording import interpret
from sampan.compiler.capture.natives import Args, Kwargs
from sampan.compiler.capture.recorder import Restart
from sampan.compiler.capture.report import Event
from sampan.compiler.capture.route import Route, load_call
from sampan.compiler.capture.source import operators
from sampan.compiler.capture.source.convert import convert
from sampan.compiler.capture.source.expressions import GLOBALS
from sampan.compiler.capture.source.syntax import OURS
from sampan.compiler.capture.switches import SWITCHES, log
from sampan.compiler.collector import collector_paused
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir.builder import USE_BYTECODE


class SourceCapture(calls.CallingCapture):
    """Follows a function by calling its rewritten form."""

    def follow(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        converted = None if table.is_unconverted(function) else convert(function)
        if converted is None:
            return self._without_source(function, args, kwargs)
        if SWITCHES.show_code and not table.is_ours(function):
            log(converted.text)
        cells = dict(zip(function.__code__.co_freevars, calls.environment_of(function)))
        cells[OURS] = types.CellType(operators)
        cells[GLOBALS] = types.CellType(operators.globals_of(function.__globals__))
        closure = tuple(cells[name] for name in converted.code.co_freevars)
        twin = types.FunctionType(
            converted.code, function.__globals__, function.__name__, function.__defaults__, closure
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin(*args, **kwargs)

    def _without_source(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        try:
            return interpret(self, function, args, kwargs)
        except CaptureError as error:
            if error.kind == "tensor-data" and "rewritten" not in error.hint:
                why = (
                    "is marked not_to_static" if table.is_unconverted(function) else "has no source"
                )
                cause = f"{function.__qualname__} {why}, so its control flow is not rewritten."
                error.hint = f"{cause} {error.hint}"
            raise

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A lambda that a converter made has been rewritten with the function around it.
        if type(function) is types.FunctionType and (OURS in function.__code__.co_freevars):
            return function(*args, **kwargs)
        return super().call(function, *args, **kwargs)


class SourceRoute(Route):
    """One function's cache under `full_graph=True`."""

    def __call__(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        found = self.variants.find(function, args, kwargs)
        if found is None:
            with self.lock:
                found = self.variants.find(function, args, kwargs) or self._capture(
                    function, args, kwargs
                )
            if isinstance(found, Exception):
                return self._explain(found, function, args, kwargs)
        try:
            return found[0].run(*found[1])
        except GraphFailed as failed:
            cause = f"{type(failed.__cause__).__name__}: {failed.__cause__}"
        # Nothing has been committed, so Python raises what eager code raises, with its effects.
        result = function(*args, **kwargs)
        event = Event(
            "graph-failed",
            f"the graph failed where Python does not ({cause})",
            self.report.location,
        )
        if self.report.note(self.report.fallbacks, event):
            warnings.warn(f"{self.report.name} ran as plain Python: {event.reason}", stacklevel=3)
        return result

    def _capture(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """Return a new variant and what its guard fetched, or the error that ended the capture."""
        declared, history = self.prepare(function, args, kwargs), self.variants.history
        # Each attempt gives up some generality: graph branches on open sizes, then open sizes.
        attempts = [(True, True), (True, False), (False, False)]
        while True:
            capture = SourceCapture(history)
            capture.declared, (capture.opens, capture.open_control) = declared, attempts[0]
            try:
                entry = _run(capture, function, args, kwargs, self.backend)
            except Restart:
                continue
            except Exception as error:
                del attempts[0]
                if attempts and capture.has_hints:
                    continue
                return capture.refusal or error
            fetched = entry.guard(function, args, kwargs)
            if type(fetched) is not tuple:
                reason = f"the call does not pass its own guard: {entry.reason(fetched)}"
                return CaptureError("unstable-state", reason, USE_BYTECODE, self.report.location)
            self.variants.add(entry, self.report.location, function, args, kwargs)
            return entry, fetched

    def _explain(self, error: Exception, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if isinstance(error, CaptureError):
            error.location = error.location or self.report.location
            raise error
        # Most likely the code is at fault. Then eager code raises the error, as the user knows it.
        function(*args, **kwargs)
        reason = f"this runs eagerly, but under capture it raises {type(error).__name__}: {error}"
        raise CaptureError(
            "capture-failed", reason, USE_BYTECODE, _place_of(error) or self.report.location
        ) from (error if SWITCHES.verbosity else None)


@collector_paused()
def _run(
    capture: SourceCapture, function: Any, args: Args, kwargs: Kwargs, backend: str
) -> Compiled:
    try:
        with capture:
            function, args, kwargs = load_call(capture, function, args, kwargs)
            result = capture.call(function, *args, **kwargs)
            return Compiled(capture, result, "function, args, kwargs", backend)
    finally:
        capture.close()


def _place_of(error: Exception) -> Location | None:
    found, traceback = None, error.__traceback__
    while traceback is not None:
        frame = traceback.tb_frame
        if not frame.f_globals.get("__name__", "").startswith("sampan."):
            found = Location(frame.f_code.co_filename, traceback.tb_lineno, frame.f_code.co_name)
        traceback = traceback.tb_next
    return found
