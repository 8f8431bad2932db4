"""Random tensors. Every draw comes from the runtime's generator, and none has a gradient."""

import math
from typing import Any

import ml_dtypes

from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DType, DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.generator import draw
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.ops import ordering
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.creation import chosen_dtype
from sampan.tensor.spellings import api, spelled, store


def _floats(distribution: str, shape: Any, dtype: DType, seed: int = 0) -> Tensor:
    sizes = ops.as_ints(shape)
    if not dtype.is_inexact:
        raise invalid(TypeError, f"expected a floating-point dtype, but got {dtype.label}")
    if not dtype.is_complex:
        return draw(distribution, sizes, dtype, seed=seed)
    pair = draw(distribution, (2, *sizes), dtypes.real_of(dtype), seed=seed)
    return (pair[0] + pair[1] * 1j) * (0.5**0.5 if distribution == "normal" else 1)


def _integers(low: Any, high: Any, shape: Any, dtype: DType) -> Tensor:
    low, high = (0, ops.as_int(low)) if high is None else (ops.as_int(low), ops.as_int(high))
    check(low < high, "low must be less than high")
    bounds = (ops.scalar(bound, dtypes.int64) for bound in (low, high))
    return ops.cast(draw("integers", ops.as_ints(shape), dtypes.int64, *bounds), dtype)


def _fill(x: Tensor, values: Tensor) -> Tensor:
    return store(x, ops.cast(values, x.dtype))


