"""The window: depthwise convolution and pooling of images whose channels are adjacent.

The rows of a launch are the pixels of [image, y, x], and its columns are the channels. Axis N has
the arguments "length.N", "taps.N", "stride.N", "dilation.N" and "before.N". A tap in the padding
reads the channels at the address "padding".
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import Expr, Kernel, Type, Variable
from sampan.compiler.backends.native.kernels.formulas import Evaluator, Formula, combiner
from sampan.compiler.backends.native.kernels.operands import Lanes, segments
from sampan.compiler.backends.native.kernels.tiles import PRIVATE, Tile, tile


class Window(NamedTuple):
    """What the loops depend on. The sizes are those along x."""

    # "products", "mean" or "max".
    kind: str
    type: Type
    # The pixels whose results are in registers at once, and the taps that are written out.
    pixels: int
    taps: int
    stride: int
    dilation: int
    # Whether there may be more taps than that, and fewer channels than lanes.
    wide: bool
    narrow: bool

    @property
    def prefetches(self) -> bool:
        """A small window is through with its pixels before the processor has fetched the next."""
        return self.taps <= 3 or self.stride > 1


@contextlib.contextmanager
def channel_vectors(k: Kernel, bounds: Tile, count: int, narrow: bool = False) -> Any:
    """Loop over a tile's channels. The last vector steps back rather than past the end."""
    with k.loop(bounds.first_column, bounds.end_column, count) as channel:
        if narrow:
            yield Lanes(channel, count, k.first_lanes((k["columns"] - channel).at_most(64), count))
        else:
            yield Lanes(channel.at_most(k["columns"] - count), count)


def _meet(
    k: Kernel, window: Window, totals: list[Variable], read: Callable[[int], Expr], weights: Any
) -> None:
    """Combine each pixel of a line with the totals whose windows hold it, reading it once."""
    meetings: dict[int, list[tuple[Variable, int]]] = {}
    for pixel, total in enumerate(totals):
        for tap in range(window.taps):
            place = pixel * window.stride + tap * window.dilation
            meetings.setdefault(place, []).append((total, tap))
    for place in sorted(meetings):
        x = read(place)
        for total, tap in meetings[place]:
            if window.kind == "products":
                total.value = k.pinned(k.fma(x, weights[tap], total.value))
            else:
                total.value = combiner({"mean": "sum"}.get(window.kind, "max"))(k, total.value, x)


class _Steps:
    """Addresses at even steps, in the forms that an instruction has room for."""

    def __init__(self, k: Kernel, start: Expr, steps: Sequence[Expr]) -> None:
        """`steps` has the bytes of one step and of three."""
        self._k, self._base, self._number, self._steps = k, k.pinned(start), 0, steps

    def at(self, number: int) -> Expr:
        """Return the address after some steps, which are no fewer than the last time."""
        one, three = self._steps
        if number - self._number > 4:
            leap = (number - self._number - 1) // 4 * 4
            self._base, self._number = self._k.pinned(self._base + one * leap), self._number + leap
        left = number - self._number
        return self._base + (three if left == 3 else one * left if left else 0)  # type: ignore[no-any-return]


def covered(k: Kernel, axis: int, position: Expr) -> Expr:
    """Return how many of a window's taps along an axis count in a mean."""
    start = position * k[f"stride.{axis}"] - k[f"before.{axis}"]
    end = (start + k[f"taps.{axis}"]).at_most(k[f"high.{axis}"])
    return end - start.at_least(k[f"low.{axis}"])  # type: ignore[no-any-return]


