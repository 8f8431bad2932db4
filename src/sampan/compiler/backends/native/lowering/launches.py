"""Collects kernels into launches. Those that hand rows on to each other share one.

Such a chain runs in bands: all its stages on a few rows, and then on the next. What lies between
the stages never leaves the processor's cache, and takes no buffer.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, SCRATCH, UNLIMITED, Extent
from sampan.compiler.backends.native.lowering.views import Axis, View, product, times
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Address, PlanBuilder, Stage
from sampan.compiler.ir.program import Node
from sampan.runtime import symbolic
from sampan.runtime.symbolic import same

# A chain that reads much from elsewhere, as weights, needs some bands of some steps each.
_MIN_BANDS, _STEPS_IF_HEAVY = 4, 6
# Joining a chain takes a look at all of it, and a longer one would save little more.
_MAX_CHAIN = 16


class Arguments(dict[str, Any]):
    """A kernel's arguments. `rows` has the bytes of a row of each operand that is just rows."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.rows: dict[str, Any] = {}
        self.written = ["out"]

    def sizes(self, axes: Sequence[Axis]) -> None:
        """Give the sizes of the outer axes."""
        self.update((f"size.{number}", size) for number, (size, _) in enumerate(axes))

    def operand(self, name: str, view: View, strides: Sequence[Any], column: Any = 1) -> None:
        """Give an operand's address, and its strides along the outer axes and the columns."""
        size = view.dtype.itemsize
        self.update((f"{name}.{axis}", times(step, size)) for axis, step in enumerate(strides))
        self.update({name: view.address, f"{name}.column": times(column, size)})
        self[f"{name}.handed"] = 0

    def note_rows(self, name: str, view: View, shape: Sequence[Any], steps: Sequence[Any]) -> None:
        """Note an operand if its buffer is the kernel's rows, each of the last axis of `shape`."""
        if view.buffer.borrowed or all(same(stride, 0) for stride in steps[:-1]):
            return
        step: Any = 1
        for size, stride in zip(reversed(shape), reversed(steps), strict=True):
            if not (same(size, 1) or same(stride, step)):
                return
            step = times(step, size)
        if same(view.offset, 0) and same(view.buffer.size, times(step, view.dtype.itemsize)):
            self.rows[name] = times(shape[-1], view.dtype.itemsize)


@dataclasses.dataclass
class Work:
    """Stages that run on the tiles of an extent. Only the last one writes to buffers."""

    extent: Extent
    stages: list[Stage]
    # For the profile: factors whose product is the floating-point operations of the ops.
    operations: Sequence[Any] = (0,)
    # The bytes of scratch memory that the stages use at HANDED_ON themselves.
    scratch: int = 0
    # The bytes that each tile reads whatever its rows, as weights.
    shared: int = 0
    nodes: Sequence[Node] = ()

    @property
    def arguments(self) -> Arguments:
        return self.stages[-1].arguments  # type: ignore[return-value]

    @functools.cached_property
    def is_heavy(self) -> bool:
        return self.shared > target().cache // 2

    @property
    def written(self) -> dict[Buffer, Any]:
        """The buffers that it writes, each with the bytes of a row if it is just rows."""
        arguments = self.arguments
        return {arguments[name].buffer: arguments.rows.get(name) for name in arguments.written}

    def addresses(self) -> list[tuple[Any, str, Buffer]]:
        """List the arguments that are in buffers."""
        return [
            (arguments, name, value.buffer)
            for _, arguments in self.stages
            for name, value in arguments.items()
            if type(value) is Address
        ]


