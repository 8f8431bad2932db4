"""Parses one trace line into a Call. Nothing in a line is evaluated."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

MAX_LINE_LENGTH = 1_000_000
MAX_NESTING = 32


class TraceSyntaxError(ValueError):
    """A line is not in the trace format."""


@dataclass(frozen=True)
class TensorSpec:
    """A tensor, or a NumPy array, of which a line keeps only the shape and dtype."""

    shape: tuple[int, ...]
    dtype: str
    is_array: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class DtypeSpec:
    """`Dtype(float32)` or `VarType(float32)`."""

    name: str


@dataclass(frozen=True)
class TypeSpec:
    """`type(int)` or `type(numpy.float32)`."""

    name: str


@dataclass(frozen=True)
class Call:
    """An API's dotted name, and arguments that are specs or plain Python values."""

    api: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def leaves(self) -> Iterator[Any]:
        """Every argument, with lists and tuples opened."""
        return leaves([*self.args, *self.kwargs.values()])

    def tensors(self) -> list[TensorSpec]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, TensorSpec)]


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples, in order."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(rf"{_NUMBER}|{_STRING}|-?[A-Za-z_][\w.]*|\S", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w{0,99}(\.[A-Za-z_]\w{0,99}){0,9}", re.ASCII)
_IS_NUMBER = re.compile(_NUMBER, re.ASCII).fullmatch
_CONSTANTS = {
    "None": None,
    "True": True,
    "False": False,
    "Ellipsis": Ellipsis,
    "nan": math.nan,
    "math.nan": math.nan,
    "inf": math.inf,
    "-inf": -math.inf,
    "math.inf": math.inf,
    "-math.inf": -math.inf,
}
_END = ""


def is_name(text: str) -> bool:
    """Whether a line can hold `text` as the name of an API, a keyword, a dtype or a type."""
    return _NAME.fullmatch(text) is not None


def parse_line(line: str) -> Call:
    """The call that `line` describes. Raises TraceSyntaxError, naming the column."""
    return _Parser(line).call()


class _Parser:
    def __init__(self, line: str) -> None:
        self.line = line
        self.tokens: list[str] = [*_TOKEN.findall(line), _END]
        self.position = 0

    def fail(self, expected: str) -> NoReturn:
        token = self.tokens[self.position]
        starts = [match.start() for match in _TOKEN.finditer(self.line)] + [len(self.line)]
        found = repr(token[:30]) if token else "the end of the line"
        column = starts[self.position] + 1
        raise TraceSyntaxError(f"expected {expected} at column {column}, found {found}")

    def accept(self, token: str) -> bool:
        found = self.tokens[self.position] == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(repr(token))

    def name(self, what: str, quotes: str = "") -> str:
        name = self.tokens[self.position].strip(quotes)
        if not is_name(name):
            self.fail(what)
        self.position += 1
        return name

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at each item between two brackets. The last comma is optional."""
        self.expect(opening)
        while not self.accept(closing):
            yield
            if not self.accept(",") and self.tokens[self.position] != closing:
                self.fail(f"',' or {closing!r}")

    def call(self) -> Call:
        api = self.name("the name of an API")
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for _ in self.items("(", ")"):
            token = self.tokens[self.position]
            if token and self.tokens[self.position + 1] == "=":
                if token in kwargs:
                    self.fail("each keyword once")
                keyword = self.name("a keyword")
                self.position += 1
                kwargs[keyword] = self.value(0)
            elif kwargs:
                self.fail("a keyword argument")
            else:
                args.append(self.value(0))
        if self.tokens[self.position] != _END:
            self.fail("the end of the line")
        return Call(api, tuple(args), kwargs)

    def value(self, depth: int) -> Any:
        token = self.tokens[self.position]
        if token in _COMPOUNDS:
            if depth > MAX_NESTING:
                self.fail(f"at most {MAX_NESTING} levels of nesting")
            self.position += 1
            return _COMPOUNDS[token](self, depth + 1)
        if token in _CONSTANTS:
            value: Any = _CONSTANTS[token]
        elif len(token) > 1 and token[0] == '"':
            value = _unescape(token)
        elif _IS_NUMBER(token):
            value = self.number(token)
        else:
            self.fail("a value")
        self.position += 1
        return value

    def number(self, token: str) -> int | float:
        try:
            return int(token) if token.lstrip("+-").isdigit() else float(token)
        except ValueError:  # Python's own limit on digits
            self.fail("a shorter number")

    def values(self, brackets: str, depth: int) -> list[Any]:
        return [self.value(depth) for _ in self.items(*brackets)]

    def size(self) -> int:
        token = self.tokens[self.position]
        if not (token.isascii() and token.isdigit() and len(token) < 20):
            self.fail("a size of 0 or more")
        self.position += 1
        return int(token)

    def tensor(self, is_array: bool) -> TensorSpec:
        self.expect("(")
        is_wrapped = self.accept("paddle.Size")
        if is_wrapped:
            self.expect("(")
        shape = tuple([self.size() for _ in self.items("[", "]")])
        if is_wrapped:
            self.expect(")")
        self.expect(",")
        dtype = self.name("a dtype", quotes='"')
        self.expect(")")
        return TensorSpec(shape, dtype, is_array)

    def bracketed_name(self, what: str) -> str:
        self.expect("(")
        name = self.name(what)
        self.expect(")")
        return name

    def numbers(self, depth: int, count: int, kinds: Any, what: str) -> list[Any]:
        start = self.position
        parts = self.values("()", depth)
        if len(parts) != count or not all(isinstance(part, kinds) for part in parts):
            self.position = start
            self.fail(what)
        return parts

    def complex_number(self, depth: int) -> complex:
        try:
            return complex(*self.numbers(depth, 2, int | float, "two numbers in brackets"))
        except OverflowError:
            self.fail("a smaller number just before")

    def index_slice(self, depth: int) -> slice:
        return slice(*self.numbers(depth, 3, int | float | None, "three bounds in brackets"))


_COMPOUNDS: dict[str, Any] = {
    "Tensor": lambda parser, depth: parser.tensor(is_array=False),
    "ndarray": lambda parser, depth: parser.tensor(is_array=True),
    "list": lambda parser, depth: parser.values("[]", depth),
    "tuple": lambda parser, depth: tuple(parser.values("()", depth)),
    "slice": _Parser.index_slice,
    "complex": _Parser.complex_number,
    "Dtype": lambda parser, depth: DtypeSpec(parser.bracketed_name("a dtype")),
    "VarType": lambda parser, depth: DtypeSpec(parser.bracketed_name("a dtype")),
    "type": lambda parser, depth: TypeSpec(parser.bracketed_name("a type")),
}


def _unescape(token: str) -> str:
    try:
        return json.loads(token, strict=False)
    except ValueError:  # Paddle's tracer escapes nothing, so this backslash is just a backslash
        return token[1:-1]
