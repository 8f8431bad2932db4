"""Captures whole calls by running rewritten code, and serves later calls from the cache."""

import contextlib
import sys
import traceback
import types
import warnings
import weakref
from typing import Any

from sampan.compiler.capture.effects.epilogue import GraphFailed
from sampan.compiler.capture.interpreter import tracebacks
from sampan.compiler.capture.interpreter.recording import interpret
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.protocols import calls, table
from sampan.compiler.capture.protocols.natives import Args, Kwargs
from sampan.compiler.capture.recorder import Restart
from sampan.compiler.capture.source import operators
from sampan.compiler.capture.source.convert import convert
from sampan.compiler.capture.source.expressions import GLOBALS
from sampan.compiler.capture.source.syntax import OURS
from sampan.compiler.capture.variants.cache import Variant
from sampan.compiler.capture.variants.report import Event
from sampan.compiler.capture.variants.route import Route, load_call
from sampan.compiler.capture.variants.switches import SWITCHES, log
from sampan.compiler.collector import collector_paused
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime.context import context
from sampan.runtime.interruptions import see_through, shielded


class SourceCapture(calls.CallingCapture):
    """Follows a function by calling its rewritten form."""

    def __init__(self, history: History | None = None) -> None:
        super().__init__(history)
        self._generators: weakref.WeakSet[Any] = weakref.WeakSet()
        # Where `sampan explain` finds each rewritten function.
        self.texts: dict[str, str] = {}

    def follow(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        result = self._follow(function, args, kwargs)
        if type(result) is types.GeneratorType:
            self._generators.add(result)
        return result

    def defer(self, function: Any, args: Args, kwargs: Kwargs) -> None:
        if table.home_of(function) in ("logging", "_warnings", "warnings"):
            # These cite their caller, or one further up.
            callers = self._callers()
            for held in (tracebacks.call_from, callers):
                self.outside.pin(held, "")
            function, args, kwargs = tracebacks.call_from, (callers, function, args, kwargs), {}
        super().defer(function, args, kwargs)

    def _callers(self) -> list[tracebacks.Caller]:
        """Return callers that pose as the functions being followed, the innermost first."""
        found = [tracebacks.caller(x.frames[-1], {}) for x in self.machines[-1:] if x.frames]
        begins = True
        for frame, _ in traceback.walk_stack(sys._getframe()):
            # Blocks of a rewritten function are functions too, and the innermost has the line.
            if OURS in frame.f_code.co_freevars:
                found += [tracebacks.real_caller(frame)] if begins else []
                begins = frame.f_code.co_qualname.endswith(f"{OURS}_function")
        return found

    def check_generators(self) -> None:
        """Refuse a generator that has outlived its last use, if ending it changes anything."""

        def marks() -> tuple[Any, ...]:
            changes = self.effects, self.outside.journal, self.scope.nodes
            states = [place.get() for place, _ in self.outside.journal.values()]
            return [context.grad_enabled, *map(len, changes)], states

        for generator in list(self._generators):
            counts, states = marks()
            generator.close()
            places = (place for place, _ in self.outside.journal.values())
            if marks()[0] != counts or not all(x.same(x.get(), y) for x, y in zip(places, states)):
                reason = "a generator still waits inside `try` or `with` when the function returns"
                raise self.refuse("escaping-object", reason, f"Call its close(). {USE_BYTECODE}")

    def close(self) -> None:
        # Rewritten code can only run under its capture, and what it changes must be taken back.
        with self:
            for generator in list(self._generators):
                with contextlib.suppress(Exception, Restart):
                    generator.close()
        super().close()

    def _follow(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        converted = None if table.is_unconverted(function) else convert(function)
        if converted is None:
            return self._without_source(function, args, kwargs)
        if SWITCHES.show_code and not table.is_ours(function):
            log(converted.text)
        if SWITCHES.reports is not None and not table.is_ours(function):
            self.texts[converted.text] = "Rewritten source"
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
                why = "has no source, or its file has changed since the import"
                why = "is marked not_to_static" if table.is_unconverted(function) else why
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
        try:
            # Only another thread can make a new variant unfit before it has run.
            while (served := self.variants.serve(function, args, kwargs)) is None:
                with self.lock:
                    error = self._add_variant(function, args, kwargs)
                if error is not None:
                    return self._explain(error, function, args, kwargs)
            return served[1]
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

    @shielded
    def _add_variant(self, function: Any, args: Args, kwargs: Kwargs) -> Exception | None:
        """Add a variant unless one fits. Return the error that has ended the capture, if any."""
        roots = function, args, kwargs
        if self.variants.fits(*roots):
            return None
        declared = self.prepare(*roots)
        try:
            entry, misfit = self.variants.captured(lambda: self._capture(declared, *roots), *roots)
        except Exception as error:
            return error
        if misfit is not None:
            reason = f"the call does not pass its own guard: {misfit}"
            return CaptureError("unstable-state", reason, USE_BYTECODE, self.report.location)
        self.variants.add(entry, self.report.location, *roots)
        return None

    def _capture(self, declared: Any, function: Any, args: Args, kwargs: Kwargs) -> Variant:
        # Each attempt gives up some generality: graph branches on open sizes, then open sizes.
        attempts = [(True, True), (True, False), (False, False)]
        while True:
            capture = SourceCapture(self.variants.history)
            capture.texts = self.report.texts
            capture.declared, (capture.opens, capture.open_control) = declared, attempts[0]
            try:
                return _run(capture, function, args, kwargs, self.backend)
            except Restart:
                continue
            except Exception as error:
                del attempts[0]
                if attempts and capture.has_hints:
                    continue
                raise capture.refusal or error from None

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
) -> Variant:
    try:
        with capture:
            function, args, kwargs = load_call(capture, function, args, kwargs)
            result = capture.call(function, *args, **kwargs)
            capture.check_generators()
            return Variant(capture, result, "function, args, kwargs", backend)
    finally:
        see_through(capture.close)


def _place_of(error: Exception) -> Location | None:
    found = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not frame.f_globals.get("__name__", "").startswith("sampan."):
            found = Location(frame.f_code.co_filename, line, frame.f_code.co_name)
    return found
