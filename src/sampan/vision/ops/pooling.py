"""Pooling regions of interest from feature maps [N, C, H, W] into a fixed number of bins."""

from typing import Any

from sampan import nn
from sampan.nn.functional.arguments import expect_axes, per_axis
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.ops.regions import REGION_ARGMAX, REGION_MEAN
from sampan.runtime.tensor import Tensor
from sampan.vision.ops.boxes import expect_boxes


def image_of_each(boxes: Tensor, counts: Tensor) -> Tensor:
    """Return the image that each box belongs to, given how many boxes each image has."""
    expect_boxes(boxes)
    counts = ops.as_tensor(counts, dtypes.int64)
    mismatch = invalid(ValueError, "the counts of boxes must add up to the number of boxes")
    symbolic.require(ops.item(ops.reduce_sum(counts)) == boxes.dims[0], mismatch)
    passed = ops.expand_dims(ops.iota(boxes.dims[0]), 1) >= ops.cumsum(counts, 0)
    return ops.reduce_sum(ops.cast(passed, dtypes.int64), 1)


def _prepared(
    x: Tensor, boxes: Tensor, counts: Tensor, output_size: Any
) -> tuple[Tensor, Tensor, Any]:
    expect_axes(x, 4)
    counts = ops.as_tensor(counts)
    if counts.ndim != 1 or symbolic.differ(counts.dims[0], x.dims[0]):
        raise invalid(ValueError, "boxes_num must have one count for each image")
    boxes = ops.cast(boxes.detach(), dtypes.promote(x.dtype, dtypes.float32))
    return boxes, image_of_each(boxes, counts), per_axis(output_size, 2, "output_size")


def _at_least(start: Tensor, stop: Tensor, side: float) -> Tensor:
    return ops.concat([start, ops.maximum(stop, start + side)], 1)


def _rounded(x: Tensor) -> Tensor:
    return ops.sign(x) * ops.floor(abs(x) + 0.5)


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Average bilinear samples in each bin of each box, giving [boxes, C, *output_size]."""
    boxes, images, bins = _prepared(x, boxes, boxes_num, output_size)
    boxes = boxes * spatial_scale
    boxes = boxes - 0.5 if aligned else _at_least(boxes[:, :2], boxes[:, 2:], 1)
    return apply(REGION_MEAN, x, boxes, images, bins=bins, samples=max(sampling_ratio, 0))


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Take the maximum of each bin of each box, giving [boxes, C, *output_size]."""
    return maxima_with_places(x, boxes, boxes_num, output_size, spatial_scale)[0]


def maxima_with_places(
    x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Any, spatial_scale: float
) -> tuple[Tensor, Tensor]:
    """Return what `roi_pool` does, and where in its channel each maximum lies, or else -1."""
    boxes, images, bins = _prepared(x, boxes, boxes_num, output_size)
    boxes = _rounded(boxes * spatial_scale)
    best = apply(REGION_ARGMAX, x, _at_least(boxes[:, :2], boxes[:, 2:] + 1, 1), images, bins=bins)
    places = [images[:, None, None, None], ops.iota(x.dims[1])[:, None, None], best]
    return ops.where(best < 0, 0, ops.gather(x.flatten(2), places)), best


def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Average each bin from channels of its own, giving [boxes, C / bins, *output_size]."""
    boxes, images, bins = _prepared(x, boxes, boxes_num, output_size)
    count = bins[0] * bins[1]
    if x.dims[1] % count:
        raise invalid(ValueError, f"{x.dims[1]} channels cannot be shared among {count} bins")
    boxes = _rounded(boxes)
    boxes = _at_least(boxes[:, :2] * spatial_scale, (boxes[:, 2:] + 1) * spatial_scale, 0.1)
    means, kept = (
        apply(REGION_MEAN, x, boxes, images, bins=bins, samples=None),
        (boxes.dims[0], x.dims[1] // count),
    )
    own = ops.gather(ops.reshape(means, (*kept, count, count)), [ops.iota(count)] * 2, 2)
    return ops.reshape(own, (*kept, *bins))


class _RegionLayer(nn.Layer):
    def __init__(self, output_size: Any, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RegionLayer):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, -1, aligned)


class RoIPool(_RegionLayer):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_RegionLayer):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
