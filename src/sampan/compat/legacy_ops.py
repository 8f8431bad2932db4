"""The native ops that detection and segmentation code calls through `paddle._legacy_C_ops`.

Each takes its tensors, and then the names and values of its attributes in turn.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan import tensor, vision
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor
from sampan.vision.ops import selection


def _paired(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any) -> Any:
        start = next((i for i, arg in enumerate(args) if isinstance(arg, str)), len(args))
        return function(
            *args[:start], **dict(zip(args[start::2], args[start + 1 :: 2], strict=True))
        )

    return call


@_paired
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the sorted values and their positions."""
    order = tensor.argsort(x, axis, descending, stable)
    return tensor.take_along_axis(x, order, axis), order


multiclass_nms3 = _paired(selection.multiclass_nms3)


@_paired
def anchor_generator(
    input: Tensor,
    *,
    anchor_sizes: Sequence[float],
    aspect_ratios: Sequence[float],
    variances: Sequence[float],
    stride: Sequence[float],
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Return the anchors of each cell of a feature map, [H, W, anchors, 4], and their variances."""
    corners = []
    for ratio in aspect_ratios:
        width = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        cell = width / stride[0], math.floor(width * ratio + 0.5) / stride[1]
        corners += [
            [sign * (size * side - 1) / 2 for sign in (-1, 1) for side in cell]
            for size in anchor_sizes
        ]
    xs, ys = (
        ops.iota(count).astype(input.dtype) * step + offset * (step - 1)
        for count, step in zip(input.dims[:1:-1], stride)
    )
    centres = tensor.stack(tensor.meshgrid(ys, xs)[::-1] * 2, -1)
    anchors = centres[:, :, None] + ops.as_tensor(corners, input.dtype)
    return anchors, ops.broadcast_to(ops.as_tensor(variances, input.dtype), anchors.dims)


@_paired
def matrix_nms(bboxes: Tensor, scores: Tensor, **settings: Any) -> Any:
    """`vision.ops.matrix_nms`, with the positions before the counts."""
    rows, counts, index = vision.ops.matrix_nms(bboxes, scores, return_index=True, **settings)
    return rows, index, counts


@_paired
def prior_box(
    input: Tensor,
    image: Tensor,
    *,
    variances: Sequence[float],
    step_w: float = 0.0,
    step_h: float = 0.0,
    **settings: Any,
) -> Any:
    """`vision.ops.prior_box`."""
    return vision.ops.prior_box(
        input, image, variance=variances, steps=[step_w, step_h], **settings
    )


@_paired
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | None,
    target_box: Tensor,
    *,
    variance: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    **settings: Any,
) -> Any:
    """`vision.ops.box_coder`."""
    spread = list(variance) if prior_box_var is None else prior_box_var
    return vision.ops.box_coder(prior_box, spread, target_box, **settings)


@_paired
def distribute_fpn_proposals(
    fpn_rois: Tensor, rois_num: Tensor, *result_counts: int, **settings: Any
) -> Any:
    """`vision.ops.distribute_fpn_proposals`. The levels imply `result_counts`."""
    return vision.ops.distribute_fpn_proposals(fpn_rois, rois_num=rois_num, **settings)


@_paired
def generate_proposals_v2(
    *tensors: Any, pre_nms_topN: int, post_nms_topN: int, **settings: Any
) -> Any:
    """`vision.ops.generate_proposals`."""
    settings = {"pixel_offset": True, **settings, "return_rois_num": True}
    settings |= {"pre_nms_top_n": pre_nms_topN, "post_nms_top_n": post_nms_topN}
    return vision.ops.generate_proposals(*tensors, **settings)
