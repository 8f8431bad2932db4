"""Sampan has Paddle's names and signatures, and the manual says where it has not."""

import numpy as np
import pytest

import sampan as paddle
from recorded import harness
from surface import comparison, document
from surface.differences import EVIDENCE
from surface.names import MISSING, find, recorded


def test_the_page_is_current():
    advice = "run `python -m surface.document` in tests/"
    assert document.PAGE.read_text() == document.page(), advice


def test_most_names_exist_and_are_compared_with_paddle():
    assert len(comparison.in_recorded_cases()) >= 0.85 * len(recorded())


def test_nearly_all_names_exist_and_are_tested():
    assert len(comparison.in_recorded_cases() | comparison.in_tests()) >= 0.92 * len(recorded())


def test_a_placeholder_counts_as_missing():
    assert paddle.incubate.nn.FusedFeedForward
    assert find(paddle, "paddle.incubate.nn.FusedFeedForward") is MISSING


def test_signatures_are_paddles():
    assert {name.rpartition(".")[2] for name in comparison.other_signatures()} == {
        "autocast",
        "backward",
        "bitwise_left_shift_",
        "bitwise_right_shift_",
        "cumprod_",
    }


@pytest.mark.parametrize("ours", ["y x=1", "x y=2", "x * y=1", "x", "x y=1 z", "x y=1 * z"])
def test_a_changed_signature_is_noticed(ours):
    assert comparison.fits(["x", "y=1"], ["x", "y=1", "z=2"])
    assert not comparison.fits(["x", "y=1"], ours.split())


def fails(error, function, *arguments):
    with pytest.raises(error):
        function(*arguments)
    return True


def slope(function, x):
    return paddle.grad(function(x).sum(), x)[0]


@pytest.mark.parametrize("subject", EVIDENCE)
def test_each_listed_difference_is_real(subject):
    assert f"\n| {subject} |" in document.PAGE.with_name("differences.md").read_text()
    names = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional, "np": np}
    names |= harness.makers(paddle, np.random.default_rng(0)) | {"fails": fails, "slope": slope}
    assert eval(EVIDENCE[subject], names)
