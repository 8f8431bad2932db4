import gc

import pytest

import sampan as paddle


@pytest.fixture
def config(tmp_path):
    layer = paddle.nn.Linear(2, 1, paddle.nn.initializer.Constant(-1))
    net = paddle.nn.Sequential(layer, paddle.nn.ReLU())
    paddle.jit.save(net, tmp_path / "m", [paddle.static.InputSpec([None, 2], name="x")])
    return paddle.inference.Config(tmp_path, "m")


def test_hooks_see_the_tensors_of_each_op(config):
    predictor, inputs, outputs = paddle.inference.create_predictor(config), {}, []
    predictor.register_input_hook(lambda op, name, x: inputs.update({name: x.tolist()}))
    predictor.register_output_hook(lambda op, name, x: outputs.append((op, x.tolist())))
    assert predictor.run([paddle.ones([1, 2])])[0].tolist() == [[0]]
    assert inputs["x"] == [[1, 1]] and ("matmul:0", [[-2]]) in outputs and outputs[-1][1] == [[0]]


def test_a_profile_is_reported_when_the_predictor_goes(config, capsys):
    config.enable_profile()
    config.exp_disable_mixed_precision_ops({"feed", "fetch"})
    predictor = paddle.inference.create_predictor(config)
    for _ in range(3):
        predictor.run([paddle.ones([1, 2])])
    del predictor
    gc.collect()
    assert "2 later runs" in capsys.readouterr().err
