"""The ops of linear algebra."""

from typing import Any

from sampan.formats.operators.table import add_rows, late, plain
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import Tensor


def _linalg(name: str) -> Any:
    return late(f"linalg.{name}")


def _qr(x: Tensor, mode: str) -> Any:
    return _linalg("qr")(x, "reduced" if mode == "r" else mode)


def _rank(x: Tensor, given: Any = None, *, hermitian: bool, use_default_tol: bool, **a: Any) -> Any:
    tol = None if use_default_tol else a["tol"] if given is None else given
    rank = _linalg("matrix_rank")(x, tol, hermitian)
    return ops.cast(rank, dtypes.int32) if a.get("in_int32") else rank


add_rows(
    {
        "inverse(Input) -> Output": _linalg("inv"),
        "det=determinant(Input) -> Out": _linalg("det"),
        "slogdet=slogdeterminant(Input) -> Out": _linalg("slogdet"),
        "matrix_power(X; n) -> Out": _linalg("matrix_power"),
        "multi_dot(X*) -> Out": _linalg("multi_dot"),
        "solve(X Y) -> Out": _linalg("solve"),
        "triangular_solve(X Y; upper transpose unitriangular) -> Out": _linalg("triangular_solve"),
        "cholesky(X; upper) -> Out": _linalg("cholesky"),
        "cholesky_solve(X Y; upper) -> Out": _linalg("cholesky_solve"),
        "qr(X; mode) -> Q R": _qr,
        "svd(X; full_matrices) -> U S VH": _linalg("svd"),
        "svdvals=-(X) -> S": _linalg("svdvals"),
        "eig(X) -> Eigenvalues Eigenvectors": _linalg("eig"),
        "eigvals(X) -> Out": _linalg("eigvals"),
        "eigh(X; UPLO) -> Eigenvalues Eigenvectors": _linalg("eigh"),
        "eigvalsh(X; uplo=UPLO) -> Eigenvalues": lambda x, uplo: _linalg("eigvalsh")(x, uplo),
        "lu(X; pivot=pivots) -> Out Pivots Infos": lambda x, pivot: _linalg("lu")(x, pivot, True),
        "lu_unpack(X Pivots; unpack_ludata unpack_pivots) -> Pmat L U": _linalg("lu_unpack"),
        "lu_solve=-(X Lu Pivots; trans) -> Out": _linalg("lu_solve"),
        "lstsq(X Y rcond<; driver) -> Solution Residuals Rank SingularValues": (
            lambda x, y, rcond, driver: _linalg("lstsq")(x, y, plain(rcond), driver)
        ),
        "matrix_rank(X TolTensor; tol use_default_tol hermitian) -> Out": _rank,
        "matrix_rank_tol=-(X Tol; use_default_tol hermitian) -> Out": _rank,
        "matrix_rank_atol_rtol=-(X Atol Rtol; hermitian) -> Out": (
            lambda x, atol, rtol, hermitian: _linalg("matrix_rank")(x, None, hermitian, atol, rtol)
        ),
    }
)
