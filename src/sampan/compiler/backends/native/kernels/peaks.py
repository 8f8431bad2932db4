"""Where the maximum of each window lies. Rows and arguments are as in `windows`, of any rank."""

import contextlib
import math
from typing import Any

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import BOOL, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector, segments
from sampan.compiler.backends.native.kernels.tiles import tile


@generator
def peak_places(k: Kernel, type: Type, ragged: bool, rank: int, padding: Any) -> None:
    """Write the first maximum's place in its flattened image; -1 if that is NaN or the padding."""
    bounds = tile(k)

    def find(lanes: Lanes) -> None:
        best = k.variable(-math.inf if type.kind == "f" else padding, type)
        found, has_nan = (k.variable(n, x.times(type.lanes)) for n, x in ((-1, I64), (0, BOOL)))
        address = k["x"] + image * k["x.0"] + lanes.first * type.size
        place, is_padded = k.literal(0), k.literal(False, BOOL)
        ranges: list[tuple[Expr, Expr]] = []
        for axis, position in enumerate([*index, last], 1):
            start = position * k[f"stride.{axis}"] - k[f"before.{axis}"]
            stop, length = start + k[f"taps.{axis}"], k[f"length.{axis}"]
            is_padded |= (start < 0) | (stop > length)
            ranges.append((start.at_least(0), stop.at_most(length)))
        with contextlib.ExitStack() as loops:
            for axis, taps in enumerate(ranges, 1):
                position = loops.enter_context(k.loop(*taps))
                address += position * k[f"x.{axis}"]
                place = place * k[f"length.{axis}"] + position
            x = k.load(type, address, lanes.mask)
            wins = (x > best.value) | x.equals(best.value) & (found.value < 0)
            best.value, found.value = wins.where(x, best.value), wins.where(place, found.value)
            has_nan.value |= x.differs(x)
        result = (has_nan.value | is_padded & (best.value < padding)).where(-1, found.value)
        k.store(result, k["out"] + (row * k["columns"] + lanes.first) * I64.size, lanes.mask)

    rows = k.variable(bounds.first_row)
    with segments(k, bounds, rank + 1) as ((image, *index), first, end), k.loop(first, end) as last:
        row = rows.value
        each_vector(k, bounds.first_column, bounds.end_column, type.lanes, ragged, find)
        rows.value = row + 1
