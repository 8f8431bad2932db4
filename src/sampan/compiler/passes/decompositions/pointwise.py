"""The activations."""

import math

from sampan.compiler.passes.decompositions.table import decomposes
from sampan.runtime import ops
from sampan.runtime.ops.transcendental import expm1, log1p
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


@decomposes("leaky_relu")
def _leaky_relu(x: Tensor, alpha: float) -> Tensor:
    if not isinstance(alpha, Sym) and 0 < alpha <= 1:
        return ops.where(x > 0, x, x * alpha)
    return ops.maximum(x, 0) + ops.minimum(x, 0) * alpha


@decomposes("elu")
def _elu(x: Tensor, alpha: float) -> Tensor:
    return ops.maximum(x, 0) + expm1(ops.minimum(x, 0)) * alpha


@decomposes("softplus")
def _softplus(x: Tensor) -> Tensor:
    return ops.maximum(x, 0) + log1p(ops.exp(-ops.absolute(x)))


@decomposes("hardtanh")
def _hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    # Unlike `clip`, this keeps a zero's sign where it ties with a limit.
    raised = ops.where(x < low, low, x)
    return ops.where(raised > high, high, raised)


@decomposes("hardsigmoid")
def _hardsigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return ops.clip(x * alpha + beta, 0, 1)


@decomposes("hardswish")
def _hardswish(x: Tensor) -> Tensor:
    return _hardsigmoid(x, 1 / 6, 0.5) * x  # type: ignore[no-any-return]


@decomposes("silu")
def _silu(x: Tensor) -> Tensor:
    return x * ops.sigmoid(x)


@decomposes("gelu")
def _gelu(x: Tensor, approximate: bool) -> Tensor:
    if not approximate:
        return (ops.erf(x * math.sqrt(0.5)) + 1) * x * 0.5
    # (1 + tanh(y)) / 2 is the sigmoid of 2 * y.
    scale = 2 * math.sqrt(2 / math.pi)
    return ops.sigmoid((x * x * (scale * 0.044715) + scale) * x) * x
