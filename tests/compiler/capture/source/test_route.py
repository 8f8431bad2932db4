"""The source route's cache, errors and controls."""

import copy
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
import types

import numpy as np
import pytest

import sampan as paddle
from engines import DEFAULT
from oracles import assert_same
from sampan import jit, nn
from sampan.compiler.capture.variants.cache import MAX_VARIANTS
from sampan.compiler.capture.variants.switches import SWITCHES
from sampan.compiler.ir import verify
from sampan.static import InputSpec


def whole(function, **options):
    return jit.to_static(function, full_graph=True, **options)


def ops_of(function):
    return [node.op.name for graph in jit.report(function).graphs for node in graph.program.walk()]


def test_two_hundred_widths_cost_two_compilations():
    net = nn.Sequential(nn.Conv2D(1, 2, 3, 2, 1), nn.BatchNorm2D(2), nn.MaxPool2D(2)).eval()

    def read(x):
        n, c, h, w = (y := net(x)).shape
        return y.reshape([n, c * h, w]).transpose([0, 2, 1]) / w if w > 6 else y.sum(-1)

    compiled = whole(read)
    with paddle.no_grad():
        for width in range(8, 208):
            x = paddle.randn([1, 1, 8, width])
            assert_same(compiled(x), read(x))
    report = jit.report(compiled)
    assert [graph.calls for graph in report.graphs] == [1, 199]
    assert "the shape of x is no longer [1, 1, 8, 8]" in report.recompiles[0].reason
    verify(report.graphs[1].program)


def test_the_report_names_the_size_that_changed_and_the_ops_on_numpy():
    for shapes, reason in [
        ([(2, 5), (2, 6), (3, 6)], "the shape of x is no longer [2, ?]"),
        ([(2, 2), (3, 3), (4, 5)], "x.shape[1] is no longer x.shape[0]"),
    ]:
        compiled = whole(lambda x: paddle.lgamma(x) + 1)
        for shape in shapes:
            compiled(paddle.ones(shape))
        assert jit.report(compiled).recompiles[-1].reason == reason
    assert "left to another: lgamma" in str(jit.report(compiled))


def test_an_input_spec_gives_one_graph_and_is_checked():
    def f(x):
        return x[:2] if x.shape[0] > 2 else x * 2

    compiled = whole(f, input_spec=[InputSpec([None, 2])])
    for rows in (1, 5, 2, 0):
        assert_same(compiled(paddle.ones([rows, 2])), f(paddle.ones([rows, 2])))
    assert len(jit.report(compiled).graphs) == 1
    assert "if(" in str(compiled.concrete_program.main_program)
    with pytest.raises(ValueError, match=r"x is a float32\[1, 3\] tensor, but its InputSpec says"):
        compiled(paddle.ones([1, 3]))


def test_a_number_that_changes_becomes_an_input():
    compiled = whole(lambda x, rate: x * rate)
    for step in range(20):
        assert float(compiled(paddle.ones([]), step / 4)) == step / 4
    assert len(jit.report(compiled).graphs) == 2


def test_a_list_that_is_only_appended_to_causes_no_recompile():
    losses = []
    compiled = whole(lambda x: losses.append(x.mean()))
    for value in range(5):
        compiled(paddle.full([2], value))
    assert [float(loss) for loss in losses] == [0, 1, 2, 3, 4]
    assert not jit.report(compiled).recompiles


def test_the_cache_is_bounded():
    compiled = whole(lambda x, name: x + len(name), backend="numpy")
    for length in range(MAX_VARIANTS + 5):
        assert float(compiled(paddle.zeros([]), "x" * length)) == length
    assert len(jit.report(compiled).graphs) == MAX_VARIANTS


class Decorated(nn.Layer):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(2, 2)

    @jit.to_static(full_graph=True)
    def forward(self, x):
        return self.inner(x)


def test_instances_share_a_graph_but_not_weights():
    first, second, x = Decorated(), Decorated(), paddle.ones([1, 2])
    with paddle.no_grad():
        for net in (first, second, first, second):
            assert_same(net(x), net.inner(x))
            net.inner.bias.add_(paddle.ones([2]))
            assert_same(net(x), net.inner(x))
    assert [graph.calls for graph in jit.report(first).graphs] == [8]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_compiled_layer_can_be_copied(duplicate):
    net, x = whole(nn.Linear(2, 2)), paddle.ones([1, 2])
    expected, twin = net(x), duplicate(net)
    net.weight.set_value(paddle.zeros([2, 2]))
    assert_same(twin(x), expected)
    assert jit.report(twin).graphs[0].calls == 1