@generator
def windows(k: Kernel, window: Window, tail: Formula) -> None:
    """See the module's description. The weights are [y, x, channel]."""
    bounds, type = tile(k), window.type
    steps, weight_steps = (
        (n, k.pinned(n * 3)) for n in (k["x.2"], k.pinned(k["columns"] * type.size))
    )
    evaluator, size = Evaluator(k, tail, bounds), window.type.size
    reach = (window.pixels - 1) * window.stride + (window.taps - 1) * window.dilation + 1
    waiting, length = k.scratch + PRIVATE, k["length.2"]
    lowest = -float("inf") if type.kind == "f" else -(2 ** (type.bits - 1)) * (type.kind == "i")

    def add_line(totals: list[Variable], line: Expr, left: Expr, inside: Expr, tap: Expr) -> None:
        weights = []
        if window.kind == "products":
            address = k["w"] + (tap * k["columns"] + lanes.first) * size
            places = _Steps(k, address, weight_steps)
            weights = [k.load(type, places.at(tap), lanes.mask) for tap in range(window.taps)]
        padding, start = (
            k["padding"] + lanes.first * size,
            line + left * steps[0] + lanes.first * size,
        )

        def reader(is_checked: bool) -> Callable[[int], Expr]:
            places = _Steps(k, start, steps)

            def read(place: int) -> Expr:
                address = places.at(place)
                if is_checked:
                    fits = (k.pinned(left) + place).within(inside)
                    address = k.pinned(fits.where(address, padding))
                return k.load(type, address, lanes.mask)

            return read

        with k.when((left >= 0) & (left + reach <= inside)):
            _meet(k, window, totals, reader(False), weights)
        with k.otherwise():
            _meet(k, window, totals, reader(True), weights)

    with segments(k, bounds, 3) as ((image, y), first, end):
        rows, top = evaluator.rows([image, y]), y * k["stride.1"] - k["before.1"]
        source, dilation = k["x"] + image * k["x.0"], k["dilation.1"]
        # With "skips", lines in the padding are known to change nothing.
        skips = k["skips"].differs(0)
        first_tap = skips.where(((dilation - 1 - top) // dilation).at_least(0), 0)
        end_tap = ((k["length.1"] - top + dilation - 1) // dilation).at_most(k["taps.1"])
        end_tap = skips.where(end_tap, k["taps.1"])
        with (
            k.loop(first, end, window.pixels) as x,
            channel_vectors(k, bounds, type.lanes, window.narrow) as lanes,
            contextlib.ExitStack() as rest,
        ):
            left = x * window.stride - k["before.2"]
            totals = [
                k.variable(lowest if window.kind == "max" else 0, type)
                for _ in range(window.pixels)
            ]
            with k.loop(first_tap, end_tap) as tap, contextlib.ExitStack() as loops:
                line = top + tap * dilation
                inside = line.within(k["length.1"]).where(length, 0)
                across = loops.enter_context(k.loop(0, k["taps.2"])) if window.wide else 0
                start = left + across * window.dilation
                add_line(
                    totals, source + line * k["x.1"], start, inside, tap * k["taps.2"] + across
                )
            if window.prefetches:
                # The newest lines of the next pixels, a part with each vector of channels.
                ahead = (
                    source
                    + (top + (k["taps.1"] - 1) * dilation) * k["x.1"]
                    + (left + reach) * steps[0]
                )
                span = size * window.pixels * window.stride
                for place, line in itertools.product(
                    range(0, type.lanes * span, 64), range(min(window.stride, 2))
                ):
                    k.prefetch(ahead + lanes.first * span + place - line * k["x.1"])
            if window.kind == "products" and tail.is_cheap:
                with k.when(end - x >= window.pixels):
                    for pixel, total in enumerate(totals):
                        evaluator.finish(
                            total.value, evaluator.rows([k.pinned(x + pixel)], rows, 2), lanes
                        )
                rest.enter_context(k.otherwise())
            for pixel, total in enumerate(totals):
                k.store(total.value, waiting + pixel * type.lanes * size)
            with k.loop(0, (end - x).at_most(window.pixels)) as pixel:
                result = k.load(type, waiting + pixel * (type.lanes * size))
                if window.kind == "mean":
                    result /= (covered(k, 1, y) * covered(k, 2, x + pixel)).to(type)
                evaluator.finish(result, evaluator.rows([x + pixel], rows, 2), lanes)
