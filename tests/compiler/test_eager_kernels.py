"""Large eager calls that ONNX Runtime answers."""

import numpy as np
import pytest

from sampan.compiler import eager_kernels
from sampan.runtime.op import OPS


@pytest.mark.parametrize(
    ("name", "attrs", "native"),
    [
        ("erf", {}, True),
        ("gelu", {"approximate": False}, True),
        ("gelu", {"approximate": True}, True),
        ("softmax", {"axis": 2}, True),
        ("log_softmax", {"axis": 2}, True),
        ("softmax", {"axis": 1}, False),
    ],
)
def test_they_agree_with_the_reference(name, attrs, native):
    eager_kernels.install()
    eager_kernels._session.cache_clear()
    x = np.random.default_rng(0).normal(0, 4, (64, 32, 64)).astype("f4").transpose(1, 0, 2)
    x[0, :3, 0] = np.nan, -np.inf, 1e30
    with np.errstate(all="ignore"):
        got, expected = OPS[name].eager_kernel(x, **attrs), OPS[name].kernel(x, **attrs)
    assert eager_kernels._session.cache_info().currsize == native
    np.testing.assert_allclose(got, expected, 1e-5, 2e-6, strict=True)
