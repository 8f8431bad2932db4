"""`paddle.inference`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan
from sampan import inference
from sampan.compiler import graph
from saved_models import FOLDER, assert_arrays, recorded

FILES = [str(FOLDER / f"legacy/multi_io{suffix}") for suffix in (".pdmodel", ".pdiparams")]
INPUTS, OUTPUTS = recorded("legacy/multi_io")[0]


def through_handles(predictor, arrays):
    outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
    for name, array in zip(predictor.get_input_names(), arrays):
        predictor.get_input_handle(name).reshape(array.shape)
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [handle.copy_to_cpu() for handle in outputs]


def test_the_calls_of_ocr_packages():
    config = inference.Config(*FILES)
    config.disable_gpu()
    config.set_mkldnn_cache_capacity(10)
    config.enable_mkldnn()
    config.enable_memory_optim()
    config.disable_glog_info()
    config.delete_pass("fc_fuse_pass")
    config.pass_builder().append_pass("fc_fuse_pass")
    config.switch_use_feed_fetch_ops(False)
    config.switch_ir_optim(False)
    with pytest.warns(UserWarning, match="int8"):
        config.enable_mkldnn_int8()
    assert config.glog_info_disabled() and not config.ir_optim() and not config.use_gpu()
    predictor = inference.create_predictor(config)
    assert predictor.get_input_names() == ["zeta", "alpha", "pick"]
    assert predictor.get_output_names()[0].startswith("save_infer_model/scale_0")
    assert_arrays(through_handles(predictor, INPUTS), OUTPUTS)
    predictor.try_shrink_memory()
    pick = predictor.get_input_handle("pick")
    assert (pick.shape(), pick.type()) == (list(INPUTS[2].shape), inference.DataType.INT64)
    assert inference.get_num_bytes_of_data_type(pick.type()) == 8


def test_other_ways_to_name_and_run_a_model():
    program, weights = (
        (FOLDER / "pir/multi_io").with_suffix(s).read_bytes() for s in (".json", ".pdiparams")
    )
    in_memory = inference.Config()
    in_memory.set_model_buffer(program, len(program), weights, len(weights))
    for config in (in_memory, inference.Config(inference.Config(FOLDER / "pir", "multi_io"))):
        predictor = inference.PredictorPool(config, 2).retrieve(1)
        for twin in (predictor, pickle.loads(pickle.dumps(predictor))):
            assert_arrays(
                [y.numpy() for y in twin.run(list(map(sampan.to_tensor, INPUTS)))], OUTPUTS
            )


def test_threads_and_clones_keep_their_own_data():
    predictor = inference.create_predictor(inference.Config(*FILES))
    batches = [[INPUTS[0] * scale, *INPUTS[1:]] for scale in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda arrays: through_handles(predictor, arrays), batches))
    clone = predictor.clone()
    for arrays, got in zip(batches, results):
        assert_arrays(got, through_handles(clone, arrays))
    with pytest.raises(RuntimeError, match="'zeta' holds nothing"):
        predictor.clone().run()


def test_handles_copy_and_a_failed_run_leaves_no_results():
    predictor = inference.create_predictor(inference.Config(*FILES))
    arrays = [array.copy() for array in INPUTS]
    through_handles(predictor, arrays)[0][...] = 0
    arrays[0][...] = 0
    output = predictor.get_output_handle(predictor.get_output_names()[0])
    predictor.run()
    assert_arrays([output.copy_to_cpu()], OUTPUTS[:1])
    with pytest.raises(ValueError, match="'zeta'.* but got float64"):
        through_handles(predictor, [INPUTS[0].astype(np.float64)])
    with pytest.raises(RuntimeError, match="holds nothing"):
        output.copy_to_cpu()
    with pytest.raises(ValueError, match="its inputs are"):
        predictor.get_input_handle("x")
    assert_arrays(through_handles(predictor, INPUTS), OUTPUTS)


def test_the_thread_count_reaches_the_engine(monkeypatch):
    counts, compile_program = [], graph.compile_program
    monkeypatch.setattr(
        graph,
        "compile_program",
        lambda *args, **named: counts.append(args[3]) or compile_program(*args, **named),
    )
    config = inference.Config(*FILES)
    config.set_cpu_math_library_num_threads(3)
    through_handles(inference.create_predictor(config), INPUTS)
    assert counts == [3] == [config.cpu_math_library_num_threads()]


@pytest.mark.parametrize("method", ["enable_use_gpu", "enable_tensorrt_engine", "enable_xpu"])
def test_absent_devices_are_refused(method):
    with pytest.raises(RuntimeError, match="not available"):
        getattr(inference.Config(*FILES), method)(100)


def test_static_mode_does_not_reach_a_predictor():
    with sampan.pir_utils.IrGuard():
        predictor = inference.create_predictor(inference.Config(*FILES))
        assert_arrays(through_handles(predictor, INPUTS), OUTPUTS)


@pytest.mark.parametrize("ids", [np.int32([4, 0]), np.int64([[4], [0]]), np.int32([[[1, 2]]])])
def test_other_integers_and_ranks_are_taken_where_the_ops_allow(ids, tmp_path):
    table = sampan.nn.Embedding(5, 3)
    sampan.jit.save(table, tmp_path / "net", [sampan.static.InputSpec([None], "int64")])
    predictor = sampan.inference.create_predictor(sampan.inference.Config(str(tmp_path)))
    np.testing.assert_array_equal(predictor.run([ids])[0], table.weight.numpy()[ids])


@pytest.mark.parametrize("x", [np.ones([1, 2], "uint8"), np.ones([1, 2]), np.ones([], "float32")])
def test_an_input_that_the_ops_cannot_take_is_named(x, tmp_path):
    sampan.jit.save(sampan.nn.Linear(2, 3), tmp_path / "net", [sampan.static.InputSpec([None, 2])])
    predictor = sampan.inference.create_predictor(sampan.inference.Config(str(tmp_path)))
    with pytest.raises(ValueError, match=rf"'input' is float32\[-1, 2\], but got {x.dtype}"):
        predictor.run([x])


def test_a_native_config_is_a_copy_of_the_settings():
    config = sampan.inference.Config("m.json", "m.pdiparams")
    config.set_cpu_math_library_num_threads(3)
    native = config.to_native_config()
    assert (native.prog_file, native.param_file, native.use_gpu) == ("m.json", "m.pdiparams", False)
    assert native.cpu_math_library_num_threads() == 3
