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


class Shrinking(paddle.optimizer.AdamW):
    """Decays the weights itself, by a factor that it keeps for each tensor of a rate."""

    def __init__(self, *args, **options):
        self.factors = {}
        super().__init__(*args, **options)

    def _append_optimize_op(self, block, param_and_grad):
        weight, rate = param_and_grad[0], self._create_param_lr(param_and_grad)
        with block.program._optimized_guard(param_and_grad):
            self._params_name.add(weight.name)
            paddle.assign(weight * self.factors.setdefault(rate, 1 - rate), weight)
        return super()._append_optimize_op(block, param_and_grad)


class Forgetting(Shrinking):
    def _create_optimization_pass(self, parameters_and_grads, param_group_idx=0):
        self.factors = {}
        return super()._create_optimization_pass(parameters_and_grads, param_group_idx)


def shrunk(kind):
    weight = paddle.create_parameter(
        [1], "float32", default_initializer=paddle.nn.initializer.Constant(2)
    )
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1, 0.5)
    optimizer = kind(schedule, parameters=[weight], weight_decay=0.0)
    for _ in range(3):
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
    return weight.item(), len(optimizer.factors)


@pytest.mark.parametrize(("kind", "expected"), [(Shrinking, 1.307), (Forgetting, 1.500875)])
def test_the_rate_is_one_tensor_for_all_steps(kind, expected):
    assert shrunk(kind) == pytest.approx((expected, 1), rel=1e-5)


class Halving(paddle.optimizer.lr.LRScheduler):
    def get_lr(self):
        return self.last_lr / 2 if self.last_epoch else self.base_lr

    def _get_closed_form_lr(self):
        return self.base_lr / 2**self.last_epoch


def rates(schedule):
    """What each epoch trains with, and what a log shows of it."""
    seen = []
    for _ in range(5):
        seen += [schedule(), schedule.get_lr()]
        schedule.step()
    return seen


def test_a_schedule_jumps_by_its_closed_form():
    warm = paddle.optimizer.lr.LinearWarmup(Halving(8.0), 1, 0.0, 8.0)
    assert rates(warm) == [0, 0, 8, 8, 4, 4, 2, 2, 1, 1]


def test_a_cosine_steps_from_its_last_rate():
    expected = [0.1, 0.1, 0.0505, 0.02575, 0.001, 0.001, 0.0505, 0.1, 0.1, 0.199]
    assert rates(paddle.optimizer.lr.CosineAnnealingDecay(0.1, 2, 1e-3)) == pytest.approx(expected)
