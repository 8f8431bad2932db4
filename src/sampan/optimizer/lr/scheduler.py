"""The base of the learning-rate schedulers, and those that wrap or watch something else."""

from collections.abc import Callable, Mapping
from typing import Any

from sampan.runtime import ops
from sampan.runtime.errors import invalid


def expect(holds: Any, name: str, value: Any, expected: str) -> None:
    """Refuse the argument `name` unless the condition holds."""
    if not holds:
        raise invalid(ValueError, f"{name} must be {expected}, but got {value!r}")


class LRScheduler:
    """A learning rate that changes with each `step()`. A subclass gives `get_lr`."""

    # A graph takes these as inputs from the start.
    _varying_numbers = ("last_epoch", "last_lr")

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not isinstance(ops.as_number(learning_rate), (int, float)):
            given = type(learning_rate).__name__
            raise invalid(TypeError, f"learning_rate must be a number, but got a {given}")
        expect(learning_rate >= 0, "learning_rate", learning_rate, "at least 0")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self._start()

    def _start(self) -> None:
        self.step()

    def __call__(self) -> float:
        """Return the present learning rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """Compute the learning rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Go to the next epoch, or to the given one."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        # A `get_lr` that builds on the last rate cannot jump, so its class has this other method.
        direct = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._set_rate((direct or self.get_lr)())

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the names of the attributes that are saved."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """Return what is needed to continue the schedule."""
        self.state_keys()
        return {key: ops.as_number(getattr(self, key)) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`."""
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise invalid(RuntimeError, f"the state lacks {missing}; it has {list(state_dict)}")
        for key in self.keys:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """An older name of `set_state_dict`."""
        self.set_state_dict(state_dict)


class LinearWarmup(LRScheduler):
    """Rises from `start_lr` to `end_lr`, then follows `learning_rate`: a number or a scheduler."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        expect(warmup_steps > 0, "warmup_steps", warmup_steps, "positive")
        expect(end_lr > start_lr, "end_lr", end_lr, f"greater than start_lr {start_lr}")
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return (
                self.start_lr + (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps
            )
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])
        super().set_state_dict(state_dict)


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`."""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not callable(lr_lambda):
            raise invalid(TypeError, f"lr_lambda must be a function, but got {lr_lambda!r}")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> float:
        rate = self.base_lr
        for epoch in range(1, self.last_epoch + 1):
            rate *= self.lr_lambda(epoch)
        return rate


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for `patience` epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        expect(self.mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        expect(
            self.threshold_mode in ("rel", "abs"),
            "threshold_mode",
            threshold_mode,
            "'rel' or 'abs'",
        )
        expect(factor < 1, "factor", factor, "less than 1")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        super().__init__(learning_rate, 0, verbose)

    def _start(self) -> None:
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def _improves(self, value: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's value of the metric."""
        value = float(ops.as_number(metrics))
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rate = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - rate > self.epsilon:
                self._set_rate(rate)
