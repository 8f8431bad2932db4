"""What happened to a compiled function: its graphs, graph breaks and recompilations."""

import dataclasses
from collections.abc import Sized

from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.graph import Graph

# The report keeps this many of the latest graphs and recompilations.
MAX_KEPT = 256


@dataclasses.dataclass
class Event:
    """A break, a recompilation or a return to plain Python. `kind` is a stable label."""

    kind: str
    reason: str
    location: Location | None = None
    hint: str = ""
    count: int = 1

    @classmethod
    def of(cls, error: CaptureError) -> "Event":
        return cls(error.kind, error.reason, error.location, error.hint)

    @property
    def file(self) -> str | None:
        return self.location and self.location.file

    @property
    def line(self) -> int | None:
        return self.location and self.location.line

    def __str__(self) -> str:
        times = f" ({self.count} times)" if self.count > 1 else ""
        lines = [f"[{self.kind}] {self.reason}{times}"]
        if self.location is not None:
            lines += [str(self.location), f"  {self.location.text}"]
        return "\n    ".join(filter(str.strip, [*lines, self.hint]))


@dataclasses.dataclass(repr=False)
class Report:
    """The live record of one compiled function."""

    name: str
    route: str
    location: Location | None = None
    graphs: list[Graph] = dataclasses.field(default_factory=list)
    breaks: list[Event] = dataclasses.field(default_factory=list)
    recompiles: list[Event] = dataclasses.field(default_factory=list)
    # Why calls ran as plain Python.
    fallbacks: list[Event] = dataclasses.field(default_factory=list)
    # The (file, line) of each line that the bytecode route has captured.
    lines: set[tuple[str, int]] = dataclasses.field(default_factory=set)
    # For `sampan explain` only: each rewritten source and each guard, with its title.
    texts: dict[str, str] = dataclasses.field(default_factory=dict)

    def note(self, events: list[Event], event: Event) -> bool:
        """Add an event to one of the lists, or count it again. Return whether it is new."""
        for known in events if events is not self.recompiles else ():
            if (known.kind, known.reason, known.location) == (
                event.kind,
                event.reason,
                event.location,
            ):
                known.count += 1
                return False
        events[:] = [*events, event][-MAX_KEPT:]
        return True

    def __repr__(self) -> str:
        counts = [
            _count(self.graphs, "graph"),
            _count(self.breaks, "break"),
            _count(self.recompiles, "recompile"),
        ]
        lines = [f"{self.name} ({self.route} route): {', '.join(counts)}"]
        for number, graph in enumerate(self.graphs):
            size, calls = sum(1 for _ in graph.program.walk()), _count(range(graph.calls), "call")
            lines.append(
                f"  graph {number}: {_count(range(size), 'op')} on {graph.backend}, {calls}"
            )
            if left := graph.executable.fallbacks:
                lines.append(f"    ops that the engine left to another: {', '.join(sorted(left))}")
        for title, events in (
            ("break", self.breaks),
            ("recompile", self.recompiles),
            ("plain Python", self.fallbacks),
        ):
            lines += [f"  {title} {event}" for event in events]
        return "\n".join(lines)


def _count(items: Sized, noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"
