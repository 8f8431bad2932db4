"""A file means what the release that wrote it computes, and every part of an op is read."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sampan
from formats.releases import cases
from sampan.formats import legacy_decoding, schema
from sampan.formats.description import Block, Declared, Description, ModelError, Operation
from sampan.formats.legacy_defaults import defaults_of
from sampan.formats.model import Model, ModelGraph, load_model, model_from_bytes
from sampan.formats.operators import BY_LEGACY_NAME
from sampan.formats.saving import export_of_model, save_model
from sampan.formats.trials import graph_runner
from sampan.static import InputSpec

FOLDER = Path(__file__).with_name("releases")
MODELS, REGISTRIES = (
    json.loads(zipfile.Path(FOLDER / "recorded.zip", name).read_text())
    for name in ("models.json", "registries.json")
)

# Attributes that choose a kernel or a device, tune a fusion or an int8 kernel, or serve training.
NO_EFFECT = """
    use_mkldnn use_onednn use_cudnn mkldnn_data_type use_quantizer force_fp32_output force_cpu
    place_type dst_place_type workspace_size_MB exhaustive_search im2col_step numeric_stable_mode
    x_data_format y_data_format fuse_alpha fuse_beta fuse_brelu_threshold Scale_in Scale_out
    Scale_in_eltwise Scale_weights Scale_x Scale_y scale_x scale_y scale_out is_test is_sparse
    is_distributed remote_prefetch trainer_id height_sections epmap table_names grad_inplace
    entry entry_config table_class slot moving_rate window_size
    @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@
