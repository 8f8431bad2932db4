"""Models that real Paddle exported give Paddle's results, also after conversion."""

import copy
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sampan
from formats.exported import samples
from sampan.formats.description import Block, Declared, Description, ModelError, Operation
from sampan.formats.model import Model, ModelGraph, load_model
from sampan.formats.saving import export_of_model, save_model
from sampan.formats.trials import graph_runner
from saved_models import FOLDER, MODELS, assert_arrays, call, copied, recorded

OTHER = {"legacy": "pir", "pir": "legacy"}
ARCHIVES = {format: Path(__file__).parent / f"exported/{format}.zip" for format in OTHER}
RESULTS = {
    format: json.loads(zipfile.Path(archive, "results.json").read_text())
    for format, archive in ARCHIVES.items()
}
CASES = [(format, name) for format, results in RESULTS.items() for name in results]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    for format, path in ARCHIVES.items():
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / format)
    return folder


def assert_recorded(model, expected):
    run = graph_runner(ModelGraph(model))
    for arrays, summaries in zip(samples.inputs(), expected, strict=True):
        got = list(map(samples.summary, run(arrays)))
        assert [entry[:2] for entry in got] == [entry[:2] for entry in summaries]
        assert [entry[2] for entry in got] == pytest.approx([s[2] for s in summaries], 1e-3, 1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_tiny_models_load_and_convert(model, tmp_path):
    source = load_model(FOLDER / model)
    file = save_model(export_of_model(source), tmp_path / "模型 1", OTHER[source.format])
    for layer in map(sampan.jit.load, (FOLDER / model, file)):
        for inputs, outputs in recorded(model):
            assert_arrays(call(layer, inputs), outputs)
        assert layer._graphs["forward"].calls == len(recorded(model))
    twin = load_model(file).description
    assert twin.input_names == source.description.input_names
    assert twin.output_names == source.description.output_names
    weights = (FOLDER / f"{model}.pdiparams").read_bytes()
    assert file.with_suffix(".pdiparams").read_bytes() == weights


@pytest.mark.parametrize(("format", "name"), CASES)
def test_exported_ops(exported, format, name):
    assert_recorded(load_model(exported / format / name), RESULTS[format][name])


@pytest.mark.parametrize("name", RESULTS["pir"])
def test_exported_ops_convert(exported, name, tmp_path):
    export = export_of_model(load_model(exported / "pir" / name))
    assert_recorded(load_model(save_model(export, tmp_path / name, "legacy")), RESULTS["pir"][name])


@pytest.mark.parametrize("format", OTHER)
def test_a_model_is_found_by_file_prefix_or_folder(format, tmp_path):
    prefix = copied(f"{format}/embedding", tmp_path)
    program = Path(load_model(prefix).source)
    for path in (program, tmp_path, f"{prefix}.pdiparams"):
        assert load_model(path).source == str(program)
    program.rename(tmp_path / "graph")
    sampan.jit.load(tmp_path, model_filename="graph", params_filename="embedding.pdiparams")


def test_a_folder_of_several_models_is_refused():
    with pytest.raises(ModelError, match="several models"):
        sampan.jit.load(FOLDER / "pir")


def test_json_that_an_editor_saved(tmp_path):
    file = copied("pir/embedding", tmp_path).with_suffix(".json")
    text = json.dumps(json.loads(file.read_text()), indent=4)
    file.write_text(f"\n{text}\n", "utf-8-sig", newline="\r\n")
    inputs, outputs = recorded("pir/embedding")[0]
    assert_arrays(call(sampan.jit.load(file), inputs), outputs)


def test_other_sizes_than_the_declared_ones_run():
    layer = sampan.jit.load(FOLDER / "legacy/conv_bn")
    assert layer(sampan.rand([2, 3, 20, 24])).shape == [2, 5]
    with pytest.raises(ValueError, match=r"'image' is float32\[-1, 3, 16, 16\], but got float64"):
        layer(sampan.rand([2, 3, 16, 16], "float64"))
    with pytest.raises(ValueError, match="takes the inputs"):
        layer()


def test_old_models_keep_one_element_vectors():
    pick = {"axes": [0], "decrease_axis": [0]}
    operations = [
        Operation("slice", ["x", [0], [1]], pick, ["first"]),
        Operation("concat", [["first", "x"], 0], {}, ["y"]),
    ]
    types = {"x": Declared(sampan.float32, (2,))}
    old = Description(
        Block(["x"], operations, ["y"]), ["x"], ["y"], types=types, lacks_scalars=True
    )
    (y,) = graph_runner(ModelGraph(Model("old", "legacy", old, {})))([np.float32([3, 4])])
    assert y.tolist() == [3, 3, 4]


@pytest.mark.parametrize("model", ["legacy/conv_bn", "pir/lstm", "legacy/while_decoder"])
def test_fine_tuning(model):
    sampan.seed(0)
    layer = sampan.jit.load(FOLDER / model)
    inputs = list(map(sampan.to_tensor, recorded(model)[0][0]))
    optimizer = sampan.optimizer.Adam(0.02, parameters=layer.parameters())

    def loss():
        outputs = layer(*inputs)
        last = outputs[-1] if isinstance(outputs, list) else outputs
        return (last.flatten()[0] - 1) ** 2

    before = float(loss())
    layer.train()
    for _ in range(10):
        loss().backward()
        optimizer.step()
        optimizer.clear_grad()
    layer.eval()
    assert float(loss()) < before / 2


def test_training_turns_dropout_on():
    layer, x = sampan.jit.load(FOLDER / "pir/conv_bn"), sampan.rand([8, 3, 16, 16])
    assert not layer.training and layer(x).equal_all(layer(x))
    layer.train()
    assert not layer(x).equal_all(layer(x))


@pytest.mark.parametrize("model", ["legacy/tensor_if", "pir/conv_bn"])
def test_a_loaded_model_joins_a_larger_graph(model):
    layer = sampan.jit.load(FOLDER / model)
    larger = sampan.jit.to_static(lambda x: layer(x) * 2, full_graph=True)
    for inputs, outputs in recorded(model):
        assert_arrays(call(larger, inputs), [outputs[0] * 2])
    assert sum(graph.calls for graph in sampan.jit.report(larger).graphs) == len(recorded(model))
    assert layer._graphs["forward"].calls == 0


def test_a_loaded_model_can_be_copied_pickled_and_saved(tmp_path):
    layer = sampan.jit.load(FOLDER / "legacy/multi_io")
    sampan.jit.save(layer, tmp_path / "again")
    inputs, outputs = recorded("legacy/multi_io")[0]
    for twin in (
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        sampan.jit.load(tmp_path),
    ):
        assert_arrays(call(twin, inputs), outputs)
    assert "pd_op.matmul" in str(layer.program())