def test_training_mode_matches_eager():
    paddle.seed(0)
    eager = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.AvgPool2D(2))
    compiled = whole(copy.deepcopy(eager))
    for _ in range(2):
        x = paddle.randn([3, 2, 6, 6])
        for net in (eager, compiled):
            (net(x) ** 2).sum().backward()
    assert_same(*(dict(net.state_dict()) for net in (compiled, eager)), 1e-4)
    assert_same(*([p.grad for p in net.parameters()] for net in (compiled, eager)), 1e-3)
    assert [(graph.calls, graph.backend) for graph in jit.report(compiled).graphs] == [(2, DEFAULT)]


def test_threads_share_a_function_from_its_first_call():
    net, wrong = nn.Linear(3, 3), []
    compiled = whole(lambda x: net(x) if x.sum() > 0 else -x)

    def work(seed):
        rng = np.random.default_rng(seed)
        with paddle.no_grad():
            for _ in range(100):
                x = paddle.to_tensor(rng.standard_normal((rng.integers(1, 5), 3)), "float32")
                if not paddle.allclose(compiled(x), compiled.dygraph_function(x), atol=1e-5):
                    wrong.append(x)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
    assert sum(graph.calls for graph in jit.report(compiled).graphs) > 700


def different_dtypes(x):
    if x.sum() > 0:
        y = x * 2
    else:
        y = x.astype("int64")
    return y


def reads_elements(x):
    return x + x.numpy().sum()


def swallows_the_refusal(x):
    try:
        return x + x.numpy().sum()
    except Exception:
        return x


def draws(x):
    return x + random.random()


def reads_the_clock(x):
    return x + time.time()


def item_as_key(x):
    return {x[0].item(): x}


def prints_in_a_loop(x):
    while x.sum() < 9:
        print("turn")
        x = x * 2
    return x


def writes_to_an_uncertain_alias(x):
    y = x if x.sum() > 0 else x * 2
    y[0] = 0
    return y


def writes_to_an_item_of_a_grown_list(x):
    rows = [first := x * 2]
    if x.sum() > 0:
        for _ in range(x.sum().astype("int64")):
            rows.append(x * 3)
        first[0] = 0
    return paddle.stack(rows)


def writes_through_a_slice_of_a_grown_list(x):
    rows = [x * i for i in range(x.sum().astype("int64"))]
    rows[::-1][0][0] = 9
    return rows


def grows_a_list_of_pairs(x):
    pairs = []
    while x.sum() < 9:
        x = x * 2
        pairs.append((x, "text"))
    return pairs


def recurses(x):
    return x if x.sum() > 9 else recurses(x * 2)


ITERATOR = iter(range(1000))


def advances_an_iterator(x):
    return x + next(ITERATOR)


@pytest.mark.parametrize(
    ("function", "kind", "line", "words"),
    [
        (different_dtypes, "branch-mismatch", "if x.sum() > 0:", "`y`.*float32.*int64"),
        (reads_elements, "tensor-data", "return x + x.numpy().sum()", "full_graph=False"),
        (swallows_the_refusal, "tensor-data", "return x + x.numpy().sum()", "numpy"),
        (draws, "unknown-call", "return x + random.random()", "random"),
        (reads_the_clock, "unknown-call", "return x + time.time()", "time.time"),
        (item_as_key, "tensor-data", "return {x[0].item(): x}", "full_graph=False"),
        (prints_in_a_loop, "loop-effect", "while x.sum() < 9:", "prints"),
        (writes_to_an_uncertain_alias, "uncertain-alias", "y[0] = 0", "clone"),
        (writes_to_an_item_of_a_grown_list, "uncertain-alias", "first[0] = 0", "clone"),
        (
            writes_through_a_slice_of_a_grown_list,
            "uncertain-alias",
            "rows[::-1][0][0] = 9",
            "clone",
        ),
        (
            grows_a_list_of_pairs,
            "loop-state",
            "while x.sum() < 9:",
            "`pairs`.*\n(.*\n)*A list or tuple",
        ),
        (recurses, "nesting", "return x if x.sum() > 9 else recurses(x * 2)", "recursion"),
        (advances_an_iterator, "iterator", "return x + next(ITERATOR)", "iterator"),
    ],
)
def test_errors_name_the_cause_and_the_line(function, kind, line, words):
    with pytest.raises(jit.CaptureError, match=words) as caught:
        whole(function)(paddle.ones([2]))
    error = caught.value
    assert (error.kind, error.location.file, error.location.text) == (kind, __file__, line)
    assert error.location.function == function.__name__
    assert [frame.filename for frame in traceback.extract_tb(error.__traceback__)] == [__file__]


