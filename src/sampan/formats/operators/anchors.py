"""The boxes that early detectors lay over each cell of a feature map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.formats.operators.table import add_rows
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor

Floats = Sequence[float]


def _cells(x: Tensor, step_x: Any, step_y: Any) -> Tensor:
    """Return the corner of each cell as [height, width, 1, (x, y, x, y)]."""
    height, width = x.dims[2:]
    columns = ops.cast(ops.iota(width), x.dtype) * step_x
    rows = ops.expand_dims(ops.cast(ops.iota(height), x.dtype) * step_y, 1)
    grids = [ops.broadcast_to(part, (height, width)) for part in (columns, rows)]
    return ops.expand_dims(ops.stack(grids * 2, -1), 2)


def _with_variances(boxes: Tensor, variances: Floats) -> tuple[Tensor, Tensor]:
    return boxes, ops.broadcast_to(ops.as_tensor(list(variances), boxes.dtype), boxes.dims)


def _anchors(
    x: Tensor,
    anchor_sizes: Floats,
    aspect_ratios: Floats,
    variances: Floats,
    stride: Floats,
    offset: float,
) -> tuple[Tensor, Tensor]:
    step, boxes = np.array(stride), []
    for ratio in aspect_ratios:
        width = math.floor(math.sqrt(step.prod() / ratio) + 0.5)
        base = np.array([width, math.floor(width * ratio + 0.5)])
        for size in anchor_sizes:
            centre, half = offset * (step - 1), (size / step * base - 1) / 2
            boxes.append([*(centre - half), *(centre + half)])
    return _with_variances(_cells(x, *stride) + ops.as_tensor(np.array(boxes), x.dtype), variances)


def _dense_priors(x: Tensor, image: Tensor, step_w: float, step_h: float, **a: Any) -> Any:
    height, width = image.dims[2:]
    if not (step_w and step_h):
        step_w, step_h = width / x.dims[3], height / x.dims[2]
    step, boxes = symbolic.build("int", (step_w + step_h) * 0.5), []
    for size, density in zip(a["fixed_sizes"], a["densities"], strict=True):
        shifts = [(step // density) * (i + 0.5) - step / 2 for i in range(density)]
        for root in map(math.sqrt, a["fixed_ratios"]):
            across, down = size * root / 2, size / root / 2
            boxes += [[u - across, v - down, u + across, v + down] for v in shifts for u in shifts]
    centre = ops.as_tensor([step_w * a["offset"], step_h * a["offset"]] * 2, x.dtype)
    found = _cells(x, step_w, step_h) + centre + ops.as_tensor(boxes, x.dtype)
    found = found / ops.as_tensor([width, height] * 2, x.dtype)
    found = ops.concat([ops.maximum(found[..., :2], 0), ops.minimum(found[..., 2:], 1)], -1)
    found = found.clip(0, 1) if a["clip"] else found
    return _with_variances(
        ops.reshape(found, (-1, 4)) if a["flatten_to_2d"] else found, a["variances"]
    )


add_rows(
    {
        "anchor_generator(Input; anchor_sizes aspect_ratios variances stride offset)"
        " -> Anchors Variances": _anchors,
        "density_prior_box(Input Image; variances clip flatten_to_2d step_w step_h offset"
        " fixed_sizes fixed_ratios densities) -> Boxes Variances": _dense_priors,
    }
)
