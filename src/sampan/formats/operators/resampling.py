"""Ops that read an image at other positions: resizing and grids."""

import functools
from typing import Any

from sampan.formats.operators.table import add_rows, integers
from sampan.formats.resizing import gathered
from sampan.nn import functional
from sampan.nn.functional.interpolation import antialiased, coordinates_of, scaled_size
from sampan.nn.functional.vision import sample_grid
from sampan.nn.quant.rounding import round_away
from sampan.runtime import ops, symbolic
from sampan.runtime.ops import resize
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


def _scaled(length: Any, factor: Any, in_float32: bool) -> Any:
    is_open = isinstance(factor, Sym)
    if not is_open and (not in_float32 or (factor * 64).is_integer()):
        return scaled_size(length, factor)
    product = length * factor
    if in_float32:
        # This rounds to the 24 bits of a float32, in which 10 times 0.699999988 is 7.
        spread = product * float(2**29 + 1)
        product = spread - (spread - product)
    return symbolic.build("int", product)


def _interpolate(
    x: Tensor,
    size: Any,
    sizes: Any,
    factors: Tensor | None,
    *,
    interp_method: str,
    align_corners: bool,
    align_mode: int,
    data_format: str,
    scale: Any = (),
    in_float32: bool = False,
    shrinks_to_first: bool = False,
    antialias: bool = False,
    **fixed: int,
) -> Tensor:
    last, rank = data_format.endswith("C"), x.ndim - 2
    source = ops.move_axis(x, -1, 1) if last else x
    # The first version of these ops has one factor, which takes no part in the coordinates.
    first_version = isinstance(scale, float)
    scale = [scale] if first_version else list(scale)
    if factors is not None:
        scale = [ops.item(factor) for factor in ops.reshape(factors, (-1,))]
    elif not (scale and scale[0] > 0):
        scale = []
    scale = [] if integers(sizes) else scale * rank if len(scale) == 1 else scale[:rank]
    new = integers(sizes) or integers(size)
    new = new or [_scaled(n, factor, in_float32) for n, factor in zip(source.dims[2:], scale)]
    new = new or [fixed[name] for name in ("out_d", "out_h", "out_w")[-rank:]]
    mode = {"nearest": "nearest", "bicubic": "cubic"}.get(interp_method, "linear")
    coordinates = coordinates_of(interp_method, align_corners, align_mode)
    if shrinks_to_first and coordinates == "half_pixel":
        coordinates = "pytorch_half_pixel"
    source = source if mode == "nearest" else ops.as_float(source)
    # Whole factors are the ratios of the sizes, unless those are given too.
    whole = size is None and all(type(factor) is float and factor.is_integer() for factor in scale)
    scales = None if first_version or align_corners or whole else tuple(scale) or None
    if antialias:
        y = antialiased(source, tuple(new), scales, mode == "cubic", align_corners)
    elif scales and any(isinstance(factor, Sym) for factor in scales):
        y = gathered(source, tuple(new), scales, mode, coordinates)
    else:
        y = resize.resize(source, tuple(new), scales, mode, coordinates)
    y = ops.cast(y, x.dtype)
    return ops.move_axis(y, 1, -1) if last else y


def _grid_sample(x: Tensor, grid: Tensor, halves_away: bool = False, **attrs: Any) -> Tensor:
    return sample_grid(x, grid, rounding=round_away if halves_away else ops.round_even, **attrs)


add_rows(
    {
        f"{name}_interp={name}_interp_v2|{name}_interp(X OutSize SizeTensor* Scale;"
        " data_format=data_layout out_d out_h out_w scale:doubles/floats interp_method"
        " align_corners align_mode) -> Out": _interpolate
        for name in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    }
)

add_rows(
    {
        "interp_antialias=-(X OutSize SizeTensor* Scale; data_format out_d out_h out_w scale"
        " interp_method align_corners align_mode) -> Out": functools.partial(
            _interpolate, antialias=True
        ),
        "grid_sample=grid_sampler(X Grid; mode padding_mode align_corners) -> Output": _grid_sample,
        "affine_grid(Theta output_shape<OutputShape; align_corners) -> Output": (
            lambda theta, shape, align_corners=True: functional.affine_grid(
                theta, integers(shape), align_corners
            )
        ),
    }
)
