import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import nn


class MyHTTPNet2D(nn.Layer):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(2, 3)
        self.register_buffer("kept", paddle.ones([1], "int64"))
        self.w = self.create_parameter([2])
        self.scratch = paddle.ones([2])
        self.shared = self.a
        self.z = self.create_parameter([2], is_bias=True)
        self.norm = nn.BatchNorm1D(3)

    def forward(self, x, shift=0):
        return self.norm(self.a(x * self.w)) + shift


@pytest.fixture
def net():
    with paddle.utils.unique_name.guard():
        return MyHTTPNet2D()


def values(layer):
    return {key: value.tolist() for key, value in layer.state_dict().items()}


def test_names_and_order_are_paddles(net):
    assert list(net.state_dict())[:7] == [
        "w",
        "z",
        "kept",
        "a.weight",
        "a.bias",
        "shared.weight",
        "shared.bias",
    ]
    assert [p.name for p in net.parameters()] == [
        *("my_http_net2d_0.w_0", "my_http_net2d_0.b_0", "linear_0.w_0", "linear_0.b_0"),
        *(f"batch_norm1d_0.{end}" for end in ("w_0", "b_0", "w_1", "w_2")),
    ]
    assert [name for name, _ in net.named_sublayers()] == ["a", "norm"]
    assert len(list(net.named_modules(remove_duplicate=False))) == 4
    assert [name for name, _ in net.named_buffers()] == ["kept", "scratch"]
    assert "scratch" in net.to_static_state_dict() and "scratch" in dir(net)


def test_an_attribute_lives_in_one_table(net):
    net.scratch = nn.ReLU()
    assert list(net._buffers) == ["kept"] and "scratch" in net._sub_layers
    net.late = None
    net.late = net.w
    assert net.late is net.w and "late" not in vars(net)
    net.w = None
    del net.z
    assert net.w is None and not hasattr(net, "z")
    for name in ("late", "a", "kept"):
        with pytest.raises(TypeError, match=name):
            setattr(net, name, 3)
    with pytest.raises(KeyError, match="already"):
        net.register_buffer("a", paddle.ones([1]))


def test_mistakes_in_subclasses_are_explained():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.a = nn.ReLU()

    class Faulty(nn.Layer):
        width = property(lambda self: self.absent)

    with pytest.raises(ValueError, match="super"):
        Forgetful()
    with pytest.raises(AttributeError, match="absent"):
        Faulty().width
    with pytest.raises(NotImplementedError, match="Faulty"):
        Faulty()()


def test_paths(net):
    outer = nn.Sequential(net)
    assert outer.get_parameter("0.a.weight") is net.a.weight
    assert outer.get_buffer("0.kept") is net.kept
    outer.set_sublayer("0.norm", nn.Identity(), strict=True)
    assert isinstance(outer.get_sublayer("0.norm"), nn.Identity)
    with pytest.raises(AttributeError, match="no sublayer 'w'"):
        outer.set_sublayer("0.w", nn.Identity())


def test_hooks_run_in_order_until_removed():
    layer = nn.Identity()
    handles = [
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + "b"),
        layer.register_forward_pre_hook(
            lambda _, inputs, kwargs: ((kwargs["input"] + "a",), {}), prepend=True, with_kwargs=True
        ),
        layer.register_forward_post_hook(lambda _, inputs, output: output + "c"),
        layer.register_forward_hook(lambda *_: None),
    ]
    assert layer(input="") == "abc"
    assert all(handle.remove() for handle in handles)
    assert layer("") == ""


def test_an_always_called_hook_sees_a_failure():
    layer, seen = nn.Layer(), []
    layer.register_forward_post_hook(lambda *_: seen.append("plain"))
    layer.register_forward_post_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        layer()
    assert seen == ["always"]


def test_forward_can_be_replaced_on_the_instance():
    layer = nn.ReLU()
    layer.forward = lambda x: "replaced"
    assert layer(1) == "replaced"


def test_set_state_dict_reports_what_it_skips():
    layer = nn.Linear(2, 2)
    given = {"weight": np.ones((3, 3), "f4"), "bias": np.ones(2, "f4"), "x": 1}
    with pytest.warns(UserWarning, match=r"weight receives a shape \[3, 3\], .* \[2, 2\]"):
        assert layer.set_state_dict(given) == (["weight"], ["weight", "x"])
    assert layer.bias.tolist() == [1, 1]
    layer.set_dict({p.name: p * 0 for p in layer.parameters()}, use_structured_name=False)
    assert layer.bias.tolist() == [0, 0]


