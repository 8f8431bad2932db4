"""Guards as Python source: one function that checks what a capture assumed and fetches inputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sampan.compiler.generated import load_function
from sampan.runtime import expressions
from sampan.runtime.interruptions import is_interruption


class Source(NamedTuple):
    """Where an outside value is found: its variable in the guard, and its name for the user."""

    name: str
    label: str


class Code:
    """Lines of a generated function, and the objects that they refer to."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        """Return an expression for an object."""
        if value is None or type(value) is bool:
            return repr(value)
        if id(value) not in self._names:
            hint = value.__name__ if isinstance(value, type) or type(value) is type(id) else "c"
            name = f"{hint if hint.isidentifier() else 'c'}_{len(self._names)}"
            self._names[id(value)], self.namespace[name] = name, value
        return self._names[id(value)]

    def literal(self, value: Any) -> str:
        """Return an expression for a value whose identity does not matter."""
        short = type(value) is str and len(value) < 80
        return (
            repr(value)
            if short or (type(value) is int and abs(value) < 2**63)
            else self.constant(value)
        )


class Guards(Code):
    """Collects the checks of one capture. None of them runs the user's code."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: list[str] = []
        self.site: Any = None
        self.sites: dict[int, Any] = {}
        self._bound: dict[str, Source] = {}
        self._absent: dict[str, tuple[list[Any], int]] = {}
        self._required: set[str] = set()
        self._scalars: dict[int, str] = {}
        self.namespace.update(expressions.NAMESPACE)

    def compute(self, scalar: Any, unknowns: Mapping[int, Source]) -> str:
        """Add what is missing of the lines for a symbolic scalar, and return its expression."""
        lines, (text,) = expressions.straight_line(
            [scalar],
            lambda part: expressions.variable(part) if part.args else unknowns[part.serial].name,
            self._scalars,
        )
        self.lines += lines
        return text

    def bind(self, expression: str, label: str) -> Source:
        """Give a name to the value of an expression."""
        if expression not in self._bound:
            self._bound[expression] = Source(f"v{len(self._bound)}", label)
            self.lines.append(f"{self._bound[expression].name} = {expression}")
        return self._bound[expression]

    def require(self, condition: str, reason: str, pins: bool = False) -> None:
        """Add a check. `reason` says what has happened when it fails.

        A check that `pins` one of endless values is remembered with the instruction that made it.
        """
        if condition not in self._required:
            self._required.add(condition)
            self.lines.append(f"if not ({condition}): return {len(self.reasons)}")
            if pins:
                self.sites[len(self.reasons)] = self.site
            self.reasons.append(reason)

    def require_code(self, function: Any, source: Source) -> None:
        """Check for new code in the same function, as reloading a notebook's modules gives."""
        same = f"{source.name}.__code__ is {self.constant(function.__code__)}"
        self.require(same, f"the code of {source.label} changed")

    def forbid(self, keys: str, key: Any, label: str) -> None:
        """Check that a key stays absent. One line serves all the keys of one mapping."""
        if keys not in self._absent:
            absent: list[Any] = []
            self._absent[keys] = absent, len(self.reasons)
            self.require(f"{keys}.isdisjoint({self.constant(absent)})", f"{label} was added")
        absent, position = self._absent[keys]
        if key not in absent:
            if absent:
                self.reasons[position] = f"{label}, or another name beside it, was added"
            absent.append(key)

    def build(self, parameters: str, result: str) -> Callable[..., Any]:
        """Return the function, which gives `result`, or the position of a reason in `reasons`."""
        self.reasons.append("an object no longer has the same structure")
        body = "".join(f"        {line}\n" for line in [*self.lines, f"return {result}"])
        failure = f"if {self.constant(is_interruption)}(error): raise\n        return -1"
        source = f"def guard({parameters}):\n    try:\n{body}"
        source += f"    except Exception as error:\n        {failure}\n"
        return load_function("guard", source, self.namespace)
