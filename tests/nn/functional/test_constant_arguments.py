"""Arguments that get no gradient in Paddle, which code relies on in place of `detach()`."""

import pytest

import sampan as paddle
import sampan.nn.functional as F
from oracles import assert_same

CALLS = {
    "bce": F.binary_cross_entropy,
    "logits": F.binary_cross_entropy_with_logits,
    "pos_weight": lambda x, y: F.binary_cross_entropy_with_logits(x, x * 0, pos_weight=y),
    "soft_label": lambda x, y: F.cross_entropy(x, y, soft_label=True),
    "nll_weight": lambda x, y: F.nll_loss(x, paddle.to_tensor([0, 1]), y[0]),
    "kl_div": F.kl_div,
    "log_loss": F.log_loss,
    "clip": lambda x, y: x.clip(max=y.mean()),
    "scale": lambda x, y: paddle.scale(x, y.mean()),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_second_argument_is_a_constant(call):
    x, y = (
        paddle.to_tensor(values, stop_gradient=False)
        for values in ([[0.2, 0.9], [0.6, 0.3]], [[0.7, 0.3], [0.4, 0.6]])
    )
    compiled = paddle.jit.to_static(lambda x, y: call(x, y), backend="numpy")
    expected = paddle.grad(call(x, y.detach()), x)[0]
    for function in (call, compiled):
        found, none = paddle.grad(function(x, y), [x, y], allow_unused=True)
        assert_same(found, expected, 1e-6)
        assert none is None
    assert paddle.jit.report(compiled).graphs[0].calls == 1
