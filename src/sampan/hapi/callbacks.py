"""What `Model` calls as it trains, evaluates and predicts."""

import math
import os
import warnings
from typing import Any

import numpy as np

from sampan.optimizer import lr
from sampan.tensor.checks import one_of

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
]

Logs = dict[str, Any]


class Callback:
    """Override the events that matter. `logs` holds the latest loss and the running metrics."""

    model: Any = None
    params: Logs = {}

    def set_params(self, params: Logs) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_begin(self, logs: Any = None) -> None: ...
    def on_train_end(self, logs: Any = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None: ...
    def on_train_batch_begin(self, step: int, logs: Any = None) -> None: ...
    def on_train_batch_end(self, step: int, logs: Any = None) -> None: ...
    def on_eval_begin(self, logs: Any = None) -> None: ...
    def on_eval_end(self, logs: Any = None) -> None: ...
    def on_eval_batch_begin(self, step: int, logs: Any = None) -> None: ...
    def on_eval_batch_end(self, step: int, logs: Any = None) -> None: ...
    def on_predict_begin(self, logs: Any = None) -> None: ...
    def on_predict_end(self, logs: Any = None) -> None: ...
    def on_predict_batch_begin(self, step: int, logs: Any = None) -> None: ...
    def on_predict_batch_end(self, step: int, logs: Any = None) -> None: ...


class ProgBarLogger(Callback):
    """Prints the scores: never (`verbose=0`), after each pass (1), or each `log_freq` steps too."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        self.log_freq, self.verbose = log_freq, verbose

    def _show(self, title: str, logs: Logs) -> None:
        scores = [
            f"{name}: {' '.join(f'{number:.4f}' for number in np.ravel(logs[name]))}"
            for name in self.params["metrics"]
            if name in logs
        ]
        if self.verbose:
            print(" - ".join([title, *scores]))

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if self.verbose > 1 and (step + 1) % self.log_freq == 0:
            self._show(f"step {step + 1}", logs)

    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._show(f"Epoch {epoch + 1}/{self.params['epochs']}", logs)

    def on_eval_end(self, logs: Any = None) -> None:
        self._show("Eval", logs)


class ModelCheckpoint(Callback):
    """Saves the model in `save_dir` every `save_freq` epochs, and as "final" at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.save_dir:
            self.model.save(os.path.join(self.save_dir, str(name)))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(epoch)

    def on_train_end(self, logs: Any = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule after each batch, or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise ValueError("paddle.callbacks.LRScheduler: choose by_step or by_epoch, not both")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        if isinstance(schedule := self.model._optimizer._learning_rate, lr.LRScheduler):
            schedule.step()

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.by_epoch:
            self._step()


class _Monitor(Callback):
    """Counts the evaluations since a score last improved."""

    def __init__(self, monitor: str, mode: str, min_delta: float, baseline: Any = None) -> None:
        one_of(mode, ("auto", "min", "max"), "mode")
        self.monitor, self.min_delta, self.baseline = monitor, abs(min_delta), baseline
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
        self._reset()

    def _reset(self) -> None:
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline
        self.wait = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self._reset()

    def on_eval_end(self, logs: Any = None) -> None:
        if self.monitor not in logs:
            warnings.warn(f"cannot monitor {self.monitor!r}: there is only {[*logs]}", stacklevel=2)
            return
        value = float(np.ravel(logs[self.monitor])[0])
        if self._sign * (value - self.best_value) > self.min_delta:
            self.best_value, self.wait = value, 0
        else:
            self.wait += 1
        self._react()

    def _react(self) -> None:
        raise NotImplementedError


class EarlyStopping(_Monitor):
    """Ends training after `patience` evaluations without improvement, saving "best_model"."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, min_delta, baseline)
        self.patience, self.verbose, self.save_best_model = patience, verbose, save_best_model

    def _react(self) -> None:
        if not self.wait:
            if self.save_best_model and self.params.get("save_dir"):
                self.model.save(os.path.join(self.params["save_dir"], "best_model"))
        elif self.wait >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Stopping early: the best {self.monitor} was {self.best_value:.4f}")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a fixed learning rate by `factor` after `patience` evaluations without gain."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, but got {factor}")
        super().__init__(monitor, mode, min_delta)
        self.factor, self.patience, self.verbose = factor, patience, verbose
        self.cooldown, self.min_lr = cooldown, min_lr

    def _reset(self) -> None:
        super()._reset()
        self.cooldown_counter = 0

    def _react(self) -> None:
        optimizer = self.model._optimizer
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        elif self.wait >= max(self.patience, 1) and optimizer.get_lr() > self.min_lr:
            optimizer.set_lr(max(optimizer.get_lr() * self.factor, self.min_lr))
            self.cooldown_counter, self.wait = self.cooldown, 0
            if self.verbose:
                print(f"Reducing the learning rate to {optimizer.get_lr():g}")
