"""Ops that read an image at other positions: resizing and grids."""

import functools
from typing import Any

import numpy as np

from sampan.formats.operators.table import add_rows, integers
from sampan.nn import functional
from sampan.runtime import ops, symbolic
from sampan.runtime.ops import resize
from sampan.runtime.tensor import Tensor


def _interpolate(
    mode: str,
    x: Tensor,
    size: Any,
    sizes: Any,
    factors: Tensor | None,
    scale: Any = (),
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
    interp_method: str = "",
    **fixed: int,
) -> Tensor:
    last, new = data_format.endswith("C"), integers(sizes) or integers(size)
    x = ops.move_axis(x, -1, 1) if last else x
    # The first version of these ops has one factor, which takes no part in the coordinates.
    first_version = isinstance(scale, float)
    # A factor of 0.7 is stored as 0.699999988, which would make 10 pixels 6.
    scale = [float(str(np.float32(factor))) for factor in ([scale] if first_version else scale)]
    scale = scale if factors is None else [ops.item(f) for f in ops.reshape(factors, (-1,))]
    if not new and any(isinstance(factor, symbolic.Sym) for factor in scale):
        new = [symbolic.build("int", a * b) for a, b in zip(x.dims[2:], scale * x.ndim)]
    if not new and not (scale and scale[0] > 0):
        new = [fixed[name] for name in ("out_d", "out_h", "out_w")[2 - x.ndim :]]
    target = {"size": new} if new else {"scale_factor": scale}
    corners = align_corners and mode != "nearest"
    y = functional.interpolate(
        x,
        mode=mode,
        align_corners=corners,
        align_mode=align_mode,
        recompute_scale_factor=first_version,
        **target,
    )
    if align_corners and not corners:
        y = resize.resize(x, y.dims[2:], None, "nearest", "align_corners")
    return ops.move_axis(y, 1, -1) if last else y


add_rows(
    {
        f"{name}_interp={name}_interp_v2|{name}_interp(X OutSize SizeTensor* Scale;"
        " data_format=data_layout out_d out_h out_w scale:doubles/floats interp_method"
        " align_corners align_mode) -> Out": functools.partial(_interpolate, name)
        for name in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    }
)

add_rows(
    {
        "grid_sample=grid_sampler(X Grid; mode padding_mode align_corners) -> Output": (
            functional.grid_sample
        ),
        "affine_grid(Theta output_shape<OutputShape; align_corners) -> Output": (
            lambda theta, shape, align_corners=True: functional.affine_grid(
                theta, integers(shape), align_corners
            )
        ),
    }
)
