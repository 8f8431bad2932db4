"""The gradients of windows over images whose channels are adjacent.

Axis N has the arguments of `windows`, and "grad", the result's gradient, has strides as "x" has.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import BOOL, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.formulas import combiner
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector
from sampan.compiler.backends.native.kernels.tiles import tile
from sampan.compiler.backends.native.kernels.windows import covered


def _pixel(k: Kernel, name: str, image: Expr, y: Expr, x: Expr) -> Expr:
    return k[name] + image * k[f"{name}.0"] + y * k[f"{name}.1"] + x * k[f"{name}.2"]  # type: ignore[no-any-return]


@generator
def unpooling(k: Kernel, kind: str, type: Type, ragged: bool) -> None:
    """Spread each window's gradient over "out", evenly for a "mean" or to its first "max".

    The rows of a launch are the images, since windows overlap.
    """
    bounds, lowest = tile(k), float(np.finfo(f"f{type.size}").min)

    def channels(body: Callable[[Lanes], None]) -> None:
        each_vector(k, bounds.first_column, bounds.end_column, type.lanes, ragged, body)

    def taps() -> Iterator[tuple[Expr, Expr]]:
        with k.loop(*spans[0]) as y, k.loop(*spans[1]) as x:
            yield y, x

    def clear(lanes: Lanes) -> None:
        k.store(
            k.literal(0, type), _pixel(k, "out", image, y, x) + lanes.first * type.size, lanes.mask
        )

    def spread(lanes: Lanes) -> None:
        def load(name: str, *place: Expr) -> Expr:
            return k.load(
                type, _pixel(k, name, image, *place) + lanes.first * type.size, lanes.mask
            )

        share = grad = load("grad", y, x)
        if kind == "mean":
            share = grad / (covered(k, 1, y) * covered(k, 2, x)).to(type)
        else:
            peak = k.variable(is_whole.where(k.literal(-np.inf, type), lowest))
            for place in taps():
                peak.value = combiner("max")(k, peak.value, load("x", *place))
        for place in taps():
            if kind == "max":
                # After a hit the peak is a NaN, which no later tap equals.
                hits = load("x", *place).equals(peak.value)
                share, peak.value = hits.where(grad, 0), hits.where(np.nan, peak.value)
            address = _pixel(k, "out", image, *place) + lanes.first * type.size
            k.store(load("out", *place) + share, address, lanes.mask)

    with k.loop(bounds.first_row, bounds.end_row) as image:
        with k.loop(0, k["length.1"]) as y, k.loop(0, k["length.2"]) as x:
            channels(clear)
        with k.loop(0, k["size.1"]) as y, k.loop(0, k["size.2"]) as x:
            spans, is_whole = [], k.literal(True, BOOL)
            for axis, position in ((1, y), (2, x)):
                start = position * k[f"stride.{axis}"] - k[f"before.{axis}"]
                end = start + k[f"taps.{axis}"]
                spans.append((start.at_least(0), end.at_most(k[f"length.{axis}"])))
                is_whole &= (start >= 0) & (end <= k[f"length.{axis}"])
            channels(spread)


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
