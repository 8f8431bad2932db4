"""The gradients of windows over images whose channels are adjacent.

Axis N has the arguments of `windows`, and "grad", the result's gradient, has strides as "x" has.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import BOOL, I32, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector
from sampan.compiler.backends.native.kernels.tiles import PRIVATE, tile
from sampan.compiler.backends.native.kernels.windows import covered

# The taps of a window along y and x, if they are few.
Taps = tuple[int, int] | None
# Up to so many taps are sooner all written as vectors than one of them in each lane.
_MAX_BLENDED = 6


class _Unpooling:
    """Writes the loops for one image: lines of windows, windows, and vectors of channels."""

    def __init__(self, k: Kernel, type: Type, ragged: bool, image: Expr) -> None:
        self.k, self.type, self.ragged, self.image, self.bounds = k, type, ragged, image, tile(k)

    def channels(self, body: Callable[[Lanes], None]) -> None:
        first, end = self.bounds.first_column, self.bounds.end_column
        each_vector(self.k, first, end, self.type.lanes, self.ragged, body)

    def at(self, name: str, y: Expr, x: Expr) -> Expr:
        k = self.k
        return k[name] + self.image * k[f"{name}.0"] + y * k[f"{name}.1"] + x * k[f"{name}.2"]  # type: ignore[no-any-return]

    def load(self, pixel: Expr, lanes: Lanes) -> Expr:
        return self.k.load(self.type, pixel + lanes.first * self.type.size, lanes.mask)

    def store(self, value: Expr, pixel: Expr, lanes: Lanes) -> None:
        self.k.store(value, pixel + lanes.first * self.type.size, lanes.mask)

    def windows(self) -> Iterator[tuple[Expr, Expr]]:
        """Loop over the windows that meet the image. A line is cleared just before the first."""
        k, cleared = self.k, self.k.variable(0)
        zeros = k.literal(0, self.type)
        with k.loop(0, k["size.1"]) as y:
            top, bottom = self._span(1, y)
            end = (y + 1 < k["size.1"]).where(bottom, k["length.1"])
            with k.loop(cleared.value, end) as line, k.loop(0, k["length.2"]) as x:
                self.channels(functools.partial(self.store, zeros, self.at("out", line, x)))
            cleared.value = end.at_least(cleared.value)
            with k.loop(0, k["size.2"]) as x:
                left, right = self._span(2, x)
                self.corner, self.size = (top, left), (bottom - top, right - left)
                with k.when((bottom > top) & (right > left)):
                    yield y, x

    def _span(self, axis: int, position: Expr) -> tuple[Expr, Expr]:
        k = self.k
        start = position * k[f"stride.{axis}"] - k[f"before.{axis}"]
        return start.at_least(0), (start + k[f"taps.{axis}"]).at_most(k[f"length.{axis}"])

    def taps(self, written_out: Taps) -> Iterator[tuple[Any, Any]]:
        """Loop over the window's part of the image, backwards."""
        if written_out:
            yield from itertools.product(*(reversed(range(count)) for count in written_out))
            return
        with self.k.loop(0, self.size[0]) as down, self.k.loop(0, self.size[1]) as across:
            yield self.size[0] - 1 - down, self.size[1] - 1 - across

    def offset(self, name: str, tap: tuple[Any, Any]) -> Expr:
        return self.k[f"{name}.1"] * tap[0] + self.k[f"{name}.2"] * tap[1]  # type: ignore[no-any-return]

    def share(self, grads: Expr, count: Expr, taps: Taps, lanes: Lanes) -> None:
        """Add an even part of the gradient to each tap."""
        part, corner = self.load(grads, lanes) / count, self.at("out", *self.corner)
        for tap in self.taps(taps):
            pixel = corner + self.offset("out", tap)
            self.store(self.load(pixel, lanes) + part, pixel, lanes)

    def route(self, grads: Expr, floor: Expr, taps: Taps, lanes: Lanes) -> None:
        """Add the gradient to the first maximum, unless that is below `floor` or a NaN."""
        k, type, corner = self.k, self.type, self.at("x", *self.corner)
        peak, place = k.variable(floor), k.variable(-1, I32.times(type.lanes))
        has_nan = k.variable(False, BOOL.times(type.lanes))
        for tap in self.taps(taps):
            x = self.load(corner + self.offset("x", tap), lanes)
            place.value = (x >= peak.value).where(self.offset("out", tap).to(I32), place.value)
            peak.value, has_nan.value = peak.value.at_least(x), has_nan.value | x.differs(x)
        grad = (has_nan.value | (place.value < 0)).where(0, self.load(grads, lanes))
        out = self.at("out", *self.corner)
        if taps and math.prod(taps) <= _MAX_BLENDED:
            for tap in self.taps(taps):
                pixel = out + (offset := self.offset("out", tap))
                part = place.value.equals(offset.to(I32)).where(grad, 0)
                self.store(self.load(pixel, lanes) + part, pixel, lanes)
            return
        # Each channel has another pixel.
        places, parts = k.scratch + PRIVATE, k.scratch + PRIVATE + 4 * type.lanes
        k.store(place.value.at_least(0), places)
        k.store(grad, parts)
        out, one = k.pinned(out + lanes.first * type.size), type.times(1)

        def add(lane: Any) -> None:
            address = out + k.load(I32, k.pinned(places) + 4 * lane).to(I64) + lane * type.size
            k.store(k.load(one, address) + k.load(one, k.pinned(parts) + lane * type.size), address)

        if lanes.mask is None:
            for lane in range(type.lanes):
                add(lane)
        else:
            with k.loop(0, self.bounds.end_column - lanes.first) as lane:
                add(lane)


