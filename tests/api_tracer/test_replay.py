"""Made-up inputs, refusals, and the verdicts on workers' replies."""

import numpy as np
import pytest

import sampan
from sampan.api_tracer import catalog, ranking
from sampan.api_tracer.inputs import NoInputsError, make_arguments
from sampan.api_tracer.parsing import parse_line
from sampan.api_tracer.reading import Line
from sampan.api_tracer.replay import Replayer, judge
from sampan.api_tracer.support import sampan_api
from sampan.api_tracer.worker import Runner, pack, unpack

MATRIX = 'Tensor([7, 3],"float32")'


def arguments(text, seed=0):
    call = parse_line(text)
    return make_arguments(call, sampan_api(call.api), seed, max_elements=1000)


@pytest.mark.parametrize(
    "text",
    [
        f"paddle.log({MATRIX})",
        f"paddle.Tensor.__pow__({MATRIX}, {MATRIX})",
        'paddle.Tensor.__floordiv__(Tensor([99],"int32"), Tensor([99],"int32"))',
        f'paddle.Tensor.__getitem__({MATRIX}, tuple(Ellipsis,Tensor([50],"int64"),))',
        f'paddle.Tensor.__setitem__({MATRIX}, tuple(None,0,Tensor([50],"int64"),), 1.5)',
        f'paddle.gather(index=Tensor([50],"int64"), x={MATRIX}, axis=1)',
        f'paddle.gather_nd({MATRIX}, Tensor([50, 2],"int64"))',
        f'paddle.reshape({MATRIX}, list[3,Tensor([],"int32"),])',
        f'paddle.expand({MATRIX}, Tensor([3],"int32"))',
        f'paddle.nn.functional.embedding(Tensor([50],"int64"), {MATRIX})',
        f'paddle.nn.functional.cross_entropy({MATRIX}, Tensor([7],"int64"))',
        'paddle.cast(Tensor([5],"bfloat16"), type(numpy.float64))',
        'paddle.to_tensor(ndarray([5],"uint8"), Dtype(float16))',
    ],
)
def test_inputs_suit_the_api(text):
    args, kwargs = arguments(text)
    request = {"api": parse_line(text).api, "args": args, "kwargs": kwargs}
    (result,) = Runner(sampan, request | {"seed": 0, "max_elements": 1000}).eager()["values"]
    assert np.isfinite(unpack(result)).all()


def test_inputs_follow_the_seed():
    text = f"paddle.tanh({MATRIX})"
    assert arguments(text) == arguments(text) != arguments(text, seed=1)


@pytest.mark.parametrize(
    "text, reason",
    [
        ('paddle.tanh(Tensor([99999999999, 99999999999],"float32"))', "limit of 1,000 elements"),
        ("paddle.ones(list[100,100,])", "limit of 1,000 elements"),
        (f"paddle.cast({MATRIX}, type(os.system))", "not a numeric type"),
        ('paddle.to_tensor(ndarray([2],"object"))', "dtype object"),
    ],
)
def test_inputs_are_not_made_past_the_limits(text, reason):
    with pytest.raises(NoInputsError, match=reason):
        arguments(text)


@pytest.mark.parametrize(
    "api",
    [
        *"paddle.save paddle.load paddle.jit.save paddle.install paddle.set_default_dtype".split(),
        *"os.system paddle.os.system paddle.vision.ops.read_file paddle.Tensor.__init__".split(),
        *"paddle.Tensor.__setattr__ paddle.add.__call__ paddle.compat.alias.install".split(),
    ],
)
def test_only_tensor_apis_are_named(api):
    assert not catalog.names_tensor_api(api)


def test_a_function_that_a_module_merely_imported_is_no_tensor_api():
    assert catalog.is_tensor_api("paddle.linalg.norm", sampan.tanh)
    assert not catalog.is_tensor_api("paddle.linalg.norm", open)
    assert not catalog.is_tensor_api("paddle.linalg.norm", sampan.install)


def reply(values, dtype="float32", **more):
    return {"values": [pack(np.array(values, dtype), "tensor", dtype)], **more}


ERROR = {"error": "ValueError: no"}
GOOD = {"eager": reply([1, np.nan]), "gradients": reply([2, 3]), "timing": {"seconds": 1.0}}


@pytest.mark.parametrize(
    "ours, theirs, status, words",
    [
        ({"compiled": reply([1, np.nan], graph_ran=True)}, {}, "passed", "compiled"),
        ({"compiled": reply([1, np.nan], graph_ran=False)}, {}, "passed", "no graph ran"),
        ({"compiled": reply([1, 0], graph_ran=True)}, {}, "mismatch", "compiled against eager"),
        ({"compiled": ERROR}, {}, "failed", "compiled: ValueError"),
        ({"eager": reply([1.01, np.nan])}, {}, "mismatch", "at [0] (1 of 2"),
        ({"eager": reply([1, np.nan], "float64")}, {}, "mismatch", "float64 tensor"),
        ({"eager": reply([[1, np.nan]])}, {}, "mismatch", "shape [1, 2]"),
        ({"eager": reply([5, 5])}, {"timing": {"varies": True}}, "passed", "shapes"),
        ({"gradients": reply([3, 2])}, {}, "mismatch", "gradients"),
        ({"gradients": {"values": [None]}}, {}, "mismatch", "gradients"),
        ({"gradients": {"values": [None]}}, {"gradients": reply([0, 0])}, "passed", "gradients"),
        ({"gradients": ERROR}, {}, "failed", "gradients"),
        ({"eager": ERROR}, {}, "failed", "ValueError"),
        ({"eager": ERROR}, {"eager": ERROR}, "skipped", "too"),
        ({}, {"eager": ERROR}, "skipped", "Paddle rejects"),
    ],
)
def test_verdicts(ours, theirs, status, words):
    outcome = judge(parse_line(f"paddle.tanh({MATRIX})"), GOOD | ours, GOOD | theirs)
    assert outcome.status == status
    assert words in outcome.reason or words in outcome.checked


def test_calls_run_compiled():
    texts = [
        f"paddle.concat(list[{MATRIX},{MATRIX},], axis=1)",
        f"paddle.Tensor.__getitem__({MATRIX}, tuple(list[1,0,],None,))",
        f"paddle.Tensor.__setitem__({MATRIX}, 0, 1.5)",
        f"paddle.Tensor.__getitem__({MATRIX}, tuple(slice(1,None,2),None,))",
    ]
    with Replayer(against=None, seed=0, max_elements=99, timeout=120, compiled=True) as replayer:
        outcomes = [replayer.replay(Line(1, text, parse_line(text))) for text in texts]
    assert [(one.reason, one.checked) for one in outcomes[:3]] == [("", ("eager", "compiled"))] * 3
    # A view of an argument is no work for an engine, and replay does not claim that it was.
    assert (outcomes[3].reason, outcomes[3].checked) == ("not compiled: no graph ran", ("eager",))


def test_a_ranking_is_bounded_and_keeps_what_is_common():
    counts = ranking.Ranking()
    for key in range(3 * ranking.MAX_DISTINCT):
        counts.add(key if key % 10 else "common")
    assert len(counts.counts) <= ranking.MAX_DISTINCT and not counts.is_exact
    assert counts.counts.most_common(1) == [("common", counts.total // 10)]
