"""Runners that have memory only while they run. Eager code has hundreds, and runs one at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sampan.compiler.backends.engine import GaveUp, Options
from sampan.compiler.backends.native.kernels.tiles import SCRATCH
from sampan.compiler.backends.native.layouts import ByLayout, Orders
from sampan.compiler.backends.native.lowering import refusal
from sampan.compiler.backends.native.rewrites import decomposed
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.registers import REGISTER
from sampan.compiler.backends.native.running.runner import Runner, Workspace
from sampan.compiler.ir.program import Program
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

    def __init__(self, registers: Array, record: int) -> None:
        super().__init__(registers, record)
        del self._scratch
        self._edition: object = None
        # The slots that have had memory. Each gets the block of its position.
        self._slots: list[int] = []

    def borrow(self, loan: _Loan) -> None:
        self.loan = loan
        if self._edition is not loan.edition:
            self.registers[REGISTER["scratch memory"]] = loan.scratch.ctypes.data
            for position, slot in enumerate(self._slots):
                block = loan.blocks[position] if position < len(loan.blocks) else loan.scratch[:0]
                self.registers[slot : slot + 2] = block.ctypes.data, len(block)
            self._edition = loan.edition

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
            self._edition = loan.edition = object()
        block = loan.blocks[position]
        self.registers[slot : slot + 2] = block.ctypes.data, len(block)


class _Borrowers:
    """Stands for a runner's list of idle workspaces."""

    def __init__(self, registers: Array, record: int) -> None:
        self._registers, self._record, self._idle = registers, record, list[_Borrower]()

    def pop(self) -> _Borrower:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Borrower(self._registers, self._record)
        try:
            loan = _loans.pop()
        except IndexError:
            loan = _Loan()
        workspace.borrow(loan)
        return workspace

    def append(self, workspace: Workspace) -> None:
        # Another thread may have begun a run before the runner got this in place of its list.
        if type(workspace) is _Borrower:
            _loans.append(workspace.loan)
            self._idle.append(workspace)


class _Borrowing(ByLayout):
    def _runner(self, key: Orders) -> Runner:
        runner = super()._runner(key)
        runner._idle = _Borrowers(runner._registers, runner.plan.record)  # type: ignore[assignment]
        return runner


def compile_borrowing(program: Program) -> Callable[[Sequence[Array]], list[Array]] | None:
    """Compile a program for any layout, unless it has blocks or ops that have no kernels."""
    program = decomposed(program)[0]
    if any(node.blocks or refusal(node) for node in program.nodes):
        return None
    return _Borrowing(program, Options(any_layout=True)).run
