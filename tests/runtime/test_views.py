"""Views share memory as NumPy's do, eager and compiled."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import sampan as paddle
from oracles import check_gradients
from sampan.runtime import strides
from sampan.static import InputSpec

X = np.arange(1, 25, dtype="f4").reshape(2, 3, 4)
Z = (X + 1j / X).astype("c8")


def windows(a, size, step):
    return sliding_window_view(a, size, 2, writeable=True)[:, :, ::step]


VIEWS = {
    "diagonal": (X, lambda x: x.diagonal(1, 1, 2), lambda a: np.einsum("ijj->ij", a[..., 1:])),
    "unfold": (X, lambda x: x.unfold(2, 2, 2), lambda a: windows(a, 2, 2)),
    "overlap": (X, lambda x: x.unfold(2, 2, 1)[..., 0, 1], lambda a: windows(a, 2, 1)[..., 0, 1]),
    "strided": (
        X,
        lambda x: x.T[1].as_strided([2, 3], [1, 4], 8),
        lambda a: as_strided(a.ravel()[2:], (2, 3), (4, 16)),
    ),
    "bits": (X, lambda x: x.T.view("int32"), lambda a: a.T.view("i4")),
    "bytes": (X, lambda x: x[:, 1].view("uint8")[:, 3], lambda a: a[:, 1].view("u1")[:, 3]),
    "column": (X, lambda x: x[..., :1].flatten(), lambda a: a.reshape(6, 4)[:, 0]),
    "merged": (X, lambda x: x.transpose([2, 0, 1]).flatten(1), lambda a: a.reshape(6, 4).T),
    "contiguous": (X, lambda x: x.T.T.contiguous(), lambda a: a),
    "piece": (X, lambda x: paddle.tensor_split(x, [1], 2)[1], lambda a: a[..., 1:]),
    "as_complex": (X, lambda x: x[..., :2].as_complex(), lambda a: a.view("c8")[..., 0]),
    "real": (Z, lambda z: z.real().flatten(), lambda a: a.ravel().real),
    "imag": (Z, lambda z: z.T.imag(), lambda a: a.T.imag),
    "as_real": (Z, lambda z: z.as_real()[..., 1], lambda a: a.imag),
}


def whole(function, **options):
    return paddle.jit.to_static(function, full_graph=True, **options)


@pytest.mark.parametrize("mode", ["eager", "inside", "returned"])
@pytest.mark.parametrize("name", VIEWS)
def test_writes_pass_both_ways(name, mode):
    start, view, oracle = VIEWS[name]

    def change(x, take=view):
        y = take(x)
        y[-1] = 7
        x[0] = x[0] * 2
        return y.clone()

    x, expected = paddle.to_tensor(start), start.copy()
    seen = (
        whole(change)(x)
        if mode == "inside"
        else change(x, view if mode == "eager" else whole(view))
    )
    oracle(expected)[-1] = 7
    expected[0] *= 2
    np.testing.assert_array_equal(x.numpy(), expected)
    np.testing.assert_array_equal(seen.numpy(), oracle(expected), strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.diagonal(1),
        lambda x: x.unfold(1, 2, 1),
        lambda x: x.T.as_strided([2, 2], [1, 1], 8),
        lambda x: x[:, :2].as_complex().imag(),
        lambda x: x[:, :2].as_complex().as_real(),
    ],
)
def test_gradients_pass_through_reads_and_writes(view):
    def function(x):
        x = x * 1
        y = view(x)
        y[0] = y[0].clone() * y[-1].clone()
        return x.sin().sum() + y.square().sum()

    check_gradients(function, paddle.to_tensor(X[0] / 9, "float64", stop_gradient=False))


def test_as_strided_of_a_leaf_view_and_of_an_argument():
    x = paddle.to_tensor(X)[1]
    x.stop_gradient = False
    x.as_strided([2], [12], 4).sum().backward()
    assert x.grad.flatten().tolist() == [0, 1, *[0] * 10]
    first = whole(lambda x: x.as_strided([2], [1]) + 0)
    base = paddle.to_tensor(X)
    assert [first(x).tolist() for x in (base[1].clone(), base[1])] == [[13, 14], [1, 2]]
    with pytest.raises(IndexError, match="outside the storage"):
        base.as_strided([2], [-1])


def test_a_write_of_bytes_keeps_the_other_gradients():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    y = x * 3
    y.view("int32")[0] = 0
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 6], [0, 3])


def test_the_recipe_tells_what_numpy_can_reshape():
    chance, shared = random.Random(0), 0
    parts = [slice(None), slice(None), slice(1), slice(None, None, 2), slice(None, None, -1)]
    for _ in range(200):
        order, key = chance.sample(range(3), 3), tuple(chance.choices(parts, k=3))
        x, a = paddle.to_tensor(X).transpose(order)[key], X.transpose(order)[key]
        shape = chance.choice(
            [(a.size,), (len(a), a[0].size), (a.size // a.shape[2], 1, a.shape[2])]
        )
        equal = strides._Comparer()
        found = strides._reshaped(a.shape, strides._by_recipe(x, equal), shape, equal)
        assert (found is not None) == np.shares_memory(a.reshape(shape), X)
        shared += found is not None
    assert 40 < shared < 160


def test_sharing_follows_open_sizes_and_the_strides_of_arguments():
    def fill(x):
        x[:, :2].flatten()[...] = 1.0

    opened, fixed = whole(fill, input_spec=[InputSpec([None, None])]), whole(fill)
    for shape in [(3, 4), (3, 2), (1, 4), (5, 4)]:
        x, y = paddle.zeros(shape), paddle.zeros(shape)
        fill(x), opened(y)
        assert x.tolist() == y.tolist()
    for part in (lambda x: x[:, :2], lambda x: x[:, ::2], lambda x: x[:, :2]):
        x, y = paddle.zeros([3, 4]), paddle.zeros([3, 4])
        fill(part(x)), fixed(part(y))
        assert x.tolist() == y.tolist()


def test_a_compiled_result_keeps_its_gaps():
    y = whole(lambda x: (x * 2)[..., :1])(paddle.to_tensor(X))
    y.flatten().zero_()
    assert not y.numpy().any()


@pytest.mark.parametrize("part", [lambda a: a.T, lambda a: a[::-1, 1:, ::2]])
def test_dlpack_shares_memory_in_any_order(part):
    array, expected = X.copy(), X.copy()
    x = paddle.from_dlpack(part(array), copy=False)
    x[0] = 0
    part(expected)[0] = 0
    array[1] += 1
    expected[1] += 1
    np.testing.assert_array_equal(array, expected)
    np.testing.assert_array_equal(x.numpy(), part(expected))


@pytest.mark.parametrize("prepare", [lambda net: net, whole])
def test_a_lazy_parameter_is_initialized_by_its_first_use(prepare):
    with paddle.LazyGuard():
        net = paddle.nn.Linear(2, 1, bias_attr=paddle.nn.initializer.Constant(5.0))
    net.weight.set_value(np.ones([2, 1], "float32"))
    assert (net.weight._is_initialized(), net.bias._is_initialized()) == (True, False)
    assert prepare(net)(paddle.ones([1, 2])).item() == 7


def test_a_write_through_a_view_of_the_whole_keeps_the_history():
    x = paddle.ones([2], requires_grad=True)
    y = x * 2
    y[..., None] = 0
    y.sum().backward()
    assert y.tolist() == x.grad.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([0, 3, 2], [0, -1], [0, 6]),
        ([0, 4], [0, 2, -1], [0, 2, 2]),
        ([2, 0, 3], [2, 0, -1], [2, 0, 3]),
        ([0, 3], [-1, 3], [0, 3]),
        ([0, 3], [-1, 0], [3, 0]),
        ([3, 0], [0, -1], [0, 3]),
    ],
)
def test_the_free_size_of_an_empty_tensor_is_paddles(old, new, expected):
    assert paddle.zeros(old).reshape(new).shape == expected


def test_an_empty_view_is_flattened_without_a_copy_in_a_graph_too():
    flatten = paddle.jit.to_static(lambda x: x[:, -2::-2].flatten(1), backend="numpy")
    assert flatten(x := paddle.ones([1, 1, 2]))._storage is x._storage