class Launches:
    """Holds back the latest chain, which the next work may join."""

    def __init__(self, plan: PlanBuilder, watch: Callable[..., None] | None = None) -> None:
        """`watch(plan, works, launch)` takes the place of calling `launch`."""
        self._plan, self._watch = plan, watch
        self._chain: list[Work] = []
        # The bytes of a row of each buffer that the chain hands on.
        self._handed: dict[Buffer, Any] = {}

    def add(self, work: Work, is_last_use: Callable[[Buffer], bool] | None = None) -> None:
        """Run a work. With `is_last_use`, it may take over buffers that nothing reads later."""
        if not (is_last_use and self._chain and self._joins(work, is_last_use)):
            self.flush()
        self._chain.append(work)

    def prepare(self, work: Work) -> None:
        """Run a work that writes a new buffer, ahead of the chain unless it reads from that."""
        written = {buffer for earlier in self._chain for buffer in earlier.written}
        if any(buffer in written for _, _, buffer in work.addresses()):
            self.flush()
        self._launch(work)

    def _joins(self, work: Work, is_last_use: Callable[[Buffer], bool]) -> bool:
        if len(self._chain) >= _MAX_CHAIN:
            return False
        written = {x: row for earlier in self._chain for x, row in earlier.written.items()}
        if not written.keys().isdisjoint(work.written):
            return False
        if not same(work.extent.rows, self._chain[0].extent.rows):
            return False
        handed = dict(self._handed)
        for arguments, name, buffer in work.addresses():
            if buffer in written:
                row = written[buffer]
                if row is None or not same(row, arguments.rows.get(name)):
                    return False
                if is_last_use(buffer) and buffer.first is None:
                    handed[buffer] = row
        if len(handed) == len(self._handed):
            return False
        works, likely = [*self._chain, work], self._plan.likely
        heavy = [x for x in works if x.is_heavy]
        if len(heavy) > 1 or (heavy and likely(work.extent.rows) < _MIN_BANDS * _least(works)):
            return False
        if likely(sum(handed.values())) * _least(works) > SCRATCH // 2:
            return False
        self._handed = handed
        return True

    def flush(self) -> None:
        """Emit what has been held back."""
        works, handed, self._chain, self._handed = self._chain, self._handed, [], {}
        if len(works) == 1:
            self._launch(works[0])
        if len(works) < 2:
            return
        plan, rows, least = self._plan, works[0].extent.rows, _MIN_BANDS * _least(works)
        if type(rows) is int or not any(work.is_heavy for work in works):
            self._watched(works, lambda: self._in_bands(works, handed))
            return

        def apart() -> None:
            for work in works:
                plan.launch(work.extent, work.stages)

        # Threads share a chain by its rows alone. Too few, as in decoding, go stage by stage.
        for buffer in (x for work in works for _, _, x in work.addresses() if x not in handed):
            plan.reserve(buffer)
        together = functools.partial(self._in_bands, works, handed)
        self._watched(works, lambda: plan.branch(rows < least // 2, apart, together))

    def _in_bands(self, works: Sequence[Work], handed: dict[Buffer, Any]) -> None:
        rows, places = _band(works, handed), {}
        end: Any = HANDED_ON + max(work.scratch for work in works)
        for buffer, row in handed.items():
            places[buffer], buffer.handed_on = end, True
            end = end + (times(rows, row) + 63) // 64 * 64
        self._plan.require(end <= SCRATCH)
        for work in works:
            for arguments, name, buffer in work.addresses():
                if buffer in handed:
                    arguments[name], arguments[f"{name}.handed"] = places[buffer], handed[buffer]
        cost, step = sum(times(x.extent.columns, x.extent.cost) for x in works), _step(works)
        extent = Extent(works[0].extent.rows, 1, cost, step, UNLIMITED, _least(works), rows)
        self._plan.launch(extent, [stage for work in works for stage in work.stages])

    def finish(self, works: Sequence[Work]) -> None:
        """Run works that cannot fail, with nothing between them that could, nor any pause."""
        self.flush()
        plan = self._plan
        for work in works:
            for number in (*work.extent, *work.arguments.values()):
                if type(number) is Address:
                    plan.reserve(number.buffer)
                plan.register(number.offset if type(number) is Address else number)
        # An empty launch, for which the run takes the workers that it will keep.
        total = sum(plan.likely(product(work.extent[:3])) for work in works)
        plan.launch(Extent(1, 1 << 10, min(total >> 10, 1 << 12), column_step=1 << 9), [])
        plan.emit("commit")
        for work in works:
            self._launch(work)

    def _launch(self, work: Work) -> None:
        self._watched([work], lambda: self._plan.launch(work.extent, work.stages))

    def _watched(self, works: Sequence[Work], launch: Callable[[], None]) -> None:
        if self._watch is None:
            launch()
        else:
            self._watch(self._plan, works, launch)


def _step(works: Sequence[Work]) -> int:
    steps = [work.extent.row_step for work in works]
    return min(math.lcm(*steps), 3 * max(steps))


def _least(works: Sequence[Work]) -> int:
    """Return the rows that repay a band's fetching of the weights."""
    return _step(works) * (_STEPS_IF_HEAVY if any(work.is_heavy for work in works) else 1)


def _band(works: Sequence[Work], handed: dict[Buffer, Any]) -> Any:
    """Return the most rows of a band."""
    row = symbolic.maximum(sum(handed.values()), 1)
    rows = symbolic.build("floor_divide", target().cache // 2, row)
    most = min(work.extent.most_rows for work in works)
    return symbolic.minimum(symbolic.maximum(rows, _least(works)), most)
