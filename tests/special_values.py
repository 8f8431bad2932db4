"""The numbers at the edges of each dtype, and a comparison that tells them apart."""

import numpy as np


def assert_alike(got, expected, zeros=True, tolerance=2e-5):
    """NaN and each infinity must be in the same places, and with `zeros` each zero's sign too."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected)
        return
    np.testing.assert_allclose(got, expected, tolerance, tolerance / 10)
    if zeros:
        both = (got == 0) & (expected == 0)
        np.testing.assert_array_equal(np.signbit(got) & both, np.signbit(expected) & both, "signs")
