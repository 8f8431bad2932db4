"""Factorisations of matrices, which lie along the last two axes."""

from typing import Any

from sampan.runtime import dtypes, generator, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import factoring
from sampan.runtime.ops.solving import adjoint, identity_like, matrices
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api, spelled


@api
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Return the lower triangle L with `x = L @ L.H`, or with `upper` its adjoint."""
    x = matrices(x, square=True)
    factor = apply(factoring.CHOLESKY, adjoint(x) if upper else x)
    return ops.copy(adjoint(factor)) if upper else factor


def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Return an orthonormal Q and a triangular R with `x = Q @ R`; the mode "r" gives R alone."""
    one_of(mode, ("reduced", "complete", "r"), "mode")
    q, r = apply(factoring.QR, matrices(x), complete=mode == "complete")
    return r if mode == "r" else (q, r)


@spelled(A="x")
def svd(
    x: Tensor, full_matrices: bool = False, name: str | None = None, *, out: Any = None
) -> tuple[Tensor, ...]:
    """Return U, S and VH with `x = U * S @ VH`; the singular values S descend."""
    return tuple(apply(factoring.SVD, matrices(x), full=bool(full_matrices)))


def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """Return the singular values, in descending order."""
    return svd(x)[1]


def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, ...]:
    """Return the complex eigenvalues, and the eigenvectors as columns."""
    return tuple(apply(factoring.EIG, matrices(x, square=True)))


def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """Return the complex eigenvalues."""
    return eig(x)[0]


def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, ...]:
    """Return the ascending eigenvalues and the eigenvectors of a Hermitian matrix's triangle."""
    one_of(UPLO, ("L", "U"), "UPLO")
    return tuple(apply(factoring.EIGH, matrices(x, square=True), side=UPLO))


def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """Return the eigenvalues of a Hermitian matrix, in ascending order."""
    return eigh(x, UPLO)[0]


def lu(
    x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Return L and U packed in one matrix, the row swaps counted from 1, and LAPACK's codes."""
    if not pivot:
        raise invalid(ValueError, "pivot=False is not supported on the CPU")
    return tuple(apply(factoring.LU, matrices(x))[: 3 if get_infos else 2])


def lu_unpack(
    x: Tensor,
    y: Tensor,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Tensor | None, ...]:
    """Turn the results of `lu` into P, L and U; those that are not asked for are None."""
    x = matrices(x)
    triangles = factoring.triangles(x) if unpack_ludata else (None, None)
    return factoring.permutation(x, y) if unpack_pivots else None, *triangles


def _reflect(x: Tensor, tau: Tensor, target: Tensor) -> Tensor:
    """Multiply `target` by the product of the reflections that the columns of `x` describe."""
    if tau.ndim != x.ndim - 1 or tau.dims[-1] > symbolic.minimum(*x.dims[-2:]):
        shapes = f"{show_shape(tau.dims)} does not fit reflections of {show_shape(x.dims)}"
        raise invalid(ValueError, f"tau of shape {shapes}")
    vectors = factoring.lower(x, -1) + identity_like(x)
    for column in reversed(range(tau.dims[-1])):
        vector, scale = vectors[..., column : column + 1], tau[..., column, None, None]
        target = target - scale * vector @ (adjoint(vector) @ target)
    return target


def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """Return the leading columns of a product of Householder reflections."""
    x = matrices(x)
    return _reflect(x, tau, ops.broadcast_to(identity_like(x), x.dims))


def ormqr(
    x: Tensor,
    tau: Tensor,
    y: Tensor,
    left: bool = True,
    transpose: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply `y` by a product of Householder reflections, or by its adjoint."""
    rows = matrices(x).dims[-2]
    q = _reflect(x, tau, identity_like(ops.full((rows, rows), 0, x.dtype)))
    q = adjoint(q) if transpose else q
    return q @ y if left else y @ q


def svd_lowrank(
    x: Tensor,
    q: int | None = None,
    niter: int = 2,
    M: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Approximate U, S and V of rank `q` for `x - M`, by random projection (Halko et al.)."""
    x = matrices(x if M is None else x - M)
    limit = symbolic.minimum(*x.dims[-2:])
    q = symbolic.minimum(6, limit) if q is None else q
    if not 0 <= q <= limit or niter < 0:
        raise invalid(
            ValueError, f"expected 0 <= q <= {limit} and niter >= 0, but got {q} and {niter}"
        )
    basis = qr(x @ generator.draw("normal", (x.dims[-1], q), dtypes.real_of(x.dtype)))[0]
    for _ in range(niter):
        basis = qr(x @ qr(adjoint(x) @ basis)[0])[0]
    u, values, vh = svd(adjoint(basis) @ x)
    return basis @ u, values, adjoint(vh)


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, ...]:
    """`svd_lowrank` of samples in rows; the columns of V are the principal directions."""
    x = matrices(x)
    return svd_lowrank(x, q, niter, ops.reduce_mean(x, -2, True) if center else None)