@generator
def unpooling(k: Kernel, kind: str, type: Type, ragged: bool, taps: Taps) -> None:
    """Spread each window's gradient over "out", evenly for a "mean" or to its first "max".

    The rows of a launch are the images, since windows overlap. With `taps`, the loops over a whole
    window are written out. A window of "out" spans less than 2 GiB.
    """
    bounds, lowest = tile(k), float(np.finfo(f"f{type.size}").min)
    with k.loop(bounds.first_row, bounds.end_row) as image:
        loops = _Unpooling(k, type, ragged, image)
        for y, x in loops.windows():
            is_whole = loops.size[0].equals(k["taps.1"]) & loops.size[1].equals(k["taps.2"])
            spread: Callable[..., None]
            if kind == "mean":
                spread, number = loops.share, (covered(k, 1, y) * covered(k, 2, x)).to(type)
            else:
                spread, number = loops.route, is_whole.where(k.literal(-np.inf, type), lowest)
            body = functools.partial(spread, loops.at("grad", y, x), number)
            if taps:
                with k.when(is_whole):
                    loops.channels(functools.partial(body, taps))
            with k.otherwise() if taps else contextlib.nullcontext():
                loops.channels(functools.partial(body, None))


@generator
def depthwise_sums(k: Kernel, type: Type, ragged: bool, lines: int, taps: int) -> None:
    """Sum the products of "grad" with the taps of a padded "x", as "out" [part, y, x, channel].

    The rows of a launch are parts of "part" lines of [image, y]. The sums for `lines` of the `taps`
    along x are in registers at once, and that many divide the taps along y.
    """
    bounds, channel_bytes = tile(k), k["columns"] * type.size
    across = [0, *(k.pinned(k["x.2"] * k["dilation.2"] * tap) for tap in range(1, taps))]
    down, step = k["x.1"] * k["dilation.1"], k["x.2"] * k["stride.2"]

    def add_line(lanes: Lanes) -> None:
        channel = lanes.first * type.size
        with k.loop(0, k["taps.1"], lines) as top:
            sums = [[k.variable(0, type) for _ in range(taps)] for _ in range(lines)]
            with k.loop(first, end) as line:
                image, y = line // k["size.1"], line % k["size.1"]
                grads = k.variable(k["grad"] + image * k["grad.0"] + y * k["grad.1"] + channel)
                start = k["x"] + image * k["x.0"] + y * k["stride.1"] * k["x.1"] + top * down
                pixels = k.variable(start + channel)
                with k.loop(0, k["size.2"]):
                    grad, address = k.load(type, grads.value, lanes.mask), pixels.value
                    for number, some in enumerate(sums):
                        address = k.pinned(address + down) if number else address
                        for total, offset in zip(some, across):
                            x = k.load(type, address + offset, lanes.mask)
                            total.value = k.fma(x, grad, total.value)
                    grads.value, pixels.value = (
                        k.pinned(grads.value + k["grad.2"]),
                        k.pinned(pixels.value + step),
                    )
            address = k["out"] + (part * k["taps.1"] + top) * taps * channel_bytes + channel
            for total in (total for some in sums for total in some):
                k.store(total.value, address, lanes.mask)
                address += channel_bytes

    with k.loop(bounds.first_row, bounds.end_row) as part:
        first, end = part * k["part"], ((part + 1) * k["part"]).at_most(k["size.0"] * k["size.1"])
        each_vector(k, bounds.first_column, bounds.end_column, type.lanes, ragged, add_line)
