"""The polynomials keep to their stated errors, and long sums are as accurate as NumPy's."""

import numpy as np
import pytest
import scipy.special

from engines import compiled, eager, every_axis
from sampan.compiler.backends.native.kernels.functions import ULPS
from sampan.runtime import ops
from sampan.runtime.ops import pooling, transcendental

FUNCTIONS = {
    "exp": (ops.exp, np.exp),
    "expm1": (transcendental.expm1, np.expm1),
    "log": (ops.log, np.log),
    "log1p": (transcendental.log1p, np.log1p),
    "tanh": (ops.tanh, np.tanh),
    "sigmoid": (ops.sigmoid, scipy.special.expit),
    "erf": (ops.erf, scipy.special.erf),
}
SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-45, 88.72283, 88.72284])


def largest_error(name, stride):
    """Return the most ulps, over every so many float32."""
    function, exact = FUNCTIONS[name]
    executable = compiled(function, SPECIAL, opened=every_axis, backend="native")
    worst, chunk = 0, stride << 18
    for start in range(0, 1 << 32, chunk):
        bits = np.arange(start, min(start + chunk, 1 << 32), stride).astype(np.uint32)
        x = np.concatenate([bits.view(np.float32), SPECIAL])
        (got,) = executable.run([x])
        with np.errstate(all="ignore"):
            wanted = exact(x.astype(np.float64))
            rounded = wanted.astype(np.float32)
            errors = abs(got - wanted) / np.spacing(np.minimum(abs(rounded), np.float32(3e38)))
        if name == "sigmoid":
            errors[(got == 0) & (wanted < 2.0**-126)] = 0
        plain = np.isfinite(rounded)
        assert np.array_equal(got[~plain], rounded[~plain], equal_nan=True)
        assert np.array_equal(np.signbit(got[plain]), np.signbit(rounded[plain]))
        worst = np.maximum(worst, errors[plain].max())
    assert (executable.backend, executable.reruns) == ("native", 0)
    return worst


@pytest.mark.parametrize("name", ULPS)
def test_the_stated_error_holds(name, processor):
    assert largest_error(name, 16381) <= ULPS[name]


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["avx512", "baseline"])
@pytest.mark.parametrize("name", ULPS)
def test_the_stated_error_holds_for_every_float(name, limit, monkeypatch):
    monkeypatch.setenv("SAMPAN_MAX_ISA", limit)
    assert largest_error(name, 1) <= ULPS[name]


def whole_window(x):
    window = {"kernel": x.dims[2:], "strides": (1, 1), "pads": ((0, 0),) * 2, "ceil_mode": False}
    return pooling.avg_pool(x, exclusive=True, **window)


SUMS = {
    "all": (ops.reduce_sum, (3_000_001,)),
    "rows": (lambda x: ops.reduce_sum(x, 1), (33, 100_003)),
    "columns": (lambda x: ops.reduce_sum(x, 0), (300_007, 9)),
    "outer axes": (lambda x: ops.reduce_sum(x, (0, 2)), (100_003, 2, 5)),
    "inside a norm": (lambda x: x / ops.reduce_sum(x, 0, True), (2_000_003,)),
    "dot": (lambda x: x @ ops.matrix_transpose(x), (1, 1_000_003)),
    "product": (lambda x: x @ ops.matrix_transpose(x), (3, 500_009)),
    "pooling": (whole_window, (1, 2, 300, 300)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SUMS)
def test_long_sums(name, dtype):
    function, shape = SUMS[name]
    # Equal terms are the worst case, since their rounding errors do not cancel.
    x = np.full(shape, 0.1, dtype)
    term = np.longdouble(x.flat[0])
    (reference,) = eager(function, [x])
    count = x.size // reference.size
    exact = {"inside a norm": 1 / np.longdouble(x.size), "pooling": term}.get(name, term * count)
    exact = term * term * shape[1] if name in ("dot", "product") else exact
    executable = compiled(function, x, backend="native")
    own, numpys = (abs(y.flat[0] / exact - 1) for y in (*executable.run([x]), reference))
    # For these two, eager code too adds some hundred terms in a row, and may be the luckier.
    assert own <= max(
        2 * numpys, {"product": 256, "pooling": 64}.get(name, 4) * np.finfo(dtype).eps
    )
    assert (executable.backend, executable.reruns) == ("native", 0)
