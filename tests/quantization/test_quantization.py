import json

import numpy as np
import pytest

import sampan
from quantization import record
from sampan import nn
from sampan.nn.quant.rounding import round_away
from sampan.quantization import PTQ, QAT, BaseQuanter, QuantConfig, observers, quanter, quanters

RECORDED = json.loads(record.RESULTS.read_text())
IMAGES = sampan.to_tensor(record.IMAGES)


@pytest.mark.parametrize("way", RECORDED)
def test_every_stage_gives_paddles_numbers(way):
    seen = record.stages(sampan, way)
    # Paddle 2.6 keeps no zero points; 3.3 does.
    assert {key for key in seen if not key.endswith("_zero_point")} == RECORDED[way].keys()
    for key, expected in RECORDED[way].items():
        np.testing.assert_allclose(seen[key], expected, 1e-5, 1e-5, err_msg=key)


@pytest.mark.parametrize("converts", [False, True])
def test_a_saved_model_rounds_as_the_layer_does(converts, tmp_path):
    factory = quanters.FakeQuanterWithAbsMaxObserver(bit_length=4)
    method = QAT(QuantConfig(factory, factory))
    model = method.quantize(record.network(sampan))
    model(IMAGES)
    model = (method.convert(model) if converts else model).eval()
    sampan.jit.save(model, tmp_path / "net", [sampan.static.InputSpec([None, 1, 3, 3])])
    np.testing.assert_allclose(sampan.jit.load(tmp_path / "net")(IMAGES), model(IMAGES), atol=1e-5)


def test_the_most_specific_rule_wins():
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)), nn.ReLU()).eval()
    config = QuantConfig(None, None)
    config.add_type_config(nn.Linear, weight=observers.AbsmaxObserver(6))
    config.add_layer_config(model[1], weight=observers.AbsmaxObserver(4))
    config.add_name_config(model[2].full_name())
    first, second, third, last = PTQ(config).quantize(model)
    assert [layer.weight_quanter.bit_length() for layer in (first, second)] == [6, 4]
    assert (type(third), type(last), type(model[0])) == (nn.Linear, nn.ReLU, nn.Linear)
    with pytest.raises(ValueError, match="training mode"):
        QAT(config).quantize(model)


@quanter("ByColumn")
class ByColumnLayer(BaseQuanter):
    def __init__(self, layer, bits):
        super().__init__()
        self.ranges, self.bits = layer.weight.abs().max(0), bits

    def forward(self, input):
        return input

    def scales(self):
        return self.ranges

    def zero_points(self):
        return None

    def quant_axis(self):
        return 1

    def bit_length(self):
        return self.bits


@pytest.mark.parametrize(
    ("factory", "levels"),
    [
        (ByColumn(3), [[1, 3], [-3, 1], [0, 0], [1, 0]]),  # noqa: F821
        (observers.GroupWiseWeightObserver(3, 2), [[1, 3], [-3, 1], [1, 0], [3, 3]]),
    ],
)
def test_weights_with_several_ranges(factory, levels):
    model, method = nn.Sequential(nn.Linear(4, 2)).eval(), PTQ(QuantConfig(None, factory))
    model[0].weight.set_value(np.float32([[2, 30], [-6, 10], [0.6, 0], [1.8, 3]]))
    model = method.quantize(model)
    model(sampan.ones([1, 4]))
    assert method.convert(model)[0].weight.tolist() == levels


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rounding_away_is_exact_beside_the_halves(dtype):
    halves = np.array([0.5, 1.5, 2.5, 126.5], dtype)
    odd = 1 / np.finfo(dtype).eps + 1
    sizes = np.array([*np.nextafter(halves, 0), *halves, odd, np.inf, np.nan], dtype)
    expected = np.array([0, 1, 2, 126, 1, 2, 3, 127, odd, np.inf, np.nan], dtype)
    for function in (round_away, sampan.jit.to_static(round_away, full_graph=True)):
        found = function(sampan.to_tensor(np.stack([sizes, -sizes])))
        np.testing.assert_array_equal(found.numpy(), [expected, -expected])


def test_a_saved_rounding_compiles_to_one_op(tmp_path):
    x = sampan.to_tensor([-2.5, -1.5, -0.4, 0.5, 1.5, 2.6, np.inf, np.nan])
    spec = [sampan.static.InputSpec([None])]
    sampan.jit.save(sampan.jit.to_static(lambda x: x.round(), spec), tmp_path / "m")
    loaded = sampan.jit.load(tmp_path / "m")
    compiled = sampan.jit.to_static(lambda x: loaded(x), full_graph=True)
    np.testing.assert_array_equal(compiled(x).numpy(), np.round(x.numpy()))
    (graph,) = sampan.jit.report(compiled).graphs
    assert [node.op.name for node in graph.executable.program.nodes] == ["round"]


def test_a_model_that_was_saved_unconverted_does_no_work_for_its_gradient(tmp_path):
    method = QAT(QuantConfig(quanters.FakeQuanterWithAbsMaxObserver(), None))
    model = method.quantize(record.network(sampan))
    model(IMAGES)
    sampan.jit.save(model, tmp_path / "net", [sampan.static.InputSpec([None, 1, 3, 3])])
    loaded = sampan.jit.load(tmp_path / "net")
    compiled = sampan.jit.to_static(lambda x: loaded(x), full_graph=True)
    with sampan.no_grad():
        np.testing.assert_allclose(compiled(IMAGES), model.eval()(IMAGES), atol=1e-5)
    (graph,) = sampan.jit.report(compiled).graphs
    found = {node.op.name for node in graph.executable.program.nodes}
    assert "floor" in found and not found & {"equal", "subtract"}
