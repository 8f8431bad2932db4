"""The ops of object detection."""

from collections.abc import Callable
from typing import Any

from sampan.formats.operators.table import add_rows, late
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.tensor import Tensor

Results = tuple[Any, ...]


def _vision(name: str) -> Any:
    return late(f"vision.ops.{name}")


def _counts(boxes: Tensor, counts: Tensor | None) -> Tensor:
    """Without counts, all boxes belong to one image."""
    return ops.as_tensor(boxes.dims[:1], dtypes.int32) if counts is None else counts


def _multiclass_nms(boxes: Tensor, scores: Tensor, counts: Tensor | None, **attrs: Any) -> Any:
    return _vision("selection.multiclass_nms3")(boxes, scores, _counts(boxes, counts), **attrs)


def _first_multiclass_nms(boxes: Tensor, scores: Tensor, **attrs: Any) -> Tensor:
    """The first version of the op gives [[-1]] where it finds nothing."""
    rows = _multiclass_nms(boxes, scores, None, **attrs)[0]
    count, width = rows.dims
    shape = symbolic.maximum(count, 1), symbolic.select(count > 0, width, 1)
    return ops.reshape(ops.pad(rows.flatten(), [(0, 1)], -1)[: shape[0] * shape[1]], shape)


def _matrix_nms(boxes: Tensor, scores: Tensor, **attrs: Any) -> Results:
    rows, counts, index = _vision("matrix_nms")(boxes, scores, return_index=True, **attrs)
    return rows, index, counts


def _proposals(*inputs: Tensor, pre_nms_top_n: int, post_nms_top_n: int, **attrs: Any) -> Any:
    limits = pre_nms_top_n, post_nms_top_n
    return _vision("generate_proposals")(*inputs, *limits, return_rois_num=True, **attrs)


def _distribute(boxes: Tensor, counts: Tensor | None, **attrs: Any) -> Results:
    given = _counts(boxes, counts)
    levels, restore, sizes = _vision("distribute_fpn_proposals")(boxes, rois_num=given, **attrs)
    return levels, sizes, restore


def _region_op(name: str) -> Callable[..., Tensor]:
    def pool(x: Tensor, boxes: Tensor, counts: Any, starts: Any = None, **attrs: Any) -> Any:
        counts = counts if starts is None else ops.cast(starts[1:] - starts[:-1], dtypes.int32)
        size = attrs.pop("pooled_height"), attrs.pop("pooled_width")
        return _vision(name)(x, boxes, _counts(boxes, counts), size, **attrs)

    return pool


def _psroi_pool(*inputs: Any, output_channels: int = 0, **attrs: Any) -> Tensor:
    """The number of channels follows from the input."""
    return _region_op("psroi_pool")(*inputs, **attrs)


def _prior_box(x: Tensor, image: Tensor, step_w: float, step_h: float, **attrs: Any) -> Results:
    variance, attrs["max_sizes"] = attrs.pop("variances"), attrs.get("max_sizes") or None
    return tuple(_vision("prior_box")(x, image, variance=variance, steps=(step_w, step_h), **attrs))


def _box_coder(
    priors: Tensor, spread: Any, target: Tensor, variance: Any = (), **attrs: Any
) -> Any:
    return _vision("box_coder")(
        priors, (variance or None) if spread is None else spread, target, **attrs
    )


def _deformable(x: Tensor, offset: Tensor, weight: Tensor, mask: Any = None, **attrs: Any) -> Any:
    geometry = [attrs.pop(name) for name in ("strides", "paddings", "dilations")]
    return _vision("deform_conv2d")(x, offset, weight, None, *geometry, mask=mask, **attrs)


def _yolo_loss(x: Tensor, boxes: Tensor, labels: Tensor, scores: Any, **attrs: Any) -> Any:
    return _vision("yolo_loss")(x, boxes, labels, gt_score=scores, **attrs)


_REGIONS = "(X ROIs RoisNum RoisLod; pooled_height pooled_width spatial_scale"
_LIMITS = "score_threshold nms_top_k keep_top_k normalized background_label"
add_rows(
    {
        "multiclass_nms3=multiclass_nms3|multiclass_nms2(BBoxes Scores RoisNum;"
        f" {_LIMITS} nms_threshold nms_eta) -> Out Index NmsRoisNum": _multiclass_nms,
        f"multiclass_nms(BBoxes Scores; {_LIMITS} nms_threshold nms_eta) -> Out": (
            _first_multiclass_nms
        ),
        f"matrix_nms(BBoxes Scores; {_LIMITS} post_threshold use_gaussian gaussian_sigma)"
        " -> Out Index RoisNum": _matrix_nms,
        "nms(Boxes; threshold=iou_threshold) -> KeepBoxesIdxs": lambda boxes, threshold: _vision(
            "nms"
        )(boxes, threshold),
        "generate_proposals=generate_proposals_v2(Scores BboxDeltas ImShape Anchors Variances;"
        " pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN nms_thresh min_size eta"
        " pixel_offset) -> RpnRois RpnRoiProbs RpnRoisNum": _proposals,
        "distribute_fpn_proposals(FpnRois RoisNum; min_level max_level refer_level refer_scale"
        " pixel_offset) -> MultiFpnRois* MultiLevelRoIsNum* RestoreIndex": _distribute,
        f"roi_align{_REGIONS} sampling_ratio aligned) -> Out": _region_op("roi_align"),
        f"roi_pool{_REGIONS}) -> Out Argmax": _region_op("pooling.maxima_with_places"),
        f"psroi_pool{_REGIONS} output_channels) -> Out": _psroi_pool,
        "yolo_box(X ImgSize; anchors class_num conf_thresh downsample_ratio clip_bbox scale_x_y"
        " iou_aware iou_aware_factor) -> Boxes Scores": lambda *inputs, **attrs: tuple(
            _vision("yolo_box")(*inputs, **attrs)
        ),
        "yolo_loss=yolov3_loss(X GTBox GTLabel GTScore; anchors anchor_mask class_num ignore_thresh"
        " downsample_ratio use_label_smooth scale_x_y) -> Loss": _yolo_loss,
        "prior_box(Input Image; min_sizes max_sizes aspect_ratios variances flip clip step_w step_h"
        " offset min_max_aspect_ratios_order) -> Boxes Variances": _prior_box,
        "box_coder(PriorBox PriorBoxVar TargetBox; code_type box_normalized axis variance)"
        " -> OutputBox": _box_coder,
        "deformable_conv=deformable_conv|deformable_conv_v1(Input Offset Filter Mask; strides"
        " paddings dilations deformable_groups groups) -> Output": _deformable,
    }
)
