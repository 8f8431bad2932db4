"""The graph behind a symbolic scalar, and the ways to walk it and to write it as Python.

An expression shares its parts: a size that each of forty layers uses twice has a hundred nodes, but
a trillion paths. So nothing here follows paths, and nothing recurses to the depth of the graph.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, MutableMapping
from typing import Any

from sampan.runtime.scalar_rules import RULES, can_fail

# An expression of up to this many operations and operands can be read when written out in full.
READABLE = 48
_serials = itertools.count()


class Expression:
    """An unknown (the op "symbol"), or an operation of RULES on expressions and plain numbers."""

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        self.op, self.args, self.serial = op, args, next(_serials)
        parts = [arg for arg in args if isinstance(arg, Expression)]
        # The operations and operands of the expression written out, counted just past READABLE.
        written = parts + parts[:1] if op == "broadcast" else parts
        self.length: int = min(1 + len(args) + sum(x.length - 1 for x in written), READABLE + 1)
        self.can_fail: bool = can_fail(op, args) or any(x.can_fail for x in parts)
        self._unknowns: dict[int, Any] = {}
        for part in parts:
            theirs = part.unknowns()
            if not self._unknowns:
                self._unknowns = theirs
            elif not theirs.keys() <= self._unknowns.keys():
                self._unknowns = self._unknowns | theirs

    def unknowns(self) -> dict[int, Any]:
        """Return the unknowns by serial number, in a dict that other expressions may share."""
        return {self.serial: self} if self.op == "symbol" else self._unknowns


def symbols_in(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Yield each unknown of an expression once, but for those in `seen`, which it adds to."""
    seen = set() if seen is None else seen
    if isinstance(value, Expression):
        for serial, unknown in value.unknowns().items():
            if serial not in seen:
                seen.add(serial)
                yield unknown


def in_order(
    values: Iterable[Any],
    done: Container[int] = (),
    operands: Callable[[Any], Iterable[Any]] = lambda part: part.args,
) -> Iterator[Any]:
    """Yield each part of the expressions once, after its `operands`.

    The walk leaves out, and does not enter, the parts whose serial numbers are in `done`.
    """
    entered: set[int] = set()
    stack: list[tuple[Any, Iterator[Any]]] = [(None, iter(values))]
    while stack:
        for part in stack[-1][1]:
            if isinstance(part, Expression) and not (part.serial in entered or part.serial in done):
                entered.add(part.serial)
                stack.append((part, iter(operands(part))))
                break
        else:
            part = stack.pop()[0]
            if stack:
                yield part


def attempt(op: str, *args: Any) -> Any:
    """Compute an operation whose result may not be wanted. An error is returned, and passed on."""
    for arg in args[:1] if op == "select" else args:
        if isinstance(arg, Exception):
            return arg
    try:
        return RULES[op].compute(*args)
    except (ArithmeticError, ValueError) as error:
        return error


def settled(result: Any) -> Any:
    """Return what `attempt` gave, or raise it."""
    if isinstance(result, Exception):
        raise result
    return result


# The globals that the source written here needs.
NAMESPACE: dict[str, Any] = {"math": math, "attempt": attempt, "settled": settled}


def variable(part: Any) -> str:
    """Return the usual name for an unknown, or for the result of an operation."""
    return f"{'s' if part.op == 'symbol' else 'n'}{part.serial}"


def straight_line(
    values: Iterable[Any],
    name: Callable[[Any], str] = variable,
    known: MutableMapping[int, str] | None = None,
) -> tuple[list[str], list[str]]:
    """Write scalars as Python over NAMESPACE: assignments, and then an expression for each scalar.

    Each part is computed once, into the variable that `name` gives it; the caller assigns those of
    the unknowns. `known` has the source of the parts that earlier lines computed, by serial number,
    and gains the new ones.

    The side that a `select` does not take may be one that cannot be computed, and raises nothing.
    """
    values, known, lines = list(values), {} if known is None else known, []
    certain = in_order(values, known, lambda x: x.args[:1] if x.op == "select" else x.args)
    wanted = {part.serial for part in certain}

    def text(value: Any) -> str:
        return known[value.serial] if isinstance(value, Expression) else _literal(value)

    def unsettled(value: Any) -> str:
        held = isinstance(value, Expression) and text(value).startswith("settled(")
        return name(value) if held else text(value)

    for part in in_order(values, known):
        if part.op == "symbol":
            known[part.serial] = name(part)
        elif part.can_fail and part.serial not in wanted:
            operands = ", ".join(map(unsettled, part.args))
            lines.append(f"{name(part)} = attempt({part.op!r}, {operands})")
            known[part.serial] = f"settled({name(part)})"
        else:
            lines.append(f"{name(part)} = {RULES[part.op].source.format(*map(text, part.args))}")
            known[part.serial] = name(part)
    return lines, list(map(text, values))


def source(value: Any, name: Callable[[Any], str] = variable) -> str:
    """Write one scalar as a Python expression over NAMESPACE. `name` names the unknowns.

    Scalars that may share parts belong in one call of `straight_line`.
    """
    if not isinstance(value, Expression):
        return _literal(value)
    if value.op == "symbol":
        return name(value)
    if value.length <= READABLE:
        return RULES[value.op].source.format(*(source(arg, name) for arg in value.args))
    lines, (result,) = straight_line([value], lambda x: variable(x) if x.args else name(x))
    return f"({', '.join(line.replace(' = ', ' := ', 1) for line in lines)}, {result})[-1]"


def _literal(number: Any) -> str:
    text = repr(number)
    if isinstance(number, float) and not math.isfinite(number):
        return f"float({text!r})"
    return f"({text})" if text.startswith("-") else text
