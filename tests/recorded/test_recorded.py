"""Replays every recorded case on Sampan."""

import builtins
import functools

import pytest

import sampan
from recorded import harness

CASES = [
    pytest.param(path.stem, case, id=f"{path.stem}: {case}")
    for path in sorted((harness.HERE / "cases").glob("*.txt"))
    for case in harness.cases(path.stem)
]
# Each leg wraps the function of a case before it is called with the inputs.
LEGS = {"eager": lambda function: function}
# Where Sampan raises another type of exception than Paddle did.
OTHER_ERRORS = {
    f"{case}  # raises": error
    for case, error in {
        "paddle.fft.rfft(c(4))": TypeError,
        "paddle.bitwise_and(f(3), f(3))": TypeError,
        "F.embedding(t([5]), f(5, 3))": IndexError,
        "F.embedding(t([-2]), f(5, 3))": IndexError,
        "F.one_hot(t([0, -1]), 3)": IndexError,
        "nn.Softmax2D()(f(2, 3))": ValueError,
        "paddle.dot(f(3), f(4))": ValueError,
        'paddle.einsum("i", f(2, 3))': ValueError,
        "paddle.narrow(f(4), 0, 3, 2)": ValueError,
    }.items()
}

recorded = functools.cache(harness.load_results)


@pytest.mark.parametrize("leg", LEGS)
@pytest.mark.parametrize(("family", "case"), CASES)
def test_case(family, case, leg):
    expected = recorded(family)[case]
    assert ("raises" in expected) == ("raises" in harness.options(case))
    if "raises" in expected:
        with pytest.raises(OTHER_ERRORS.get(case) or getattr(builtins, expected["raises"])):
            harness.observe(sampan, case, LEGS[leg])
    else:
        got = harness.observe(sampan, case, LEGS[leg])
        harness.assert_agree(got, expected, harness.tolerance(case))
