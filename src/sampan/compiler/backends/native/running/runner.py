"""Runs a plan: gives the machine its arrays and memory, and does what only Python can."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import GaveUp, GuessedWrong
from sampan.compiler.backends.native.code.compiling import compiled
from sampan.compiler.backends.native.kernels.tiles import SCRATCH, run_tile
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.machine import WORDS, machine
from sampan.compiler.backends.native.running.plan import Plan
from sampan.compiler.backends.native.running.pool import Pool, staffed_pool
from sampan.compiler.backends.native.running.registers import REGISTER, Stop
from sampan.compiler.backends.native.running.results import maker, store
from sampan.runtime.op import Array

_MACHINE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)
_FAILURE = "a size, an index or a number was outside what the generated code handles"


class Workspace:
    """The registers and the memory of one run at a time."""

    def __init__(self, registers: Array, record: int) -> None:
        self.registers = memory.empty([len(registers) + record], np.int64)
        self.registers[: len(registers)] = registers
        self.address = address = self.registers.ctypes.data
        self._scratch = memory.allocate(SCRATCH if record else 0)
        self.registers[REGISTER["registers"]] = address
        self.registers[REGISTER["record"]] = address + registers.nbytes
        self.registers[REGISTER["scratch memory"]] = self._scratch.ctypes.data
        self.pool: Pool | None = None
        # The memory of the slots by its address, since slots exchange it.
        self._blocks: dict[int, Array] = {}

    def reserve(self, slot: int, size: int, keeps: bool = False) -> None:
        """Give a slot at least so many bytes. One that `keeps` its content gets room to grow."""
        address, capacity = self.registers[slot : slot + 2].tolist()
        if size < 0:
            raise GaveUp(_FAILURE)
        if size > capacity:
            old = self._blocks.pop(address, None)
            old = old if keeps else None
            block = memory.allocate(max(size, memory.grown(capacity)) if keeps else size)
            if old is not None:
                block[: len(old)] = old
            self._blocks[block.ctypes.data] = block
            self.registers[slot : slot + 2] = block.ctypes.data, len(block)

    def numbers(self, registers: Sequence[int]) -> list[int]:
        """Return what some registers hold."""
        return [self.registers.item(register) for register in registers]


class Runner:
    """A plan that any number of threads may run at once, each in a workspace of its own."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self._threads = plan, threads
        self._codes = compiled(machine()), compiled(run_tile())
        self._enter = _MACHINE(self._codes[0].address)
        self._registers = registers = plan.registers.copy()
        registers[REGISTER["instructions"]] = plan.instructions.ctypes.data
        registers[REGISTER["threads"]] = threads
        registers[REGISTER["run_tile"]] = self._codes[1].address
        registers[REGISTER["array type"]] = id(np.ndarray)
        for register, array in plan.constants.items():
            registers[register] = array.ctypes.data
        for register, code in plan.codes.items():
            registers[register] = code.address
        outputs = [plan.outputs[position] for position in plan.ahead]
        self._ahead = [
            maker(tuple(registers[y.shape].tolist()), np.dtype(y.dtype)) for y in outputs
        ]
        self._transposed = [(n, y.axes) for n, y in enumerate(plan.outputs) if y.axes]
        self._all_ahead = len(plan.ahead) == len(plan.outputs)
        self._idle: list[Workspace] = []
        self._store = store()

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs, or raise GaveUp."""
        if len(arrays) != len(self.plan.inputs):
            raise ValueError(f"the graph has {len(self.plan.inputs)} inputs, not {len(arrays)}")
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self._registers, self.plan.record)
        outputs = [make() for make in self._ahead]
        status = self._enter(workspace.address, None, (*arrays, *outputs))
        if status or not self._all_ahead:
            # An exception leaves the workspace in the middle of a run, and so drops it.
            status, outputs = self._attend(workspace, status, arrays := list(arrays), outputs)
        self._idle.append(workspace)
        if status:
            raise (GuessedWrong if status == Stop.GUESSED_WRONG else GaveUp)(_FAILURE)
        for position, axes in self._transposed:
            outputs[position] = outputs[position].transpose(axes)
        for position, source, axes in self.plan.overwritten:
            outputs.insert(position, arrays[source].transpose(axes) if axes else arrays[source])
        return outputs

    def _attend(
        self, workspace: Workspace, status: int, arrays: list[Array], ahead: list[Array]
    ) -> tuple[int, list[Array]]:
        """Go on with a run that has stopped, until it is done or has failed."""
        plan, registers, given = self.plan, workspace.registers, (*arrays, *ahead)
        outputs: list[Any] = [None] * len(plan.outputs)
        for position, array in zip(plan.ahead, ahead):
            outputs[position] = array
        while status >= Stop.ODD_INPUT:
            position = registers.item(REGISTER["position"])
            _, a, b, c = plan.instructions[max(position - WORDS, 0) :][:WORDS].tolist()
            if status == Stop.ODD_INPUT:
                arrays[:] = map(_plain, arrays, plan.inputs)
                for _, source, _ in plan.overwritten:
                    arrays[source] = np.require(arrays[source], None, ["W"])
                given = (*arrays, *ahead)
            elif status == Stop.NEEDS_MEMORY:
                workspace.reserve(a, registers.item(b), bool(registers.item(c)))
            elif status == Stop.NEEDS_THREADS:
                workspace.pool = pool = staffed_pool(self._threads, workspace.pool)
                registers[REGISTER["pool"]] = pool.workers.address
                registers[REGISTER["team"]] = pool.team.address
            elif status == Stop.NEEDS_PYTHON and a < 0:
                output = plan.outputs[~a]
                outputs[~a] = maker((registers.item(b),), np.dtype(np.uint8))().view(output.dtype)
                registers[output.register] = outputs[~a].ctypes.data
            elif status == Stop.NEEDS_PYTHON:
                plan.calls[a](workspace)
            status = self._enter(workspace.address, None, given)
        if status:
            return status, []
        return status, [
            y.reshape(workspace.numbers(x.shape)) for x, y in zip(plan.outputs, outputs)
        ]


def _plain(array: Array, expected: tuple[str, int]) -> Array:
    array = np.require(array, None, ["C", "A", "E"])
    if (array.dtype.name, array.ndim) != tuple(expected):
        raise GaveUp(f"an input of {array.ndim} axes and {array.dtype} does not fit the graph")
    return array
