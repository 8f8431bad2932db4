"""The guarded variants of one piece of code."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from sampan.compiler.capture.gradients.backward import GradientCapture
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.objects import slot_value
from sampan.compiler.capture.outside.places import CELL, Elements
from sampan.compiler.capture.variants.compiled import Compiled
from sampan.compiler.capture.variants.report import MAX_KEPT, Event, Report
from sampan.compiler.capture.variants.switches import SWITCHES, log
from sampan.compiler.errors import Location
from sampan.runtime.locks import shared_state

MAX_VARIANTS = 16


class Variant(Compiled):
    """A capture's outcome. If it changes what outlives the call, threads take turns at it."""

    def __init__(
        self, capture: GradientCapture, result: Any, parameters: str, backend: str
    ) -> None:
        super().__init__(capture, result, parameters, backend)
        outside = capture.outside
        self.stateful = bool(
            any(
                lifted.written or id(lifted.stand_in) in capture.grads_written
                for lifted in capture.lifted.values()
            )
            or any(type(place) is not Elements for place, _ in outside.journal.values())
            or any(slot_value(CELL, twin) is not first for twin, _, first in outside.cells.values())
        )


V = TypeVar("V", bound=Variant)


class Variants:
    """At most MAX_VARIANTS captures of one function or segment, the latest used first."""

    def __init__(self, report: Report) -> None:
        self.report, self.history = report, History()
        self.entries: tuple[Variant, ...] = ()
        self.captures = 0

    def serve(self, *roots: Any) -> tuple[Any, Any] | None:
        """Run the variant whose guard lets a call through, if any. Return it and its result."""
        entries = self.entries
        for entry in entries:
            if not entry.stateful:
                if type(fetched := entry.guard(*roots)) is tuple:
                    if entry is not entries[0]:
                        self._promote(entry)
                    return entry, entry.run(*fetched)
                continue
            # No other thread may change the state between the guard and the commit.
            with shared_state:
                if type(fetched := entry.guard(*roots)) is tuple:
                    if entry is not entries[0]:
                        self._promote(entry)
                    return entry, entry.run(*fetched)
        return None

    def _promote(self, entry: Variant) -> None:
        self.entries = (entry, *[other for other in self.entries if other is not entry])

    def fits(self, *roots: Any) -> bool:
        """Whether some guard lets a call through."""
        return any(type(entry.guard(*roots)) is tuple for entry in self.entries)

    def captured(self, capture: Callable[[], V], *roots: Any) -> tuple[V, str | None]:
        """Return a new variant, and the reason if the call does not pass its guard.

        Other threads wait if they could change what the capture reads or takes back.
        """
        if not any(entry.stateful for entry in self.entries):
            entry = capture()
            if type(entry.guard(*roots)) is tuple:
                return entry, None
        with shared_state:
            entry = capture()
            verdict = entry.guard(*roots)
        return entry, None if type(verdict) is tuple else entry.reason(verdict)

    def add(
        self, entry: Variant, location: Location | None, *roots: Any, recompiles: bool = True
    ) -> None:
        """Keep a new variant, dropping the one that has been unused for longest."""
        report = self.report
        if self.entries and recompiles:
            verdict = self.entries[0].guard(*roots)
            reason = self.entries[0].reason(verdict) if type(verdict) is int else "another thread"
            report.note(report.recompiles, Event("guard", reason, location))
        if SWITCHES.verbosity:
            details = [entry.graph and entry.graph.program, inspect.getsource(entry.guard.__code__)]
            shown = filter(None, details[: SWITCHES.verbosity - 1])
            log("\n".join([f"captured {report.name} at {location}", *map(str, shown)]))
        if SWITCHES.reports is not None:
            report.texts[inspect.getsource(entry.guard.__code__)] = "Guard"
        entries = (entry, *self.entries)
        self.entries, self.captures = entries[:MAX_VARIANTS], self.captures + 1
        dropped = [old.graph for old in entries[MAX_VARIANTS:]]
        kept = [graph for graph in (*report.graphs, entry.graph) if graph and graph not in dropped]
        report.graphs = kept[-MAX_KEPT:]