def test_a_refusal_leaves_no_trace():
    log, state = [], types.SimpleNamespace(calls=0)

    def f(x):
        log.append(x)
        state.calls += 1
        x[0] = 5
        return x.numpy()

    x = paddle.ones([2])
    with pytest.raises(jit.CaptureError):
        whole(f)(x)
    assert (log, state.calls, x.tolist()) == ([], 0, [1, 1])


@pytest.mark.parametrize(
    "function",
    [lambda x: x + paddle.ones([3]), lambda x: x.sum(axis=4), lambda x: x[7], lambda x: x & x],
)
def test_bad_arguments_raise_what_eager_raises(function):
    with pytest.raises(Exception, match=r"paddle\.") as eager:
        function(paddle.ones([2]))
    with pytest.raises(eager.type) as compiled:
        whole(function)(paddle.ones([2]))
    assert str(compiled.value) == str(eager.value)


def test_code_without_source():
    names = {"paddle": paddle, "GAIN": 2}
    exec("def straight(x): return x * GAIN\ndef forked(x): return x if x.sum() > 0 else -x", names)
    compiled = whole(names["straight"])
    for names["GAIN"] in (2, 3):
        assert compiled(paddle.ones([1])).tolist() == [names["GAIN"]]
    assert "multiply" in ops_of(compiled)
    with pytest.raises(jit.CaptureError, match="forked has no source"):
        whole(names["forked"])(paddle.ones([1]))


def test_an_edited_file_is_not_believed(tmp_path):
    path, names = tmp_path / "edited.py", {}
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), names)
    path.write_text("def f(x):\n    return x + 2\n")
    assert whole(names["f"])(paddle.zeros([1])).tolist() == [1]


def test_lambdas_on_one_line_are_told_apart():
    first, second = (lambda x: x + 1 if x > 0 else x), (lambda x: x * 5 if x > 0 else x)
    assert [float(whole(f)(paddle.ones([]))) for f in (first, second)] == [2, 5]


def test_functions_left_alone_are_still_guarded(monkeypatch):
    gains = [2]
    scaled = jit.not_to_static(lambda x: x * gains[0])
    compiled = whole(lambda x: scaled(x))
    for gains[0] in (2, 3):
        assert float(compiled(paddle.ones([]))) == gains[0]
    monkeypatch.setattr("sampan.compiler.capture.protocols.table.IGNORED_MODULES", set())
    jit.ignore_module([types.ModuleType(__name__)])
    with pytest.raises(jit.CaptureError, match="marked not_to_static"):
        whole(different_dtypes)(paddle.ones([2]))


def test_code_logging_and_rollback(capsys, monkeypatch):
    for name in ("verbosity", "show_code", "log_to_stdout", "compile"):
        monkeypatch.setattr(SWITCHES, name, getattr(SWITCHES, name))
    net = whole(nn.Sequential(nn.ReLU()))
    assert "_sampan.if_(" in whole(different_dtypes).code
    jit.set_verbosity(3, also_to_stdout=True)
    jit.set_code_level(100, also_to_stdout=True)
    whole(lambda x: net(x))(paddle.ones([2]))
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("_sampan.call(", "relu(", "def guard("))
    jit.enable_to_static(False)
    net(paddle.ones([2]))
    assert not jit.report(net).graphs
    net.forward.rollback()
    assert not isinstance(net.forward, jit.StaticFunction)


def test_one_variable_turns_compilation_off():
    code = "import sampan as p\nf = p.jit.to_static(lambda x: x.numpy(), full_graph=True)\n"
    code += "print(f(p.ones([1])))"
    environment = {**os.environ, "SAMPAN_EAGER": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"[1.]"


def test_a_signal_handler_can_end_a_loop():
    def endless(x):
        while x.sum() > 0:
            x = x.abs()
        return x

    def interrupt(*_):
        raise TimeoutError

    compiled = whole(endless)
    compiled(-paddle.ones([1]))
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(TimeoutError):
            compiled(paddle.ones([1]))
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_the_report_prints():
    compiled = whole(lambda x, mode: x + 1)
    for mode in "ab":
        compiled(paddle.ones([1]), mode)
    text = str(jit.report(compiled))
    assert "2 graphs, 0 breaks, 1 recompile" in text
    assert f"on {DEFAULT}, 1 call" in text and "mode changed from 'a'" in text
