"""What Sampan saves computes what the eager code does. `make parity` loads it in real Paddle."""

import os
from pathlib import Path

import numpy as np
import pytest

import sampan
from oracles import leaves
from sampan import nn
from sampan.formats import saving
from sampan.formats.description import ModelError
from sampan.formats.model import SUFFIXES, load_model
from sampan.formats.trials import onnx_runner
from sampan.pir_utils import DygraphOldIrGuard, DygraphPirGuard
from sampan.static import InputSpec
from saved_models import assert_arrays, call

GUARDS = {"pir": DygraphPirGuard, "legacy": DygraphOldIrGuard}
IMAGE = [InputSpec([None, 3, None, None], "float32", "image")]


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(3, 4, 3, 2, "SAME"), nn.BatchNorm2D(4), nn.Dropout()
        )
        self.reader = nn.GRU(4, 3, direction="bidirect")

    def forward(self, image):
        y = self.reader(self.features(image).mean(2).transpose([0, 2, 1]))[0]
        while y.abs().max() < 3:
            y = y * 2
        return {"sequence": y if y.mean() > 0 else -y[:, ::-1], "positive": y > 0}


def eager(net, x):
    result = net.eval()(sampan.to_tensor(x))
    ordered = [result[key] for key in sorted(result)] if isinstance(result, dict) else result
    return [y.numpy() for y in leaves(ordered)]


def images():
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, "float32") for shape in [(2, 3, 7, 9), (1, 3, 8, 14)]]


@pytest.mark.parametrize("format", GUARDS)
def test_jit_save(format, tmp_path):
    net = Net()
    with GUARDS[format]():
        sampan.jit.save(net, tmp_path / "new folder/net", IMAGE)
    assert net.training and net.features[2].training
    assert (tmp_path / f"new folder/net{SUFFIXES[format]}").exists()
    loaded = sampan.jit.load(tmp_path / "new folder/net")
    for x in images():
        assert_arrays(call(loaded, [x]), eager(net, x))
    trainable = {p.name for p in net.parameters() if p.trainable}
    assert {p.name.rpartition("_")[0] for p in loaded.parameters() if p.trainable} == trainable


def test_onnx_export(tmp_path):
    import onnx

    net = Net()
    sampan.onnx.export(net, tmp_path / "net", IMAGE)
    onnx.checker.check_model(tmp_path / "net.onnx")
    for x in images():
        assert_arrays(onnx_runner(tmp_path / "net.onnx")([x]), eager(net, x))
    with pytest.raises(ValueError, match="opset"):
        sampan.onnx.export(net, tmp_path / "net", IMAGE, 99)


@pytest.mark.parametrize("opset", [11, 13, 18, 22])
def test_the_opset_is_honoured(opset, tmp_path):
    import onnx

    functional = sampan.nn.functional
    norm = sampan.nn.LayerNorm(4)

    def forward(x):
        y = functional.gelu(norm(x)) + functional.hardswish(x) + functional.softmax(x, 1)
        larger = functional.interpolate(y, scale_factor=2)[..., : x.shape[2] - 1]
        return larger.mean(-1), functional.log_softmax(y).max(2), (y >= 1).astype("int64").sum(1)

    sampan.onnx.export(forward, tmp_path / "f", [InputSpec([None, 2, None, 4])], opset)
    onnx.checker.check_model(tmp_path / "f.onnx", full_check=True)
    assert [entry.version for entry in onnx.load(tmp_path / "f.onnx").opset_import] == [opset]
    x = np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype("float32")
    expected = [y.numpy() for y in forward(sampan.to_tensor(x))]
    assert_arrays(onnx_runner(tmp_path / "f.onnx")([x]), expected)


def test_ops_that_need_a_newer_opset_are_named(tmp_path):
    with pytest.raises(ModelError, match="bitwise_and: its BitwiseAnd needs opset 18"):
        sampan.onnx.export(lambda n: n & 5, tmp_path / "f", [InputSpec([2], "int64")], 17)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", [*GUARDS, "onnx"])
