"""Lowers a convolution with a window larger than 3x3 to 25 with a third of its side.

The window is cut into parts of 3x3, and the result into squares of 3x3. A part further on then
meets the pixels of a square further on, so all parts share Winograd's transform of the image. At
each of its 25 positions, what remains is a convolution over the squares, with one tap for each
part. Where those are 3x3, they are transformed in turn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.loops import F32
from sampan.compiler.backends.native.kernels.tiles import parts_of
from sampan.compiler.backends.native.kernels.winograd import filter_matrix
from sampan.compiler.backends.native.lowering import winograd
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.images import Geometry
from sampan.compiler.backends.native.lowering.launches import Arguments
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, elements_of, times

_SIDE, _POSITIONS = 3, 25
# In multiply-adds: one channel of one position on its way through memory, and a launch.
_MOVE, _LAUNCH = 25, 600_000


def _inner_side(shape: list[int], depth: int, parts: list[int]) -> int | None:
    """Return the side of the second transform. Squares of 4x4 would lose too many digits."""
    sides = (None, 2) if parts == [3, 3] else (None,)
    return min(sides, key=lambda side: winograd.time_of(shape, depth, side))


def _of_squares(g: Lowering, out: View) -> list[int]:
    images, filters, *size = map(g.plan.likely, out.shape)
    return [images, filters, *(parts_of(n, _SIDE) for n in size)]


def pays(g: Lowering, w: View, geometry: Geometry, out: View) -> bool:
    """Whether this way is open to a convolution, and faster than the direct one."""
    (filters, depth, *kernel), array = w.shape, elements_of(w)
    if (
        array is None
        or len(kernel) != 2
        or not winograd.is_plain(geometry, w.element, filters, depth)
    ):
        return False
    shape, parts = _of_squares(g, out), [parts_of(n, _SIDE) for n in kernel]
    each = winograd.time_of(shape, depth, _inner_side(shape, depth, parts), parts[0] * parts[1])
    pixels = shape[0] * (shape[2] + parts[0] - 1) * (shape[3] + parts[1] - 1)
    time = _POSITIONS * (each + pixels * (depth + filters) * _MOVE + _LAUNCH)
    likely = list(map(g.plan.likely, out.shape))
    is_faster = time < winograd.time_of(likely, depth, None, kernel[0] * kernel[1])
    return is_faster and bool(np.isfinite(array).all())


def _planes(arguments: Arguments, name: str, planes: View) -> Arguments:
    """Describe [position, image, channel, y, x] to a transform."""
    arguments.operand(name, planes, [planes.strides[axis] for axis in (1, 3, 4)])
    arguments["position"] = times(planes.strides[0], F32.size)
    return arguments


def convolve(
    g: Lowering,
    tail: Expression,
    out: View,
    x: View,
    w: View,
    geometry: Geometry,
    directly: Callable[..., Any],
) -> None:
    """`directly(g, tail, out, x, w, geometry)` emits a convolution without any transform."""
    (filters, depth, *kernel), images, array = w.shape, out.shape[0], elements_of(w)
    assert array is not None
    parts, size = [parts_of(n, _SIDE) for n in kernel], [parts_of(n, _SIDE) for n in out.shape[2:]]
    reach, order = [n + more - 1 for n, more in zip(size, parts)], [0, 1, 3, 4, 2]
    pixels = g.new([_POSITIONS, images, depth, *reach], x.dtype, order)
    where = geometry.arguments(x, (images, 0, *reach))
    g.run(winograd.input_work(g, where, depth, _SIDE, _planes(Arguments(), "out", pixels)))

    plain = np.ascontiguousarray(array.transpose(2, 3, 1, 0))
    padded = np.pad(plain, [*((0, -n % _SIDE) for n in kernel), (0, 0), (0, 0)])
    taps = padded.reshape(parts[0], _SIDE, parts[1], _SIDE, -1).transpose(1, 3, 0, 2, 4)
    taps, matrix = taps.reshape(_SIDE**2, -1), filter_matrix(_SIDE)
    products = g.new([_POSITIONS, images, filters, *size], x.dtype, order)
    inner = Geometry(parts, (1, 1), ((0, 0), (0, 0)), (1, 1))
    side = _inner_side(_of_squares(g, out), depth, parts)
    for position, factors in enumerate(np.kron(matrix, matrix).astype(np.float32)):
        source, target = (
            v.sliced(0, position, 1).with_axes(0, 1, [], []) for v in (pixels, products)
        )
        own = g.constant((factors @ taps).reshape(*parts, depth, filters)).permuted([3, 2, 0, 1])
        sums = Expression(g.plan, target.shape)
        sums.step("head", F32)
        if side:
            winograd.convolve(g, sums, target, source, own, inner, side, mends=False)
        else:
            directly(g, sums, target, source, own.with_axes(0, 0, [1], [0]), inner)

    where = geometry.arguments(x, (images, 0, *size))
    work = winograd.output_work(tail, out, where, g.constant(plain), _SIDE)
    _planes(work.arguments, "x", products)
    g.run(work)
