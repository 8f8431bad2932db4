"""Resizing and warping arrays [H, W, C] as OpenCV does, which is what Paddle gives them to.

Pixel (0, 0) is at the point (0, 0), and bytes are resized in fixed point.
"""

from typing import Any

import numpy as np

from sampan.runtime.op import Array

INTERPOLATIONS = ("nearest", "bilinear", "area", "bicubic", "lanczos")
_ONE = 2048
# Lanczos warps place a point to this fraction of a pixel.
_SUBPIXELS = 32


def saturated(values: Array, dtype: Any) -> Array:
    """Convert to `dtype`; integers are rounded to the nearest and clipped."""
    if np.dtype(dtype).kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def border_colour(fill: Any, pixels: Array) -> Array:
    """Return a value for each channel. Channels that `fill` has no number for get 0."""
    given = np.ravel(0 if fill is None else fill)[: pixels.shape[2]]
    return saturated(np.pad(given.astype(float), (0, pixels.shape[2] - len(given))), pixels.dtype)


def _weights(fraction: Array, interpolation: str) -> tuple[Array, Array]:
    """Return the offsets of a point's neighbours, and their weights along a new first axis."""
    radius = {"bicubic": 2, "lanczos": 4}.get(interpolation, 1)
    offsets = np.arange(1 - radius, radius + 1)
    d = abs(np.subtract.outer(offsets.astype(fraction.dtype), fraction))
    if interpolation == "bicubic":
        near, far = (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3
        return offsets, np.where(d <= 1, near, far)
    if interpolation == "lanczos":
        weights = np.sinc(d) * np.sinc(d / 4)
        return offsets, weights / weights.sum(0)
    return offsets, np.stack([1 - fraction, fraction])


def _taps(old: int, new: int, interpolation: str) -> tuple[Array, Array]:
    """Return the places and the weights [taps, new] that resize one axis."""
    steps, scale = np.arange(new), 1 / (new / old)
    if interpolation == "area":
        start = np.floor(steps * scale)
        fraction = np.maximum(steps + 1 - (start + 1) * (new / old), 0).astype("f4") % 1
    else:
        points = ((steps + 0.5) * scale - 0.5).astype("f4")
        start = np.floor(points)
        fraction = points - start
    offsets, weights = _weights(fraction, interpolation)
    return np.add.outer(offsets, start.astype(int)).clip(0, old - 1), weights


def _covered(old: int, new: int) -> tuple[Array, Array]:
    """Like `_taps`, with each pixel weighed by how much of it a larger one covers."""
    edges = np.arange(new + 1) * (old / new)
    places = np.add.outer(np.arange(-(-old // new) + 1), edges[:-1].astype(int))
    shares = np.minimum(places + 1, edges[1:]) - np.maximum(places, edges[:-1])
    return places.clip(0, old - 1), (np.where(shares > 1e-3, shares, 0) * (new / old)).astype("f4")


def _blend(pixels: Array, axis: int, places: Array, weights: Array) -> Array:
    shape = (-1, *[1] * (2 - axis))
    terms = (pixels.take(at, axis) * share.reshape(shape) for at, share in zip(places, weights))
    return sum(terms, next(terms))


def resize(pixels: Array, size: tuple[int, int], interpolation: str) -> Array:
    """Scale to (height, width)."""
    pairs = list(zip(pixels.shape, size))
    if interpolation == "nearest" or pixels.shape[:2] == size:
        rows, columns = ((np.arange(new) * (1 / (new / old))).astype(int) for old, new in pairs)
        return pixels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    halves = all(old == 2 * new for old, new in pairs)
    if halves and interpolation in ("bilinear", "area") and pixels.dtype.kind in "iu":
        total = sum(pixels[i::2, j::2].astype(int) for i in (0, 1) for j in (0, 1))
        return np.asarray((total + 2) >> 2, pixels.dtype)
    if interpolation == "area" and all(old % new == 0 for old, new in pairs):
        blocks = pixels.reshape(size[0], -1, size[1], pixels.shape[1] // size[1], pixels.shape[2])
        return saturated(blocks.mean((1, 3), float), pixels.dtype)
    if interpolation == "area" and all(old >= new for old, new in pairs):
        down, across = (_covered(*pair) for pair in pairs)
    else:
        down, across = (_taps(*pair, interpolation) for pair in pairs)
        if pixels.dtype == np.uint8 and interpolation != "bicubic":
            return _resize_bytes(pixels, down, across)
    return saturated(_blend(_blend(pixels, 1, *across), 0, *down), pixels.dtype)


def _resize_bytes(pixels: Array, down: tuple[Array, Array], across: tuple[Array, Array]) -> Array:
    rows = _blend(pixels, 1, across[0], np.rint(across[1] * _ONE).astype("i4"))
    places, weights = down[0], np.rint(down[1] * _ONE).astype("i4")
    if len(places) > 2:
        return saturated(_blend(rows, 0, places, weights / _ONE**2), np.uint8)
    # The low bits are dropped at each step.
    rows >>= 4
    upper, lower = (rows[at] * share[:, None, None] >> 16 for at, share in zip(places, weights))
    return np.asarray((upper + lower + 2) >> 2, np.uint8)


def warp(
    pixels: Array, source: Array, size: tuple[int, int], interpolation: str, fill: Any
) -> Array:
    """Fill each point p of the result from `source @ p`, and what lies outside with `fill`."""
    height, width, channels = pixels.shape
    framed = np.empty((height + 2, width + 2, channels), pixels.dtype)
    framed[...], framed[1:-1, 1:-1] = border_colour(fill, pixels), pixels
    flat = framed.reshape(-1, channels)

    def at(rows: Array, columns: Array) -> Array:
        return flat.take((rows.clip(-1, height) + 1) * (width + 2) + columns.clip(-1, width) + 1, 0)

    x, y = _points(source, size, interpolation, max(height, width))
    if interpolation == "nearest":
        return at(y.astype(int), x.astype(int))
    left, top = np.floor(x).astype(int), np.floor(y).astype(int)
    (offsets, across), (_, down) = (_weights(p - np.floor(p), interpolation) for p in (x, y))
    total: Any = 0
    for row, share in zip(offsets, down):
        line = sum(at(top + row, left + n) * part[..., None] for n, part in zip(offsets, across))
        total = total + line * share[..., None]
    return saturated(total, pixels.dtype)


def _points(source: Array, size: tuple[int, int], interpolation: str, extent: int) -> list[Array]:
    """Return the x and the y that each pixel comes from, rounded as the interpolation has it."""
    real = np.float64 if interpolation == "lanczos" else np.float32
    rows, columns = np.arange(size[0], dtype=real)[:, None], np.arange(size[1], dtype=real)
    terms = [(columns * a, rows * b + c) for a, b, c in source.astype(real)]
    with np.errstate(all="ignore"):
        points = [np.add(*pair) / np.add(*terms[2]) for pair in terms[:2]]
        if interpolation == "nearest":
            points = [np.floor(point + 0.5) for point in points]
        elif interpolation == "lanczos" and source[2].tolist() == [0, 0, 1]:
            # Each term is first rounded to ten bits.
            sums = (np.rint(along * 1024) + np.rint(start * 1024) for along, start in terms[:2])
            points = [np.floor(total / 1024 * _SUBPIXELS + 0.5) / _SUBPIXELS for total in sums]
        elif interpolation == "lanczos":
            points = [np.rint(point * _SUBPIXELS) / _SUBPIXELS for point in points]
    return [np.nan_to_num(point, nan=-8).clip(-8, extent + 8) for point in points]
