"""The expected values are those of Paddle 3.3.1."""

import pytest

import sampan as paddle


class Halved(paddle.optimizer.AdamW):
    def _append_optimize_op(self, block, param_and_grad):
        attributes = param_and_grad[0].optimize_attr
        attributes["learning_rate"] /= 2
        super()._append_optimize_op(block, param_and_grad)
        attributes["learning_rate"] *= 2


class Summing(paddle.optimizer.Optimizer):
    def _create_accumulators(self, block, parameters):
        for parameter in parameters:
            self._add_accumulator("total", parameter, fill_value=1.0)

    def _append_optimize_op(self, block, param_and_grad):
        parameter, gradient = param_and_grad
        total = self._get_accumulator("total", parameter).add_(gradient)
        parameter.subtract_(total * self._create_param_lr(param_and_grad))


def trained(kind, steps, resumed=False):
    weight = paddle.create_parameter(
        [1], "float32", default_initializer=paddle.nn.initializer.Constant(2)
    )
    optimizer = kind(learning_rate=0.1, parameters=[weight], weight_decay=0.5)
    for _ in range(steps):
        (weight * weight).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        if resumed:
            state = optimizer.state_dict()
            optimizer = kind(learning_rate=0.1, parameters=[weight], weight_decay=0.5)
            optimizer.set_state_dict(state)
    return weight.item()


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(("kind", "expected"), [(Halved, 1.802583), (Summing, 0.45)])
def test_an_override_decides_the_step(kind, expected, resumed):
    assert trained(kind, 2, resumed) == pytest.approx(expected, rel=1e-5)
