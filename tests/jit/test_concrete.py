import pytest

import sampan as paddle
from sampan.static import InputSpec


class Detector(paddle.nn.Linear):
    def forward(self, inputs):
        scale, _unused = inputs["scale"], inputs["extra"] * 2
        ones = paddle.ones([inputs["sized"].shape[0]])
        return super().forward(inputs["image"]) * scale, ones


def test_an_exporter_finds_the_needed_inputs_and_saves_with_those(tmp_path):
    shapes = {"image": [None, 2], "scale": [1], "extra": [1], "sized": [None], "unread": [1]}
    specs = {name: InputSpec(shape, name=name) for name, shape in shapes.items()}
    net = paddle.jit.to_static(Detector(2, 3), [specs], full_graph=True)
    assert {x.name: x.shape for x in net.forward.inputs}["image"] == [-1, 2]
    outputs, program = net.forward.outputs, net.forward.main_program
    assert [(y.shape, y.dtype) for y in outputs] == [(s, paddle.float32) for s in ([-1, 3], [-1])]
    block = program.clone()._prune(targets=outputs).global_block()
    needed = [name for name in specs if block.has_var(name)]
    assert needed == ["image", "scale", "sized"] and list(program._prune(outputs[1]).vars) == [
        "sized"
    ]
    paddle.jit.save(net, tmp_path / "m", [{name: specs[name] for name in needed}])
    given = paddle.ones([1, 2]), paddle.ones([1]), paddle.ones([4])
    scores, ones = paddle.jit.load(tmp_path / "m")(*given)
    assert scores.allclose(net.weight.sum(0, keepdim=True)) and ones.shape == [4]
    with pytest.raises(ValueError, match="scale"):
        paddle.jit.save(net, tmp_path / "m", [{"image": specs["image"]}])


def test_inputs_follow_the_latest_call():
    double = paddle.jit.to_static(lambda x: x * 2)
    double(paddle.ones([3]))
    assert [(x.name, x.shape) for x in double.inputs] == [("x", [3])]
