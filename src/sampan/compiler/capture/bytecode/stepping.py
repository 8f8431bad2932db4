"""The machine that captures a segment. It starts from real frames and can stop at any instruction.

A slot of a resumed frame holds a Source until an instruction needs its value, so that what is
only carried is neither guarded nor specialised on.
"""

from __future__ import annotations

import collections
import gc
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture.bytecode import iterators
from sampan.compiler.capture.bytecode.capture import BytecodeCapture
from sampan.compiler.capture.interpreter.actions import NEXT, Action
from sampan.compiler.capture.interpreter.instructions import Frame
from sampan.compiler.capture.interpreter.recording import Recording
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.guards import Source
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.protocols import calls, table
from sampan.runtime import symbolic
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

MAX_DEPTH = 400
# A segment takes at most this many items from a container's iterator that is older than itself.
MAX_TURNS = 256
_DATA = (int, float, str, range, list, tuple, np.ndarray, np.generic)


class SegmentMachine(Recording):
    """Pushes a frame for each call, so that it can stop inside one."""

    capture: BytecodeCapture

    def __init__(self, capture: BytecodeCapture) -> None:
        super().__init__(capture, [])
        capture.machines.append(self)
        # The real value behind each Source.
        self.unread: dict[str, Any] = {}
        # The step that made each object and frame, in case it cannot cross a break.
        self.births: dict[int, tuple[Any, int]] = {}
        # Sources that a break or a loop has just produced, and the data that they gave, by id.
        self._fresh: set[str] = set()
        self._passing: dict[int, Any] = {}
        # Whether this step has used data that is unlikely to be the same on the next run.
        self.used_passing = False
        self._twins: dict[int, Any] = {}
        self._turns: collections.Counter[int] = collections.Counter()

    def resume(self, frames: list[Frame]) -> None:
        """Start from a copy of real frames, which the guard gets as `frames`."""
        guards = self.capture.guards
        for depth, frame in enumerate(frames):
            own, where = f"frames[{depth}]", f"in {frame.routine.code.co_name}"
            where += f" at depth {depth}" if depth > 1 else ""
            if depth:
                home = f"{own}.globals is {guards.constant(frame.globals)}"
                guards.require(home, "a function belongs to another module")
            self.capture.outside.namespace(frame.globals)
            variables = [
                self._lazy(value, f"{own}.locals[{slot}]", f"{frame.routine.names[slot]} {where}")
                for slot, value in enumerate(frame.locals)
            ]
            stack = [
                self._lazy(value, f"{own}.stack[{slot}]", f"temporary {slot} {where}")
                for slot, value in enumerate(frame.stack)
            ]
            self.frames.append(Frame(frame.routine, frame.globals, variables, stack, frame.index))
        # The result of the break, and the earlier pieces of a string that is being built.
        self._fresh.update(source.name for source in stack[-1:])
        self._fresh.update(source.name for source in stack if type(self.real(source)) is str)

    def _lazy(self, value: Any, expression: str, label: str) -> Source:
        self.unread[expression] = value
        return Source(expression, label)

    def real(self, value: Any) -> Any:
        """Return the present value of a slot, without guarding it."""
        return self.unread[value.name] if type(value) is Source else value

    def known(self, value: Any) -> Any:
        if type(value) is not Source:
            return value
        real, outside = self.unread[value.name], self.capture.outside
        if value.name not in self._fresh or not isinstance(real, _DATA):
            return outside.fetch(real, *value)
        outside.history.varying.add((value.label, None))
        found = outside.fetch(real, *value)
        self._passing[id(found)] = found
        return found

    def is_absent(self, value: Any) -> bool:
        if type(value) is not Source:
            return value is ABSENT
        absent, guards = self.unread[value.name] is ABSENT, self.capture.guards
        condition = f"{value.name} {'is' if absent else 'is not'} {guards.constant(ABSENT)}"
        guards.require(condition, f"{value.label} {'exists' if absent else 'is gone'}")
        return absent

    def operands(self, frame: Frame, count: int) -> list[Any]:
        values = super().operands(frame, count)
        if self.unread and any(map(self._is_passing, values)):
            self.used_passing = True
        return values

    def _is_passing(self, value: Any) -> bool:
        if type(value) is types.BuiltinMethodType:
            value = value.__self__
        if isinstance(value, Sym):
            unknowns = symbolic.symbols_in(value)
            return value.kind is float or any(id(one) in self._passing for one in unknowns)
        return id(value) in self._passing

    def drops_finaliser(self, frame: Frame) -> bool:
        """Whether the next instruction lets go of an older object whose end has effects."""
        op, slot = frame.instruction[:2]
        if op == "return":
            dropped = frame.locals if len(self.frames) > 2 else []
        elif op == "pop":
            dropped = frame.stack[-1:]
        else:
            dropped = [frame.locals[slot]] if op in ("store", "clear") else []
        return self._any_finaliser(dropped)

    def _any_finaliser(self, values: list[Any]) -> bool:
        return any(type(value) is Source and _has_finaliser(self.real(value)) for value in values)

    def catch(self, frame: Frame, error: BaseException) -> bool:
        handler = frame.instruction.handler
        if self._any_finaliser(frame.stack[handler.depth if handler else 0 :]):
            raise self.capture.refuse("exception", "an exception ends a loop over a generator")
        return super().catch(frame, error)

    def born(self, value: Any) -> Any:
        """Note the step that made an object."""
        if not isinstance(value, Tensor) and not objects.is_constant(value):
            self.births.setdefault(id(value), (value, self.capture.steps))
        return value

    def apply(self, frame: Frame, action: Action, count: int) -> Any:
        top = frame.stack[-1] if count == 1 else None
        if action is NEXT and (source := self._outside_iterator(top)):
            return self._next(source, self.known(frame.stack.pop()))
        if (
            type(top) is Source
            and type(real := self.real(top)) is tuple
            and action.unpacks == len(real)
        ):
            return self._unpack(frame.stack.pop())
        if count == 2:
            self._spread_freshness(frame.stack[-2:])
        return self.born(super().apply(frame, action, count))

    def _spread_freshness(self, pair: list[Any]) -> None:
        """Take a number that meets a fresh one to vary too, as the total in `total += item`."""
        sources = [one for one in pair if type(one) is Source]
        fresh = any(one.name in self._fresh for one in sources) or any(map(self._is_passing, pair))
        if fresh and all(isinstance(self.real(one), (int, float)) for one in pair):
            self._fresh.update(one.name for one in sources)

    def _outside_iterator(self, value: Any) -> Source | None:
        """Return where an iterator from outside is found, if the segment can take an item of it."""
        outside, iterator = self.capture.outside, self.known(value)
        if (source := outside.source_of(iterator)) is None:
            return None
        kinds = iterators.backing(iterator)
        # The guard looks ahead before the segment has changed any container.
        changed = (place.owner for place, _ in outside.journal.values())
        if object in kinds or any(isinstance(owner, tuple(kinds)) for owner in changed):
            return None
        # The turns of a counting loop are alike, so one segment can serve them all.
        return (
            source if self._turns[id(iterator)] < (1 if kinds == {range} else MAX_TURNS) else None
        )

    def _next(self, source: Source, iterator: Any) -> Source:
        """Take an item from a copy of an outside iterator. The real one is advanced at the end."""
        capture, guards = self.capture, self.capture.guards
        backing, twin, absent = map(guards.constant, (iterators.backing, iterators.twin, ABSENT))
        alike = f"{backing}({source.name}) == {guards.constant(iterators.backing(iterator))}"
        guards.require(alike, "a loop goes over another kind of container")
        copy = guards.bind(f"{twin}({source.name}, {guards.bind('{}', '').name})", "").name
        turn = self._turns[id(iterator)]
        label = f"item {turn} of the loop at line {self.frames[-1].instruction.line}"
        name = guards.bind(f"next({copy}, {absent})  # item {turn}", label).name
        item = next(iterators.twin(iterator, self._twins), ABSENT)
        if turn:
            ends = f"({name} is {absent}) is {item is ABSENT}"
            guards.require(ends, "a loop has another length", pins=True)
        else:
            self._fresh.add(name)
        self._turns[id(iterator)] += 1
        capture.effects.append((next, (iterator, None), ()))
        return self._lazy(item, name, label)

    def _unpack(self, source: Source) -> list[Source]:
        (name, label), items = source, self.real(source)
        alike = f"type({name}) is tuple and len({name}) == {len(items)}"
        self.capture.guards.require(alike, f"{label} is no longer a tuple of {len(items)}")
        parts = [self._lazy(x, f"{name}[{i}]", f"{label}[{i}]") for i, x in enumerate(items)]
        if name in self._fresh:
            self._fresh.update(part.name for part in parts)
        return parts[::-1]

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        capture = self.capture
        args, kwargs = self.unpacked(args, kwargs)
        if function is range and any(isinstance(bound, Sym) for bound in args):
            capture.wants_graph_loop(frame)
        result = calls.dispatch(function, args, kwargs)
        if type(result) is calls.Follow and capture.plan.loops.get(result.function.__code__):
            result = capture.follow(*result)
        elif type(result) is calls.Follow:
            callee = capture.frame_for(*result)
            whole = callee.routine.is_generator or callee.routine.introspects
            if not (whole or table.is_unconverted(result.function)):
                if len(self.frames) > MAX_DEPTH:
                    raise capture.refuse("too-deep", f"calls nest more than {MAX_DEPTH} deep")
                self.frames.append(self.born(callee))
                return True
            result = capture.finish_call(callee)
        frame.stack.append(self.born(result))
        return False

    def unwind(self, error: BaseException) -> bool:
        return super().unwind(self.born(error))


def _has_finaliser(value: Any, depth: int = 3) -> bool:
    if type(value) is types.GeneratorType:
        return value.gi_frame is not None
    # As in `enumerate(generator)`. A `zip` keeps its iterators in a tuple.
    wraps = isinstance(value, (Iterator, types.CellType)) or (type(value) is tuple and depth < 3)
    held = gc.get_referents(value) if wraps and depth else ()
    return hasattr(type(value), "__del__") or any(_has_finaliser(x, depth - 1) for x in held)
