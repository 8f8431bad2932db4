"""Plans for eager calls. There are hundreds, and each has memory only while it runs.

A call is generated Python for operands of given shapes and strides, so it has nothing to decide.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import GaveUp, Options
from sampan.compiler.backends.native.kernels.tiles import SCRATCH
from sampan.compiler.backends.native.layouts import ByLayout, order_of
from sampan.compiler.backends.native.lowering import refusal
from sampan.compiler.backends.native.rewrites import decomposed
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.entering import entry_to
from sampan.compiler.backends.native.running.registers import REGISTER
from sampan.compiler.backends.native.running.runner import Runner, Workspace
from sampan.compiler.generated import load_function
from sampan.compiler.ir.program import Program
from sampan.runtime.fusion import Call
from sampan.runtime.op import Array


class _Loan:
    """The memory of one run at a time, of any plan."""

    def __init__(self) -> None:
        self.scratch = memory.allocate(SCRATCH)
        self.blocks: list[Array] = []
        # Replaced whenever a block is.
        self.edition = object()


_loans: list[_Loan] = []


class _Borrower(Workspace):
    """For a plan whose slots neither exchange their memory nor keep its content as they grow."""

    loan: _Loan

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner._registers, runner.plan.record)
        del self._scratch
        self.enter = entry_to(runner._codes[0].address, self.address)
        self.edition: object = None
        # The slots that have had memory. Each gets the block of its position.
        self._slots: list[int] = []

    def borrow(self, loan: _Loan) -> None:
        self.loan = loan
        self.registers[REGISTER["scratch memory"]] = loan.scratch.ctypes.data
        for position, slot in enumerate(self._slots):
            block = loan.blocks[position] if position < len(loan.blocks) else loan.scratch[:0]
            self.registers[slot : slot + 2] = block.ctypes.data, len(block)
        self.edition = loan.edition

    def reserve(self, slot: int, size: int, keeps: bool = False) -> None:
        if size < 0:
            raise GaveUp("a size is negative")
        if slot not in self._slots:
            self._slots.append(slot)
        loan, position = self.loan, self._slots.index(slot)
        loan.blocks += [loan.scratch[:0]] * (position + 1 - len(loan.blocks))
        old = loan.blocks[position]
        if size > len(old):
            loan.blocks[position] = memory.allocate(size)
            if keeps:
                loan.blocks[position][: len(old)] = old
            self.edition = loan.edition = object()
        block = loan.blocks[position]
        self.registers[slot : slot + 2] = block.ctypes.data, len(block)


# An exception leaves a workspace in the middle of a run, and so drops it with its loan.
_CALL = """
def bind(runner, idle, values):
    [{names}] = values

    def call(x):
        try:
            workspace, loan = idle.pop(), loans.pop()
        except IndexError:
            workspace, loan = Borrower(runner), loans.pop() if loans else Loan()
        if workspace.edition is not loan.edition:
            workspace.borrow(loan)
        {made}
        status = workspace.enter(given := ({given}))
        if {stops}:
            if (outputs := attend(runner, workspace, status, given)) is None:
                return None
            [{outputs}] = outputs
        loans.append(loan)
        idle.append(workspace)
        return [{results}]

    return call
"""


def _attend(
    runner: Runner, workspace: _Borrower, status: int, given: tuple[Array, ...]
) -> list[Array] | None:
    count = len(runner.plan.inputs)
    try:
        status, outputs = runner._attend(workspace, status, [*given[:count]], [*given[count:]])
    except GaveUp:
        return None
    if status:
        _loans.append(workspace.loan)
        runner._idle.append(workspace)
    return None if status else outputs


@functools.lru_cache(maxsize=512)
def _binder(source: str) -> Callable[..., Call]:
    names = {"loans": _loans, "Loan": _Loan, "Borrower": _Borrower, "attend": _attend}
    return load_function("bind", source, {**names, "asarray": np.asarray})


class Borrowing(ByLayout):
    """A program for operands in any layout."""

    def bound(
        self,
        operands: Sequence[Any],
        inputs: Sequence[int | Array],
        results: Sequence[int | None],
    ) -> Call:
        """Return the call for operands with the shapes and strides of these.

        Each input is an operand's position, or an array. Each result is given as it stands, unless
        it is the complement of an output's position.
        """
        values: dict[str, Any] = {}
        given, orders = [], []
        for position, source in enumerate(inputs):
            if not isinstance(source, int):
                values[text := f"size{position}"] = source
            elif (array := operands[source]).flags.c_contiguous:
                text = f"x[{source}]"
            else:
                orders.append((position, order := order_of(array.shape, array.strides)))
                text = f"x[{source}].transpose({order})"
                if not array.transpose(order).flags.c_contiguous:
                    text = f"asarray({text}, None, 'C')"
            given.append(text)
        runner = self.runner(tuple(orders))
        ahead, outputs = runner.plan.ahead, runner.plan.outputs
        values |= {f"make{n}": make for n, make in zip(ahead, runner._ahead, strict=True)}
        turned = [
            f"y{n}.transpose({(*y.axes,)})" if y.axes else f"y{n}" for n, y in enumerate(outputs)
        ]
        code = _CALL.format(
            names=", ".join(values),
            made="; ".join(f"y{n} = make{n}()" for n in ahead),
            given="".join(f"{text}, " for text in (*given, *(f"y{n}" for n in ahead))),
            stops="status" if len(ahead) == len(outputs) else "True",
            outputs=", ".join(f"y{n}" for n in range(len(outputs))),
            results=", ".join(str(n) if n is None or n >= 0 else turned[~n] for n in results),
        )
        return _binder(code)(runner, runner._idle, values.values())


def compile_borrowing(program: Program, overwritten: int = 0) -> Borrowing | None:
    """Compile a program, unless it has blocks or ops that have no kernels.

    So many of its first outputs are written over its first inputs.
    """
    program = decomposed(program)[0]
    if any(node.blocks or refusal(node) for node in program.nodes):
        return None
    pairs = tuple((n, n) for n in range(overwritten))
    return Borrowing(program, Options(any_layout=True, overwrites=pairs))
