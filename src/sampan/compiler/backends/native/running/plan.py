"""Builds a plan: the instructions that the machine runs for one graph, at any sizes."""

from __future__ import annotations

import contextlib
import math
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.backends.native.code.compiling import Code, Order, Recipe, filled
from sampan.compiler.backends.native.code.objects import put_away
from sampan.compiler.backends.native.kernels import tiles
from sampan.compiler.backends.native.running import machine, team
from sampan.compiler.backends.native.running.memory import Buffer, aligned, share_slots
from sampan.compiler.backends.native.running.registers import FIXED
from sampan.runtime import expressions, symbolic
from sampan.runtime.op import Array
from sampan.runtime.symbolic import Sym

# What an open size is taken to be where nothing hints at it.
_LIKELY_SIZE = 256
# A launch with less work takes under a microsecond however its code is made, unless it is repeated.
_SLIGHT_WORK = 10_000
# A plan with this many kernels is a model, after which nothing may be compiled for a long time.
_MODEL_KERNELS = 12


class Address(NamedTuple):
    """A place in a buffer. The offset counts bytes, and may be symbolic."""

    buffer: Buffer
    offset: Any = 0


class Stage(NamedTuple):
    """A kernel with its arguments: numbers, symbolic or not, and addresses."""

    recipe: Recipe
    arguments: dict[str, Any]


class Output(NamedTuple):
    """An array that Python makes for the caller. `shape` has the registers of its sizes."""

    dtype: str
    shape: list[int]
    register: int
    # What the caller gets it transposed by, if by anything.
    axes: list[int]


class Plan(NamedTuple):
    """All that a run needs. Without `calls` it is plain data and machine code."""

    instructions: Array
    registers: Array
    # The words of the longest launch's record.
    record: int
    # By the register that holds the address.
    constants: dict[int, Array]
    codes: dict[int, Code]
    # The dtype and the rank of each input.
    inputs: list[tuple[str, int]]
    outputs: list[Output]
    # The outputs of fixed sizes, which are made ahead and follow the inputs.
    ahead: list[int]
    # What the instruction "python" calls with the workspace. A negative number makes an output.
    calls: list[Callable[..., None]]
    # The results that are inputs, written in place: the place among all results, that among the
    # inputs, and what it is transposed by. `outputs` has only the others.
    overwritten: Sequence[tuple[int, int, list[int]]] = ()


class Label:
    """A place in the instructions."""

    position = 0


def _bits(value: Any) -> int:
    return struct.unpack("q", struct.pack("d", value))[0] if type(value) is float else int(value)  # type: ignore[no-any-return]


