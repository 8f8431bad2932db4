import pytest

import sampan as paddle
from oracles import assert_same
from sampan import nn


def test_a_whole_lstm_agrees_with_its_cells():
    whole, x, lengths = (
        nn.LSTM(3, 4, direction="bidirect"),
        paddle.rand([2, 5, 3]),
        paddle.to_tensor([5, 2]),
    )
    outputs, (hidden, _) = whole(x, None, lengths)
    stepped, (ahead, back) = whole[0](x, None, lengths)
    assert_same([outputs[:, :2], hidden], [stepped[:, :2], paddle.stack([ahead[0], back[0]])])


def test_a_custom_cell_may_take_and_give_nests():
    class Summing(nn.RNNCellBase):
        state_shape = {"total": [-1, 1]}

        def forward(self, inputs, states, scale):
            total = states["total"] + inputs[0] * inputs[1] * scale
            return (total, -total), {"total": total}

    x = paddle.to_tensor([[[1.0], [2.0]]])
    (up, down), state = nn.RNN(Summing(), is_reverse=True)([x, x], scale=2)
    assert (up.tolist(), down.tolist()) == ([[[10], [8]]], [[[-10], [-8]]])
    assert state["total"].item() == 10


def test_states_of_the_wrong_depth_are_refused():
    with pytest.raises(ValueError, match=r"GRU.*\[2, batch, hidden\]"):
        nn.GRU(3, 4, 2)(paddle.rand([1, 5, 3]), paddle.zeros([3, 1, 4]))


def test_decoding_with_a_cache_agrees_with_a_causal_mask():
    model = nn.Transformer(8, 2, 1, 2, 8).eval()
    memory, x = paddle.rand([2, 4, 8]), paddle.rand([2, 3, 8])
    cache, steps = model.decoder.gen_cache(memory), []
    for time in range(3):
        output, cache = model.decoder(x[:, time : time + 1], memory, cache=cache)
        steps.append(output)
    expected = model.decoder(x, memory, model.generate_square_subsequent_mask(3))
    assert_same(paddle.concat(steps, 1), expected, 1e-4)


def test_dynamic_decode_keeps_the_state_of_finished_sequences():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return None, inits, inits == 0

        def step(self, time, inputs, states):
            return states, states - 1, None, states == 1

    start = paddle.to_tensor([3, 1])
    outputs, states, lengths = nn.dynamic_decode(
        Countdown(), start, impute_finished=True, return_length=True
    )
    assert (outputs.tolist(), states.tolist(), lengths.tolist()) == (
        [[3, 2, 1], [1, 0, 0]],
        [0, 0],
        [3, 1],
    )
