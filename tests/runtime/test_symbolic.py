"""Simplified symbolic expressions must evaluate as the plain ones do."""

import math
import operator

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sampan.runtime import symbolic
from sampan.runtime.ops.shapes import slice_range

quick = settings(max_examples=400, deadline=None, derandomize=True, database=None)
SIZE, OTHER, SIGNED = symbolic.open_size(), symbolic.open_size(), symbolic.symbol()
UNKNOWNS = {"size": SIZE, "other": OTHER, "signed": SIGNED}
VALUES = st.fixed_dictionaries(
    {"size": st.integers(0, 9), "other": st.integers(0, 9), "signed": st.integers(-9, 9)}
)
BINARY = [
    *(
        getattr(operator, name)
        for name in ("add", "sub", "mul", "floordiv", "mod", "lt", "le", "eq", "ne")
    ),
    symbolic.minimum,
    symbolic.maximum,
    lambda a, b: abs(a) - b**2,
    lambda a, b: symbolic.select(a < b, a + 1, b * 2),
    lambda a, b: symbolic.negate(a) | (b > 0),
    lambda a, b: math.floor(a / 2) + math.trunc(b * 0.75),
    lambda a, b: (a + 1) // 2 // 3 + b // 4,
    lambda a, b: a * b // b,
]
TREES = st.recursive(
    st.sampled_from(list(UNKNOWNS)) | st.integers(-4, 6),
    lambda parts: st.tuples(st.sampled_from(BINARY), parts, parts),
    max_leaves=8,
)


def evaluate(tree, names):
    if isinstance(tree, tuple):
        return tree[0](evaluate(tree[1], names), evaluate(tree[2], names))
    return names.get(tree, tree)


@quick
@given(TREES, VALUES)
def test_simplification_keeps_values_and_bounds(tree, values):
    try:
        expected = evaluate(tree, values)
    except ZeroDivisionError:
        assume(False)
    simplified = evaluate(tree, UNKNOWNS)
    bindings = {UNKNOWNS[name].serial: value for name, value in values.items()}
    assert symbolic.substitute(simplified, bindings) == expected
    names = {f"s{serial}": value for serial, value in bindings.items()}
    assert eval(symbolic.source(simplified), {"math": math, **names}) == expected
    if isinstance(simplified, symbolic.Sym):
        assert simplified.low <= expected <= simplified.high


BOUNDS = st.none() | st.integers(-6, 6)


@quick
@given(BOUNDS, BOUNDS, st.sampled_from([None, 2, 3, -1, -2]), st.integers(0, 7))
def test_slices_of_an_open_size(start, stop, step, size):
    first, _, length = slice_range(slice(start, stop, step), SIZE)
    expected = range(size)[start:stop:step]
    assert symbolic.substitute(length, {SIZE.serial: size}) == len(expected)
    assert symbolic.substitute(first, {SIZE.serial: size}) == expected.start


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((SIZE + 1) * (OTHER + 2) - 2, OTHER * SIZE + OTHER + 2 * SIZE),
        (SIZE * OTHER * 6 // (2 * OTHER), 3 * SIZE),
        (SIZE // 2 // 2, SIZE // 4),
        ((2 * SIZE + 3) // 2, SIZE + 1),
        (SIZE * 4 % 2, 0),
        (symbolic.maximum(SIZE, 0), SIZE),
    ],
    ids=range(6),
)
def test_equal_sizes_are_recognised(left, right):
    assert symbolic.same(left, right)


def test_sizes_of_different_remainders_are_told_apart():
    assert symbolic.differ(2 * SIZE, 1) and symbolic.differ(4 * SIZE + 2 * OTHER, 2 * OTHER + 6)
    assert not symbolic.differ(2 * SIZE, 6) and not symbolic.differ(2 * SIZE, 3 * OTHER + 1)


def test_an_unknown_passes_for_its_type_but_has_no_value():
    assert isinstance(SIZE, int) and isinstance(SIZE / 2, float) and isinstance(SIZE > 1, bool)
    assert symbolic.differ(SIZE, SIZE + 1) and not symbolic.differ(SIZE, OTHER)
    with pytest.raises(RuntimeError, match="symbolic number"):
        int(SIZE)
