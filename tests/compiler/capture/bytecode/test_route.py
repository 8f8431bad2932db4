"""What the bytecode route reuses, reports and gives up on."""

import dis
import threading
import weakref

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same
from sampan import nn
from sampan.compiler.capture.bytecode import route
from sampan.compiler.capture.interpreter import decoder
from sampan.compiler.capture.variants.cache import MAX_VARIANTS
from sampan.jit import report, to_static
from sampan.jit.sot import psdb


def ramp(*shape):
    return paddle.to_tensor(np.sin(np.arange(np.prod(shape)) + 1.0).reshape(shape), "float32")


def compiled_and_checked(function, *calls):
    """Compare each call with eager code, and return the report."""
    compiled = to_static(function)
    for args in calls:
        assert_same(compiled(*args), function(*args))
    return report(compiled)


def texts(events):
    return [event.location.text for event in events]


LAYERS = nn.LayerList([nn.Linear(2, 2) for _ in range(12)])
LOOPS = {
    "range": lambda x: range(12),
    "tensor": lambda x: x,
    "numbers": lambda x: [n / 2 for n in range(12)],
    "layers": lambda x: LAYERS,
    "enumerated layers": lambda x: enumerate(LAYERS),
    "named layers": lambda x: LAYERS._sub_layers.items(),
    "zipped": lambda x: zip(x, LAYERS),
}


@pytest.mark.parametrize("items", LOOPS.values(), ids=LOOPS)
def test_turns_of_a_loop_share_segments(items):
    def f(x):
        for item in items(x):
            if isinstance(item, tuple):
                _, item = item
            x = item(x) if isinstance(item, nn.Layer) else x * 0.5 + item
            print(end="")
        return x

    found = compiled_and_checked(f, *[(ramp(12, 2),)] * 3)
    assert texts(found.breaks) == ['print(end="")']
    assert len(found.graphs) <= 3 and not found.fallbacks
    assert sum(graph.calls for graph in found.graphs) == 3 * 12


def test_one_break_in_a_sequence_of_layers_makes_two_graphs():
    class Logged(nn.Layer):
        def forward(self, x):
            print(end="")
            return x

    layers = [nn.Linear(n, n + 1) for n in range(2, 30)]
    net = nn.Sequential(*layers[:3], Logged(), *layers[3:])
    found = compiled_and_checked(lambda x: net(x), *[(ramp(2),)] * 2)
    assert [graph.calls for graph in found.graphs] == [2, 2]
    assert len(found.breaks) == 1 and not found.recompiles