"""
# Those that Paddle's kernel ignores, that repeat what the inputs show, or that ask for less.
NO_EFFECT_ON = {
    "softmax sequence_softmax transpose transpose2": "data_format",
    "class_center_sample": "seed fix_seed nranks rank ring_id",
    "randperm": "seed",
    "sequence_conv": "contextStride paddingTrainable",
    "gather": "overwrite",
    "set_value": "dtype",
    "repeat_interleave": "output_size",
    "unpool": "unpooling_type",
    "p_norm": "epsilon",
    "argsort": "stable",
    "dropout": "seed fix_seed",
    "unique unique_consecutive": "return_index return_inverse return_counts",
    "reduce_sum": "in_dtype",
    "reduce_mean reduce_max reduce_min reduce_prod reduce_amax reduce_amin": "in_dtype out_dtype",
    "reduce_all reduce_any frobenius_norm": "in_dtype out_dtype",
}


def program_of(name, version):
    (text,) = (entry[2] for entry in MODELS[name] if entry[:2] == [version, "legacy"])
    return schema.parse("Program", text.encode("latin-1"))


def run(name, data):
    model, arrays = model_from_bytes(data, b""), cases.arrays_in(cases.CASES[name])
    inputs = [arrays[int(label[1:])] for label in model.description.input_names]
    return graph_runner(ModelGraph(model))(inputs)


@pytest.mark.parametrize(
    "name",
    [
        *("round halves", "elementwise_mod", "elementwise_floordiv", "set open ::-2"),
        *("resize call 0.70", "linear_interp_v2 to one", "bilinear_interp_v2 size and factor"),
    ],
)
def test_converting_keeps_the_meaning_of_an_earlier_release(name, tmp_path):
    data = MODELS[name][0][2].encode("latin-1")
    file = save_model(export_of_model(model_from_bytes(data, b"")), tmp_path / "model", "legacy")
    np.testing.assert_allclose(run(name, file.read_bytes()), run(name, data), 1e-5, strict=True)


@pytest.mark.parametrize("name", cases.CASES)
def test_results_are_those_of_the_writer(name):
    assert MODELS[name]
    for version, format, text, results in MODELS[name]:
        found = run(name, text.encode("latin-1"))
        for got, (dtype, shape, values) in zip(found, results, strict=True):
            expected, writer = np.array(values, dtype).reshape(shape), f"{version} {format}"
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, 1e-4, 1e-5, err_msg=writer, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, writer, strict=True)


def registered(version):
    """Yield each attribute of the ops that have rows, with its default and whether it is read."""
    for type, signature in BY_LEGACY_NAME.items():
        read = {row.legacy for row in signature.attributes}
        read |= {operand.attribute for operand in signature.operands}
        for name, default in REGISTRIES[version].get(type, {}).get("attributes", {}).items():
            name = legacy_decoding.RENAMED.get(type, {}).get(name, name)
            yield type, name, default, name in read


@pytest.mark.parametrize("version", REGISTRIES)
def test_every_attribute_is_read_or_refused_or_has_no_effect(version):
    known = {*NO_EFFECT.split(), *legacy_decoding.FUSIONS, "head_number"}
    unread = {(type, name) for type, name, _, read in registered(version) if not read}
    for types, names in NO_EFFECT_ON.items():
        unread -= {(type, name) for type in types.split() for name in names.split()}
    assert not {(type, name) for type, name in unread if name not in known}


@pytest.mark.parametrize("version", REGISTRIES)
def test_defaults_are_those_of_the_ops(version):
    release = tuple(map(int, version.split(".")))
    for type, name, default, read in registered(version):
        if not read or default in (None, [], "") or (type, name) == ("group_norm", "groups"):
            continue
        ours = defaults_of(type, release)[name]
        if isinstance(default, float):
            assert float(ours) == pytest.approx(default), (type, name)
        elif (type, name, default) not in [("arg_max", "dtype", -1), ("arg_min", "dtype", -1)]:
            assert ours == default, (type, name)


@pytest.mark.parametrize(
    ("part", "fields", "listed"),
    [
        ("inputs", {"name": "Bias", "variables": ["x0"]}, "Bias"),
        ("attributes", {"name": "fuse_relu", "type": 6, "bool": True}, "fuse_relu"),
        ("attributes", {"name": "groups", "type": 13, "variable": "x0"}, "a tensor as groups"),
    ],
)
def test_what_a_row_cannot_take_is_refused(part, fields, listed):
    program = program_of("conv2d", "1.8.5")
    getattr(program.blocks[0].ops[2], part).add(**fields)
    with pytest.raises(ModelError, match=f"does not support: 'conv2d with {listed}'"):
        run("conv2d", program.SerializeToString())


@pytest.mark.parametrize(
    ("name", "version"),
    [("elementwise_mod", "1.8.5"), ("elementwise_mod", "2.6.2"), ("mean", "1.8.5")],
)
def test_the_release_of_a_file_without_a_number_is_guessed(name, version):
    program = program_of(name, version)
    (expected,) = run(name, program.SerializeToString())
    program.version.version = 0
    np.testing.assert_array_equal(run(name, program.SerializeToString())[0], expected, strict=True)


def test_files_of_sampan_keep_their_meaning_though_they_say_2_6():
    """Sampan 0.1 wrote this from: `[x * 0 + round(x.shape[-1] / 4), interpolate(x, None, 0.7)]`."""
    model = load_model(FOLDER / "sampan_0_1.pdmodel")
    rounded, resized = graph_runner(ModelGraph(model))([np.ones([1, 1, 90, 10], "float32")])
    assert model.description.version == "2.6.2"
    assert rounded.mean() == 2 and resized.shape == (1, 1, 62, 7)


def one_op(operation, **types):
    types = {name: Declared(*type) for name, type in types.items()}
    description = Description(Block([*types], [operation], ["y"]), [*types], ["y"], types=types)
    return Model("one op", "legacy", description, {})


def test_the_rank_after_a_squeeze_follows_each_call():
    graph = ModelGraph(
        one_op(Operation("squeeze", ["x", []], {}, ["y"]), x=(sampan.float32, (-1, -1)))
    )
    for shape in [(2, 3), (1, 3), (1, 1), (1, 5), (4, 1), (2, 2)]:
        x = np.ones(shape, "float32")
        assert graph_runner(graph)([x])[0].shape == x.squeeze().shape
    assert graph.calls == 2 and len(graph._variants) == 3


def test_a_squeeze_of_found_sizes_follows_each_call():
    program = program_of("squeeze found", "2.6.2").SerializeToString()
    runner = graph_runner(ModelGraph(model_from_bytes(program, b"")))
    for values, places in [([0, 2, 0], 1), ([1, 0, 1], [0, 2]), ([0, 0, 1], 2)]:
        assert runner([np.float32(values)])[0].tolist() == places


def test_a_squeeze_in_a_branch_that_is_not_taken_counts_for_nothing():
    then = Block([], [Operation("squeeze", ["x", [1]], {}, ["a"])], ["a"])
    otherwise = Block([], [Operation("sum", ["x", [1]], {}, ["b"])], ["b"])
    branch = Operation("if", ["single"], {}, ["y"], [then, otherwise])
    model = one_op(branch, x=(sampan.float32, (2, -1)), single=(sampan.bool, ()))
    runner = graph_runner(ModelGraph(model))
    for width in (1, 3):
        inputs = [np.ones([2, width], "float32"), np.array(width == 1)]
        assert runner(inputs)[0].tolist() == [width, width]


@pytest.mark.parametrize("batch", [1, 2])
def test_a_squeeze_inside_a_larger_graph_gives_the_rank_of_the_call(batch):
    model = one_op(Operation("squeeze", ["x", []], {}, ["y"]), x=(sampan.float32, (-1, 3)))
    layer = sampan.jit.TranslatedLayer({"forward": model})
    larger = sampan.jit.to_static(lambda x: layer(x), [InputSpec([None, 3])], full_graph=True)
    assert larger(sampan.ones([batch, 3])).shape == [2, 3][batch == 1 :]


def test_an_axis_that_is_an_input_follows_each_call_but_cannot_be_converted():
    operation = Operation("sum", ["x", "axis"], {}, ["y"])
    model = one_op(operation, x=(sampan.float32, (2, 3)), axis=(sampan.int64, (1,)))
    runner, x = graph_runner(ModelGraph(model)), cases.noise(2, 3)
    for axis in (0, 1, 0):
        np.testing.assert_allclose(runner([x, np.array([axis])])[0], x.sum(axis), 1e-5)
    with pytest.raises(ModelError, match="takes an axis or a window from a tensor"):
        export_of_model(model)
