"""`jit.profile`: where the time of compiled graphs goes, by op and by line of the user's code."""

import collections
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan.compiler.backends import Executable
from sampan.compiler.backends.engine import Timing
from sampan.compiler.errors import Location
from sampan.runtime.op import Array, show_shape

# How many rows each table shows.
SHOWN = 12


class Step(NamedTuple):
    """The time of one op of a graph, over all its runs in the call."""

    op: str
    # The engine's kernels, which show what it has fused.
    kernels: str
    shapes: str
    location: Location | None
    seconds: float
    # What would bound its time, "arithmetic" or "memory", and the share of the machine's best rate
    # of that which it reaches. Only the native engine knows; with another they are "" and 0.
    limit: str
    share: float

    def __str__(self) -> str:
        reached = f", {self.share:.0%} of the {self.limit} limit" if self.limit else ""
        return f"{self.op} {self.shapes} ({self.kernels}{reached})"


class Profile(NamedTuple):
    """What `jit.profile` found. `steps` has the slowest first, and `result` is the call's."""

    steps: list[Step]
    result: Any

    @property
    def seconds(self) -> float:
        """The time inside kernels, which leaves out Python between graphs."""
        return sum(step.seconds for step in self.steps)

    @property
    def by_op(self) -> dict[str, float]:
        """Seconds for each kind of op, the slowest first."""
        return self._totals("op")

    @property
    def by_line(self) -> dict[Location | None, float]:
        """Seconds for each line of the user's code, the slowest first."""
        return self._totals("location")

    def _totals(self, field: str) -> dict[Any, float]:
        totals: dict[Any, float] = collections.defaultdict(float)
        for step in self.steps:
            totals[getattr(step, field)] += step.seconds
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def tables(self) -> dict[str, list[str]]:
        """Return the rows of each table, by its title."""
        lines = [(f"{at}: {at.text}", n) for at, n in self.by_line.items() if at is not None]
        tables = {
            "By op": list(self.by_op.items()),
            "By line": lines,
            "Slowest": [(str(x), x.seconds) for x in self.steps],
        }
        total = self.seconds or 1
        return {
            title: [f"{n * 1e3:8.3f} ms {n / total:4.0%}  {text}" for text, n in rows[:SHOWN]]
            for title, rows in tables.items()
            if rows
        }

    def __repr__(self) -> str:
        tables = ("\n".join([title, *rows]) for title, rows in self.tables().items())
        return "\n\n".join([f"{self.seconds * 1e3:.3f} ms in kernels", *tables])


def profile(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Call `fn` once, and time the ops of every compiled graph that it runs, backward ones too.

    The timed runs are repeats without effects, so a training step is still taken only once.
    """
    counts: collections.Counter[Executable] = collections.Counter()
    inputs: dict[Executable, list[Array]] = {}
    caller = threading.current_thread()

    def watch(executable: Executable, arrays: Any) -> None:
        if threading.current_thread() is caller:
            counts[executable] += 1
            if executable not in inputs:
                inputs[executable] = [array.copy() for array in arrays]

    Executable.watchers.append(watch)
    try:
        result = fn(*args, **kwargs)
    finally:
        Executable.watchers.remove(watch)
    if not counts:
        raise ValueError("jit.profile: the call ran no compiled graph; see jit.to_static")
    steps = []
    for executable, count in counts.items():
        by_node: dict[Any, list[Timing]] = collections.defaultdict(list)
        for timing in executable.profile(inputs[executable]):
            by_node[timing.node or timing.kernel].append(timing)
        steps += [_step(timings, count) for timings in by_node.values()]
    return Profile(sorted(steps, key=lambda step: -step.seconds), result)


def _step(timings: list[Timing], count: int) -> Step:
    kernel, node, *_ = timings[0]
    names = ", ".join(dict.fromkeys(timing.kernel for timing in timings))
    seconds, arithmetic, memory = (sum(column) for column in list(zip(*timings))[2:])
    limit = "arithmetic" if arithmetic > memory else "memory" if memory else ""
    timed = seconds * count, limit, max(arithmetic, memory) / (seconds or 1)
    if node is None:
        return Step(kernel, names, "", None, *timed)
    shapes = " ".join(show_shape(value.shape) for value in node.inputs)
    return Step(node.op.name, names, shapes, node.location, *timed)