class PlanBuilder:
    """Takes instructions in the order of execution."""

    def __init__(self, guesses: bool = False) -> None:
        # Whether open sizes that meet are taken to be equal, and not one of them to be broadcast.
        self.guesses = guesses
        # A launch that is likely to have less work than this is not worth good code.
        self.slight_work = 0
        self.calls: list[Callable[..., None]] = []
        # What fills constants. It waits until LLVM is done, so that their memory does not add up.
        self.preparations: list[Callable[[], None]] = []
        # Each is an op's name and its words: numbers, and the buffers and labels that get theirs.
        self._instructions: list[list[Any]] = []
        self._registers = [0] * len(FIXED)
        self._numbers: dict[int, int] = {}
        self._codes: dict[tuple[Recipe, bool], tuple[int, Order]] = {}
        self._buffers: dict[Buffer, None] = {}
        self._labels: list[tuple[Label, int]] = []
        self._record = 0
        # The registers of the symbolic scalars that have been computed on the way here, and the
        # conditions that have been checked, by serial number. Each keeps its scalar alive.
        self._scalars: ChainMap[int, int] = ChainMap()
        self._checked: ChainMap[int, None] = ChainMap()
        self._kept: list[Sym] = []
        self._likely: dict[int, Any] = {}
        self._loops: list[dict[Buffer, None]] = []

    def fresh(self, count: int = 1) -> int:
        """Return the first of some new registers."""
        self._registers += [0] * count
        return len(self._registers) - count

    def emit(self, op: str, a: Any = 0, b: Any = 0, c: Any = 0, *rest: Any) -> None:
        """Add an instruction."""
        words = [a, b, c, *rest]
        for word in words:
            if isinstance(word, Buffer):
                self.touch(word)
        self._instructions.append([op, *words])

    def call(self, function: Callable[..., None]) -> None:
        """Have Python call a function with the workspace."""
        self.emit("python", len(self.calls))
        self.calls.append(function)

    # Scalars

    def register(self, value: Any) -> int:
        """Return a register that holds a number from here on."""
        if not isinstance(value, Sym):
            bits = _bits(value)
            if not -(2**63) <= bits < 2**63:
                self.require(False)
                bits = 0
            if bits not in self._numbers:
                self._numbers[bits] = len(self._registers)
                self._registers.append(bits)
            return self._numbers[bits]
        if value.serial not in self._scalars:
            for part in expressions.in_order([value], self._scalars, _always_needed):
                self.bind(part, self._computed(part))
        return self._scalars[value.serial]

    def _computed(self, part: Sym) -> int:
        assert part.op != "symbol", "a symbol is used before a value binds it"
        result = self.fresh()
        if part.op != "select":
            floats = symbolic.kind_of(part.args[0]) is float
            self.emit(part.op + ".f" * floats, result, *map(self.register, part.args))
        elif part.can_fail:
            then, otherwise = (lambda side=side: self.move(result, side) for side in part.args[1:])
            self.branch(part.args[0], then, otherwise)
        else:
            self.move(result, part.args[2])
            self.emit("move_if", result, *map(self.register, part.args[:2]))
        return result

    def bind(self, scalar: Any, register: int) -> None:
        """Say which register holds a symbolic scalar."""
        self._scalars[scalar.serial] = register
        self._kept.append(scalar)

    def knows(self, value: Any) -> bool:
        """Whether a number can be computed here."""
        return all(unknown.serial in self._scalars for unknown in symbolic.symbols_in(value))

    def symbol_for(self, register: int, kind: type = int) -> Any:
        """Return a symbolic scalar for what a register holds."""
        self.bind(unknown := symbolic.symbol(kind), register)
        return unknown

    def move(self, register: int, value: Any) -> None:
        """Set a register."""
        self.emit("int", register, self.register(value))

    def require(self, condition: Any, how: str = "check") -> None:
        """Fail the run unless a condition holds. `how` is the instruction: "check" or "guess"."""
        if isinstance(condition, Sym):
            if condition.serial in self._checked:
                return
            self._checked[condition.serial] = None
        if condition is not True:
            self.emit(how, 0, self.register(condition))

    def require_equal(
        self, first: Sequence[Any], second: Sequence[Any], how: str = "check"
    ) -> None:
        """Fail the run unless two shapes are equal."""
        for a, b in zip(first, second, strict=True):
            if not symbolic.same(a, b):
                self.require(a == b, how)

    def require_same(self, register: int, number: Any) -> None:
        """Fail the run unless a register holds an integer."""
        self.emit("equal", result := self.fresh(), register, self.register(number))
        self.emit("check", 0, result)

    def likely(self, size: Any) -> int:
        """Guess a size, for choices that change no result."""
        for part in expressions.in_order([size], self._likely):
            args = [self._likely[x.serial] if isinstance(x, Sym) else x for x in part.args]
            known = _LIKELY_SIZE if part.hint is None else max(part.hint, 2)
            self._likely[part.serial] = expressions.attempt(part.op, *args) if args else known
        guess = self._likely[size.serial] if isinstance(size, Sym) else size
        return _LIKELY_SIZE if isinstance(guess, Exception) else int(guess)

    # Control

    def place(self, label: Label) -> None:
        """Make a label stand for the next instruction."""
        self._labels.append((label, len(self._instructions)))

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        outer = self._scalars, self._checked
        self._scalars, self._checked = (known.new_child() for known in outer)  # type: ignore[assignment]
        yield
        self._scalars, self._checked = outer

    def branch(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        """Run what one of two functions emits."""
        second, end = Label(), Label()
        self.emit("jump_unless", second, self.register(test))
        with self._scope():
            then()
        self.emit("jump_unless", end, self.register(0))
        self.place(second)
        with self._scope():
            otherwise()
        self.place(end)

    @contextlib.contextmanager
    def loop(self, again: int) -> Iterator[None]:
        """Repeat what the block emits while the register `again` is not 0."""
        start, end, begins = Label(), Label(), len(self._instructions)
        self.place(start)
        self.emit("jump_unless", end, again)
        self._loops.append({})
        with self._scope():
            yield
        for buffer in self._loops.pop():
            if buffer.first is not None and buffer.first < begins:
                self.touch(buffer)
        self.emit("repeat", start)
        self.place(end)

    # Memory

    def touch(self, buffer: Buffer) -> None:
        """Note that the next instruction uses a buffer."""
        self._buffers[buffer], buffer.last = None, len(self._instructions)
        buffer.first = buffer.last if buffer.first is None else buffer.first
        if self._loops:
            self._loops[-1][buffer] = None

    def reserve(self, buffer: Buffer) -> None:
        """Give a buffer its memory, unless it has some."""
        assert not buffer.handed_on
        if buffer.first is None and not buffer.borrowed:
            self.emit("reserve", buffer, self.register(buffer.size), self.register(0))

    def hand_over(self, buffer: Buffer, instruction: Sequence[Any], register: int) -> None:
        """Put the caller's memory in a buffer's place: `instruction` sets `register` to it.

        It replaces the first words of the one that reserves the buffer, whose b is the size.
        """
        assert buffer.first is not None and self._instructions[buffer.first][0] == "reserve"
        self._instructions[buffer.first][: len(instruction)] = instruction
        buffer.register, buffer.borrowed = register, True

    def _is_slight(self, extent: tiles.Extent) -> bool:
        sizes = extent.rows, extent.columns, 100 if symbolic.same(extent.cost, 0) else extent.cost
        least = _SLIGHT_WORK if all(type(size) is int for size in sizes) else 0
        return not self._loops and math.prod(map(self.likely, sizes)) < max(least, self.slight_work)

    def launch(self, extent: tiles.Extent, stages: Sequence[Stage]) -> None:
        """Run kernels on each tile of an extent."""
        zero = self.register(0)
        words: list[Any] = [x for number in extent for x in (self.register(number), zero)]
        words += [zero] * (2 * tiles.HEADER - len(words))
        is_slight = self._is_slight(extent)
        for recipe, arguments in stages:
            key = recipe, is_slight and (recipe, False) not in self._codes
            if key not in self._codes:
                self._codes[key] = self.fresh(), Order(*key)
            register, code = self._codes[key]
            words += [register, zero, self.register(len(code.names)), zero]
            for value in map(arguments.__getitem__, code.names):
                if isinstance(value, Address):
                    self.reserve(value.buffer)
                    words += [value.buffer, self.register(value.offset)]
                else:
                    words += [self.register(value), zero]
        self._record = max(self._record, len(words) // 2 + 1)
        self.emit("launch", len(words) // 2 + 1, 0, 0, *words, zero, zero)

    def finish(
        self, inputs: list[tuple[str, int]], outputs: list[Output], ahead: list[int]
    ) -> Plan:
        """Give each buffer its slot and each label its place, and return the plan."""
        own = [buffer for buffer in self._buffers if not buffer.borrowed]
        slots = share_slots(own, [self.likely(buffer.size) for buffer in own])
        homes = [self.fresh(machine.SLOT_WORDS) for _ in range(max(slots, default=-1) + 1)]
        for home in homes:
            self._registers[home + 2] = home
        for buffer, slot in zip(own, slots):
            buffer.register = homes[slot]
        # A block that has grown must take the same way in the next run, or another would grow too.
        for slot in dict.fromkeys(slot for buffer, slot in zip(own, slots) if buffer.moves):
            self.emit("send_home", homes[slot])
        self.emit("end")
        codes = _machine_code(dict(self._codes.values()))
        while self.preparations:
            self.preparations.pop()()
        constants = {}
        for buffer in self._buffers:
            if buffer.array is not None:
                buffer.register = self.fresh()
                constants[buffer.register] = aligned(buffer.array)
        starts = np.cumsum([0, *map(len, self._instructions)]).tolist()
        for label, number in self._labels:
            label.position = starts[number]
        words = [
            word if type(word) is int else _resolved(word)
            for instruction in self._instructions
            for word in instruction
        ]
        instructions, registers = np.array(words, np.int64), np.array(self._registers, np.int64)
        return Plan(
            instructions,
            registers,
            self._record,
            constants,
            codes,
            inputs,
            outputs,
            ahead,
            self.calls,
        )


def _machine_code(orders: dict[int, Order]) -> dict[int, Code]:
    """Compile a plan's kernels side by side, and with them those that will run it."""
    is_model = len(orders) >= _MODEL_KERNELS
    runners = [machine.machine, tiles.run_tile, *(team.team, team.serve, team.close) * is_model]
    if is_model:
        put_away()
    codes = filled([*orders.values(), *(Order(recipe()) for recipe in runners)])
    if is_model:
        put_away()
    return dict(zip(orders, codes))


def _resolved(word: Buffer | Label | str) -> int | None:
    if isinstance(word, str):
        return machine.OPCODES[word]
    return word.position if isinstance(word, Label) else word.register


def _always_needed(part: Sym) -> Sequence[Any]:
    """The side that `select` does not take may be one that cannot be computed."""
    return part.args[:1] if part.op == "select" and part.can_fail else part.args
