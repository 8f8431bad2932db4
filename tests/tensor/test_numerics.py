"""Gradients against finite differences, and composed functions against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sampan as paddle
from oracles import check_gradients
from sampan.runtime.backward import gradients

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SMOOTH = "tan asin acos atan sinh cosh asinh atanh expm1 log1p erfinv lgamma digamma i0 i1 i0e i1e"
INDEX = paddle.to_tensor([[0, 0, 1], [2, 1, 1]])
FUNCTIONS = {
    **{name: lambda x, y, name=name: getattr(x, name)() for name in SMOOTH.split()},
    "atan2": paddle.atan2,
    "lerp": lambda x, y: paddle.lerp(x, x * x, y),
    "gammaincc": lambda x, y: paddle.gammaincc(paddle.ones_like(x) * 2, y),
    "complex": lambda x, y: paddle.complex(x - 3, y).acosh().as_real(),
    "cumprod": lambda x, y: x.cumprod(1),
    "logcumsumexp": lambda x, y: x.logcumsumexp(1) * (y - 0.5),
    "put_along_axis": lambda x, y: x.put_along_axis(INDEX, y, 1, "mul"),
    "diagonals": lambda x, y: (x.diag_embed(1), x.diagonal_scatter(y[0, :2], 1)),
    "windows": lambda x, y: (x.unfold(1, 2, 1), y.as_strided([2, 2], [1, 2])),
    "masked_fill": lambda x, y: x.masked_fill(INDEX > 0, y[0, 0]),
    "einsum": lambda x, y: paddle.einsum("ij,kj,ki->j", x, y, x[:, :2]),
    "dist": lambda x, y: [x.dist(y, p) for p in (1, 2, np.inf)],
}


def inputs():
    return np.random.default_rng(0).uniform(0.1, 0.9, (2, 2, 3))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradient(name):
    check_gradients(FUNCTIONS[name], *inputs())


@pytest.mark.parametrize("name", [*SMOOTH.split(), "atan2", "cumprod", "logcumsumexp"])
def test_second_gradient(name):
    def slope(x, y):
        x.stop_gradient = False
        result = FUNCTIONS[name](x, y).square()
        return gradients([result], [x], [None], create_graph=True, retain_graph=True)

    check_gradients(slope, *inputs(), tolerance=1e-4)


def test_products_have_gradients_at_zeros():
    x = np.array([[2.0, 0, 3], [0, 4, 0]])
    check_gradients(lambda x: (x.cumprod(1), x.prod(1)), x)
    check_gradients(lambda x, y: y.put_along_axis(INDEX, x, 1, "mul"), x, x + 1)


@quick
@given(st.integers(0, 2**16), st.sampled_from([5, 10_000]), st.integers(0, 20), st.booleans())
def test_topk_is_the_start_of_a_stable_sort(seed, spread, k, largest):
    values = np.random.default_rng(seed).integers(0, spread, (2, 300)).astype("float32")
    values[0, seed % 300] = np.nan
    x = paddle.to_tensor(values)
    assert x.topk(k, largest=largest)[1].tolist() == x.argsort(descending=largest)[:, :k].tolist()


@quick
@given(
    arrays("int64", st.tuples(st.integers(1, 6), st.integers(1, 3)), elements=st.integers(-1, 1)),
    st.sampled_from([None, 0, 1]),
)
def test_unique(array, axis):
    found = paddle.unique(paddle.to_tensor(array), True, True, True, axis)
    for own, expected in zip(found, np.unique(array, True, True, True, axis), strict=True):
        assert own.numpy().ravel().tolist() == expected.ravel().tolist()


@quick
@given(
    st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4),
    st.permutations("abcd"),
    st.integers(0, 3),
)
def test_einsum(subscripts, order, rank):
    sizes, rng = {"a": 2, "b": 3, "c": 1, "d": 4}, np.random.default_rng(0)
    operands = [rng.standard_normal([sizes[label] for label in labels]) for labels in subscripts]
    output = "".join([label for label in order if label in "".join(subscripts)][:rank])
    equation = f"{','.join(subscripts)}->{output}"
    result = paddle.einsum(equation, *map(paddle.to_tensor, operands))
    np.testing.assert_allclose(result.numpy(), np.einsum(equation, *operands), strict=True)


def test_where_sampan_is_more_exact_than_paddle():
    nothing = paddle.full([2], -np.inf)
    assert nothing.logsumexp().item() == -np.inf
    assert nothing.logaddexp(nothing).tolist() == [-np.inf] * 2
    assert not paddle.isclose(paddle.ones([2]), nothing).any()
    assert not paddle.equal(paddle.to_tensor(1), 1.5)
    assert paddle.to_tensor([1.0, np.nan, 3.0]).argmax().item() == 1
