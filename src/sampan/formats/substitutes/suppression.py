"""Substitutes for non-maximum suppression."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir.control import loop
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.ops.regions import SURVIVORS
from sampan.runtime.tensor import Tensor


def one_by_one(
    boxes: Tensor, classes: Tensor, threshold: float, decay: float, margin: int = 0
) -> Tensor:
    """Spell out the kernel of `survivors`, in one turn for each box that survives."""
    count, places = boxes.dims[0], ops.iota(boxes.dims[0])
    boxes = ops.cast(boxes, dtypes.promote(boxes.dtype, dtypes.float32))
    sides = boxes[:, 2:] - boxes[:, :2] + margin
    areas = sides[:, 0] * sides[:, 1]

    def turn(at: Tensor, limit: Tensor, worst: Tensor, kept: Tensor) -> list[Tensor]:
        box = boxes[at]
        sides = ops.minimum(boxes[:, 2:], box[2:]) - ops.maximum(boxes[:, :2], box[:2])
        sides = ops.where(sides < 0, 0, sides + margin)
        shared = ops.where(classes == classes[at], sides[:, 0] * sides[:, 1], 0)
        overlap = ops.cast(shared / (areas[at] + areas - shared), dtypes.float64)
        worst = ops.where(overlap > worst, overlap, worst)
        limit = ops.where(limit > 0.5, limit * decay, limit)
        following = ops.reduce_min(ops.where((places > at) & (worst <= limit), places, count))
        return [following < count, following, limit, worst, kept | (places == at)]

    first, limit = ops.scalar(0, dtypes.int64), ops.scalar(threshold, dtypes.float64)
    state = [first, limit, ops.full((count,), 0, dtypes.float64), places < 0]
    return ops.with_shape(loop((first < count) & (limit >= 0), state, turn)[3], (count,))


def _survivors(boxes: Tensor, classes: Tensor, threshold: float, decay: float) -> Tensor | None:
    """Keep the cases for which ONNX has an op."""
    if boxes.dtype is dtypes.float32 and decay == 1 and 0 <= threshold <= 1:
        return None
    return one_by_one(boxes, classes, threshold, decay)


def _best(scores: Tensor, count: int) -> Tensor:
    order = ops.argsort(scores, 0, descending=True)
    return order if count < 0 else order[:count]


def _in_order(places: Tensor) -> Tensor:
    return places[ops.argsort(places, 0)]


def _joined(part: Callable[[Tensor], list[Tensor]], count: Any, *kinds: Any) -> list[Tensor]:
    """Join the vectors of these dtypes that `part` gives for each number below `count`."""

    def turn(number: Tensor, *joined: Tensor) -> list[Tensor]:
        return [number + 1 < count, number + 1, *map(ops.concat, zip(joined, part(number)))]

    first = ops.scalar(0, dtypes.int64)
    return loop(first < count, [first, *(ops.full((0,), 0, kind) for kind in kinds)], turn)[1:]


def _multiclass_nms(boxes: Tensor, scores: Tensor, sizes: Tensor, **settings: Any) -> list[Tensor]:
    classes, sizes = scores.dims[1], ops.cast(sizes, dtypes.int64)
    starts, decay = ops.cumsum(sizes, 0) - sizes, min(settings["nms_eta"], 1)

    def of_image(image: Tensor) -> list[Tensor]:
        start = ops.item(starts[image])
        own = scores[start : start + ops.item(sizes[image])]

        def of_class(label: Tensor) -> list[Tensor]:
            column = ops.gather(own, [label], 1)
            passed = (column > settings["score_threshold"]) & (
                label != settings["background_label"]
            )
            rows = ops.nonzero(passed)[:, 0]
            rows = rows[_best(column[rows], settings["nms_top_k"])] + start
            given = ops.gather(boxes, [rows, label % boxes.dims[1]]), ops.zeros_like(rows)
            if settings["normalized"]:
                kept = apply(SURVIVORS, *given, threshold=settings["nms_threshold"], decay=decay)
            else:
                kept = one_by_one(*given, settings["nms_threshold"], decay, 1)
            return [
                (rows[kept] if settings["by_score"] else _in_order(rows[kept])) * classes + label
            ]

        (flat,) = _joined(of_class, classes, dtypes.int64)
        flat = flat[_in_order(_best(scores.flatten()[flat], settings["keep_top_k"]))]
        return [flat, ops.as_tensor(flat.dims, dtypes.int32)]

    picks, counts = _joined(of_image, sizes.dims[0], dtypes.int64, dtypes.int32)
    return [picks, ops.with_shape(counts, sizes.dims)]


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "survivors": _survivors,
    "multiclass_nms": _multiclass_nms,
}