def test_arrays_from_outside_are_saved_as_constants(format, tmp_path):
    order = np.array([2, 0, 1])

    class Normalized(nn.Layer):
        def __init__(self):
            super().__init__()
            self.mean = np.float32([1, 2, 3])

        def forward(self, x):
            return (x - sampan.to_tensor(self.mean))[:, order] * self.mean

    net, spec, x = Normalized(), [InputSpec([None, 3])], np.ones([2, 3], "float32")
    if format == "onnx":
        sampan.onnx.export(net, tmp_path / "net", spec)
        got = onnx_runner(tmp_path / "net.onnx")([x])
    else:
        with GUARDS[format]():
            sampan.jit.save(net, tmp_path / "net", spec)
        got = call(sampan.jit.load(tmp_path / "net"), [x])
    assert got[0].tolist() == [[-2, 0, -3]] * 2


def test_ops_that_paddle_lacks_are_listed_together(tmp_path):
    with pytest.raises(ModelError, match="cast of float8_e4m3fn, cast of float8_e5m2"):
        sampan.jit.save(
            lambda x: [x.astype(name) for name in ("float8_e4m3fn", "float8_e5m2")],
            tmp_path / "f",
            [InputSpec([4])],
        )


def test_the_newer_program_of_a_prefix_is_loaded(tmp_path):
    for age, format in enumerate(GUARDS):
        with GUARDS[format]():
            sampan.jit.save(nn.Linear(2, 3 + age), tmp_path / "net", [InputSpec([None, 2])])
        os.utime(tmp_path / f"net{SUFFIXES[format]}", (age, age))
        assert load_model(tmp_path).format == format


@pytest.mark.parametrize("step", ["writing", "replacing"])
def test_an_interrupted_save_leaves_a_whole_model(step, tmp_path, monkeypatch):
    spec, replace = [InputSpec([None, 2])], Path.replace
    sampan.jit.save(nn.Linear(2, 3), tmp_path / "net", spec)

    def stop_writing(file, arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    def stop_replacing(draft, target):
        replace(draft, target)
        if target.suffix == ".pdiparams":
            raise KeyboardInterrupt

    if step == "writing":
        monkeypatch.setattr(saving, "write_parameters", stop_writing)
    else:
        monkeypatch.setattr(Path, "replace", stop_replacing)
    with pytest.raises(KeyboardInterrupt):
        sampan.jit.save(nn.Linear(2, 5), tmp_path / "net", spec)
    assert sampan.jit.load(tmp_path)(sampan.ones([1, 2])).shape == [
        1,
        3 if step == "writing" else 5,
    ]
    assert sorted(os.listdir(tmp_path)) == ["net.json", "net.pdiparams"]


@pytest.mark.parametrize("format", GUARDS)
def test_large_integers_survive_a_reader_that_uses_doubles(format, tmp_path):
    class Limits(nn.Layer):
        def forward(self, x):
            return x.clip(min=1), x + sampan.to_tensor([2**53 + 1, -(2**62) - 3])

    with GUARDS[format]():
        sampan.jit.save(Limits(), tmp_path / "net", [InputSpec([2], "int64")])
    x = np.array([0, 2**62 + 1])
    got = call(sampan.jit.load(tmp_path / "net"), [x])
    assert [y.tolist() for y in got] == [y.tolist() for y in eager(Limits(), x)]
    operations = load_model(tmp_path / "net").description.body.walk()
    written = [op.attrs.get("str_value") or op.attrs.get("value", 0) for op in operations]
    assert 2**62 < max(map(float, written)) < 2**63


@pytest.mark.parametrize("format", GUARDS)
def test_integers_avoid_the_abs_that_paddle_2_cannot_fuse(format, tmp_path):
    class Magnitudes(nn.Layer):
        def forward(self, x):
            return (x * x[0]).abs(), x[0].abs(), x + abs(x.shape[0] - 5)

    with GUARDS[format]():
        sampan.jit.save(Magnitudes(), tmp_path / "net", [InputSpec([None], "int64")])
    x = np.array([-3, 0, 2**55 + 1])
    got = call(sampan.jit.load(tmp_path / "net"), [x])
    assert [y.tolist() for y in got] == [y.tolist() for y in eager(Magnitudes(), x)]
    assert all(op.kind != "abs" for op in load_model(tmp_path / "net").description.body.walk())


def test_code_that_cannot_be_saved_is_not_sent_to_the_bytecode_route(tmp_path):
    function = sampan.jit.to_static(lambda x: x * x.numpy().max())
    with pytest.raises(sampan.jit.CaptureError, match="A saved model cannot run Python") as caught:
        sampan.jit.save(function, tmp_path / "net", [InputSpec([2])])
    assert "full_graph" not in str(caught.value)
