"""The ops of quantised models, in both generations. They round floats, and compute in floats.

A range that the file holds stays as it is, also while the model is fine-tuned.
"""

import math
from collections.abc import Callable
from typing import Any

from sampan.compiler.ir.markers import DETACH
from sampan.formats.operators.table import add_rows
from sampan.nn.quant.rounding import along, from_levels, highest_level, to_levels
from sampan.runtime import ops
from sampan.runtime.dispatch import apply
from sampan.runtime.tensor import Tensor

Pair = tuple[Tensor, Tensor]


def _fake(restores: bool) -> Callable[..., Pair]:
    """Make an op that gives levels, or the numbers that they stand for, and then the ranges."""

    def compute(
        x: Tensor,
        held: Tensor | None = None,
        *_: Any,
        bit_length: int,
        round_type: int = 1,
        quant_axis: int = -1,
        is_test: bool = True,
    ) -> Pair:
        if held is None:
            others = [axis for axis in range(x.ndim) if axis != quant_axis]
            held = ops.reshape(ops.reduce_max(abs(x), others), (-1,))
        ranges, top = along(held, x, quant_axis), highest_level(bit_length)
        levels = to_levels(x, ranges, top, away=round_type != 0)
        if not restores:
            return levels, held
        y = from_levels(levels, ranges, top)
        # Rounding has no slope, so fine-tuning passes the gradient on unchanged.
        return y if is_test else apply(DETACH, y) + (x - apply(DETACH, x)), held

    return compute


def _by_channel(
    x: Tensor, ranges: list[Tensor], quant_bits: list[int], quant_axis: int, x_num_col_dims: int
) -> Tensor:
    top = math.prod(map(highest_level, quant_bits[: len(ranges)]))
    if len(ranges) == 1:
        return from_levels(x, along(ranges[0], x, quant_axis), top)
    # `x` is a product of two quantised operands, and has the channels of the weight.
    axis = 2 if x_num_col_dims > 1 else 1
    return from_levels(x * along(ranges[0], x, axis), along(ranges[1], x, -1), top)


def _quantize(x: Tensor, ranges: Tensor, *_: Any, only_observer: bool = False, **a: int) -> Tensor:
    if only_observer:
        return x
    top, away = a.get("qmax", highest_level(a["bit_length"])), a["round_type"] != 0
    return to_levels(x, along(ranges, x, a["quant_axis"]), top, away, a.get("qmin"))


def _dequantize(x: Tensor, ranges: Tensor, *_: Any, only_observer: bool = False, **a: int) -> Any:
    if only_observer:
        return ops.cast(x, ranges.dtype)
    top = a.get("qmax", highest_level(a["bit_length"]))
    return from_levels(x, along(ranges, x, a["quant_axis"]), top)


def _scaled(x: Tensor, scale: Tensor, max_range: float) -> Tensor:
    return from_levels(x, along(scale, x, -1), max_range)


_BITS = "bit_length round_type"
_MOVING = f"(X InScale InAccum InState; {_BITS}) -> Out OutScale"
_LINEAR = f"(X Scale ZeroPoint InAccum InState; quant_axis {_BITS} qmin qmax only_observer) -> Y"
add_rows(
    {
        **{
            line: _fake(restores)
            for name, restores in (("quantize", False), ("quantize_dequantize", True))
            for line in (
                f"fake_{name}_abs_max(X; {_BITS}) -> Out OutScale",
                f"fake_channel_wise_{name}_abs_max(X; {_BITS} quant_axis) -> Out OutScale",
                f"fake_{name}_moving_average_abs_max{_MOVING}",
            )
        },
        f"fake_quantize_range_abs_max(X InScale Iter; {_BITS}) -> Out OutScale": _fake(False),
        "fake_dequantize_max_abs(X Scale; max_range) -> Out": _scaled,
        "dequantize_abs_max(X Scale; max_range) -> Out": _scaled,
        "fake_channel_wise_dequantize_max_abs(X Scales*; quant_bits quant_axis x_num_col_dims)"
        " -> Out": _by_channel,
        "moving_average_abs_max_scale(X InAccum InState) -> Out": lambda x, *_: x,
        f"quantize_linear{_LINEAR}": _quantize,
        f"dequantize_linear{_LINEAR}": _dequantize,
    }
)
