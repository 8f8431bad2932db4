"""The loop IR: structured loops over scalars and explicit vectors, built by Python operators.

A kernel is `int64 kernel(int64 *arguments, int64 item, byte *scratch)`, and gives 0 unless it has
failed. Addresses are integers that count bytes.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Type(NamedTuple):
    """`kind` is NumPy's letter: "b", "i", "u" or "f". A bool takes a byte in memory."""

    kind: str
    bits: int
    lanes: int = 1

    def times(self, lanes: int) -> Type:
        """Return the same element in another number of lanes."""
        return Type(self.kind, self.bits, lanes)

    @property
    def size(self) -> int:
        """The bytes of one element."""
        return max(self.bits // 8, 1)

    def __str__(self) -> str:
        element = "bool" if self.kind == "b" else f"{self.kind}{self.bits}"
        return element if self.lanes == 1 else f"{element}x{self.lanes}"


BOOL, I32, I64 = Type("b", 1), Type("i", 32), Type("i", 64)
F32, F64 = Type("f", 32), Type("f", 64)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def _operators(op: str) -> tuple[Any, Any]:
    return lambda a, b: a.kernel.apply(op, a, b), lambda a, b: a.kernel.apply(op, b, a)


class Expr:
    """A statement, and the value that it gives. Integer `//` and `%` truncate."""

    __slots__ = ("blocks", "detail", "kernel", "op", "operands", "type")

    def __init__(
        self, kernel: Kernel, op: str, type: Type, operands: Sequence[Expr], detail: Any = None
    ) -> None:
        self.kernel, self.op, self.type = kernel, op, type
        self.operands, self.detail = operands, detail
        self.blocks: Sequence[list[Expr]] = ()

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")
    __floordiv__, __rfloordiv__ = _operators("//")
    __mod__, __rmod__ = _operators("%")
    __and__, __rand__ = _operators("&")
    __or__, __ror__ = _operators("|")
    __xor__, __rxor__ = _operators("^")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators(">>")
    __lt__, __gt__ = _operators("<")
    __le__, __ge__ = _operators("<=")

    def equals(self, other: Any) -> Expr:
        return self.kernel.apply("==", self, other)

    def differs(self, other: Any) -> Expr:
        """Whether the two are unequal, as a NaN is to everything."""
        return self.kernel.apply("!=", self, other)

    def __neg__(self) -> Expr:
        return self.kernel.emit("negate", self.type, self) if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Expr:
        return self ^ (1 if self.type.kind == "b" else -1)  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is being written")

    def where(self, then: Any, otherwise: Any) -> Expr:
        """Choose by this condition, lane by lane."""
        then, otherwise = self.kernel.alike(then, otherwise, lanes=self.type.lanes)
        return self.kernel.emit("select", then.type, self, then, otherwise)

    def at_least(self, bound: Any) -> Expr:
        """Raise the value to a bound that is no NaN. A NaN stays."""
        return (self < bound).where(bound, self)  # type: ignore[no-any-return]

    def at_most(self, bound: Any) -> Expr:
        """Lower the value to a bound that is no NaN. A NaN stays."""
        return (self > bound).where(bound, self)  # type: ignore[no-any-return]

    def within(self, stop: Any) -> Expr:
        """Whether the integer is at least 0 and below `stop`, which is not negative."""
        unsigned = Type("u", self.type.bits)
        first, second = self.kernel.alike(self, stop)
        return first.bits_as(unsigned) < second.bits_as(unsigned)  # type: ignore[no-any-return]

    def to(self, element: Type) -> Expr:
        """Convert the value as C does. A float must fit the integer that it becomes."""
        type = element.times(self.type.lanes)
        if type == self.type:
            return self
        return self.differs(0) if type.kind == "b" else self.kernel.emit("convert", type, self)

    def bits_as(self, element: Type) -> Expr:
        """Read the same bits as other elements."""
        type = element.times(self.type.lanes * self.type.bits // element.bits)
        return self if type == self.type else self.kernel.emit("bits", type, self)

    def spread(self, lanes: int) -> Expr:
        """Repeat a scalar in each lane. A vector is returned itself."""
        if self.type.lanes == lanes or lanes == 1:
            return self
        if self.op == "literal":
            return self.kernel.literal(self.detail, self.type.times(lanes))
        return self.kernel.emit("spread", self.type.times(lanes), self)

    def shuffle(self, places: Sequence[int], other: Expr | None = None) -> Expr:
        """Pick lanes, of which those of `other` follow this vector's."""
        second = self if other is None else other
        type = self.type.times(len(places))
        return self.kernel.emit("shuffle", type, self, second, detail=tuple(places))


class Variable:
    """A place whose `value` can be set again."""

    def __init__(self, initial: Expr) -> None:
        self._slot = initial.kernel.emit("variable", initial.type)
        self.value = initial

    @property
    def value(self) -> Expr:
        return self._slot.kernel.emit("get", self._slot.type, self._slot)

    @value.setter
    def value(self, new: Any) -> None:
        kernel, type = self._slot.kernel, self._slot.type
        kernel.emit("set", type, self._slot, kernel.lift(new, type).spread(type.lanes))


class Kernel:
    """A function that is being written. `k["name"]` is an argument, declared by its first use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.arguments: dict[str, Expr] = {}
        self.body: list[Expr] = []
        # Whether a product and a sum that are written now may become one fused operation.
        self.contracts = False
        self._block = self.body
        self._mask: Expr | None = None
        self._outcome: Variable | None = None
        self.item, self.scratch = (Expr(self, "parameter", I64, (), n) for n in ("item", "scratch"))

    def __getitem__(self, name: str) -> Expr:
        if name not in self.arguments:
            self.arguments[name] = Expr(self, "parameter", I64, (), name)
        return self.arguments[name]

    def emit(self, op: str, type: Type, *operands: Expr, detail: Any = None) -> Expr:
        """Add a statement to the current block."""
        self._block.append(statement := Expr(self, op, type, operands, detail))
        return statement

    def literal(self, value: Any, type: Type = I64) -> Expr:
        """Return a constant: one number for all lanes, or a tuple with one for each."""
        return Expr(self, "literal", type, (), value)

    def lift(self, value: Any, type: Type = I64) -> Expr:
        """Return a Python number as a constant of this type, and an expression as it is."""
        return value if isinstance(value, Expr) else self.literal(value, type)

    def alike(self, *values: Any, lanes: int = 1) -> list[Expr]:
        """Give numbers the type of the expressions among them, and scalars their lanes."""
        types = [value.type for value in values if isinstance(value, Expr)] or [I64]
        lanes = max(lanes, *(type.lanes for type in types))
        return [self.lift(value, types[0].times(1)).spread(lanes) for value in values]

    def apply(self, op: str, a: Any, b: Any) -> Expr:
        """Apply one of Python's binary operators."""
        for number, other, commutes in ((b, a, True), (a, b, op in "+*")):
            neutral = type(number) is int and number == _NEUTRAL.get(op)
            if neutral and commutes and other.type.kind != "f":
                return other  # type: ignore[no-any-return]
        a, b = self.alike(a, b)
        result = BOOL.times(a.type.lanes) if op in COMPARISONS else a.type
        return self.emit(op, result, a, b, detail=self.contracts)

    def function(self, name: str, *operands: Any) -> Expr:
        """Apply a function of `llvm_text.FUNCTIONS` to each lane."""
        alike = self.alike(*operands)
        return self.emit("function", alike[0].type, *alike, detail=name)

    def fma(self, a: Any, b: Any, c: Any) -> Expr:
        """Return `a * b + c`, rounded once where the processor can."""
        return self.function("fma", a, b, c)

    def dot(self, total: Expr, a: Expr, b: Expr) -> Expr:
        """Add the two products of the bfloat16 that each lane of `a` and of `b` holds."""
        return self.emit("dot", total.type, total, a, b)

    def overflows(self, op: str, a: Expr, b: Expr) -> Expr:
        """Whether "+" or "*" of two int64 scalars does not fit."""
        return self.emit("overflows", BOOL, a, b, detail=op)

    def lane_numbers(self, lanes: int, element: Type = I32) -> Expr:
        """Return 0, 1, ... in the lanes."""
        return self.literal(tuple(range(lanes)) if lanes > 1 else 0, element.times(lanes))

    def gathered(self, scalars: Sequence[Expr]) -> Expr:
        """Return a vector of these lanes."""
        if len(scalars) == 1:
            return scalars[0]
        return self.emit("vector", scalars[0].type.times(len(scalars)), *scalars)

    def first_lanes(self, count: Expr, lanes: int) -> Expr:
        """Return the mask of the first `count` lanes. The count must fit 32 bits."""
        return self.lane_numbers(lanes) < count.to(I32)  # type: ignore[no-any-return]

    def load(self, type: Type, address: Expr, mask: Expr | None = None) -> Expr:
        """Read from one address, or from a vector of them. Lanes outside `mask` are 0."""
        if type.kind == "b":
            return self.load(Type("u", 8, type.lanes), address, mask).to(BOOL)
        return self.emit("load", type, address, *([] if mask is None else [mask]))

    def store(self, value: Expr, address: Expr, mask: Expr | None = None) -> None:
        """Write to one address or to a vector of them, in the lanes of `mask` only."""
        value = value.to(Type("u", 8)) if value.type.kind == "b" else value
        self.emit("store", value.type, address, value, *([] if mask is None else [mask]))

    def prefetch(self, address: Expr) -> None:
        """Ask for a cache line. Any address will do."""
        self.emit("prefetch", I64, address)

    def atomic(self, action: str, address: Expr, *values: Any) -> Expr:
        """Do "load", "store", "add", "or", "xchg" or "cmpxchg" on an int64; give its old value."""
        return self.emit("atomic", I64, address, *map(self.lift, values), detail=action)

    def call(self, address: Expr, *operands: Any) -> Expr:
        """Call a C function of integers."""
        return self.emit("call", I64, address, *map(self.lift, operands))

    def pinned(self, value: Expr) -> Expr:
        """Return a value that is in a register right here, in order with others that are pinned.

        LLVM would else read far ahead, or rewrite a chain of sums, and run out of registers.
        """
        return self.emit("pinned", value.type, value)

    def pause(self) -> None:
        """Tell the processor that this is a loop that waits."""
        self.emit("pause", I64)

    def variable(self, initial: Any, type: Type = I64) -> Variable:
        return Variable(self.lift(initial, type))

    def leave(self) -> None:
        """End the innermost loop."""
        self.emit("break", I64)

    def finish(self, status: Any) -> None:
        """Return from the kernel, or end the `finishing` block that this is in."""
        if self._outcome is None:
            self.emit("return", I64, self.lift(status))
        else:
            self._outcome.value = status
            self.emit("break", I64, detail="all")

    @contextlib.contextmanager
    def finishing(self) -> Iterator[Variable]:
        """Give a variable for the status of the `finish` that ends the one loop of this block."""
        self._outcome = self.variable(0)
        yield self._outcome
        self._outcome = None

    @contextlib.contextmanager
    def masked(self, mask: Expr | None) -> Iterator[None]:
        """Let only the lanes of a mask fail, in this block."""
        outer, self._mask = self._mask, mask
        yield
        self._mask = outer

    def fail_if(self, condition: Expr) -> None:
        """Fail the run if the condition holds in any lane."""
        with self.when(self.any(condition if self._mask is None else condition & self._mask)):
            self.finish(1)

    def any(self, conditions: Expr) -> Expr:
        """Whether any lane is true."""
        if conditions.type.lanes == 1:
            return conditions
        return conditions.bits_as(Type("u", conditions.type.lanes)).differs(0)

    @contextlib.contextmanager
    def _inside(self, statement: Expr) -> Iterator[Expr]:
        outer, self._block = self._block, []
        statement.blocks = (*statement.blocks, self._block)
        yield statement
        self._block = outer

    def loop(self, start: Any, stop: Any, step: Any = 1, tight: bool = False) -> Any:
        """Return the context of a `for` over a range with a positive step. It gives the counter.

        In a `tight` loop, LLVM may step through addresses instead of computing them.
        """
        return self._inside(
            self.emit("for", I64, *map(self.lift, (start, stop, step)), detail=tight)
        )

    def forever(self) -> Any:
        """Return the context of a loop that `leave` or `finish` ends."""
        return self._inside(self.emit("forever", I64))

    def when(self, condition: Expr) -> Any:
        """Return the context of an `if`."""
        return self._inside(self.emit("if", I64, condition))

    def otherwise(self) -> Any:
        """Return the context of the `else` of the `when` that has just ended."""
        return self._inside(self._block[-1])

    def cases(self, number: Expr, count: int) -> Iterator[int]:
        """Yield each number below `count`, to write what happens if `number` is that."""
        statement = self.emit("switch", I64, number)
        for case in range(count):
            with self._inside(statement):
                yield case


_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1, "<<": 0, ">>": 0}
