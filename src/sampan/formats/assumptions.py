"""What a program takes for granted where its form depends on numbers that only a call gives.

The rank after a `squeeze` depends on which open sizes are 1, and an axis may be held in an input
or a weight. A model is read for one set of answers, and again when a call has others.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from sampan.compiler.ir import Builder
from sampan.formats.description import Operation
from sampan.formats.squeezing import Squeezes
from sampan.runtime import symbolic
from sampan.runtime.context import context
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# The identity of an op of the description, and how many questions it has asked before.
Question = tuple[int, int]
Answers = Mapping[Question, Any]
_OTHER_RANK = "a squeeze in the model gives another rank for these sizes than it was compiled for"


class Unanswered(Exception):
    """Reading cannot go on without the value of a number."""

    def __init__(self, question: Question, number: Sym) -> None:
        super().__init__()
        self.question, self.number = question, number


class Contradiction(ValueError):
    """A run found that a size is not what its program was read for."""


@dataclasses.dataclass
class Assumptions:
    """The answers of one reading."""

    # The position and axis of the input that has each open size, by the size's serial number.
    sizes: dict[int, tuple[int, int]] = dataclasses.field(default_factory=dict)
    # Those that the sizes of the inputs settle, with their conditions.
    foreseen: dict[Question, tuple[Sym, bool]] = dataclasses.field(default_factory=dict)
    # Those that the program checks, by the message that it fails with.
    checked: dict[str, tuple[Question, bool]] = dataclasses.field(default_factory=dict)

    def corrections(self, inputs: Sequence[Tensor]) -> Answers:
        """Return the right answers to those questions on which the inputs' sizes disagree."""
        if not self.foreseen:
            return {}
        sizes = {serial: inputs[i].dims[axis] for serial, (i, axis) in self.sizes.items()}
        found = {}
        for question, (condition, answer) in self.foreseen.items():
            holds = symbolic.substitute(condition, sizes)
            if isinstance(holds, Sym):
                _require(holds, answer, ValueError(_OTHER_RANK))
            elif holds != answer:
                found[question] = holds
        return found


def _require(condition: Sym, answer: bool, error: Exception) -> None:
    symbolic.require(condition if answer else symbolic.negate(condition), error)


class AssumingBuilder(Builder):
    """Records the ops of a file. Without `answers`, a number that only a call gives is refused."""

    def __init__(self, answers: Answers | None) -> None:
        super().__init__()
        self.answers, self.assumptions, self._next = answers, Assumptions(), (0, 0)
        self.squeezes = Squeezes(self)

    def locate(self) -> None:
        return None

    def begin(self, operation: Operation) -> None:
        """Take the questions that follow as those of an op."""
        self._next = id(operation), 0

    def _ask(self) -> Question:
        question = operation, count = self._next
        self._next = operation, count + 1
        return question

    def decide(self, scalar: Sym) -> Any:
        question = self._ask()
        if self.answers is None or self.scope is not self.top:
            raise ValueError("it takes an axis or a window from a tensor that only a call gives")
        if question not in self.answers:
            raise Unanswered(question, scalar)
        return self.answers[question]

    def assume(self, condition: Sym, usual: bool) -> bool:
        """Return the answer for a condition, and see to it that a call with another is noticed."""
        question, found = self._ask(), self.assumptions
        answer: bool = (self.answers or {}).get(question, usual)
        from_inputs = all(size.serial in found.sizes for size in symbolic.symbols_in(condition))
        # A branch need not be valid for the sizes with which it is not taken.
        if from_inputs and self.scope is self.top:
            found.foreseen[question] = condition, answer
        else:
            message = f"{_OTHER_RANK} (assumption {len(found.checked)})"
            found.checked[message] = question, answer
            _require(condition, answer, Contradiction(message))
        return answer


def assumed(condition: Any, usual: bool) -> bool:
    """Return whether a condition on sizes holds, taking it for `usual` until a call shows more."""
    if not isinstance(condition, Sym):
        return bool(condition)
    if isinstance(context.recorder, AssumingBuilder):
        return context.recorder.assume(condition, usual)
    _require(condition, usual, ValueError(_OTHER_RANK))
    return usual


def note_squeeze(y: Tensor) -> None:
    """Tell of a squeeze of unnamed axes, for which a converted model cannot be read again."""
    builder = context.recorder
    if isinstance(builder, AssumingBuilder) and builder.answers is None:
        builder.squeezes.note(y)
