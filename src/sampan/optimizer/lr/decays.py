"""Schedules that lower the learning rate by a formula of the epoch."""

import itertools
import math
from collections.abc import Sequence

from sampan.optimizer.lr.scheduler import LRScheduler, expect


class NoamDecay(LRScheduler):
    """The Transformer's schedule: a linear rise, then the inverse square root of the step."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(d_model > 0, "d_model", d_model, "positive")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rise, fall = self.last_epoch * self.warmup_steps**-1.5, max(self.last_epoch, 1) ** -0.5
        return self.base_lr * self.d_model**-0.5 * min(rise, fall)


class PiecewiseDecay(LRScheduler):
    """`values[i]` until the epoch `boundaries[i]`, and the last value after them all."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(len(boundaries), "boundaries", boundaries, "a list that is not empty")
        expect(len(values) > len(boundaries), "values", values, "longer than boundaries")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        pieces = zip(self.boundaries, self.values)
        return next((value for end, value in pieces if self.last_epoch < end), self.values[-1])


class _GammaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        expect(gamma >= 0, "gamma", gamma, "at least 0")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class NaturalExpDecay(_GammaDecay):
    """`learning_rate * exp(-gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    """`learning_rate / (1 + gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(_GammaDecay):
    """`learning_rate * gamma ** epoch`."""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class StepDecay(_GammaDecay):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(step_size > 0, "step_size", step_size, "positive")
        expect(gamma < 1, "gamma", gamma, "less than 1")
        self.step_size = step_size
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(_GammaDecay):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        rising = all(a < b for a, b in itertools.pairwise(milestones))
        expect(rising, "milestones", milestones, "increasing")
        expect(gamma < 1, "gamma", gamma, "less than 1")
        self.milestones = milestones
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        passed = sum(self.last_epoch >= milestone for milestone in self.milestones)
        return self.base_lr * self.gamma**passed


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`; with `cycle`, over the next multiple of them."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(decay_steps > 0, "decay_steps", decay_steps, "positive")
        expect(power > 0, "power", power, "positive")
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rounds = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * rounds), 0)
        return (self.base_lr - self.end_lr) * left**self.power + self.end_lr


class LinearLR(LRScheduler):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(0 < start_factor <= 1, "start_factor", start_factor, "in (0, 1]")
        expect(0 <= end_factor <= 1, "end_factor", end_factor, "in [0, 1]")
        expect(total_steps > 0, "total_steps", total_steps, "positive")
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * done)
