"""The numbers at the edges of each dtype, and a comparison that tells them apart."""

import numpy as np


def edges(dtype):
    """Return the values of a dtype at which ops tend to go wrong."""
    if np.dtype(dtype).kind == "f":
        sizes = [0, 1, 0.5, 2.5, 3, 1e-9, 20, 50, 200, 2**23 + 1, 1e30, np.inf]
        with np.errstate(over="ignore"):
            return np.array([n * sign for n in sizes for sign in (-1.0, 1.0)] + [np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = [0, 1, -1, 2, -7, 100, 2**24 + 1, 2**31 + 5, 2**53, 2**53 + 1, -(2**62) - 3]
    return np.array([n for n in numbers if low <= n <= high] + [low, high - 1, high], dtype)


def pairs(dtype):
    """Return two vectors that hold each pair of `edges`."""
    return tuple(x.ravel() for x in np.meshgrid(edges(dtype), edges(dtype)))


def assert_alike(got, expected, zeros=True, tolerance=1e-4, error=0):
    """NaN and each infinity must be in the same places, and with `zeros` each zero's sign too."""
    types = [f"{x.dtype}{list(x.shape)}" for x in (got, expected)]
    assert types[0] == types[1], types
    alike = got == expected
    if got.dtype.kind == "f":
        tolerance = max(tolerance, 2 * np.finfo(got.dtype).eps)
        alike = np.isclose(got, expected, tolerance, error, equal_nan=True)
        if zeros:
            alike &= (got != 0) | (expected != 0) | (np.signbit(got) == np.signbit(expected))
    places = np.flatnonzero(~alike)[:6]
    assert not len(places), f"at {places}: got {got.flat[places]}, not {expected.flat[places]}"
