"""Our own small instruction set, into which every CPython version's bytecode is decoded.

| op | argument | effect |
| --- | --- | --- |
| push, globals | a value; none | push it; push the frame's globals |
| pop, copy, swap | none; a depth; a depth | as in CPython |
| load, take, store, clear | a variable's slot | `take` empties it, and may push ABSENT |
| make_cell, load_cell, store_cell, clear_cell | a variable's slot | the same through a cell |
| do, compute, spread | an Action, a count | pop operands; push nothing, the result, its items |
| call | a count of arguments | pop keyword names, arguments, and two slots for the callable |
| call_packed | none | pop keywords (or NULL), arguments, and two slots for the callable |
| jump, jump_if, jump_unless | a target | the conditional ones pop a bool |
| jump_absent | a target | jump if the top of the stack is ABSENT |
| return, raise, reraise | none | pop the value; `reraise` adds nothing to the traceback |
| yield | whether it is a `yield from` | pop the value |
| enter_handler, leave_handler, handled | none | keep track of the exception being handled |

One of the callable's two slots is NULL, or else the second is its first argument.
"""

import dataclasses
import enum
import inspect
import sys
import types
from typing import Any, NamedTuple

from sampan.compiler.errors import Location


class Null(enum.Enum):
    NULL = "an empty slot on the stack"


NULL = Null.NULL
JUMPS = ("jump", "jump_if", "jump_unless", "jump_absent")
_ENDS = ("jump", "return", "raise", "reraise")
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

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    def is_live(self, index: int, slot: int) -> bool:
        """Whether a variable may be read at or after an instruction."""
        self._live = self._live or self._liveness()
        return bool(self._live[index] >> slot & 1)

    def _liveness(self) -> list[int]:
        # A bare `super()` reads the first parameter and `__class__` without an instruction, and
        # `locals()` reads everything.
        always = 1 | 1 << self.names.index("__class__") if "__class__" in self.names else 0
        always = -1 if "locals" in self.code.co_names else always
        live, changed = [always] * (len(self.instructions) + 1), True
        while changed:
            changed = False
            for index, (op, argument, _, handler) in reversed(list(enumerate(self.instructions))):
                after = 0 if op in _ENDS else live[index + 1]
                after |= live[argument] if op in JUMPS else 0
                after &= ~(1 << argument) if op == "store" else -1
                after |= 1 << argument if op in _READS else 0
                after |= always | (live[handler.target] if handler else 0)
                changed, live[index] = changed or after != live[index], after
        return live


@dataclasses.dataclass(eq=False, slots=True)
class Frame:
    """One call in progress. `index` is the instruction to run next, or the call that is running."""

    routine: Routine
    globals: dict[str, Any]
    locals: list[Any]
    stack: list[Any]
    index: int = 0

    def release(self) -> None:
        """Let go of all values now. An exception in a cycle may keep this frame for long."""
        self.stack.clear()
        self.locals.clear()

    @property
    def instruction(self) -> Instruction:
        return self.routine.instructions[self.index]

    @property
    def location(self) -> Location:
        code = self.routine.code
        name = code.co_qualname.rpartition("<locals>.")[2]
        return Location(code.co_filename, self.instruction.line, name)

    @property
    def module(self) -> str:
        return str(self.globals.get("__name__"))

    @property
    def is_library(self) -> bool:
        """Whether the code belongs to Python's standard library."""
        return self.module.partition(".")[0] in sys.stdlib_module_names


# The bottom frame of every machine. Its one variable is the exception being handled.
BASE = Routine(
    (lambda: None).__code__, [Instruction("call_packed"), Instruction("return")], ("handled",)
)


def base_frame(*stack: Any) -> Frame:
    """Return a bottom frame, which is about to make a call or waiting for one."""
    return Frame(BASE, globals(), [None], list(stack))


def user_frame(frames: list[Frame]) -> Frame | None:
    """Return the innermost frame that is neither Sampan's nor the standard library's."""
    for frame in reversed(frames):
        if not frame.module.startswith("sampan.") and not frame.is_library:
            return frame
    return None
