"""Initializers that draw from the random generator."""

import math

import numpy as np

from sampan.nn.initializer.initializer import Initializer, calculate_gain, fans
from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.dtypes import DType
from sampan.runtime.errors import invalid
from sampan.runtime.generator import draw
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.tensor import Tensor


def _normal(shape: Shape, dtype: DType, mean: float, std: float, seed: int) -> Tensor:
    values = draw("normal", shape, dtypes.promote(dtype, dtypes.float32), seed=seed) * std
    return values + mean if mean else values


def _uniform(shape: Shape, dtype: DType, low: float, high: float, seed: int) -> Tensor:
    unit = draw("uniform", shape, dtypes.promote(dtype, dtypes.float32), seed=seed)
    return unit * (high - low) + low


def _centred(shape: Shape, dtype: DType, std: float, uniform: bool, seed: int) -> Tensor:
    if uniform:
        return _uniform(shape, dtype, -math.sqrt(3) * std, math.sqrt(3) * std, seed)
    return _normal(shape, dtype, 0, std, seed)


class NormalInitializer(Initializer):
    """`Normal` with its older arguments."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._mean, self._std_dev, self._seed = loc, scale, seed

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return _normal(shape, dtype, self._mean, self._std_dev, self._seed)


class Normal(NormalInitializer):
    """Draws from a normal distribution."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(mean, std)


class TruncatedNormalInitializer(Initializer):
    """`TruncatedNormal` with its older arguments."""

    def __init__(
        self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0
    ) -> None:
        if a > b:
            raise invalid(ValueError, f"a must not exceed b, but got a={a} and b={b}")
        self._mean, self._std_dev, self._seed, self._a, self._b = loc, scale, seed, a, b

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        eager_only("the TruncatedNormal initializer")
        mean, std, bounds = self._mean, self._std_dev, (self._a, self._b)
        values = _normal(shape, dtype, mean, std, self._seed).numpy()
        outside = (values < self._a) | (values > self._b)
        if std and outside.any():
            from scipy.special import ndtr, ndtri

            # Redrawing only these by the inverse distribution function is exact, and quicker.
            low, high = (ndtr((bound - mean) / std) for bound in bounds)
            count, seed = int(outside.sum()), self._seed and self._seed + 1
            quantiles = _uniform((count,), dtypes.float64, low, high, seed).numpy()
            values[outside] = np.clip(ndtri(quantiles) * std + mean, *bounds)
        return ops.constant(values)


class TruncatedNormal(TruncatedNormalInitializer):
    """Draws from a normal distribution, cut off at the absolute bounds `a` and `b`."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        super().__init__(mean, std, 0, a, b)


class UniformInitializer(Initializer):
    """`Uniform` with its older arguments."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        if low > high:
            raise invalid(ValueError, f"low must not exceed high, but got {low} and {high}")
        self._low, self._high, self._seed = low, high, seed

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return _uniform(shape, dtype, self._low, self._high, self._seed)


class Uniform(UniformInitializer):
    """Draws evenly from `low` to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        super().__init__(low, high)


class XavierInitializer(Initializer):
    """Draws with the variance 2 * gain**2 / (fan_in + fan_out)."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
        gain: float = 1.0,
    ) -> None:
        self._uniform, self._fan_in, self._fan_out = uniform, fan_in, fan_out
        self._seed, self._gain = seed, gain

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        fan_in, fan_out = fans(shape)
        total = (fan_in if self._fan_in is None else self._fan_in) + (
            fan_out if self._fan_out is None else self._fan_out
        )
        std = self._gain * math.sqrt(2 / (total or 1))
        return _centred(shape, dtype, std, self._uniform, self._seed)


class XavierNormal(XavierInitializer):
    """A normal distribution with the variance 2 * gain**2 / (fan_in + fan_out)."""

    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(False, fan_in, fan_out, 0, gain)


class XavierUniform(XavierInitializer):
    """An even distribution with the variance 2 * gain**2 / (fan_in + fan_out)."""

    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(True, fan_in, fan_out, 0, gain)


class MSRAInitializer(Initializer):
    """Draws with the variance gain**2 / fan, for the gain of `nonlinearity`."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out"):
            raise invalid(ValueError, f"mode must be 'fan_in' or 'fan_out', but got {mode!r}")
        if mode == "fan_out" and fan_in is not None:
            raise invalid(ValueError, f"fan_in={fan_in} has no meaning with mode='fan_out'")
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed
        self._negative_slope, self._nonlinearity, self._mode = negative_slope, nonlinearity, mode

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        fan = self._fan_in or fans(shape)[self._mode == "fan_out"]
        std = calculate_gain(self._nonlinearity, self._negative_slope) / math.sqrt(fan or 1)
        return _centred(shape, dtype, std, self._uniform, self._seed)


class KaimingNormal(MSRAInitializer):
    """A normal distribution with the variance gain**2 / fan."""

    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        super().__init__(False, fan_in, 0, negative_slope, nonlinearity, mode)


class KaimingUniform(MSRAInitializer):
    """An even distribution with the variance gain**2 / fan."""

    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        super().__init__(True, fan_in, 0, negative_slope, nonlinearity, mode)


class Orthogonal(Initializer):
    """Draws a matrix with orthonormal rows or columns; later axes count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        eager_only("the Orthogonal initializer")
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs 2 or more axes, but got {show_shape(shape)}")
        rows, columns = shape[0], math.prod(shape[1:])
        tall = draw("normal", (max(rows, columns), min(rows, columns)), dtypes.float64)
        basis, triangle = np.linalg.qr(tall.numpy())
        basis *= np.sign(np.diag(triangle)) * self._gain
        return ops.as_tensor((basis.T if rows < columns else basis).reshape(shape))
