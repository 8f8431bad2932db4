"""How the work of a launch is cut into tiles, which threads take one at a time.

A launch covers rows and columns. Its record in memory has the fields of `Extent`, those of the cut,
and then its stages: for each a kernel, the number of its arguments, and those. Every stage runs on
a tile before the next tile begins, so what one stage writes is in the cache for the next. No
kernel's result may depend on where the cuts are.
"""

from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F64, I64, Expr, Kernel

UNLIMITED = 1 << 40
# Each thread has this many bytes of its own. A tile's bounds come first, then what a kernel needs
# for itself, and then what the stages of a launch hand on.
SCRATCH, PRIVATE, HANDED_ON = 8 << 20, 64, 128 << 10
# Work is counted in multiply-adds, of which a core does about 50 in a nanosecond. A tile should
# have this much, and a thread up to this many tiles, so that all end at about the same time.
_TILE_WORK, _TILES_EACH = 150_000, 16
# Nothing can interrupt a launch. One of more than twenty minutes is left to NumPy, which in most
# cases refuses at once, since it lacks the memory for what a kernel would never store.
_MAX_WORK = 2.0**46


class Extent(NamedTuple):
    """The work of a launch. Any of the numbers may be symbolic."""

    rows: Any
    columns: Any
    # The work of one column of one row. A launch without any is not shared between threads.
    cost: Any
    # Rows and columns are cut at multiples of these.
    row_step: Any = 1
    column_step: Any = 1
    # Columns are cut rather than rows below this many. The two upper bounds always hold.
    least_rows: Any = 1
    most_rows: Any = UNLIMITED
    most_columns: Any = UNLIMITED
    # With fewer rows than this in all, a thread keeps to some columns and not to some rows.
    few_rows: Any = 0


_CUT = ("row_parts", "column_parts", "row_steps", "column_steps")
_FIELDS = (*Extent._fields, *_CUT)
# The words of a record before its stages.
HEADER = len(_FIELDS)


def _field(record: Expr, name: str) -> Expr:
    return record + 8 * _FIELDS.index(name)  # type: ignore[no-any-return]


def extent_at(k: Kernel, record: Expr) -> Extent:
    """Read the extent of a launch."""
    return Extent(*(k.load(I64, _field(record, name)) for name in Extent._fields))


def parts_of(total: Any, part: Any) -> Any:
    """Return how many parts of a positive size cover a total."""
    return (total + (part - 1)) // part


def cut(k: Kernel, record: Expr, extent: Extent, work: Expr, threads: Expr) -> Expr:
    """Write down how a launch with some work is cut, and return the number of tiles."""
    rows, columns, cost = (number.to(F64) for number in extent[:3])
    k.fail_if(rows * columns * cost.at_least(1) > _MAX_WORK)
    wanted = (work // _TILE_WORK).at_least(threads).at_most(threads * _TILES_EACH)
    wanted = (threads > 1).where(wanted, 1)
    row_steps = parts_of(extent.rows, extent.row_step)
    column_steps = parts_of(extent.columns, extent.column_step)

    def even(parts: Expr, others: Any, steps: Expr) -> Expr:
        """Add parts where a few tiles would leave a thread idle at the end."""
        uneven = (parts > 1) & (parts * others % threads).differs(0)
        return uneven.where(parts_of(parts, threads) * threads, parts).at_most(steps)

    row_parts = wanted.at_most(extent.rows // extent.least_rows)
    row_parts = row_parts.at_least(parts_of(threads, column_steps))
    row_parts = row_parts.at_least(parts_of(row_steps, extent.most_rows // extent.row_step))
    row_parts = (extent.rows < extent.few_rows).where(row_parts, even(row_parts, 1, row_steps))
    row_parts = row_parts.at_most(row_steps)
    column_parts = parts_of(wanted, row_parts)
    column_parts = column_parts.at_least(parts_of(extent.columns, extent.most_columns))
    column_parts = even(column_parts, row_parts, column_steps)
    for name, value in zip(_CUT, (row_parts, column_parts, row_steps, column_steps)):
        k.store(value, _field(record, name))
    return row_parts * column_parts  # type: ignore[no-any-return]


@generator
def run_tile(k: Kernel) -> None:
    """Run the stages of the launch at `k["record"]` on the tile `k.item`."""
    record = k["record"]
    row_parts, column_parts, row_steps, column_steps = (
        k.load(I64, _field(record, name)) for name in _CUT
    )
    extent = extent_at(k, record)
    columns_first = extent.rows < extent.few_rows
    inner = columns_first.where(row_parts, column_parts)
    major, minor = k.item // inner, k.item % inner
    axes = [
        (columns_first.where(minor, major), row_parts, row_steps, extent.row_step),
        (columns_first.where(major, minor), column_parts, column_steps, extent.column_step),
    ]
    bounds = [(part + end) * n // parts * step for part, parts, n, step in axes for end in (0, 1)]
    bounds[1] = bounds[1].at_most(extent.rows)
    for position, bound in enumerate(bounds):
        k.store(bound, k.scratch + 8 * position)
    stage = k.variable(record + 8 * HEADER)
    with k.forever():
        place = stage.value
        kernel = k.load(I64, place)
        with k.when(kernel.equals(0)):
            k.leave()
        k.fail_if(k.call(kernel, place + 16, 0, k.scratch).differs(0))
        stage.value = place + 16 + k.load(I64, place + 8) * 8


class Tile(NamedTuple):
    """The part of a launch that a kernel is called for."""

    first_row: Expr
    end_row: Expr
    first_column: Expr
    end_column: Expr


def tile(k: Kernel) -> Tile:
    """Read the bounds of the current tile. The argument "columns" has the kernel's own count."""
    *bounds, end = (k.load(I64, k.scratch + 8 * position) for position in range(4))
    return Tile(bounds[0], bounds[1], bounds[2], end.at_most(k["columns"]))
