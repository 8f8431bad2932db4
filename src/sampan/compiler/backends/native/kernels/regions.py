"""Pooling of the bins of boxes, in images [image, channel, y, x] whose channels are adjacent.

Axis 0 is y and axis 1 is x: each has the arguments "bins.N" and "length.N". The run fails for an
image that does not exist, and for a corner that is not a number of moderate size.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import BOOL, F64, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.arithmetic import is_finite
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector
from sampan.compiler.backends.native.kernels.tiles import Tile, tile

_MAX_CORNER = 2.0**24

# The start and the stop of a box along an axis, and the number of a bin.
Side = tuple[Expr, Expr, Expr]


@contextlib.contextmanager
def _each_bin(
    k: Kernel, type: Type, boxes: tuple[Expr, Expr]
) -> Iterator[tuple[Expr, Expr, list[Side]]]:
    """Give the address of a bin's image, that of its pooled channels, and its sides."""
    with k.loop(*boxes) as box:
        row = k["boxes"] + box * k["boxes.0"]
        left, top, right, bottom = corners = [
            k.load(type.times(1), row + n * k["boxes.1"]) for n in range(4)
        ]
        for corner in corners:
            k.fail_if(~(k.function("fabs", corner) < _MAX_CORNER))
        image = k.load(I64, k["images"] + box * k["images.0"])
        k.fail_if(~image.within(k["count"]))
        with k.loop(0, k["bins.0"]) as y, k.loop(0, k["bins.1"]) as x:
            pooled = k["pooled"] + box * k["pooled.0"] + y * k["pooled.2"] + x * k["pooled.3"]
            yield k["x"] + image * k["x.0"], pooled, [(top, bottom, y), (left, right, x)]


def _touched(k: Kernel, axis: int, side: Side) -> tuple[Expr, Expr]:
    """Return the range of whole pixels that a bin touches."""
    start, stop, number = side
    width = (stop - start) / k[f"bins.{axis}"].to(start.type)
    first, last = (
        k.function(rounding, (number + n).to(start.type) * width + start).to(I64)
        for n, rounding in enumerate(("floor", "ceil"))
    )
    return first.at_least(0).at_most(k[f"length.{axis}"]), last.at_least(0).at_most(
        k[f"length.{axis}"]
    )


@contextlib.contextmanager
def _each_tap(k: Kernel, axis: int, side: Side, sampled: bool) -> Iterator[list[tuple[Expr, Expr]]]:
    """Loop over a bin along an axis, and give the offsets of pixels with their shares."""
    (start, stop, number), step = side, k[f"x.{axis + 2}"]
    if not sampled:
        first, last = _touched(k, axis, side)
        with k.loop(first, last) as pixel:
            yield [(pixel * step, 1 / (last - first).to(F64))]
        return
    bins, length = k[f"bins.{axis}"], k[f"length.{axis}"]
    pixels = k.function("ceil", (stop - start) / bins.to(start.type)).to(I64)
    count = (k["samples"] > 0).where(k["samples"], pixels)
    distance = ((stop - start) / (bins * count).to(start.type)).to(F64)
    with k.loop(0, count) as sample:
        point = start.to(F64) + ((number * count + sample).to(F64) + 0.5) * distance
        with k.when((point >= -1) & (point <= length.to(F64))):
            point = point.at_least(0).at_most((length - 1).to(F64))
            before = point.to(I64)
            rest, after = point - before.to(F64), (before + 1).at_most(length - 1)
            yield [
                (before * step, (1 - rest) / count.to(F64)),
                (after * step, rest / count.to(F64)),
            ]


def _channels(
    k: Kernel, bounds: Tile, type: Type, body: Callable[[Expr, Expr | None], None]
) -> None:
    def at(lanes: Lanes) -> None:
        body(lanes.first * type.size, lanes.mask)

    each_vector(k, bounds.first_column, bounds.end_column, type.lanes, True, at)


@generator
def region_means(k: Kernel, type: Type, sampled: bool, spreads: bool) -> None:
    """Add the bins' means to "pooled", or if it `spreads` add the shares of "pooled" to "x".

    The rows are the boxes, unless it spreads: boxes overlap, so threads then share only channels.
    NumPy spreads what is not finite over the whole box, so the run fails where it reads that.
    """
    bounds = tile(k)

    def mix(channel: Expr, mask: Expr | None) -> None:
        total = k.load(type, pooled + channel, mask)
        for address, share in taps:
            x = k.load(type, address + channel, mask)
            if spreads:
                k.store(k.fma(total, share, x), address + channel, mask)
            else:
                total = k.fma(x, share, total)
        is_odd.value |= ~is_finite(total)
        if not spreads:
            k.store(total, pooled + channel, mask)

    boxes = (k.literal(0), k["rows"]) if spreads else (bounds.first_row, bounds.end_row)
    is_odd = k.variable(False, BOOL.times(type.lanes))
    with (
        _each_bin(k, type, boxes) as (image, pooled, sides),
        _each_tap(k, 0, sides[0], sampled) as down,
        _each_tap(k, 1, sides[1], sampled) as across,
    ):
        taps = [(image + y + x, (a * b).to(type)) for y, a in down for x, b in across]
        _channels(k, bounds, type, mix)
    k.fail_if(is_odd.value)


@generator
def region_peaks(k: Kernel, type: Type) -> None:
    """Write where in its flattened channel each bin's first maximum or NaN is; -1 for no pixel."""
    bounds = tile(k)

    def find(channel: Expr, mask: Expr | None) -> None:
        best, found = k.variable(-math.inf, type), k.variable(-1, I64.times(type.lanes))
        with k.loop(*_touched(k, 0, sides[0])) as y, k.loop(*_touched(k, 1, sides[1])) as x:
            new = k.load(type, image + y * k["x.2"] + x * k["x.3"] + channel, mask)
            wins = (found.value < 0) | ~(new <= best.value) & best.value.equals(best.value)
            best.value = wins.where(new, best.value)
            found.value = wins.where(y * k["length.1"] + x, found.value)
        k.store(found.value, pooled + channel * (I64.size // type.size), mask)

    with _each_bin(k, type, (bounds.first_row, bounds.end_row)) as (image, pooled, sides):
        _channels(k, bounds, type, find)