def test_logging_a_number_recompiles_nothing(capsys):
    def f(x):
        loss = (x * x).sum()
        print(f"loss {loss.item():.2f}, {round(float(x.max()), 1)}", np.exp(x.numpy()).sum())
        return loss * 2

    found = compiled_and_checked(f, *[(ramp(3) * n,) for n in range(1, 25)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[::2] == lines[1::2] and len(set(lines)) == 24
    assert len(found.breaks) == 1 and not found.recompiles and not found.fallbacks


def test_a_running_total_costs_one_segment_a_turn():
    def f(x):
        total = 0.0
        for _ in range(20):
            x = x.sin()
            total += x.sum().item() / 2
        return x * total

    found = compiled_and_checked(f, (ramp(2),), (ramp(2) * 2,))
    # Two segments a turn would be enough to count as no gain.
    assert not found.fallbacks and not found.recompiles


def test_a_carried_value_is_not_specialised_on():
    names = iter(range(100))

    @paddle.jit.not_to_static
    def new_name():
        return f"name {next(names)}"

    def f(x):
        name = new_name()
        y = x * 2
        print(end="")
        kept = name
        print(kept)
        return y

    found = compiled_and_checked(f, *[(ramp(2),)] * 20)
    assert [graph.calls for graph in found.graphs] == [20] and not found.fallbacks


def test_a_break_has_the_users_line_and_a_hint(tmp_path):
    def f(x):
        (tmp_path / "file").write_text("text")
        return x + 1 if x.sum() > 0 else x

    found = compiled_and_checked(f, (ramp(2),), (-ramp(2),))
    assert [(event.file, event.line - found.location.line) for event in found.breaks] == [
        (__file__, 1),
        (__file__, 2),
    ]
    assert all(event.hint and event.count == 1 for event in found.breaks)
    assert "paddle.where" in found.breaks[1].hint


def test_a_value_that_keeps_changing_becomes_a_break():
    settings = {}

    def f(x):
        x = x * 2
        return x + len(settings["name"])

    compiled = to_static(f)
    for n in range(30):
        settings["name"] = "x" * n
        assert_same(compiled(ramp(2)), f(ramp(2)))
    found = report(compiled)
    assert [event.kind for event in found.breaks] == ["changing-value"]
    assert len(found.recompiles) <= 4 and not found.fallbacks


def test_endless_recompiling_stops():
    calls = [(ramp(2), "x" * n) for n in range(30)]
    found = compiled_and_checked(lambda x, name: x + len(name), *calls)
    assert len(found.graphs) == MAX_VARIANTS
    assert [event.kind for event in found.fallbacks] == ["recompile-limit"]
    assert "name changed" in found.fallbacks[0].reason


@pytest.mark.parametrize(("ops", "fallbacks"), [(1, ["no-gain"]), (20, [])])
def test_many_breaks_must_pay_for_themselves(ops, fallbacks):
    def f(x):
        for _ in range(100):
            for _ in range(ops):
                x = x.sin()
            psdb.breakgraph()
        return x

    found = compiled_and_checked(f, *[(ramp(2),)] * 2)
    assert [event.kind for event in found.fallbacks] == fallbacks
    assert sum(graph.calls for graph in found.graphs) == (100 if fallbacks else 200)


def test_deep_recursion():
    def f(x, depth):
        return x if depth == 0 else f(x, depth - 1) + 1

    found = compiled_and_checked(f, (ramp(2), 600))
    assert [event.kind for event in found.breaks] == ["too-deep"]


def test_function_without_source():
    names = {}
    exec("def f(x):\n    return x * 2 if x.sum() > 0 else -x", names)
    found = compiled_and_checked(names["f"], (ramp(2),), (-ramp(2),))
    assert len(found.graphs) == 3


def test_arguments_are_not_kept():
    class Holder:
        scale = 2

    def f(x, holder):
        print(end="")
        return x * holder.scale

    compiled, holder = to_static(f), Holder()
    compiled(ramp(2), holder=holder)
    alive = weakref.ref(holder)
    del holder
    assert alive() is None


def test_threads_share_segments_and_lose_no_effect():
    log, results, start = [], {}, threading.Barrier(4)

    @to_static
    def f(x, name):
        with paddle.set_grad_enabled(name % 2 == 0):
            log.append(name)
            y = x * 2 if x.sum() > 0 else x
            log.append(name)
            return y + name, paddle.is_grad_enabled()

    def work(name):
        start.wait()
        results[name] = [f(paddle.ones([n % 3 + 1]), name) for n in range(20)]

    threads = [threading.Thread(target=work, args=(name,)) for name in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(log) == sorted([0, 1, 2, 3] * 40)
    for name in range(4):
        assert {(float(y[0]), mode) for y, mode in results[name]} == {(2 + name, name % 2 == 0)}
    assert any(graph.calls for graph in report(f).graphs)


def test_interrupt_between_segments_leaves_with_blocks(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    @to_static
    def f(x):
        with paddle.no_grad():
            print(end="")
            return x + 1

    monkeypatch.setattr(route.BytecodeRoute, "_resume", interrupt)
    with pytest.raises(KeyboardInterrupt):
        f(ramp(2))
    assert paddle.is_grad_enabled()


def test_unknown_python_warns_once_and_runs_plain(monkeypatch):
    monkeypatch.setattr(decoder, "SUPPORTED", False)
    route._warn_unsupported.cache_clear()
    with pytest.warns(UserWarning, match="bytecode of Python") as caught:
        found = [compiled_and_checked(lambda x: x + 1, (ramp(2),), (ramp(3),)) for _ in range(2)]
    assert [one.filename for one in caught] == [__file__]
    assert [event.kind for one in found for event in one.fallbacks] == ["unsupported-bytecode"] * 2


def test_decoder_knows_every_opcode_of_an_ordinary_function():
    """What is left belongs to async code, to class and module bodies, or to rare syntax."""
    left = """ASYNC_GEN_WRAP BEFORE_ASYNC_WITH END_ASYNC_FOR GET_AITER GET_ANEXT GET_AWAITABLE
    DELETE_NAME LOAD_NAME STORE_NAME LOAD_CLASSDEREF LOAD_LOCALS LOAD_FROM_DICT_OR_DEREF IMPORT_STAR
    LOAD_FROM_DICT_OR_GLOBALS SETUP_ANNOTATIONS PRINT_EXPR
    CHECK_EG_MATCH PREP_RERAISE_STAR CALL_INTRINSIC_2 BUILD_INTERPOLATION BUILD_TEMPLATE
    CACHE RESERVED INTERPRETER_EXIT EXIT_INIT_CHECK ENTER_EXECUTOR""".split()
    real = {name for name, code in dis.opmap.items() if code < 256 and "INSTRUMENTED" not in name}
    translated = {name for name in real if "_IF_" in name} | {"CALL", "YIELD_VALUE"}
    assert real - translated - set(decoder._RULES) <= set(left)


class Cell(nn.RNNCellBase):
    state_shape = (4,)

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 4)

    def forward(self, x, state):
        state = paddle.tanh(self.linear(x) + state)
        return state * 2, state


RECURRENT = {
    "LSTM": lambda: nn.LSTM(3, 4, 2, "bidirect"),
    "projected LSTM": lambda: nn.LSTM(3, 4, proj_size=2),
    "GRU": lambda: nn.GRU(3, 4),
    "SimpleRNN": lambda: nn.SimpleRNN(3, 4),
    "RNN": lambda: nn.RNN(nn.LSTMCell(3, 4)),
    "RNN of a user's cell": lambda: nn.RNN(Cell(), is_reverse=True),
    "BiRNN": lambda: nn.BiRNN(nn.GRUCell(3, 4), nn.SimpleRNNCell(3, 4)),
}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("make", RECURRENT.values(), ids=RECURRENT)
def test_recurrent_layers_are_whole_with_an_open_length(make, masked):
    layer = make()

    def f(x):
        return layer(x, None, paddle.to_tensor([2, 1]) if masked else None)

    def with_gradient(function, length):
        x = ramp(2, length, 3)
        x.stop_gradient = False
        result = function(x)
        return result, paddle.grad((result[0] ** 2).sum(), [x, layer.parameters()[0]])

    compiled = to_static(f, [paddle.static.InputSpec([2, None, 3])])
    for length in (2, 5, 3):
        assert_same(with_gradient(compiled, length), with_gradient(f, length), 1e-4)
    found = report(compiled)
    assert [graph.calls for graph in found.graphs] == [3] and not found.breaks


def test_a_recurrent_cell_may_break():
    class Branching(Cell):
        def forward(self, x, state):
            return super().forward(x * len(str(x.numpy())), state)

    layer = nn.RNN(Branching())
    found = compiled_and_checked(lambda x: layer(x), *[(ramp(2, n, 3),) for n in (2, 3, 4)])
    assert found.breaks[0].kind == "tensor-data" and not found.fallbacks
