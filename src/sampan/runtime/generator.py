"""The random generator. Its state is a tensor, so a draw is a pure op like any other.

That makes a seed mean the same eager and compiled, inside branches and loops too.
"""

import hashlib
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.locks import turn_at_state
from sampan.runtime.mutation import write
from sampan.runtime.op import Array, Shape, TensorType, define
from sampan.runtime.tensor import Tensor, wrap


def _uniform(source: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    if dtype.itemsize >= 4:
        return source.random(shape, dtype.numpy)
    # Rounding a wider draw could give 1, which is outside the range.
    return np.floor(source.random(shape, "f4") * 256) / 256


def _normal(source: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    return source.standard_normal(shape, np.float64 if dtype is dtypes.float64 else np.float32)


# Each takes the source, the shape, the dtype, and the parameters of the distribution.
DISTRIBUTIONS: dict[str, Callable[..., Any]] = {
    "uniform": _uniform,
    "normal": _normal,
    "integers": lambda source, shape, dtype, low, high: source.integers(low, high, shape),
    "poisson": lambda source, shape, dtype, rate: source.poisson(rate, shape),
    "gamma": lambda source, shape, dtype, alpha: source.standard_gamma(alpha, shape),
    "binomial": lambda source, shape, dtype, count, p: source.binomial(count, p, shape),
}


_LOW_HALF = (1 << 128) - 1


class _Source(threading.local):
    """A NumPy generator for each thread: seeding one again costs a tenth of making one."""

    def __init__(self) -> None:
        bits = np.random.PCG64(0)
        self.parts: tuple[Any, ...] = np.random.Generator(bits), bits, bits.state

    def at(self, state: Array) -> np.random.Generator:
        generator, bits, seeded = self.parts
        digest = int.from_bytes(hashlib.blake2b(state.tobytes(), digest_size=32).digest())
        seeded["state"] = {"state": digest >> 128, "inc": digest & _LOW_HALF | 1}
        bits.state = seeded
        return generator  # type: ignore[no-any-return]


_source = _Source()
_ONE_DRAW = np.array([0, 1])


# The draw "counted" hashes each element's position under two keys, so that a kernel can compute
# any element by itself. A hash is rounds of a shift and a factor. The constants are
# those of Steele, Lea and Flood's SplitMix64, and of Wellons's lowbias32.
STEP = 0x9E3779B97F4A7C15
KEY_HASH = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
POSITION_HASH = ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))
_BLOCK = 1 << 15
# NumPy takes twice as long over an operand that is a Python number.
_ROUNDS = [tuple(np.array(n, np.uint32) for n in pair) for pair in POSITION_HASH]
_SPARE_BITS, _UNIT = np.array(8, np.uint32), np.array(2.0**-24, np.float32)


def _hashed_twice(x: Array, key: int) -> Array:
    """Turn `x` into `hash(hash(x) ^ key)`."""
    (half, first), (shift, second), _ = _ROUNDS
    x ^= x >> half
    x *= first
    x ^= x >> shift
    x *= second
    # One hash ends and the next begins with a shift by half the bits. These cancel but for the key.
    x ^= key ^ key >> POSITION_HASH[0][0]
    x *= first
    x ^= x >> shift
    x *= second
    x ^= x >> half
    return x


def counted(state: Array, shape: Shape) -> list[Array]:
    """Return float32 numbers from 0 up to 1, and the next state."""
    seed, draws = state.tolist()
    key = (seed + (draws + 1) * STEP) % 2**64
    for shift, factor in KEY_HASH:
        key = (key ^ key >> shift) * factor % 2**64
    result = np.empty(shape, np.float32)
    for start in range(0, result.size, _BLOCK):
        part = result.ravel()[start : start + _BLOCK]
        bits = np.arange(len(part), dtype=np.uint32)
        bits += (start + key) % 2**32
        part[...] = (_hashed_twice(bits, key >> 32) >> _SPARE_BITS).view(np.int32)
        part *= _UNIT
    return [result, state + _ONE_DRAW]


def _random(
    state: Array, *parameters: Array, distribution: str, shape: Shape, dtype: DType
) -> list[Array]:
    if distribution == "counted":
        return counted(state, shape)
    values = DISTRIBUTIONS[distribution](_source.at(state), shape, dtype, *parameters)
    return [np.asarray(values, dtype.numpy), state + _ONE_DRAW]


RANDOM = define(
    "random",
    lambda state, *parameters, distribution, shape, dtype: [TensorType(shape, dtype), state],
    _random,
    multiple=True,
)


def state_for(seed: int) -> Tensor:
    """Return the state of a generator that has just been seeded: the seed, and no draws."""
    return ops.as_tensor([ops.as_int(seed) % (2**63 - 1), 0], dtypes.int64)


STATE = wrap(np.array([secrets.randbits(62), 0], np.int64))


def set_state(state: Tensor) -> None:
    """Continue the global generator from `state`."""
    with turn_at_state():
        write(STATE, state)


def draw(
    distribution: str, shape: Sequence[int], dtype: DType, *parameters: Tensor, seed: int = 0
) -> Tensor:
    """Draw from DISTRIBUTIONS or "counted". A `seed` but 0 leaves the global generator alone."""
    attrs = {"distribution": distribution, "shape": tuple(shape), "dtype": dtype}
    if seed:
        return apply(RANDOM, state_for(seed), *parameters, **attrs)[0]
    with turn_at_state():
        values, state = apply(RANDOM, STATE, *parameters, **attrs)
        write(STATE, state, donate=True)
    return values
