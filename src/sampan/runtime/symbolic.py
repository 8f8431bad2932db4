"""Symbolic Python scalars: open sizes, loop counters, and numbers read from tensors.

Every function here takes plain numbers too, and returns a plain number when it can. Integer
expressions are kept as canonical polynomials, so that sizes computed in different ways compare
equal without a run-time check. A polynomial that would grow past a bound takes its operands as
factors of their own, so that no operation costs more for all that came before it.
"""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.expressions import Expression, in_order
from sampan.runtime.expressions import source as source
from sampan.runtime.expressions import symbols_in as symbols_in
from sampan.runtime.scalar_rules import BOUNDS, RULES, Range

# A polynomial maps the serial numbers of a term's factors to its coefficient and those factors.
_Polynomial = dict[tuple[int, ...], tuple[int, tuple["Sym", ...]]]
_MAX_TERMS, _MAX_DEGREE = 16, 8
# Divisors are merged only while engines can hold the product, and ranges are followed this far.
_MAX_DIVISOR, _MAX_BOUND = 2**31, 2**256
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Sym] = weakref.WeakValueDictionary()


def _operator(function: Callable[[Any, Any], Any], plain: Callable[[Any, Any], Any]) -> Any:
    def method(self: Sym, other: Any) -> Any:
        if isinstance(other, (np.integer, np.float64)):
            other = other.item()
        if isinstance(other, (int, float)):
            return function(self, other)
        return plain(concrete(self), other) if isinstance(other, complex) else NotImplemented

    return method


def _both(function: Callable[[Any, Any], Any], plain: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    reflected = _operator(lambda a, b: function(b, a), lambda a, b: plain(b, a))
    return _operator(function, plain), reflected


def _dividing(name: str) -> Callable[[Any, Any], Any]:
    def divide(a: Any, b: Any) -> Any:
        require(b != 0, ZeroDivisionError("division by zero"))
        return build(name, a, b)

    return divide


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Sym) and isinstance(exponent, int) and 0 <= exponent <= 4:
        return math.prod([base] * exponent, start=1.0 if kind_of(base) is float else 1)
    # Python's result changes type for these, which a graph cannot follow.
    if float not in (kind_of(base), kind_of(exponent)):
        if not isinstance(exponent, Sym) and exponent < 0:
            return _power(build("float", base), exponent)
        require(exponent >= 0, ValueError("an integer to a negative power"))
    elif kind_of(exponent) is float:
        require(base >= 0, ValueError("a negative number to a fractional power"))
    if float in (kind_of(base), kind_of(exponent)):
        require((base != 0) | (exponent >= 0), ZeroDivisionError("zero to a negative power"))
    return build("power", base, exponent)


