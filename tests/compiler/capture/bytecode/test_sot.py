"""Paddle's names for the bytecode route: symbolic_translate, psdb and the call table."""

import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.compiler.capture.protocols import table
from sampan.jit import CaptureError, report, to_static
from sampan.jit.sot import psdb, symbolic_translate
from sampan.jit.sot.utils import paddle_api_config as config

X = paddle.to_tensor([1.0, -2.0])


@pytest.fixture(autouse=True)
def unlisted():
    yield
    table.BREAKS.clear()


def test_symbolic_translate_leaves_a_layer_alone():
    layer = nn.ReLU()
    compiled = symbolic_translate(layer, training=False)
    assert compiled(X).tolist() == [1, 0]
    assert report(compiled).graphs[0].calls == 1
    assert not isinstance(layer.forward, paddle.jit.StaticFunction)


def test_forced_break():
    def f(x):
        x = x + 1
        psdb.breakgraph()
        psdb.assert_true(x.shape == [2])
        return x * 2, psdb.in_sot()

    compiled = symbolic_translate(f)
    (y, inside), (expected, outside) = compiled(X), f(X)
    assert (y.tolist(), inside, outside) == (expected.tolist(), True, False)
    assert len(report(compiled).graphs) == 2
    assert [event.kind for event in report(compiled).breaks] == ["forced"]
    with pytest.raises(AssertionError):
        compiled(X[:1])


@pytest.mark.parametrize("through", [lambda f: f, lambda f: lambda x: max([x], key=f)])
def test_forbidden_break(through):
    @psdb.check_no_breakgraph
    def inner(x):
        return x.sum() if x.ndim == 1 else x.sum().item()

    def outer(x):
        print(end="")
        return through(inner)(x)

    assert float(to_static(lambda x: print(end="") or inner(x))(X)) == -1
    for _ in range(2):
        with pytest.raises(CaptureError, match="forbidden") as caught:
            to_static(outer)(X[None])
        assert caught.value.location.function == "inner"


def test_fallback_and_forbidding_it():
    def f(x):
        psdb.fallback()
        return x + 1

    compiled = to_static(f)
    assert compiled(X).tolist() == [2, -1]
    assert [event.kind for event in report(compiled).fallbacks] == ["fallback"]
    assert not report(compiled).graphs
    with pytest.raises(CaptureError, match="plain Python is forbidden"):
        to_static(psdb.check_no_fallback(f))(X)


def test_the_table_lists_ops_and_nothing_else():
    listed = config.get_paddle_api()
    ops = [paddle.add, paddle.to_tensor, paddle.abs_, F.relu, paddle.linalg.inv, paddle.fft.fft]
    ops += [paddle.signal.stft, paddle.vision.ops.nms, paddle.metric.accuracy, paddle.grad]
    ops += [paddle.static.setitem, paddle.static.accuracy, paddle.tensor.fill_constant]
    others = [paddle.save, paddle.load, paddle.finfo, paddle.get_rng_state, paddle.no_grad]
    others += [paddle.enable_static, paddle.set_default_dtype, paddle.in_dynamic_mode]
    assert [api for api in ops + others if api in listed] == ops
    assert {"add", "numpy", "__add__"} <= set(config.get_tensor_methods())
    assert "shape" not in config.get_tensor_methods()


def test_in_place_and_breaking_names():
    assert all(map(config.is_inplace_api, [paddle.static.setitem, F.relu_, paddle.Tensor.add_]))
    assert all(map(config.is_inplace_api, [paddle.increment, paddle.Tensor.set_value]))
    assert not any(map(config.is_inplace_api, [paddle.add, paddle.Tensor.__add__, len]))
    assert all(map(config.is_break_graph_tensor_methods, ["numpy", "item", "tolist"]))
    assert not any(map(config.is_break_graph_tensor_methods, ["sum", "missing"]))
    assert not config.is_not_supported_paddle_layer(nn.RNN)


class Block(nn.Tanh):
    def twice(self, x):
        return x * 2


BLOCK = Block()


@pytest.mark.parametrize(
    "api",
    [F.relu, paddle.Tensor.exp, Block.twice, BLOCK.twice, Block, nn.Tanh, len],
    ids=lambda x: x.__name__,
)
def test_listing_a_break_reaches_compiled_functions(api):
    @to_static
    def f(x):
        return BLOCK(BLOCK.twice(F.relu(x + len(x)).exp())) - 1

    before = f(X)
    assert not report(f).breaks
    config.add_break_graph_apis([api])
    assert paddle.allclose(f(X), before)
    assert [event.kind for event in report(f).breaks] == ["listed-break"]


def test_the_table_shows_what_is_listed():
    config.add_break_graph_apis([F.relu, paddle.Tensor.exp])
    assert config.add_break_graph_layer_class(nn.Tanh) is nn.Tanh
    assert F.relu not in config.get_paddle_api()
    assert config.is_break_graph_tensor_methods("exp")
    assert config.is_not_supported_paddle_layer(Block)
    assert not config.is_not_supported_paddle_layer(nn.ReLU)
    with pytest.raises(TypeError, match="'relu'"):
        config.add_break_graph_function("relu")
