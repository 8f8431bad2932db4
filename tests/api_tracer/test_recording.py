"""`start_api_tracer`: what is written, and that nothing else changes."""

import inspect
import multiprocessing
import os
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import sampan as paddle
from sampan.api_tracer import start_api_tracer, stop_api_tracer
from sampan.api_tracer.catalog import recordable_names, resolve
from sampan.api_tracer.recording import trace_everything


@pytest.fixture
def start(tmp_path):
    def start(*apis, output="trace.txt"):
        (tmp_path / "apis.yaml").write_text("apis:\n" + "".join(f"- {api}\n" for api in apis))
        return start_api_tracer(tmp_path / "apis.yaml", tmp_path / output)

    yield start
    stop_api_tracer()


@pytest.fixture
def lines(tmp_path):
    return lambda output="trace.txt": (tmp_path / output).read_text().splitlines()


def test_functions_methods_and_operators_are_appended(start, lines, tmp_path):
    (tmp_path / "trace.txt").write_text("paddle.earlier()")
    x = paddle.ones([2, 3])
    names = ["paddle.concat", "paddle.Tensor.__add__", "paddle.Tensor.__getitem__", "paddle.concat"]
    with start(*names):
        result = paddle.concat([x, x + 1], axis=0)[..., 1]
    paddle.concat([x])
    assert result.tolist() == [1, 1, 2, 2]
    assert lines() == [
        "paddle.earlier()",
        'paddle.Tensor.__add__(Tensor([2, 3],"float32"), 1, )',
        'paddle.concat(list[Tensor([2, 3],"float32"),Tensor([2, 3],"float32"),], axis=0, )',
        'paddle.Tensor.__getitem__(Tensor([4, 3],"float32"), tuple(Ellipsis,1,), )',
    ]


def test_an_in_place_call_is_written_with_the_shape_it_was_given(start, lines):
    start("paddle.Tensor.reshape_")
    paddle.ones([6]).reshape_([2, 3])
    assert lines() == ['paddle.Tensor.reshape_(Tensor([6],"float32"), list[2,3,], )']


def test_failing_and_unwritable_calls_behave_as_ever(start, lines):
    x = paddle.ones([2])
    with pytest.raises(ValueError) as untraced:
        paddle.reshape(x, [3])
    start("paddle.reshape", "paddle.to_tensor")
    with pytest.raises(ValueError) as traced:
        paddle.reshape(x, [3])
    assert str(traced.value) == str(untraced.value)
    assert paddle.to_tensor([1], place=paddle.CPUPlace()).tolist() == [1]
    assert lines() == []


def test_layers_count_as_callers_and_gradient_rules_do_not(lines, tmp_path):
    x = paddle.ones([1, 2])
    with trace_everything(paddle, tmp_path / "trace.txt"):
        layer = paddle.nn.Linear(2, 3, weight_attr=paddle.ParamAttr())
        paddle.tanh(layer(x)).sum().backward()
    assert lines()[0] == "paddle.nn.Linear(2, 3, weight_attr=None, )"
    apis = [line.partition("(")[0] for line in lines()[1:]]
    assert apis == ["paddle.nn.functional.linear", "paddle.tanh", "paddle.Tensor.sum"]


def test_unknown_names_are_reported_and_the_rest_go_on(start, lines, capsys):
    tracer = start("paddle.absent", "os.system", "paddle.Tensor.shape", "12", "paddle.ones")
    paddle.ones([1])
    assert list(tracer.skipped) == ["paddle.absent", "os.system", "paddle.Tensor.shape", "12"]
    assert capsys.readouterr().err.count("is not traced") == 4
    assert lines() == ["paddle.ones(list[1,], )"]


@pytest.mark.parametrize("text", ["", "apis: paddle.ones", "apis: [", "- a", "apis: [{a: b}]"])
def test_a_bad_list_is_refused_before_anything_is_written(tmp_path, text):
    (tmp_path / "apis.yaml").write_text(text)
    with pytest.raises(ValueError, match="apis.yaml"):
        start_api_tracer(tmp_path / "apis.yaml", tmp_path / "trace.txt")
    assert not (tmp_path / "trace.txt").exists()


def test_a_list_saved_on_windows_reads_the_same(tmp_path, lines):
    (tmp_path / "apis.yaml").write_bytes(b"\xef\xbb\xbfapis:\r\n\r\n  - paddle.ones \r\n")
    with start_api_tracer(tmp_path / "apis.yaml", tmp_path / "trace.txt"):
        paddle.ones([1])
    assert len(lines()) == 1


def test_stopping_restores_everything(tmp_path):
    def snapshot():
        found = [resolve(paddle, name) for name in names]
        owners = [paddle.Tensor, *(one for one in found if isinstance(one, type))]
        return found, [dict(vars(owner)) for owner in owners]

    names = list(recordable_names(paddle))
    before = snapshot()
    with trace_everything(paddle, tmp_path / "trace.txt") as tracer:
        assert snapshot() != before and not tracer.skipped
    assert snapshot() == before


def test_overlapping_tracers_stop_in_any_order(start, lines):
    original = paddle.ones
    first, second = start("paddle.ones", output="a.txt"), start("paddle.ones", output="b.txt")
    kept = paddle.ones
    kept([1])
    first.stop()
    kept([2])
    second.stop()
    kept([3])
    assert (len(lines("a.txt")), len(lines("b.txt"))) == (1, 2)
    assert paddle.ones is original


def test_a_wrapper_passes_for_its_function(start):
    relu = paddle.nn.functional.relu
    start("paddle.nn.functional.relu", "paddle.tanh")
    traced = paddle.nn.functional.relu
    assert traced.__wrapped__ is relu
    assert inspect.getfullargspec(traced).args == list(inspect.signature(relu).parameters)
    assert pickle.loads(pickle.dumps([traced, paddle.tanh])) == [traced, paddle.tanh]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_lose_and_mix_no_lines(start, lines):
    def work(size):
        for _ in range(200):
            paddle.ones([size])

    start("paddle.ones")
    work(0)
    child = multiprocessing.get_context("fork").Process(target=work, args=(5,))
    child.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))
    child.join()
    assert Counter(lines()) == {f"paddle.ones(list[{size},], )": 200 for size in range(6)}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_reported_once_and_changes_no_result(start, capsys):
    start("paddle.ones", output="/dev/full")
    assert paddle.ones([1]).tolist() == paddle.ones([1]).tolist() == [1]
    assert capsys.readouterr().err.count("are lost") == 1


def test_symbolic_calls_are_skipped_and_the_graph_runs(start, lines):
    x = paddle.ones([2])
    start("paddle.tanh", "paddle.Tensor.__mul__")

    @paddle.jit.to_static(full_graph=True)
    def function(x):
        return paddle.tanh(x * 0)

    assert function(x).tolist() == function(x).tolist() == [0, 0]
    assert paddle.jit.report(function).graphs[0].calls
    assert lines() == []
