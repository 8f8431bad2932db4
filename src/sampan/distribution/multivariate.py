"""Distributions of correlated vectors, and of their correlations."""

import math
from typing import Any

from sampan import linalg, tensor
from sampan.distribution.arguments import expect, floats, spread
from sampan.distribution.distribution import Distribution, Sizes, own_divergence
from sampan.distribution.gammas import Beta
from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of


def _log_diagonal(matrices: Tensor) -> Tensor:
    return ops.log(tensor.diagonal(matrices, 0, -2, -1))


@own_divergence
class MultivariateNormal(Distribution):
    """Normal vectors, given their covariance, its inverse, or its lower Cholesky factor."""

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            names = "covariance_matrix, precision_matrix and scale_tril"
            raise invalid(ValueError, f"exactly one of {names} must be given")
        loc, matrix = floats(loc, given[0])
        loc = loc if loc.ndim else ops.reshape(loc, (1,))
        size = loc.dims[-1]
        if matrix.ndim < 2 or any(symbolic.differ(side, size) for side in matrix.dims[-2:]):
            shapes = f"{show_shape(matrix.dims)} does not fit a loc of {show_shape(loc.dims)}"
            raise invalid(ValueError, f"a matrix of shape {shapes}")
        batch = tuple(ops.broadcast_shapes(loc.dims[:-1], matrix.dims[:-2]))
        self.loc, self.dtype = spread(loc, (*batch, size)), loc.dtype
        whole = spread(matrix, (*batch, size, size))
        self.covariance_matrix = None if covariance_matrix is None else whole
        self.precision_matrix = None if precision_matrix is None else whole
        self.scale_tril = None if scale_tril is None else whole
        matrix = matrix if precision_matrix is None else linalg.inv(matrix)
        self._unbroadcasted_scale_tril = linalg.cholesky(matrix) if scale_tril is None else matrix
        super().__init__(batch, (size,))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return spread(self._unbroadcasted_scale_tril.square().sum(-1), self.loc.dims)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        noise = tensor.randn((*self._extend_shape(shape), 1), self.dtype)
        return self.loc + (self._unbroadcasted_scale_tril @ noise)[..., 0]

    def _whitened_norm(self, columns: Tensor) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        if factor.ndim == 2:
            # One solve for all samples, where broadcasting would repeat the matrix for each.
            rows = ops.reshape(columns.mT, (-1, factor.dims[0]))
            squares = linalg.triangular_solve(factor, rows.T, upper=False).square().sum(0)
            return ops.reshape(squares, columns.mT.dims[:-1]).sum(-1)
        return linalg.triangular_solve(factor, columns, upper=False).square().sum([-2, -1])

    def _log_volume(self) -> Tensor:
        return _log_diagonal(self._unbroadcasted_scale_tril).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._whitened_norm((self._value(value) - self.loc)[..., None])
        return -0.5 * (distance + self.event_shape[0] * math.log(2 * math.pi)) - self._log_volume()

    def entropy(self) -> Tensor:
        standard = 0.5 * self.event_shape[0] * (1 + math.log(2 * math.pi))
        return spread(self._log_volume() + standard, self.batch_shape)

    def kl_divergence(self, other: "MultivariateNormal") -> Tensor:
        self._expect_kind(other, MultivariateNormal)
        trace = other._whitened_norm(self._unbroadcasted_scale_tril)
        distance = other._whitened_norm((self.loc - other.loc)[..., None])
        volumes = other._log_volume() - self._log_volume()
        return volumes + 0.5 * (trace + distance - self.event_shape[0])


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices with a density `det ** (concentration - 1)`."""

    def __init__(
        self, dim: int = 2, concentration: Any = 1.0, sample_method: str = "onion"
    ) -> None:
        if not isinstance(dim, int) or dim < 2:
            raise invalid(ValueError, f"dim must be an integer of at least 2, but got {dim!r}")
        one_of(sample_method, ("onion", "cvine"), "sample_method")
        (self.concentration,) = floats(concentration)
        expect(self.concentration > 0, "concentration must be positive")
        self.dim, self.sample_method, self.dtype = dim, sample_method, self.concentration.dtype
        super().__init__(self.concentration.dims, (dim, dim))

    def _steps(self) -> Tensor:
        return ops.cast(ops.iota(self.dim), self.dtype)

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        with no_grad():
            draw = self._onion if self.sample_method == "onion" else self._vine
            return draw(self._extend_shape(sample_shape))

    def _onion(self, sizes: tuple[int, ...]) -> Tensor:
        """Give each row an even direction below the diagonal, and a length from a beta draw."""
        rows = self._steps()
        rest = spread(self.concentration[..., None] + (self.dim - 1 - rows) / 2, sizes[:-1])
        shares = Beta(rows.clip(min=1) / 2, rest).sample() * (rows > 0)
        noise = tensor.tril(tensor.randn(sizes, self.dtype), -1)
        lengths = ops.where(rows > 0, noise.square().sum(-1), 1)
        below = noise * ops.sqrt(shares / lengths)[..., None]
        return below + tensor.diag_embed(ops.sqrt(1 - shares))

    def _vine(self, sizes: tuple[int, ...]) -> Tensor:
        """Draw partial correlations. Each takes its share of what its row has left."""
        depth = (self.dim - 2 - self._steps()).clip(min=0)
        shape = spread(self.concentration[..., None, None] + depth / 2, sizes)
        shares = Beta(shape, shape).sample()
        logs = tensor.tril(ops.log(4 * shares * (1 - shares)), -1)
        partial = tensor.tril(2 * shares - 1, -1) + tensor.eye(self.dim, dtype=self.dtype)
        return partial * ops.exp((logs.cumsum(-1) - logs) / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.dim - 1
        powers = 2 * (self.concentration[..., None] - 1) + count - self._steps()[1:]
        alpha = self.concentration + count / 2
        gammas = tensor.multigammaln(alpha - 0.5, count) - count * alpha.lgamma()
        density = (powers * _log_diagonal(self._value(value))[..., 1:]).sum(-1)
        return density - gammas - count / 2 * math.log(math.pi)