def test_a_refused_load_changes_nothing():
    layer = nn.Linear(2, 2)
    before, weight = values(layer), np.ones((2, 2), "f4")
    with pytest.raises(ValueError, match="bias.*float64"):
        layer.set_state_dict({"weight": weight, "bias": np.ones(2)})
    with pytest.raises(RuntimeError, match="bias"):
        layer.load_state_dict({"weight": weight})
    assert values(layer) == before
    assert layer.load_state_dict({"weight": weight}, strict=False).missing_keys == ["bias"]
    assert layer.weight.tolist() == weight.tolist() and layer.weight.trainable


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_equal_and_separate(net, clone):
    twin = clone(net)
    assert values(twin) == values(net) and twin.shared is twin.a
    twin(paddle.rand([4, 2])).sum().backward()
    assert twin.w.grad is not None and net.w.grad is None
    assert net.norm._mean.tolist() == [0, 0, 0] != twin.norm._mean.tolist()


def test_conversion_keeps_parameters_and_integer_buffers(net):
    weight = net.a.weight
    assert net.to("cpu", "float64") is net and net.a.weight is weight
    assert (weight.dtype, weight.trainable, net.kept.dtype) == (paddle.float64, True, paddle.int64)
    assert net(paddle.ones([4, 2], "float64")).dtype is paddle.float64
    net.float().bfloat16()
    assert (weight.dtype, net.norm._mean.dtype) == (paddle.bfloat16, paddle.float32)
    with pytest.raises(ValueError, match="gpu"):
        net.cuda()


def test_modes_and_gradients(net):
    assert not any(layer.training for layer in net.eval().sublayers(True))
    assert all(layer.training for layer in net.train().sublayers(True))
    net(paddle.rand([4, 2])).square().sum().backward()
    net.clear_gradients()
    assert not net.w.grad.any()
    net.zero_grad()
    assert net.w.grad is None
    assert not net.requires_grad_(False).w.trainable


def test_sequences_of_layers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.ELU()
    layers = nn.LayerList([a]) + [b]
    layers.insert(-1, c)
    assert list(layers) == [a, c, b] and list(layers[1:]) == [c, b]
    assert layers.pop(0) is a and list(layers._sub_layers) == ["0", "1"]
    chain = nn.Sequential(("first", a), ("second", b)).append(c)
    assert (chain["first"], chain[1], chain[-1]) == (a, b, c)
    with pytest.raises(IndexError, match="3"):
        chain[3]
    with pytest.raises(TypeError, match="unpack"):
        nn.Sequential([a, b])


def test_appending_after_a_deletion_loses_no_layer():
    chain = nn.Sequential(nn.ReLU(), nn.Tanh())
    del chain[0]
    assert len(chain.append(nn.ELU())) == 2


def test_other_containers(net):
    layers = nn.LayerDict([("x", net.a)])
    layers.update({"y": net.norm})
    assert list(layers) == ["x", "y"] and layers.pop("y") is net.norm and "y" not in layers
    assert list(nn.ParameterList([net.w]).append(net.z).state_dict()) == ["0", "1"]
    assert nn.ParameterDict({"w": net.w})["w"] is net.w


def test_converting_to_sync_batch_norm_keeps_the_parameters(net):
    before = net.norm.parameters()
    assert nn.SyncBatchNorm.convert_sync_batchnorm(net) is net
    assert isinstance(net.norm, nn.SyncBatchNorm)
    assert all(old is new for old, new in zip(before, net.norm.parameters(), strict=True))


def test_adaptive_softmax_trains_its_tails():
    layer, x = nn.AdaptiveLogSoftmaxWithLoss(8, 6, [2, 4], div_value=2.0), paddle.rand([3, 8])
    label = paddle.to_tensor([0, 3, 5])
    chosen, loss = layer(x, label)
    table = layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(table).sum(1), 1, 1e-5)
    np.testing.assert_allclose(chosen.numpy(), table[range(3), label.numpy()], 1e-5)
    assert layer.predict(x).tolist() == table.argmax(1).tolist()
    loss.backward()
    assert [p.grad is not None for p in layer.parameters()] == [True] * 5


def test_an_absent_key_has_the_warning_that_loaders_filter():
    words = r"Skip loading for bias\. bias is not found in the provided dict\."
    with pytest.warns(UserWarning, match=words):
        paddle.nn.Linear(2, 2).set_state_dict({"weight": paddle.ones([2, 2])})
