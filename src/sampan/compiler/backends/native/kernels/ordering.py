"""Sorting and searching. Elements are compared as integer keys, in NumPy's order."""

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type, Variable
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, SCRATCH, tile

# A candidate is its key and its position. A sort needs room for each twice.
ENTRY = 16
# Up to this many candidates are kept in a thread's scratch memory.
MAX_IN_SCRATCH = (SCRATCH - HANDED_ON) // (2 * ENTRY)
_PAIR = I64.times(2)


def _key(x: Expr) -> Expr:
    """Return signed integers in the order of the elements. The zeros tie, and NaN is largest."""
    signed = Type("i", max(x.type.bits, 32))
    if x.type.kind == "u" and x.type.bits == signed.bits:
        return x.bits_as(signed) ^ 1 << signed.bits - 1  # type: ignore[no-any-return]
    if x.type.kind != "f":
        return x.to(signed)
    bits, top = x.bits_as(signed), 2 ** (signed.bits - 1) - 1
    return x.differs(x).where(x.kernel.literal(top, signed), (bits < 0).where(-(bits & top), bits))


def _sort(k: Kernel, entries: Variable, spare: Variable, count: Expr) -> None:
    """Merge ever longer runs, keeping ties in their order. The two places may change roles."""
    run, total = k.variable(ENTRY), count * ENTRY
    with k.forever():
        with k.when(run.value >= total):
            k.leave()
        source, target = entries.value, spare.value
        with k.loop(0, total, run.value * 2) as start:
            middle, end = (source + (start + run.value * n).at_most(total) for n in (1, 2))
            left, right = k.variable(source + start), k.variable(middle)
            with k.loop(target + start, target + (end - source), ENTRY) as place:
                a, b = left.value, right.value
                is_less = k.load(I64, b.at_most(end - ENTRY)) < k.load(I64, a.at_most(end - ENTRY))
                # Arithmetic and not a branch, which would be mispredicted half of the time.
                takes_right = k.pinned(((a >= middle) | (b < end) & is_less).to(I64))
                k.store(k.load(_PAIR, a + (b - a) * takes_right), place)
                left.value = a + (1 - takes_right) * ENTRY
                right.value = b + takes_right * ENTRY
        entries.value, spare.value, run.value = target, source, run.value * 2


@generator
def first_in_order(k: Kernel, type: Type, descending: bool) -> None:
    """Write the positions of the first "wanted" elements of each row of "x", a positive number.

    Candidates are collected until there are "room" of them, and then sorted and cut down. From
    then on the last one that is left turns nearly all others away, a vector at a time.
    """
    bounds, length, wanted, room = tile(k), k["length"], k["wanted"], k["room"]

    def keys(position: Expr, lanes: int) -> Expr:
        key = _key(k.load(type.times(lanes), source + position * type.size))
        return ~key if descending else key

    with k.loop(bounds.first_row, bounds.end_row) as row:
        source, own = k["x"] + row * k["x.0"], k["spare"] + row * k["spare.0"]
        entries = k.variable((room <= MAX_IN_SCRATCH).where(k.scratch + HANDED_ON, own))
        spare, count = k.variable(entries.value + room * ENTRY), k.variable(0)
        position, edge = k.variable(0), k.variable(keys(k.literal(0), 1))
        with k.forever():
            with k.forever():
                start = position.value
                with k.when((start >= length) | (count.value >= room)):
                    k.leave()
                is_early, skips = start < room, k.variable(0)
                with k.when(~is_early & (start + type.lanes <= length)):
                    skips.value = (~k.any(keys(start, type.lanes) < edge.value)).to(I64)
                with k.when(skips.value.differs(0)):
                    position.value = start + type.lanes
                with k.otherwise():
                    key, place = keys(start, 1), entries.value + count.value * ENTRY
                    k.store(key.to(I64), place)
                    k.store(start, place + I64.size)
                    count.value += (is_early | (key < edge.value)).to(I64)
                    position.value = start + 1
            _sort(k, entries, spare, count.value)
            with k.when(position.value >= length):
                k.leave()
            count.value = wanted
            edge.value = k.load(I64, entries.value + (wanted - 1) * ENTRY).to(edge.value.type)
        with k.loop(0, wanted) as rank:
            found = k.load(I64, entries.value + rank * ENTRY + I64.size)
            k.store(found, k["out"] + row * k["out.0"] + rank * I64.size)


@generator
def bisection(k: Kernel, type: Type, right: bool) -> None:
    """Count the elements of a row of "sorted" below each of "x", or with `right` not above it."""
    bounds = tile(k)

    def at(name: str, column: Expr) -> Expr:
        return k[name] + row * k[f"{name}.0"] + column * k[f"{name}.1"]  # type: ignore[no-any-return]

    with (
        k.loop(bounds.first_row, bounds.end_row) as row,
        k.loop(bounds.first_column, bounds.end_column) as column,
    ):
        key = _key(k.load(type, at("x", column)))
        low, high = k.variable(0), k.variable(k["length"])
        with k.forever():
            with k.when(low.value >= high.value):
                k.leave()
            middle = (low.value + high.value) >> 1
            other = _key(k.load(type, at("sorted", middle)))
            is_below = other <= key if right else other < key
            low.value = is_below.where(middle + 1, low.value)
            high.value = is_below.where(high.value, middle)
        k.store(low.value, at("out", column))
