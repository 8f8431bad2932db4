"""Sparse tensors against dense ones, where Paddle has no CPU kernel to record."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import sparse


def drawn(*shape, share=1.0):
    rng = np.random.default_rng(sum(shape))
    array = rng.normal(size=shape) * (rng.random(shape) < share)
    return paddle.to_tensor(array, stop_gradient=False)


def assert_alike(got, expected, inputs):
    got = got.to_dense() if got.is_sparse() else got
    np.testing.assert_allclose(got, expected, atol=1e-10)
    slopes = [paddle.grad((y * y + y).sum(), inputs, retain_graph=True) for y in (got, expected)]
    for x, own, dense in zip(inputs, *slopes):
        np.testing.assert_allclose(own, dense * (x != 0), atol=1e-10)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("make", [lambda x: x.to_sparse_coo(x.ndim), lambda x: x.to_sparse_csr()])
def test_products(make, batch):
    x, y, z = (drawn(*batch, *shape, share=0.5) for shape in [(3, 4), (4, 5), (3, 5)])
    full = drawn(*batch, 4, 5)
    assert_alike(make(x) @ full, x @ full, [x, full])
    assert_alike(sparse.addmm(make(z), make(x), make(y), 2, 3), 2 * z + 3 * x @ y, [x, y, z])
    assert_alike(sparse.masked_matmul(x, full, make(z)), (x @ full) * (z != 0), [full])


def test_a_huge_matrix_is_never_made_dense():
    size = 10**6
    x = sparse.sparse_coo_tensor([[5, 5], [7, 7]], [1.0, 2.0], [size, size], stop_gradient=False)
    sparse.mv(x, paddle.full([size], 2.0)).sum().backward()
    assert x.grad.values().tolist() == [2, 2]
    assert sparse.sum(sparse.transpose(x, [1, 0]) @ x + x).values().tolist() == [12]


def test_attention():
    q, k, v = (drawn(2, 2, 4, 3) * scale for scale in (1, 0.5, 2))
    allowed, keys = paddle.ones([4, 4, 4]).tril(), paddle.to_tensor([[1, 1, 0, 1], [1, 0, 1, 1]])
    kept = (allowed.reshape([2, 2, 4, 4]) * keys[:, None, None]) != 0
    expected = paddle.where(kept, q @ k.mT / 3**0.5, -np.inf).softmax(-1) @ v
    got = sparse.nn.functional.attention(q, k, v, allowed.to_sparse_csr(), keys)
    assert_alike(got, expected, [q, k, v])


def test_pca_finds_the_singular_values():
    x = drawn(9, 4, share=0.5)
    u, s, v = sparse.pca_lowrank(x.to_sparse_coo(2), 4)
    np.testing.assert_allclose((u * s) @ v.T, x - x.mean(0), atol=1e-9)


def test_a_tensor_without_entries():
    x = paddle.zeros([1, 4, 4, 4, 2]).to_sparse_coo(4)
    layers = sparse.nn.SubmConv3D(2, 3, 3), sparse.nn.Conv3D(3, 3, 3), sparse.nn.MaxPool3D(2)
    assert paddle.nn.Sequential(*layers)(x).to_dense().tolist() == [[[[[0, 0, 0]]]]]


def test_copies_and_text():
    x = paddle.to_tensor([[0.0, 1.0], [2.0, 0.0]]).to_sparse_csr()
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.clone(), x.data):
        assert isinstance(twin, paddle.Tensor) and twin.name
        assert repr(twin).split(", \n       ")[1:3] == ["crows=[0, 1, 2]", "cols=[1, 0]"]


@pytest.mark.parametrize("use", [paddle.exp, paddle.sum, lambda x: x.numpy(), lambda x: x[0]])
def test_a_dense_function_refuses_a_sparse_tensor(use):
    with pytest.raises(TypeError, match="got a sparse one"):
        use(paddle.eye(2).to_sparse_coo(2))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sparse.sparse_coo_tensor([[0, 3]], [1.0, 2.0], [3]), "do not fit"),
        (lambda: sparse.sparse_coo_tensor([[-1]], [1.0]), "negative"),
        (lambda: sparse.sparse_coo_tensor([[0]], [1.0, 2.0]), "do not fit"),
        (lambda: sparse.sparse_csr_tensor([0, 2, 1], [0], [1.0], [2, 2]), "must rise"),
    ],
)
def test_bad_parts(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_compiled_code_runs_sparse_calls_eagerly_or_says_so():
    def spread(links, x):
        return sparse.matmul(links, x * 2) + (x * 3).to_sparse_coo(2).to_dense()

    static, x = paddle.jit.to_static(spread), drawn(3, 2)
    for links in (drawn(3, 3, share=0.5), drawn(3, 3)):
        assert_alike(static(links.to_sparse_csr(), x), links @ x * 2 + x * 3, [links, x])
    with pytest.raises(paddle.jit.CaptureError, match="sparse"):
        paddle.jit.to_static(spread, full_graph=True)(links.to_sparse_csr(), x)


@pytest.mark.parametrize(
    "read",
    [
        lambda links: links.to_dense().sum(),
        lambda links: links.values().sum(),
        lambda links: links.to_sparse_coo().indices().sum(),
        lambda links: links.nnz(),
        lambda links: links.shape[0],
        lambda links: links.is_sparse_csr(),
    ],
)
def test_compiled_code_keeps_nothing_of_an_earlier_sparse_tensor(read):
    def scaled(links, x):
        return x * 2 * read(links)

    static, x = paddle.jit.to_static(scaled), drawn(2)
    small, large = drawn(3, 3, share=0.5), drawn(4, 3)
    for dense in (small, small * 2, large):
        links = dense.to_sparse_csr() if dense is large else dense.to_sparse_coo(2)
        np.testing.assert_allclose(static(links, x), scaled(links, x))
    assert sum(graph.calls for graph in paddle.jit.report(static).graphs) >= 3
    with pytest.raises(paddle.jit.CaptureError, match="a sparse tensor cannot be part of a graph"):
        paddle.jit.to_static(scaled, full_graph=True)(links, x)
