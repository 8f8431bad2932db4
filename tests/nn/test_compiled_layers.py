import copy

import pytest

import sampan as paddle
from oracles import assert_same, weighted_sum
from sampan import nn


def gradients(layer, result):
    layer.zero_grad()
    weighted_sum(result).backward()
    return [parameter.grad for parameter in layer.parameters()]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, "bidirect"),
        lambda: nn.LSTM(3, 4, proj_size=2),
        lambda: nn.GRU(3, 4),
        lambda: nn.RNN(nn.LSTMCell(3, 4), is_reverse=True),
        lambda: nn.BiRNN(nn.GRUCell(3, 4), nn.SimpleRNNCell(3, 2)),
    ],
)
def test_one_graph_serves_every_length_of_a_recurrent_layer(make):
    layer = make()
    specs = [paddle.static.InputSpec([None, None, 3]), paddle.static.InputSpec([None], "int64")]

    def run(x, lengths):
        return layer(x, None, lengths)

    static = paddle.jit.to_static(run, specs, full_graph=True)
    for lengths in ([4, 2], [6, 1, 3]):
        inputs = paddle.rand([len(lengths), lengths[0], 3]), paddle.to_tensor(lengths)
        got, expected = static(*inputs), run(*inputs)
        assert_same([got, gradients(layer, got)], [expected, gradients(layer, expected)], 1e-4)
    assert [graph.calls for graph in paddle.jit.report(static).graphs] == [2]


@pytest.mark.parametrize("reparametrize", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_hooks_that_compute_weights_are_captured(reparametrize):
    layer, x = reparametrize(nn.Linear(3, 2)), paddle.rand([2, 3])
    twin = copy.deepcopy(layer)

    def run(x):
        return twin(x)

    static = paddle.jit.to_static(run, full_graph=True)
    for _ in range(3):
        got, expected = static(x), layer(x)
        assert_same([got, gradients(twin, got)], [expected, gradients(layer, expected)], 1e-4)
    assert_same(twin.state_dict(), layer.state_dict(), 1e-4)
    assert sum(graph.calls for graph in paddle.jit.report(static).graphs) == 3