class Sym(Expression):
    """An int, float or bool whose value is known only when the graph runs.

    It passes `isinstance` as the type that it stands for. Asking for its value (`int`, `bool`,
    `hash`, `str`) specialises the graph to `hint`, or fails where there is no hint.
    """

    def __init__(self, op: str, args: tuple[Any, ...], kind: type, hint: Any = None) -> None:
        super().__init__(op, args)
        self.kind, self.hint = kind, hint
        self.low: float = -math.inf
        self.high: float = math.inf
        self.terms: _Polynomial | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    __add__, __radd__ = _both(lambda a, b: build("add", a, b), operator.add)
    __sub__, __rsub__ = _both(lambda a, b: build("add", a, -b), operator.sub)
    __mul__, __rmul__ = _both(lambda a, b: build("multiply", a, b), operator.mul)
    __truediv__, __rtruediv__ = _both(_dividing("divide"), operator.truediv)
    __floordiv__, __rfloordiv__ = _both(_dividing("floor_divide"), operator.floordiv)
    __mod__, __rmod__ = _both(_dividing("remainder"), operator.mod)
    __divmod__, __rdivmod__ = _both(lambda a, b: (a // b, a % b), divmod)
    __pow__, __rpow__ = _both(_power, operator.pow)
    __and__, __rand__ = _both(lambda a, b: build("and", a, b), operator.and_)
    __or__, __ror__ = _both(lambda a, b: build("or", a, b), operator.or_)
    __xor__, __rxor__ = _both(lambda a, b: build("xor", a, b), operator.xor)
    __lshift__, __rlshift__ = _both(lambda a, b: a * 2**b, operator.lshift)
    __rshift__, __rrshift__ = _both(lambda a, b: a // 2**b, operator.rshift)
    __lt__, __gt__ = _both(lambda a, b: build("less", a, b), operator.lt)
    __le__, __ge__ = _both(lambda a, b: build("less_equal", a, b), operator.le)
    __eq__ = _operator(lambda a, b: build("equal", a, b), operator.eq)
    __ne__ = _operator(lambda a, b: build("not", build("equal", a, b)), operator.ne)

    def __neg__(self) -> Any:
        return build("multiply", self, -1)

    def __pos__(self) -> Any:
        return self * 1

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return build("abs", self)

    def __floor__(self) -> Any:
        return build("floor", self)

    def __ceil__(self) -> Any:
        return build("ceil", self)

    def __trunc__(self) -> Any:
        return build("int", self)

    def __round__(self, digits: int | None = None) -> Any:
        return build("round", self) if digits is None else round(concrete(self), digits)

    def __bool__(self) -> bool:
        return bool(concrete(truth(self)))

    def __index__(self) -> int:
        return operator.index(concrete(self))

    def __int__(self) -> int:
        return int(concrete(build("int", self)))

    def __float__(self) -> float:
        return float(concrete(self))

    def __hash__(self) -> int:
        return hash(concrete(self))

    def __format__(self, spec: str) -> str:
        return format(concrete(self), spec)

    def __repr__(self) -> str:
        return repr(concrete(self)) if context.recorder else source(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(concrete(self), dtype)

    def __deepcopy__(self, memo: Any = None) -> Sym:
        return self

    __copy__ = __deepcopy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.kind, name):
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return getattr(concrete(self), name)


def symbol(kind: type = int, hint: Any = None) -> Any:
    """Return a new unknown. A `hint` is its present value, for one that guards can compute."""
    return Sym("symbol", (), kind, hint)


def open_size(hint: int | None = None) -> Any:
    """Return a new unknown that is a size, and so not negative."""
    size = symbol(int, hint)
    size.low = 0
    return size


def kind_of(value: Any) -> type:
    """Return bool, int or float."""
    return bool if isinstance(value, bool) else int if isinstance(value, int) else float


def same(a: Any, b: Any) -> bool:
    """Whether two scalars are certain to be equal."""
    if type(a) is type(b) is int:
        return a == b
    if isinstance(a, Sym) or isinstance(b, Sym):
        return isinstance(a, Sym) and isinstance(b, Sym) and a.serial == b.serial
    return bool(a == b)


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whether two shapes are certain to be equal."""
    return len(a) == len(b) and all(map(same, a, b))


def differ(a: Any, b: Any) -> bool:
    """Whether two scalars are certain to be unequal."""
    return (a == b) is False


def concrete(value: Any) -> Any:
    """Return a plain number, specialising the graph to it if `value` is symbolic."""
    if not isinstance(value, Sym):
        return value
    if context.recorder is None:
        raise RuntimeError("a symbolic number was used after the capture that made it had ended")
    return context.recorder.decide(value)


def require(condition: Any, error: Exception) -> None:
    """Raise `error` unless `condition` holds: now if that is known, or else when the graph runs."""
    if isinstance(condition, Sym):
        if context.recorder is not None:
            context.recorder.require(condition, error)
    elif not condition:
        raise error


def truth(value: Any) -> Any:
    """Return `bool(value)` without asking for the value."""
    return value if isinstance(value, bool) else value != 0


def negate(value: Any) -> Any:
    """Return `not value` without asking for the value."""
    return build("not", truth(value))


def minimum(a: Any, b: Any) -> Any:
    """Return the smaller of two scalars without asking for their values."""
    return build("minimum", a, b)


def maximum(a: Any, b: Any) -> Any:
    """Return the larger of two scalars without asking for their values."""
    return build("maximum", a, b)


def select(test: Any, a: Any, b: Any) -> Any:
    """Return `a if test else b` without asking for the value of `test`."""
    if not isinstance(test, Sym):
        return a if test else b
    if type(a) is bool and type(b) is bool and a != b:
        return test if a else negate(test)
    return a if same(a, b) else _intern("select", (test, a, b), kind_of(a))


def build(op: str, *args: Any) -> Any:
    """Apply the operation `op` of RULES, simplifying the result."""
    if not any(isinstance(arg, Sym) for arg in args):
        return RULES[op].compute(*args)
    if op == "select":
        return select(*args)
    kinds = set(map(kind_of, args))
    if kinds == {bool} and op in ("and", "or", "xor", "not"):
        return _logical(op, *args)
    if float in kinds or op == "divide" or RULES[op].kind is float:
        floats = tuple(_convert(arg, float) for arg in args)
        return floats[0] if op == "float" else _intern(op, floats, RULES[op].kind or float)
    integers = tuple(_convert(arg, int) for arg in args)
    if op in ("int", "round", "floor", "ceil"):
        return integers[0]
    simpler = _INTEGER_RULES[op](*integers) if op in _INTEGER_RULES else None
    return _intern(op, integers, RULES[op].kind or int) if simpler is None else simpler


def substitute(value: Any, bindings: Mapping[int, Any], memo: dict[int, Any] | None = None) -> Any:
    """Replace the unknowns whose serial numbers are keys of `bindings`.

    Calls with the same bindings can share a `memo`, and then no part is computed twice.
    """
    found = {} if memo is None else memo

    def result(arg: Any) -> Any:
        return found[arg.serial] if isinstance(arg, Sym) else arg

    def operands(part: Sym) -> Iterator[Any]:
        yield from part.args[:1]
        # The side that `select` does not take may be one that cannot be computed.
        if part.op == "select" and not isinstance(test := result(part.args[0]), Sym):
            yield part.args[1 if test else 2]
        else:
            yield from part.args[1:]

    for part in in_order([value], found, operands):
        if part.op == "symbol":
            found[part.serial] = bindings.get(part.serial, part)
        else:
            args = [result(arg) for arg in operands(part)]
            decided = len(args) < len(part.args)
            found[part.serial] = args[1] if decided else build(part.op, *args)
    return result(value)


def _convert(value: Any, kind: type) -> Any:
    if not isinstance(value, Sym):
        return kind(value)
    return value if value.kind is kind else _intern(kind.__name__, (value,), kind)


def _intern(op: str, args: tuple[Any, ...], kind: type) -> Sym:
    key = (op, *(arg.serial if isinstance(arg, Sym) else repr(arg) for arg in args))
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Sym(op, args, kind, _hint(op, args))
        if kind is int and op in BOUNDS:
            low, high = BOUNDS[op](*map(_bounds, args))
            found.low = -math.inf if low < -_MAX_BOUND else min(low, _MAX_BOUND)
            found.high = math.inf if high > _MAX_BOUND else max(high, -_MAX_BOUND)
        elif op == "float":
            found.low, found.high = _bounds(args[0])
    return found


def _hint(op: str, args: tuple[Any, ...]) -> Any:
    hints = [arg.hint if isinstance(arg, Sym) else arg for arg in args]
    try:
        return None if None in hints else RULES[op].compute(*hints)
    except (ArithmeticError, ValueError):
        return None


def _logical(op: str, a: Any, b: Any = None) -> Any:
    if op == "not":
        return a.args[0] if a.op == "not" else _intern(op, (a,), bool)
    if not isinstance(a, Sym):
        a, b = b, a
    if not isinstance(b, Sym):
        return {"and": (False, a), "or": (a, True), "xor": (a, negate(a))}[op][b]
    return a if same(a, b) and op != "xor" else _intern(op, (a, b), bool)


def _bounds(value: Any) -> Range:
    if isinstance(value, Sym):
        return (0, 1) if value.kind is bool else (value.low, value.high)
    return value, value


def _terms(value: Any) -> _Polynomial:
    if not isinstance(value, Sym):
        return {(): (value, ())} if value else {}
    return value.terms or _whole(value)


def _whole(value: Sym) -> _Polynomial:
    return {(value.serial,): (1, (value,))}


def _degree(terms: _Polynomial) -> int:
    return max(map(len, terms), default=0)


def _coarser(a: Any, b: Any) -> Iterator[tuple[_Polynomial, _Polynomial]]:
    """Yield the terms of two operands, then with the larger as one factor, then with both so."""
    if (len(_terms(a)), _degree(_terms(a))) < (len(_terms(b)), _degree(_terms(b))):
        a, b = b, a
    yield _terms(a), _terms(b)
    yield _whole(a), _terms(b)
    yield _whole(a), _whole(b)


def _summed(terms: Iterator[tuple[int, Sequence[Sym]]]) -> _Polynomial:
    total: _Polynomial = {}
    for coefficient, factors in terms:
        ordered = tuple(sorted(factors, key=lambda factor: factor.serial))
        key = tuple(factor.serial for factor in ordered)
        total[key] = (total.get(key, (0,))[0] + coefficient, ordered)
    return {key: total[key] for key in sorted(total, key=lambda k: (not k, k)) if total[key][0]}


def _collect(terms: Iterator[tuple[int, Sequence[Sym]]]) -> Any:
    """Return the canonical expression for a sum of (coefficient, factors)."""
    return _expression(_summed(terms))


def _expression(total: _Polynomial) -> Any:
    result: Any = 0
    for position, (coefficient, factors) in enumerate(total.values()):
        term, *rest = factors if coefficient == 1 and factors else (*factors, coefficient)
        for factor in rest:
            term = _intern("multiply", (term, factor), int)
        result = _intern("add", (result, term), int) if position else term
    if isinstance(result, Sym) and result.terms is None and (result.serial,) not in total:
        result.terms = total
    return result


def _add(a: Any, b: Any) -> Any:
    for left, right in _coarser(a, b):
        total = _summed(itertools.chain(left.values(), right.values()))
        if len(total) - (() in total) <= _MAX_TERMS:
            break
    return _expression(total)


def _multiply(a: Any, b: Any) -> Any:
    for left, right in _coarser(a, b):
        count = len(left) * len(right) - (() in left and () in right)
        if count <= _MAX_TERMS and _degree(left) + _degree(right) <= _MAX_DEGREE:
            break
    pairs = itertools.product(left.values(), right.values())
    return _collect((first[0] * second[0], first[1] + second[1]) for first, second in pairs)


def _floor_divide(a: Any, b: Any) -> Any:
    if isinstance(b, Sym):
        return _cancel(a, b)
    if b <= 0:
        return None
    terms = _terms(a).values()
    whole = _collect((c // b, f) for c, f in terms if c % b == 0 or not f)
    rest = _collect((c if f else c % b, f) for c, f in terms if c % b)
    if not isinstance(rest, Sym):
        return whole
    offset = _terms(rest).get((), (0,))[0]
    inner = rest - offset
    step = inner.args[1] if inner.op == "floor_divide" else None
    if type(step) is int and 0 < step * b <= _MAX_DIVISOR:
        return whole + build("floor_divide", inner.args[0] + offset * step, step * b)
    common = math.gcd(b, *(c for c, _ in _terms(rest).values()))
    rest = _collect((c // common, f) for c, f in _terms(rest).values())
    return whole + _intern("floor_divide", (rest, b // common), int)


def _cancel(a: Any, b: Sym) -> Any:
    """Divide by a single term whose factors every term of `a` has."""
    if same(a, b):
        return 1
    (divisor, wanted), *others = _terms(b).values()
    reduced = []
    for coefficient, factors in _terms(a).values():
        left = list(factors)
        for factor in wanted:
            places = [i for i, candidate in enumerate(left) if same(candidate, factor)]
            if others or not places:
                return None
            del left[places[0]]
        reduced.append((coefficient, left))
    return build("floor_divide", _collect(iter(reduced)), divisor)


def _remainder(a: Any, b: Any) -> Any:
    divides = not isinstance(b, Sym) and b and all(c % b == 0 for c, _ in _terms(a).values())
    return 0 if divides or same(a, b) else None


def _compared(difference: Any, below: Any, equal: Any, above: Any) -> Any:
    """Decide a comparison from the range of `a - b`, given its answer in each of three cases."""
    low, high = _bounds(difference)
    cases = ((low < 0, below), (low <= 0 <= high, equal), (high > 0, above))
    answers = {answer for possible, answer in cases if possible}
    return answers.pop() if len(answers) == 1 else None


def _equal(a: Any, b: Any) -> Any:
    terms = _terms(difference := a - b)
    step = math.gcd(*(coefficient for coefficient, factors in terms.values() if factors))
    # An even size is never 1, say.
    if step and terms.get((), (0,))[0] % step:
        return False
    return _compared(difference, False, True, False)


def _extreme(a: Any, b: Any, largest: bool) -> Any:
    low, high = _bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == largest else b
    return None


def _broadcast_sources(value: Any) -> list[Any]:
    """Return the sizes that were broadcast to give `value`; past a bound, some stay joined."""
    sources = [value]
    for _ in range(_MAX_TERMS):
        joined = [position for position, size in enumerate(sources) if size.op == "broadcast"]
        if not joined:
            break
        sources += sources.pop(joined[0]).args
    return sources


def _broadcast(a: Any, b: Any) -> Any:
    for fixed, other in ((a, b), (b, a)):
        if not isinstance(fixed, Sym):
            return other if fixed == 1 else fixed
    sizes = {size.serial: size for size in _broadcast_sources(a) + _broadcast_sources(b)}
    result, *rest = ordered = [sizes[serial] for serial in sorted(sizes)]
    for size in ordered:
        if differ(size, 1):
            return size
    if len(rest) > _MAX_TERMS:
        return a if same(a, b) else _intern("broadcast", (a, b), int)
    for size in rest:
        result = _intern("broadcast", (result, size), int)
    return result


_INTEGER_RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "multiply": _multiply,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "equal": _equal,
    "less": lambda a, b: _compared(a - b, True, False, False),
    "less_equal": lambda a, b: _compared(a - b, True, True, False),
    "minimum": lambda a, b: _extreme(a, b, largest=False),
    "maximum": lambda a, b: _extreme(a, b, largest=True),
    "broadcast": _broadcast,
    "abs": lambda a: a if a.low >= 0 else None,
}
