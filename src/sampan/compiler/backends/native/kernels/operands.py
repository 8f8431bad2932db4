"""How kernels address tensors: every one as rows of columns, by strides that are arguments.

A row's number stands for an index into some outer axes, whose sizes are the arguments "size.N".
An operand NAME has its address in the argument NAME, and its strides in bytes in "NAME.N" and
"NAME.column". Where "NAME.handed" is not 0, its rows have that many bytes, and only those of the
current tile exist: in the thread's scratch memory, at the offset NAME.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.tiles import Tile


class Access(NamedTuple):
    """What is known of an operand's strides, whatever the sizes."""

    type: Type
    # Its columns are "adjacent", all the "same" element, "either" of those, or "strided".
    columns: str = "adjacent"
    # Whether all rows are the same.
    fixed: bool = False
    # Whether it stays the same along the axes that are reduced.
    still: bool = False
    # Whether its elements are its own addresses, counted in elements.
    counts: bool = False


class Lanes(NamedTuple):
    """Some columns in a row, from `first` on. A mask leaves out those past the end."""

    first: Any
    width: int
    mask: Expr | None = None


class Operand:
    """A tensor that a kernel reads or writes."""

    def __init__(self, k: Kernel, name: str, access: Access, tile: Tile) -> None:
        self.k, self.name, self.access, self.base = k, name, access, k[name]
        if not access.fixed:
            handed = k[f"{name}.handed"]
            self.base += handed.equals(0).where(0, k.scratch - tile.first_row * handed)

    def moved(self, address: Expr, index: Sequence[Any], first_axis: int = 0) -> Expr:
        """Step from an address along some of the outer axes."""
        for axis, position in enumerate(() if self.access.fixed else index, first_axis):
            address = address + position * self.k[f"{self.name}.{axis}"]
        return address

    def _at(self, row: Expr, lanes: Lanes) -> Expr:
        k, columns = self.k, self.access.columns
        if columns == "same":
            return row
        step = self.access.type.size if columns == "adjacent" else k[f"{self.name}.column"]
        return row + lanes.first * step  # type: ignore[no-any-return]

    def _each(self, address: Expr, count: int) -> Expr:
        """Return the address of each lane, given that of the first."""
        k, columns = self.k, self.access.columns
        if columns == "same" or count == 1:
            return address
        step = self.access.type.size if columns == "adjacent" else k[f"{self.name}.column"]
        return address + k.lane_numbers(count, I64) * step  # type: ignore[no-any-return]

    def _places(self, address: Expr, count: int) -> Iterator[Expr]:
        step = self.k[f"{self.name}.column"]
        for lane in range(count):
            yield (address := self.k.pinned(address + step) if lane else address)

    def load(self, row: Expr, lanes: Lanes) -> Expr:
        """Read columns of a row. Where they are all the same, the result is a scalar."""
        k, (type, columns, *_) = self.k, self.access
        address, vector = self._at(row, lanes), type.times(lanes.width)
        if self.access.counts:
            step = k[f"{self.name}.column"] >> 3 if columns != "adjacent" else 1
            ahead = 0 if columns == "same" else k.lane_numbers(lanes.width, I64) * step
            return (address >> 3) + ahead  # type: ignore[no-any-return]
        if columns == "strided" and address.type.lanes == 1 and lanes.mask is None:
            return k.gathered([k.load(type, place) for place in self._places(address, lanes.width)])
        if address.type.lanes > 1 or columns == "strided":
            return k.load(vector, self._each(address, lanes.width), lanes.mask)
        if columns == "same" or lanes.width == 1:
            return k.load(type, address)
        if columns == "adjacent":
            return k.load(vector, address, lanes.mask)
        result = k.variable(0, vector)
        with k.when(k[f"{self.name}.column"].equals(0)):
            result.value = k.load(type, address)
        with k.otherwise():
            result.value = k.load(vector, address, lanes.mask)
        return result.value

    def store(self, value: Expr, row: Expr, lanes: Lanes) -> None:
        """Write columns of a row."""
        address = self._at(row, lanes)
        if self.access.columns == "strided" and lanes.mask is None and value.type.lanes > 1:
            for lane, place in enumerate(self._places(address, lanes.width)):
                self.k.store(value.shuffle([lane]), place)
            return
        address = address if self.access.columns == "adjacent" else self._each(address, lanes.width)
        self.k.store(value.spread(lanes.width), address, lanes.mask)


@contextlib.contextmanager
def segments(k: Kernel, tile: Tile, rank: int) -> Iterator[tuple[list[Expr], Expr, Expr]]:
    """Loop over a tile's runs of rows that differ in the last of `rank` outer axes alone.

    It gives the index into the other axes, and the start and the end along the last.
    """
    if rank == 1:
        yield [], tile.first_row, tile.end_row
        return
    position, length = k.variable(tile.first_row), k[f"size.{rank - 1}"]
    with k.forever():
        row = position.value
        with k.when(row >= tile.end_row):
            k.leave()
        rest, first = row // length, row % length
        end = (first + tile.end_row - row).at_most(length)
        position.value = row + end - first
        index: list[Expr] = []
        for axis in range(rank - 2, 0, -1):
            index.insert(0, rest % k[f"size.{axis}"])
            rest = rest // k[f"size.{axis}"]
        yield [rest, *index], first, end


def each_vector(
    k: Kernel, start: Any, end: Expr, count: int, ragged: bool, body: Callable[[Lanes], None]
) -> None:
    """Write `body` for each `count` columns, and if the end may be `ragged` for the last few."""
    whole = end - (end - start & count - 1) if ragged else end
    with k.loop(start, whole, count) as column:
        body(Lanes(column, count))
    if ragged:
        with k.when(whole < end):
            body(Lanes(whole, count, k.first_lanes(end - whole, count)))
