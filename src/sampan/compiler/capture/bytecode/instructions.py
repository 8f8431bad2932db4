"""Our own small instruction set, into which every CPython version's bytecode is decoded.

| op | argument | effect |
| --- | --- | --- |
| push, globals | a value; none | push it; push the frame's globals |
| pop, copy, swap | none; a depth; a depth | as in CPython |
| load, take, store, clear | a variable's slot | `take` empties it, and may push ABSENT |
| make_cell, load_cell, store_cell, clear_cell | a variable's slot | the same through a cell |
| do, compute, spread | an Action and a count | pop the operands; push nothing, the result, its items |
| call | a count of arguments | pop the keyword names, the arguments and two slots for the callable |
| call_packed | none | pop keywords (or NULL), arguments, and two slots for the callable |
| jump, jump_if, jump_unless, jump_absent | a target | the conditional ones pop a bool, or peek for ABSENT |
| return, yield, raise | none | pop the value |
| enter_handler, leave_handler, handled | none | keep track of the exception being handled |

One of the callable's two slots is NULL, or else the second is its first argument.
"""

import dataclasses
import enum
import types
from typing import Any, NamedTuple


class Null(enum.Enum):
    NULL = "an empty slot on the stack"


NULL = Null.NULL
JUMPS = ("jump", "jump_if", "jump_unless", "jump_absent")
_READS = ("load", "take", "clear", "make_cell", "load_cell", "store_cell", "clear_cell")


class Handler(NamedTuple):
    """Where an exception goes: the target, the stack depth, and whether a position is pushed."""

    target: int
    depth: int
    position: bool


class Instruction(NamedTuple):
    op: str
    argument: Any = None
    line: int = 0
    handler: Handler | None = None


@dataclasses.dataclass(eq=False)
class Routine:
    """A decoded code object."""

    code: types.CodeType
    instructions: list[Instruction]
    # The name of the variable in each slot.
    names: tuple[str, ...]
    # The code may look at its own frame, so it cannot be resumed in one of ours.
    introspects: bool = False
    # Code objects that pose as this one at one instruction.
    imitations: dict[Any, types.CodeType] = dataclasses.field(default_factory=dict)
    _live: list[int] | None = None

    def is_live(self, index: int, slot: int) -> bool:
        """Whether a variable may be read at or after an instruction."""
        self._live = self._live or self._liveness()
        return bool(self._live[index] >> slot & 1)

    def _liveness(self) -> list[int]:
        # A bare `super()` reads the first parameter and `__class__` without an instruction.
        always = 1 | 1 << self.names.index("__class__") if "__class__" in self.names else 0
        live, changed = [always] * (len(self.instructions) + 1), True
        while changed:
            changed = False
            for index, (op, argument, _, handler) in reversed(list(enumerate(self.instructions))):
                after = 0 if op in ("jump", "return", "raise") else live[index + 1]
                after |= live[argument] if op in JUMPS else 0
                after &= ~(1 << argument) if op == "store" else -1
                after |= 1 << argument if op in _READS else 0
                after |= always | (live[handler.target] if handler else 0)
                changed, live[index] = changed or after != live[index], after
        return live
