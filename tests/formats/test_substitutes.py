"""Ops that a format lacks are written in others, which must hold at the corners too."""

import numpy as np
import pytest

import sampan
from sampan.formats.trials import onnx_runner
from sampan.nn import functional
from sampan.pir_utils import DygraphOldIrGuard, DygraphPirGuard
from sampan.static import InputSpec
from sampan.vision import ops as vision
from sampan.vision.ops.selection import multiclass_nms3
from saved_models import call

nan, inf = np.nan, np.inf
GUARDS = {"pir": DygraphPirGuard, "legacy": DygraphOldIrGuard}
PADDLE, ONNX, ALL = [*GUARDS], ["onnx"], [*GUARDS, "onnx"]
_rng = np.random.default_rng(0)


def noise(*shape):
    return _rng.standard_normal(shape, "float32")


def boxes(*shape, side=8):
    start = _rng.uniform(-1, side, (*shape, 2))
    return np.concatenate([start, start + _rng.uniform(-0.5, side, (*shape, 2))], -1).astype("f4")


def corners(dtype):
    info = np.finfo(dtype)
    sizes = [0, 1, 0.1, 3, inf, info.max, info.tiny, info.tiny / 4, info.smallest_subnormal]
    return np.array([sizes, np.negative(sizes)], dtype).T.copy()


def views(*names):
    return lambda x: [x.view(name) for name in names]


def regions(x, rois, counts):
    return [
        vision.roi_pool(x, rois, counts, (2, 3), 0.7),
        vision.psroi_pool(x, rois, counts, 2, 0.7),
    ]


def detections(**settings):
    limits = {"score_threshold": 0.0, "nms_top_k": 9, "keep_top_k": 12, "nms_threshold": 0.2}
    return lambda boxes, scores, counts=None: multiclass_nms3(
        boxes, scores, counts, **limits | settings
    )


def proposals(scores, deltas, sizes, anchors):
    spread = sampan.ones_like(anchors)
    return vision.generate_proposals(
        scores, deltas, sizes, anchors, spread, 40, 30, 0.8, 0.1, 0.9, return_rois_num=True
    )


def slopes(x, weight):
    x, weight = x * 1, weight * 1
    x.stop_gradient = weight.stop_gradient = False
    y = functional.max_pool2d(
        functional.conv2d(x, weight, None, (1, 2), 1, 1, 2), 2, ceil_mode=True
    )
    y = functional.interpolate(y, scale_factor=2, mode="bilinear")
    y = functional.avg_pool2d(y, 3, 2, 1, ceil_mode=True, exclusive=True)
    return sampan.grad((y * y).sum(), [x, weight])


def algebra(a, b):
    square = a @ a.mT + sampan.eye(4)
    found = [sampan.linalg.solve(a, b), sampan.linalg.det(a), sampan.linalg.slogdet(a)]
    return [*found, sampan.linalg.cholesky(square), sampan.linalg.det(a * 0)]


