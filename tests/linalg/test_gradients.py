"""Gradients that Paddle lacks or gets wrong, and second derivatives, by finite differences."""

import numpy as np
import pytest

import sampan as paddle
from oracles import check_gradients, weighted_sum
from sampan import linalg


def symmetric(x):
    return x @ x.mT + paddle.eye(x.shape[-2], dtype=x.dtype)


def in_complex(function):
    return lambda x: [part.abs() for part in function(paddle.as_complex(x))]


CASES = {
    "cholesky": (lambda x: linalg.cholesky(symmetric(x)), (2, 3, 3)),
    "cholesky_solve": (
        lambda b, x: linalg.cholesky_solve(b, x + 3 * paddle.eye(3)),
        (3, 2),
        (3, 3),
    ),
    "triangular_solve": (
        lambda x, b: linalg.triangular_solve(x, b, False, True, True),
        (3, 3),
        (3, 2),
    ),
    "eigh": (lambda x: [part**2 for part in linalg.eigh(symmetric(x))], (2, 3, 3)),
    "complex eigh": (in_complex(lambda z: linalg.eigh(z + z.conj().T)), (3, 3, 2)),
    "complex svd": (in_complex(lambda z: [linalg.pinv(z) + 1, *linalg.svd(z)]), (4, 3, 2)),
    "complex slogdet": (in_complex(lambda z: [linalg.slogdet(z) + 1j]), (3, 3, 2)),
    "pinv": (lambda x: linalg.pinv(symmetric(x), hermitian=True), (3, 3)),
    "lstsq": (lambda x, b: linalg.lstsq(x, b, driver="gels")[:2], (5, 3), (5, 2)),
    "qr": (lambda x: linalg.qr(x, "r"), (4, 2)),
    "complete qr": (lambda x: symmetric(linalg.qr(x, "complete")[0][:, 2:]), (4, 2)),
    "full svd": (lambda x: symmetric(linalg.svd(x, True)[2][2:].T), (2, 4)),
    "lu_solve": (lambda b, x: linalg.lu_solve(b, *linalg.lu(x)), (3, 2), (3, 3)),
    "matrix_exp": (linalg.matrix_exp, (2, 3, 3)),
    "householder_product": (linalg.householder_product, (4, 3), (2,)),
    "corrcoef": (linalg.corrcoef, (3, 5)),
    "det": (linalg.det, (3, 3)),
    "stft": (lambda x: paddle.signal.stft(x, 4).abs() ** 2, (9,)),
}


def inputs(shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    function, *shapes = CASES[name]

    def slopes(*tensors):
        for tensor in tensors:
            tensor.stop_gradient = False
        return paddle.grad(weighted_sum(function(*tensors)), tensors, create_graph=True)

    check_gradients(function, *inputs(shapes))
    check_gradients(slopes, *inputs(shapes), tolerance=1e-4)