@api
def uniform(
    shape: Any,
    dtype: DTypeLike | None = None,
    min: Any = 0,
    max: Any = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Draw evenly from [min, max). A `seed` other than 0 always gives the same numbers."""
    low, high = ops.as_number(min), ops.as_number(max)
    return _floats("uniform", shape, chosen_dtype(dtype), seed) * (high - low) + low


@spelled(spread="shape")
def rand(
    shape: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Draw evenly from [0, 1)."""
    return _floats("uniform", shape, chosen_dtype(dtype))


@api
def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`rand` with the shape and dtype of a tensor."""
    return _floats("uniform", input.dims, chosen_dtype(dtype, input.dtype))


@spelled(spread="shape")
def randn(
    shape: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Draw from the normal distribution of mean 0 and variance 1."""
    return _floats("normal", shape, chosen_dtype(dtype))


@api
def standard_normal(
    shape: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Another name for `randn`."""
    return _floats("normal", shape, chosen_dtype(dtype))


@api
def randn_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randn` with the shape and dtype of a tensor."""
    return _floats("normal", x.dims, chosen_dtype(dtype, x.dtype))


def gaussian(
    shape: Any,
    mean: Any = 0.0,
    std: Any = 1.0,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from a normal distribution. A `seed` other than 0 always gives the same numbers."""
    return _floats("normal", shape, chosen_dtype(dtype), seed) * std + mean


@api
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    shape: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Draw from normal distributions. A tensor `mean` or `std` sets the shape."""
    tensors = [given for given in (mean, std) if isinstance(given, Tensor)]
    if tensors:
        shape = ops.broadcast_shapes(*(tensor.dims for tensor in tensors))
    elif shape is None:
        raise invalid(ValueError, "a shape is needed when mean and std are both numbers")
    return gaussian(shape, mean, std, dtype=ops.result_dtype(mean, std, 0.0))


def log_normal(
    mean: Any = 1.0, std: Any = 2.0, shape: Any = None, name: str | None = None
) -> Tensor:
    """Draw numbers whose logarithms are normal with this mean and deviation."""
    return ops.exp(normal(mean, std, shape))


@api
def randint(
    low: Any = 0,
    high: Any = None,
    shape: Any = [1],  # noqa: B006
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw integers evenly from [low, high), or from [0, low)."""
    return _integers(low, high, shape, chosen_dtype(dtype, dtypes.int64))


@api
def randint_like(
    x: Tensor,
    low: Any = 0,
    high: Any = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`randint` with the shape and dtype of a tensor."""
    return _integers(low, high, x.dims, chosen_dtype(dtype, x.dtype))


@api
def randperm(
    n: Any,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return 0 to n - 1 in a random order."""
    return ops.cast(ops.argsort(_floats("uniform", [n], dtypes.float64), 0), dtypes.as_dtype(dtype))


@api
def bernoulli(x: Tensor, p: Any = None, name: str | None = None) -> Tensor:
    """Draw 1 with the probability `x`, or `p` if that is given, and 0 otherwise."""
    return ops.cast(_floats("uniform", x.dims, dtypes.float64) < (x if p is None else p), x.dtype)


def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """Draw the number of successes in `count` trials."""
    shape = ops.broadcast_shapes(count.dims, prob.dims)
    trials, chance = ops.cast(count, dtypes.int64), ops.cast(prob, dtypes.float64)
    return draw("binomial", shape, dtypes.int64, trials, chance)


@api
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Draw from Poisson distributions with the rates `x`."""
    return draw("poisson", x.dims, x.dtype, ops.cast(x, dtypes.float64))


def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Draw from gamma distributions with the shapes `x` and scale 1."""
    return draw("gamma", x.dims, x.dtype, ops.cast(x, dtypes.float64))


def _race(weights: Tensor, shape: Any, seed: int = 0) -> Tensor:
    """Scores whose largest falls on each position in proportion to its weight."""
    waits = -ops.log(_floats("uniform", shape, dtypes.float64, seed))
    return ops.cast(weights, dtypes.float64) / waits


@api
def multinomial(
    x: Tensor,
    num_samples: Any = 1,
    replacement: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Draw positions along the last axis in proportion to the weights `x`."""
    count = ops.as_int(num_samples)
    if x.ndim not in (1, 2):
        raise invalid(ValueError, f"expected weights of 1 or 2 axes, but got {x.ndim}")
    enough = ops.reduce_sum(ops.cast(x > 0, dtypes.int64), -1) >= (1 if replacement else count)
    message = "the weights must not be negative, and enough of them must be positive"
    check(ops.item(ops.reduce_all(x >= 0) & ops.reduce_all(enough)), message)
    with no_grad():
        if not replacement:
            order = ops.argsort(_race(x, x.dims), -1, descending=True)
            return ops.copy(ops.slice_axis(order, -1, 0, count))
        totals = ops.cumsum(ops.cast(x, dtypes.float64), -1)
        marks = _floats("uniform", (*x.dims[:-1], count), dtypes.float64) * totals[..., -1:]
        return ordering.search_sorted(totals, marks, right=True)


def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draw one position per row from the likeliest ones that together reach the mass `ps`."""
    if topp_seed is not None or mode != "truncated":
        raise invalid(NotImplementedError, "only mode='truncated' without topp_seed is supported")
    with no_grad():
        order = ops.argsort(x, -1, descending=True)
        ranked = ops.take_along_axis(x, order, -1)
        kept = ops.cumsum(ranked, -1) - ranked < ops.reshape(ps, (-1, 1))
        if threshold is not None:
            kept = kept & (ranked >= ops.reshape(threshold, (-1, 1)))
        winner = ops.argmax(_race(ops.where(kept, ranked, 0), x.dims, seed + 1), -1, True)
        drawn = ops.take_along_axis(ranked, winner, -1), ops.take_along_axis(order, winner, -1)
        return (*drawn, ranked[:, :k], order[:, :k]) if return_top else drawn


@spelled(to="max", **{"from": "min"})
def uniform_(
    x: Tensor, min: Any = 0, max: Any = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` with draws from [min, max)."""
    return _fill(x, uniform(x.dims, x.dtype, min, max, seed))


def normal_(x: Tensor, mean: Any = 0.0, std: Any = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with draws from a normal distribution."""
    return _fill(x, gaussian(x.dims, mean, std, dtype=x.dtype))


def log_normal_(x: Tensor, mean: Any = 1.0, std: Any = 2.0, name: str | None = None) -> Tensor:
    """Fill `x` with draws of `log_normal`."""
    return _fill(x, ops.exp(gaussian(x.dims, mean, std, dtype=x.dtype)))


def bernoulli_(x: Tensor, p: Any = 0.5, name: str | None = None) -> Tensor:
    """Fill `x` with 1 at the probability `p`, and 0 otherwise."""
    return _fill(x, bernoulli(x, p))


@spelled(lambd="lam")
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with draws from the exponential distribution of rate `lam`."""
    return _fill(x, -ops.log(1 - rand(x.dims, dtypes.float64)) / lam)


def cauchy_(x: Tensor, loc: Any = 0, scale: Any = 1, name: str | None = None) -> Tensor:
    """Fill `x` with draws from a Cauchy distribution."""
    angle = (rand(x.dims, dtypes.float64) - 0.5) * math.pi
    return _fill(x, ops.sin(angle) / ops.cos(angle) * scale + loc)


def geometric_(x: Tensor, probs: Any, name: str | None = None) -> Tensor:
    """Fill `x` with the waiting time for a success of probability `probs`, not rounded."""
    failure = 1 - ops.as_tensor(probs, dtypes.float64)
    return _fill(x, ops.log(1 - rand(x.dims, dtypes.float64)) / ops.log(failure))


@spelled(**{"from": "from_"})
def random_(x: Tensor, from_: int = 0, to: int | None = None, *, generator: None = None) -> Tensor:
    """Fill `x` with integers from [from_, to), from [0, from_), or from all that it can hold."""
    if generator is not None:
        raise invalid(NotImplementedError, "only the global generator is supported")
    if to is None and from_ == 0:
        to = _exact_integers(x.dtype)
    return _fill(x, _integers(from_, to, x.dims, x.dtype))


def _exact_integers(dtype: DType) -> int:
    if dtype is dtypes.bool_:
        return 2
    return (
        ml_dtypes.iinfo(dtype.numpy).max
        if dtype.is_integer
        else 2 ** (ml_dtypes.finfo(dtype.numpy).nmant + 1)
    )
