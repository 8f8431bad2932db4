"""Indexing, assignment and views, against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import sampan as paddle
from oracles import check_gradients

quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)
SHAPE = (3, 3, 3)
POSITIONS = st.integers(-3, 2)
BOUNDS = st.none() | st.integers(-4, 4)
SLICES = st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 1, 2, -1, -2]))
BASIC = POSITIONS | SLICES | st.none()
FANCY = st.one_of(
    st.lists(POSITIONS, min_size=2, max_size=2),
    st.lists(POSITIONS, min_size=2, max_size=2).map(lambda v: np.array(v)[:, None]),
    st.permutations([True, True, False]).map(np.array),
    st.just(np.eye(3, dtype=bool)[::-1] & [True, True, False]),
)
KEYS = st.lists(BASIC | FANCY | st.just(...), max_size=4).map(tuple)


def numbers():
    return np.arange(27.0).reshape(SHAPE)


def with_tensors(key):
    return tuple(paddle.to_tensor(part) if isinstance(part, np.ndarray) else part for part in key)


def fits(key):
    try:
        numbers()[key]
    except IndexError:
        return False
    return True


@quick
@given(KEYS)
def test_reading(key):
    x = paddle.to_tensor(numbers())
    if not fits(key):
        with pytest.raises(IndexError):
            x[key]
        return
    for spelling in (key, with_tensors(key)):
        np.testing.assert_array_equal(x[spelling].numpy(), numbers()[key], strict=True)


@quick
@given(KEYS.filter(fits), st.integers(0, 4))
def test_writing(key, dropped):
    expected, x = numbers(), paddle.to_tensor(numbers())
    value = np.random.default_rng(0).standard_normal(expected[key].shape[dropped:])
    expected[key], x[with_tensors(key)] = value, paddle.to_tensor(value)
    np.testing.assert_array_equal(x.numpy(), expected)


@settings(quick, max_examples=60)
@given(KEYS.filter(fits), KEYS.filter(fits))
def test_gradients_of_reading_and_writing(written, read):
    # As in Paddle, a value that a repeated position overwrites still gets a gradient.
    assume(np.unique(numbers()[written]).size == numbers()[written].size)

    def program(x, value):
        y = x * 2
        y[written] = value
        return y[read] * 3, y

    check_gradients(program, numbers(), np.random.default_rng(0).random(numbers()[written].shape))


STEPS = st.one_of(
    st.tuples(BASIC, BASIC).map(lambda key: lambda x: x[(*key, ...)]),
    st.just(lambda x: x.T),
    st.just(lambda x: x[None]),
)


@settings(quick, max_examples=80)
@given(st.lists(STEPS, max_size=3), st.lists(STEPS, max_size=3))
def test_a_write_through_one_view_shows_in_another(first, second):
    def follow(x, steps):
        for step in steps:
            x = step(x)
        return x

    def program(x, factor):
        base = x * 1
        written, watching = follow(base, first), follow(base, second)
        written[...] = written * 2 + factor
        return watching, base

    try:
        expected = program(numbers(), 0.5)
    except IndexError:
        assume(False)
    for own, array in zip(program(paddle.to_tensor(numbers()), 0.5), expected):
        np.testing.assert_array_equal(own.numpy(), array)
    check_gradients(program, numbers(), 0.5)


def test_what_is_a_view():
    x = paddle.zeros([2, 3])
    for view in (x.reshape([6]), x[:1], x.T, x.detach(), x[paddle.to_tensor(0)], x.data):
        view.add_(paddle.ones([1]))
    for copy in (x[[0]], x[x > 0], x.T.reshape([6])):
        copy.zero_()
    assert x[0, 0].item() == 6


def test_an_overlapping_write_reads_the_old_elements():
    x = paddle.arange(4)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2]


def test_views_outlive_a_change_of_shape():
    x = paddle.zeros([2, 3])
    row = x[1]
    x.reshape_([6])
    x[3] = 1
    row[2] = 2
    assert row.tolist() == [1, 0, 2] and x.tolist() == [0, 0, 0, 1, 0, 2]
