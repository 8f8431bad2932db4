"""Kernels whose results depend on all that came before: running totals, and the places of hits."""

import math

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I32, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.arithmetic import ROWS
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector
from sampan.compiler.backends.native.kernels.tiles import tile

# The elements that are not zero are counted, and then found, in stretches of this many.
STRETCH = 4096
_LANES = 8


def log_add_exp(k: Kernel, a: Expr, b: Expr) -> Expr:
    """Return log(exp(a) + exp(b)), without overflow."""
    rest = ROWS["log1p"].compute(k, ROWS["exp"].compute(k, -k.function("fabs", a - b)))
    return a.equals(b).where(a + math.log(2), (a > b).where(a, b) + rest)


COMBINERS = {
    "cumsum": ROWS["add"].compute,
    "cumprod": ROWS["multiply"].compute,
    "cummax": ROWS["maximum"].compute,
    "logcumsumexp": log_add_exp,
}


@generator
def scan(k: Kernel, op: str, type: Type, ragged: bool) -> None:
    """Accumulate "x" into "out", both [row, position, column], over a "length" of at least 1."""
    bounds = tile(k)

    def along(lanes: Lanes) -> None:
        source, target = (k[x] + row * k[f"{x}.0"] + lanes.first * type.size for x in ("x", "out"))
        total = k.variable(k.load(type, source, lanes.mask))
        k.store(total.value, target, lanes.mask)
        with k.loop(1, k["length"], tight=True) as position:
            x = k.load(type, source + position * k["x.1"], lanes.mask)
            total.value = COMBINERS[op](k, total.value, x)
            k.store(total.value, target + position * k["out.1"], lanes.mask)

    with k.loop(bounds.first_row, bounds.end_row) as row:
        each_vector(k, bounds.first_column, bounds.end_column, type.lanes, ragged, along)


def _is_hit(k: Kernel, type: Type, lanes: Lanes) -> Expr:
    x = k.load(type.times(lanes.width), k["x"] + lanes.first * type.size, lanes.mask)
    return x.differs(0)


def _stretch(k: Kernel, row: Expr) -> tuple[Expr, Expr]:
    return row * STRETCH, (row * STRETCH + STRETCH).at_most(k["length"])


@generator
def count_hits(k: Kernel, type: Type) -> None:
    """Write for each stretch of the flat "x" how many elements are not zero."""
    bounds = tile(k)

    def add(lanes: Lanes) -> None:
        counts.value += _is_hit(k, type, lanes).to(I32)

    with k.loop(bounds.first_row, bounds.end_row) as row:
        counts = k.variable(0, I32.times(_LANES))
        each_vector(k, *_stretch(k, row), _LANES, True, add)
        first, *rest = (counts.value.shuffle([lane]) for lane in range(_LANES))
        k.store(sum(rest, first).to(I64), k["out"] + row * I64.size)


@generator
def place_hits(k: Kernel, type: Type, rank: int) -> None:
    """Write the index of each such element. "ends" has the running total of the counts."""
    bounds = tile(k)
    with k.loop(bounds.first_row, bounds.end_row) as row:
        end, count = (k.load(I64, k[name] + row * I64.size) for name in ("ends", "counts"))
        found = k.variable(end - count)
        # Another thread of the caller's may change the input, so the count bounds the writes.
        with (
            k.loop(*_stretch(k, row)) as place,
            k.when((found.value < end) & _is_hit(k, type, Lanes(place, 1))),
        ):
            rest, target = place, k["out"] + found.value * (rank * I64.size)
            for axis in reversed(range(rank)):
                size = k[f"size.{axis}"]
                k.store(rest % size if axis else rest, target + axis * I64.size)
                rest = rest // size if axis else rest
            found.value += 1
