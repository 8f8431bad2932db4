"""Products round to bfloat16 when they are asked to, and only then."""

import platform

import ml_dtypes
import numpy as np
import pytest

import sampan as paddle
from sampan.compiler.backends.native.code import compiling, objects, target
from sampan.compiler.backends.native.code.loops import F32, I32, Kernel

LAYERS = {
    "linear": (lambda: paddle.nn.Linear(70, 45), [3, 50, 70]),
    "deep": (lambda: paddle.nn.Linear(2200, 32), [1, 2200]),
    "pointwise": (lambda: paddle.nn.Conv2D(34, 50, 1, stride=2), [2, 34, 9, 11]),
    "grouped": (lambda: paddle.nn.Conv2D(76, 66, (3, 2), padding=1, groups=2), [2, 76, 9, 11]),
}


def rounded(x):
    return paddle.to_tensor(np.asarray(x).astype(ml_dtypes.bfloat16).astype(np.float32))


def emulated(k, total, a, b):
    for part in (lambda x: x << 16, lambda x: x & -(1 << 16)):
        total = k.fma(*(part(x.bits_as(I32)).bits_as(F32) for x in (a, b)), total)
    return total


@pytest.fixture
def recipes(monkeypatch):
    """Pretend to have the instruction unless it is there, and list the kernels that use it."""
    own, written, loops = target.target(), [], compiling.Recipe.loops
    if not own.bfloat16:
        monkeypatch.setattr(target, "_target", lambda limit: own._replace(bfloat16=True))
        monkeypatch.setattr(Kernel, "dot", emulated)
    monkeypatch.setenv("SAMPAN_CACHE_DIR", "")
    monkeypatch.setattr(compiling, "_loaded", {})
    monkeypatch.setattr(compiling.Recipe, "loops", lambda self: written.append(self) or loops(self))
    return written


def predicted(layer, x, folder, asks):
    paddle.jit.save(layer, str(folder / "m"), [paddle.static.InputSpec([None, *x.shape[1:]])])
    config = paddle.inference.Config(str(folder), "m")
    if asks:
        config.enable_mkldnn_bfloat16()
    predictor = paddle.inference.create_predictor(config)
    (result,) = predictor.run([x])
    assert (predictor._graph.backend, predictor._graph.executable.reruns) == ("native", 0)
    return result


@pytest.mark.parametrize("name", LAYERS)
def test_products_are_those_of_the_rounded_operands(name, recipes, tmp_path):
    make, shape = LAYERS[name]
    layer, x = make(), paddle.randn(shape)
    exact = layer(x)
    np.testing.assert_allclose(predicted(layer, x, tmp_path, False), exact, atol=2e-5)
    result = predicted(layer, x, tmp_path, True)
    layer.weight.set_value(rounded(layer.weight))
    np.testing.assert_allclose(result, layer(rounded(x)), atol=2e-5)
    assert float((result - exact).abs().max()) > 1e-3


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instruction is one of x86")
def test_the_loop_has_the_instruction(monkeypatch, tmp_path):
    real = target.Target("x86_64", "znver4", "", 16, 32, 1 << 20, bfloat16=True)
    texts, source = [], compiling._source

    def looked_at(kernel, processor, hasty=False):
        if kernel.name == "contraction":
            texts.append(objects.assembly(source(kernel, real)))
            raise InterruptedError
        return source(kernel, processor, hasty)

    paddle.jit.save(
        paddle.nn.Linear(64, 128), str(tmp_path / "m"), [paddle.static.InputSpec([None, 64])]
    )
    monkeypatch.setenv("SAMPAN_CACHE_DIR", "")
    monkeypatch.setattr(target, "_target", lambda limit: real)
    monkeypatch.setattr(compiling, "_source", looked_at)
    config = paddle.inference.Config(str(tmp_path), "m")
    config.enable_mkldnn_bfloat16()
    with pytest.raises(InterruptedError):
        paddle.inference.create_predictor(config).run([paddle.ones([1, 64])])
    assert texts[0].count("vdpbf16ps") >= 24
    assert "vfmadd" not in texts[0]


def test_a_processor_without_it_warns_and_rounds_nothing(monkeypatch, tmp_path):
    own = target.target()
    monkeypatch.setattr(target, "_target", lambda limit: own._replace(bfloat16=False))
    layer, x = paddle.nn.Linear(64, 64), paddle.randn([3, 64])
    with pytest.warns(UserWarning, match="no bfloat16 dot products"):
        result = predicted(layer, x, tmp_path, True)
    np.testing.assert_allclose(result, layer(x), atol=2e-5)