COUNTS, ROWS = np.int32([7, 0, 13]), np.float32([[1, nan, 3, 0, 2], [-inf, -inf, 0, inf, inf]])
# The function, its inputs, and the formats. The first axis of each input is left open.
CASES = {
    "float32 bits": (views("int32", "uint8", "int64"), [corners("float32")], ALL),
    "float64 bits": (views("int64", "int16"), [corners("float64")], ALL),
    "from bytes": (
        views("float32", "float64", "int64", "int16", "int8"),
        [np.vstack([corners("f8").view("u1"), np.full([1, 16], 255, "u1")])],
        ALL,
    ),
    "complex bits": (lambda x: [x.view("complex64").view("int32")], [noise(2, 4)], PADDLE),
    "masks": (
        lambda x: [
            *functional.max_pool2d(x, 3, 2, 1, return_mask=True, ceil_mode=True),
            *functional.max_pool1d(x[:, :, 0], 2, return_mask=True, ceil_mode=True),
        ],
        [noise(2, 2, 6, 7)],
        PADDLE,
    ),
    "regions": (regions, [noise(3, 8, 6, 7), boxes(20, side=12), COUNTS], PADDLE),
    "proposals": (
        proposals,
        [noise(2, 3, 4, 4), noise(2, 12, 4, 4) / 9, np.full([2, 2], 9, "f4"), boxes(4, 4, 3)],
        ALL,
    ),
    "slopes": (slopes, [noise(2, 4, 7, 9), noise(6, 2, 3, 2)], PADDLE),
    "aligned": (
        lambda *given: [vision.roi_align(*given, 2, 0.7, n, n < 2) for n in (-1, 1, 2)],
        [noise(3, 2, 6, 7), boxes(20), COUNTS],
        ONNX,
    ),
    "nms": (
        lambda boxes, scores, kinds: [
            vision.nms(boxes, 0.1),
            vision.nms(boxes, 0.1, scores, kinds, [0, 1000, 2000]),
            vision.nms(boxes[scores > 9]),
            vision.nms(boxes.astype("float64"), 0.1),
        ],
        [boxes(40), noise(40), _rng.integers(0, 3, 40) * 1000],
        ONNX,
    ),
    "shared boxes": (detections(), [boxes(2, 30), noise(2, 4, 30)], ONNX),
    "no boxes": (detections(score_threshold=9.0), [boxes(2, 5), noise(2, 4, 5)], ONNX),
    "own boxes": (
        detections(normalized=False, nms_eta=0.8, nms_threshold=0.7, background_label=-1),
        [boxes(20, 3, side=3), noise(20, 3), COUNTS],
        ONNX,
    ),
    "scans": (
        lambda x: [
            function(x, axis)
            for axis in (0, 1)
            for function in (sampan.cumprod, sampan.logcumsumexp, lambda *a: sampan.cummax(*a)[0])
        ],
        [np.vstack([ROWS, noise(3, 5)])],
        ONNX,
    ),
    "search": (
        lambda rows, x: [
            sampan.searchsorted(some, x, right=right)
            for some in (rows, rows[0], rows[0, :1])
            for right in (False, True)
        ],
        [np.sort(ROWS), ROWS],
        ONNX,
    ),
    "signs": (lambda x: [1 / sampan.copysign(x[:, :1], x)], [corners("float32")[:5]], ALL),
    "algebra": (algebra, [noise(2, 4, 4) * (1 - np.eye(4, dtype="f4")), noise(2, 4, 3)], ONNX),
}


def written(function, arrays, format, prefix):
    specs = [InputSpec([None, *x.shape[1:]], x.dtype.name) for x in arrays]
    if format == "onnx":
        sampan.onnx.export(function, prefix, specs)
        return onnx_runner(prefix.with_suffix(".onnx"))
    with GUARDS[format]():
        sampan.jit.save(function, prefix, specs)
    return lambda arrays: call(sampan.jit.load(prefix), arrays)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        pytest.param(name, format, marks=[pytest.mark.slow] * (format == "legacy"))
        for name, (*_, formats) in CASES.items()
        for format in formats
    ],
)
def test_a_file_computes_what_eager_code_does(name, format, prefix):
    function, arrays, _ = CASES[name]
    expected = function(*map(sampan.to_tensor, arrays))
    for got, y in zip(written(function, arrays, format, prefix)(arrays), expected, strict=True):
        if y.dtype.is_inexact and name != "from bytes":
            np.testing.assert_allclose(got, y.numpy(), 1e-4, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(got, y.numpy(), strict=True)


def test_the_bits_of_a_nan_are_not_made_up(prefix):
    run = written(views("int32"), [ROWS], "pir", prefix)
    with pytest.raises(ValueError, match="cannot view a NaN"):
        run([ROWS])


def test_a_file_holds_no_nan_since_paddle_cannot_load_one(prefix):
    def function(x):
        filled = sampan.where(x > 0, x, nan) + sampan.full([2, 5], nan)
        return [filled, x * sampan.to_tensor(ROWS), functional.pad(x[None], [1, 0], value=nan)]

    got = written(function, [ROWS], "pir", prefix)([ROWS])
    np.testing.assert_equal(got, [y.numpy() for y in function(sampan.to_tensor(ROWS))])
    assert "NaN" not in prefix.with_suffix(".json").read_text()


def test_a_singular_matrix_fails_the_run(prefix):
    run = written(sampan.inverse, [noise(1, 2, 2)], "onnx", prefix)
    with pytest.raises(Exception, match="check"):
        run([np.ones([1, 2, 2], "float32")])
