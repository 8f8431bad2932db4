"""Geometry of boxes, whose corners (x1, y1, x2, y2) lie along the last axis."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of


def expect_boxes(boxes: Tensor, ndim: int = 2) -> None:
    """Refuse anything but rows of four coordinates."""
    if boxes.ndim != ndim or symbolic.differ(boxes.dims[-1], 4):
        expected = f"boxes of {ndim} axes, the last of size 4"
        raise invalid(
            ValueError, f"expected {expected}, but got the shape {show_shape(boxes.dims)}"
        )


def extent(boxes: Tensor, inclusive: bool = False) -> Tensor:
    """Return (width, height). An `inclusive` box contains the pixel at its far corner."""
    return boxes[..., 2:] - boxes[..., :2] + int(inclusive)


def area(sides: Tensor) -> Tensor:
    """Return width times height, or 0 if either is negative."""
    sides = ops.maximum(sides, 0)
    return sides[..., 0] * sides[..., 1]


def around(centre: Tensor, sides: Tensor, inclusive: bool = False) -> Tensor:
    """Return the corners of boxes, given their centres and extents."""
    return ops.concat([centre - sides / 2, centre + sides / 2 - int(inclusive)], -1)


def overlaps(first: Tensor, second: Tensor, inclusive: bool = False) -> Tensor:
    """Return the IoU of each pair: [..., M, 4] and [..., N, 4] give [..., M, N]."""
    a, b = ops.expand_dims(first, -2), ops.expand_dims(second, -3)
    sides = ops.minimum(a[..., 2:], b[..., 2:]) - ops.maximum(a[..., :2], b[..., :2])
    shared = area(ops.where(sides < 0, 0, sides + int(inclusive)))
    union = area(extent(a, inclusive)) + area(extent(b, inclusive)) - shared
    return ops.where(union > 0, shared / union, 0)


def cells(height: int, width: int, dtype: dtypes.DType) -> Tensor:
    """Return [height, width, 2], holding the (x, y) of each cell of a grid."""
    along = [ops.iota(width), ops.expand_dims(ops.iota(height), 1)]
    return ops.cast(
        ops.stack([ops.broadcast_to(part, (height, width)) for part in along], -1), dtype
    )


def box_coder(
    prior_box: Tensor,
    prior_box_var: Any,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode boxes [N, 4] as offsets [N, M, 4] from M priors, or decode such offsets.

    When decoding with `axis=1`, the priors go with the first axis of the offsets.
    """
    one_of(code_type, ("encode_center_size", "decode_center_size"), "code_type")
    one_of(axis, (0, 1), "axis")
    encodes, inclusive = code_type == "encode_center_size", not box_normalized
    expect_boxes(prior_box)
    expect_boxes(target_box, 2 if encodes else 3)
    variance = ops.as_tensor(1 if prior_box_var is None else prior_box_var, target_box.dtype)
    if axis and not encodes:
        prior_box, variance = (
            prior_box[:, None],
            variance[:, None] if variance.ndim == 2 else variance,
        )
    sides = extent(prior_box, inclusive)
    centre = prior_box[..., :2] + sides / 2
    if encodes:
        target = target_box[:, None]
        shift = ((target[..., :2] + target[..., 2:]) / 2 - centre) / sides
        return ops.concat([shift, ops.log(abs(extent(target, inclusive) / sides))], -1) / variance
    codes = target_box * variance
    return around(centre + codes[..., :2] * sides, ops.exp(codes[..., 2:]) * sides, inclusive)


def _floats(values: Any) -> list[float]:
    return list(values) if isinstance(values, (list, tuple)) else [] if values is None else [values]


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Any,
    max_sizes: Any = None,
    aspect_ratios: Any = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return SSD's default boxes [H, W, count, 4] in fractions of the image, and variances."""
    smallest, largest = _floats(min_sizes), [size for size in _floats(max_sizes) if size > 0]
    if largest and len(largest) != len(smallest):
        raise invalid(ValueError, f"got {len(largest)} max_sizes for {len(smallest)} min_sizes")
    ratios = [1.0]
    for ratio in _floats(aspect_ratios):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    shapes = []
    for index, size in enumerate(smallest):
        own = [[size * math.sqrt(ratio), size / math.sqrt(ratio)] for ratio in ratios]
        if largest:
            own.insert(
                1 if min_max_aspect_ratios_order else len(own),
                [math.sqrt(size * largest[index])] * 2,
            )
        shapes += own
    dtype, (height, width) = input.dtype, input.dims[2:]
    whole = ops.as_tensor([image.dims[3], image.dims[2]], dtype)
    step = (
        ops.as_tensor(steps, dtype) if all(steps) else whole / ops.as_tensor([width, height], dtype)
    )
    centres = (cells(height, width, dtype)[:, :, None] + offset) * step
    boxes = around(centres / whole, ops.as_tensor(shapes, dtype) / whole)
    return ops.clip(boxes, 0, 1) if clip else boxes, ops.broadcast_to(
        ops.as_tensor(variance, dtype), boxes.dims
    )
