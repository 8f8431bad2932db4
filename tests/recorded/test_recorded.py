"""Replays every recorded case on Sampan."""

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

recorded = functools.cache(harness.load_results)


@pytest.mark.parametrize("leg", LEGS)
@pytest.mark.parametrize(("family", "case"), CASES)
def test_case(family, case, leg):
    expected = recorded(family)[case]
    assert ("raises" in expected) == ("raises" in harness.options(case))
    if "raises" in expected:
        with pytest.raises((ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError)):
            harness.observe(sampan, case, LEGS[leg])
    else:
        got = harness.observe(sampan, case, LEGS[leg])
        harness.assert_agree(got, expected, harness.tolerance(case))
