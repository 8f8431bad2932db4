"""Schedules that rise and fall."""

import math
from collections.abc import Callable
from typing import Any

from sampan.optimizer.lr.scheduler import LRScheduler, expect
from sampan.runtime import symbolic


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + symbolic.build("cos", math.pi * done)) / 2  # type: ignore[no-any-return]


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` at the epoch `T_max`, and back up after it."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(T_max > 0, "T_max", T_max, "positive")
        self.T_max, self.eta_min = T_max, float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        """Take one step from `last_lr`. As in Paddle, a second call does not repeat that rate."""
        epoch, low = self.last_epoch, self.eta_min
        before, share = (_cosine(1.0, 0.0, at / self.T_max) for at in (epoch - 1, epoch))
        # At the bottom there is no height left to scale.
        turns = (epoch - 1 - self.T_max) % (2 * self.T_max) == 0
        scaled = low + (self.last_lr - low) * share / symbolic.select(turns, 1.0, before)
        rate = symbolic.select(turns, self.last_lr + (self.base_lr - low) * share, scaled)
        return symbolic.select(epoch == 0, self.base_lr, rate)  # type: ignore[no-any-return]

    def _get_closed_form_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine and restarts; each period is `T_mult` times the one before."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(T_0 > 0, "T_0", T_0, "positive")
        expect(T_mult >= 1, "T_mult", T_mult, "at least 1")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        position, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and position >= period:
            position, period = position - period, period * self.T_mult
        return _cosine(self.base_lr, self.eta_min, position % period / period)

    def step(self, epoch: Any = None) -> None:
        """Go to the next epoch, or to the given one, which may be a fraction."""
        expect(epoch is None or epoch >= 0, "epoch", epoch, "at least 0")
        super().step(epoch)
        self.last_epoch = math.floor(self.last_epoch)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` over `phase_pct` of the steps, then falls to the end rate."""

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(total_steps > 0, "total_steps", total_steps, "positive")
        expect(end_learning_rate >= 0, "end_learning_rate", end_learning_rate, "at least 0")
        limit = 0.5 if three_phase else 1
        expect(0 <= phase_pct <= limit, "phase_pct", phase_pct, f"in [0, {limit}]")
        expect(
            anneal_strategy in ("cos", "linear"),
            "anneal_strategy",
            anneal_strategy,
            "'cos' or 'linear'",
        )
        self.total_steps, self.anneal_strategy = total_steps, anneal_strategy
        learning_rate, rise = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        # The step and the rate at which each phase ends.
        self._corners = [(rise, max_learning_rate), (total_steps - 1, end_learning_rate)]
        if three_phase:
            self._corners.insert(1, (2 * rise, learning_rate))
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        expect(
            step <= self.total_steps, "the step", step, f"at most total_steps {self.total_steps}"
        )
        first, start = 0.0, self.base_lr
        for last, end in self._corners:
            if step <= last or last == self._corners[-1][0]:
                break
            first, start = last, end
        done = (step - first) / (last - first) if last != first else 1
        return (
            _cosine(start, end, done)
            if self.anneal_strategy == "cos"
            else start + (end - start) * done
        )


class CyclicLR(LRScheduler):
    """Goes up and down between two rates in triangles, whose height `mode` or `scale_fn` scales."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        down = step_size_up if step_size_down is None else step_size_down
        expect(min(step_size_up, down) > 0, "the step sizes", (step_size_up, down), "positive")
        modes = ("triangular", "triangular2", "exp_range")
        expect(scale_fn or mode in modes, "mode", mode, f"one of {modes}")
        expect(
            scale_mode in ("cycle", "iterations"),
            "scale_mode",
            scale_mode,
            "'cycle' or 'iterations'",
        )
        self.cycle_size, self.step_up_pct = (
            step_size_up + down,
            step_size_up / (step_size_up + down),
        )
        self.max_lr, self.mode, self.gamma = float(max_learning_rate), mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def _scale(self, cycle: int) -> float:
        if self.scale_fn is not None:
            return self.scale_fn(cycle + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycle if self.mode == "triangular2" else 1.0

    def get_lr(self) -> float:
        cycle, step = divmod(self.last_epoch, self.cycle_size)
        done = step / self.cycle_size
        height = min(done / self.step_up_pct, (1 - done) / (1 - self.step_up_pct))
        return self.base_lr + (self.max_lr - self.base_lr) * height * self._scale(cycle)
