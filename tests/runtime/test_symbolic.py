"""Simplified symbolic expressions must evaluate as the plain ones do."""

import math
import operator

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sampan.runtime import expressions, symbolic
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


def run_lines(values, bindings):
    lines, results = expressions.straight_line(values)
    names = expressions.NAMESPACE | {f"s{serial}": value for serial, value in bindings.items()}
    exec("\n".join(lines), names)
    return [eval(result, names) for result in results]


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
    assert eval(symbolic.source(simplified), expressions.NAMESPACE | names) == expected
    assert run_lines([simplified], bindings) == [expected]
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


LAYERS = {
    "same padding": lambda n, m: n + symbolic.maximum(math.ceil(n / 2) * 2 + 1 - n, 0) - 2,
    "padding to a multiple": lambda n, m: n + (7 - n % 7) % 7 + 1,
    "halving": lambda n, m: (n + 5) // 2,
    "products of sums": lambda n, m: (n + 1) * (n + m) - n * n - n * m + 1,
    "squares": lambda n, m: symbolic.minimum(n * n, 3) * n % 11 + 2,
    "choices": lambda n, m: symbolic.select(m > 3, n // (m + 1) + 9, n % (m + 2)),
    "broadcasts": lambda n, m: symbolic.build("broadcast", n, n // 2 + (n + 1) // 2),
}


def deep(layer, depth, size, other):
    for _ in range(depth):
        size = LAYERS[layer](size, other)
    return size


@pytest.mark.parametrize("layer", LAYERS)
def test_the_work_on_sizes_is_linear_in_depth(layer, monkeypatch):
    def work(depth):
        calls, intern = [], symbolic._intern
        size, other = symbolic.open_size(), symbolic.open_size()
        with monkeypatch.context() as patch:
            patch.setattr(symbolic, "_intern", lambda *args: calls.append(0) or intern(*args))
            result = deep(layer, depth, size, other)
            symbolic.substitute(result, {size.serial: symbolic.open_size()})
        bindings, expected = {size.serial: 37, other.serial: 5}, deep(layer, depth, 37, 5)
        names = expressions.NAMESPACE | {f"s{serial}": n for serial, n in bindings.items()}
        assert symbolic.substitute(result, bindings) == expected
        assert run_lines([result], bindings) == [expected]
        text = symbolic.source(result)
        assert eval(text, names) == expected
        return len(calls) + text.count("(")

    assert work(160) < 6 * work(40)


def test_depth_needs_no_recursion():
    size = SIZE
    for _ in range(1500):
        size = size * 3 % 1009
    expected = 3**1500 % 1009
    assert symbolic.substitute(size, {SIZE.serial: 1}) == expected
    assert run_lines([size], {SIZE.serial: 1}) == [expected]


def test_only_the_chosen_side_can_fail():
    ratio = (SIZE + 1) // OTHER + 1
    chosen = symbolic.select(SIZE > 0, ratio * 2, symbolic.select(OTHER == 0, 7, ratio))
    assert run_lines([chosen], {SIZE.serial: 0, OTHER.serial: 0}) == [7]
    assert symbolic.substitute(chosen, {SIZE.serial: 0, OTHER.serial: 0}) == 7
    with pytest.raises(ZeroDivisionError):
        run_lines([chosen], {SIZE.serial: 1, OTHER.serial: 0})
