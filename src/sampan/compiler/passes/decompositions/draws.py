"""The draw behind dropout, as the arithmetic that it is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.passes.decompositions.table import decomposes
from sampan.runtime import dtypes, ops
from sampan.runtime.generator import KEY_HASH, POSITION_HASH, STEP
from sampan.runtime.op import Shape
from sampan.runtime.tensor import Tensor


def _hashed(x: Tensor, rounds: Sequence[tuple[int, int]]) -> Tensor:
    for shift, factor in rounds:
        x = ops.bitwise_xor(x, ops.right_shift(x, shift))
        x = x * ops.constant(np.array(factor, x.dtype.numpy)) if factor != 1 else x
    return x


@decomposes("random")
def _random(state: Tensor, *_: Tensor, distribution: str, shape: Shape, dtype: Any) -> Any:
    if distribution != "counted":
        return None
    seed, draws = (ops.cast(ops.index(state, (part,)), dtypes.uint64) for part in (0, 1))
    key = _hashed(seed + (draws + 1) * ops.constant(np.array(STEP, np.uint64)), KEY_HASH)
    low, high = (ops.cast(half, dtypes.uint32) for half in (key, ops.right_shift(key, 32)))
    positions = ops.cast(ops.with_shape(ops.iota(math.prod(shape)), shape), dtypes.uint32)
    bits = _hashed(ops.bitwise_xor(_hashed(positions + low, POSITION_HASH), high), POSITION_HASH)
    numbers = ops.cast(ops.cast(ops.right_shift(bits, 8), dtypes.int32), dtypes.float32)
    return [numbers * 2.0**-24, state + ops.constant(np.array([0, 1]))]
