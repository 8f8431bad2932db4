"""Lowerings of reductions, scans, sorts, softmax and the matrix product."""

import jax
import jax.numpy as jnp
from jax import lax

from sampan.compiler.backends.xla.elementwise import Rule, direct
from sampan.compiler.backends.xla.table import Wire, lowers
from sampan.runtime.ops.reduction import Axes

# A sum of all of this many elements first adds up to `_FOLDS` parts of them together.
MIN_FOLDED, _FOLDS = 1 << 19, 8


def _folded(x: Wire) -> Wire:
    """Return fewer numbers with the same sum, made in one loop with the arithmetic before them."""
    parts = next((count for count in range(_FOLDS, 3, -1) if x.size % count == 0), None)
    if parts is None:
        return x
    # XLA hands a plain sum and its operand to a library that makes a pass for each op.
    sums = lax.reduce(x.reshape(parts, -1), x.dtype.type(0), lambda a, b: a - (-b), (0,))
    return lax.optimization_barrier(sums)


def _sum(x: Wire, axes: Axes, keepdim: bool = False) -> Wire:
    if x.dtype == bool:
        return x.any(axes, keepdims=keepdim)
    if len(axes) == x.ndim and x.size >= MIN_FOLDED and x.dtype in (jnp.float32, jnp.float64):
        total = _folded(x).sum()
        return total.reshape([1] * x.ndim) if keepdim else total
    return x.sum(axes, x.dtype, keepdims=keepdim)


def _product(x: Wire, axes: Axes, keepdim: bool) -> Wire:
    if x.dtype == bool:
        return x.all(axes, keepdims=keepdim)
    return x.prod(axes, x.dtype, keepdims=keepdim)


def _extreme(function: Rule) -> Rule:
    def reduce(x: Wire, axes: Axes, keepdim: bool) -> Wire:
        result = function(x, axes, keepdims=keepdim)
        if x.dtype.kind != "f":
            return result
        # The vectorised kernels for large inputs pass over NaN.
        return jnp.where(jnp.isnan(x).any(axes, keepdims=keepdim), jnp.nan, result)

    return reduce


def _argsort(x: Wire, axis: int, descending: bool) -> Wire:
    return jnp.argsort(x, axis, stable=True, descending=descending)


def _top_positions(x: Wire, k: int, axis: int, largest: bool) -> Wire:
    return lax.slice_in_dim(_argsort(x, axis, largest), 0, k, axis=axis)


def _along(function: Rule) -> Rule:
    return lambda x, axis: function(x, axis) if x.ndim else function(x[None], 0)[0]


_FUNCTIONS: dict[str, Rule] = {
    "sum": _sum,
    "prod": _product,
    "max": _extreme(jnp.max),
    "min": _extreme(jnp.min),
    "argmax": lambda x, axis, keepdim: jnp.argmax(x, axis, keepdims=keepdim),
    "argmin": lambda x, axis, keepdim: jnp.argmin(x, axis, keepdims=keepdim),
    "cumsum": jnp.cumsum,
    "cumprod": jnp.cumprod,
    "argsort": _argsort,
    "top_positions": _top_positions,
    "softmax": _along(jax.nn.softmax),
    "log_softmax": _along(jax.nn.log_softmax),
    "matmul": jnp.matmul,
}
for _name, _function in _FUNCTIONS.items():
    lowers(_name)(direct(_function))
