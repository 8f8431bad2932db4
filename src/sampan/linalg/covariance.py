"""Covariance and correlation matrices."""

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops.solving import adjoint
from sampan.runtime.tensor import Tensor
from sampan.tensor.diagonals import diagonal


def _checked(weights: Tensor | None, x: Tensor, what: str) -> Tensor:
    count, dtype = x.dims[1], dtypes.real_of(x.dtype)
    if weights is None:
        return ops.full((count,), 1, dtype)
    if weights.ndim != 1 or symbolic.differ(weights.dims[0], count):
        shapes = f"{show_shape([count])}, but got {show_shape(weights.dims)}"
        raise invalid(ValueError, f"{what} must have the shape {shapes}")
    symbolic.require(
        ops.item(ops.reduce_all(weights >= 0)), invalid(ValueError, f"{what} must not be negative")
    )
    return ops.cast(weights, dtype)


def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the covariances of the rows, or of the columns; with `ddof`, the unbiased estimate.

    `fweights` says how often each observation was made, and `aweights` how much it counts.
    """
    if x.ndim not in (1, 2):
        raise invalid(
            ValueError, f"expected a vector or a matrix, but got the shape {show_shape(x.dims)}"
        )
    x = ops.as_float(ops.expand_dims(x, 0) if x.ndim == 1 else x if rowvar else x.T)
    importance = _checked(aweights, x, "aweights")
    weights = _checked(fweights, x, "fweights") * importance
    total = ops.reduce_sum(weights)
    x = x - ops.reduce_sum(x * weights, 1, True) / total
    freedom = total - ops.reduce_sum(weights * importance) / total if ddof else total
    result = x * weights @ adjoint(x) / ops.maximum(freedom, 0)
    return ops.reshape(result, ()) if symbolic.same(x.dims[0], 1) else result


def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """Return Pearson's correlations of the rows, or of the columns."""
    spread = cov(x, rowvar)
    if not spread.ndim:
        return spread / spread
    deviations = ops.sqrt(abs(diagonal(spread)))
    result = spread / deviations / ops.expand_dims(deviations, 1)
    return result if result.dtype.is_complex else ops.clip(result, -1, 1)
