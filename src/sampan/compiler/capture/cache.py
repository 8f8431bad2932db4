"""The guarded variants of one piece of code."""

import inspect
from typing import Any

from sampan.compiler.capture.compiled import Compiled
from sampan.compiler.capture.history import History
from sampan.compiler.capture.report import MAX_KEPT, Event, Report
from sampan.compiler.capture.switches import SWITCHES, log
from sampan.compiler.errors import Location

MAX_VARIANTS = 16


class Variants:
    """At most MAX_VARIANTS captures of one function or segment, the latest used first."""

    def __init__(self, report: Report) -> None:
        self.report, self.history = report, History()
        self.entries: tuple[Compiled, ...] = ()
        self.captures = 0

    def find(self, *roots: Any) -> tuple[Compiled, Any] | None:
        """Return a variant whose guard lets a call through, and what the guard fetched."""
        entries = self.entries
        for entry in entries:
            fetched = entry.guard(*roots)
            if type(fetched) is tuple:
                if entry is not entries[0]:
                    self.entries = (entry, *(other for other in self.entries if other is not entry))
                return entry, fetched
        return None

    def add(
        self, entry: Compiled, location: Location | None, *roots: Any, recompiles: bool = True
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
        entries = (entry, *self.entries)
        self.entries, self.captures = entries[:MAX_VARIANTS], self.captures + 1
        dropped = [old.graph for old in entries[MAX_VARIANTS:]]
        kept = [graph for graph in (*report.graphs, entry.graph) if graph and graph not in dropped]
        report.graphs = kept[-MAX_KEPT:]
