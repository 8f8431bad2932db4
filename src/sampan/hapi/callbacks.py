"""What `Model` calls as it trains, evaluates and predicts."""

import math
import os
import time
import warnings
from typing import Any

import numpy as np

from sampan.optimizer import lr
from sampan.runtime import world
from sampan.utils import try_import

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
    "VisualDL",
]

Logs = dict[str, Any]


class Callback:
    """Override the events that matter. `logs` holds the latest loss and the running metrics."""

    model: Any = None
    params: Logs = {}

    def __init__(self) -> None:
        self.model, self.params = None, {}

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

    def _say(self, text: str) -> None:
        if self.verbose and world.rank() == 0:
            print(text, flush=True)

    def _begin(self, title: str, steps: int | None) -> None:
        self._say(title)
        self._steps, self._started = steps, time.perf_counter()
        self._taken = self._shown = self._samples = 0

    def _count(self, logs: Logs) -> None:
        self._taken += 1
        self._samples += logs.get("batch_size", 1)
        if self.verbose > 1 and self._taken % self.log_freq == 0:
            self._show(logs)

    def _show(self, logs: Logs) -> None:
        if self._shown == self._taken:
            return
        self._shown, seconds = self._taken, (time.perf_counter() - self._started) / self._taken
        scores = [
            f"{name}: {' '.join(f'{number:.4f}' for number in np.ravel(logs[name]))}"
            for name in self.params["metrics"]
            if name in logs
        ]
        step = f"step {self._taken}" + (f"/{self._steps}" if self._steps else "")
        self._say(" - ".join([step, *scores, f"{seconds * 1000:.0f}ms/step"]))

    def on_train_begin(self, logs: Any = None) -> None:
        self.epochs = self.params["epochs"]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch, self.steps, self.train_step = epoch, self.params["steps"], 0
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.steps)

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self.train_step = step + 1
        self._count(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._show(logs)

    def on_eval_begin(self, logs: Any = None) -> None:
        self.eval_steps, self.eval_step, self.evaled_samples = logs["steps"], 0, 0
        self._begin("Eval begin...", self.eval_steps)

    def on_eval_batch_end(self, step: int, logs: Any = None) -> None:
        self._count(logs)
        self.eval_step, self.evaled_samples = step + 1, self._samples

    def on_eval_end(self, logs: Any = None) -> None:
        self._show(logs)
        self._say(f"Eval samples: {self._samples}")

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("Predict begin...", logs["steps"])

    def on_predict_batch_end(self, step: int, logs: Any = None) -> None:
        self._count(logs)

    def on_predict_end(self, logs: Any = None) -> None:
        self._show(logs)
        self._say(f"Predict samples: {self._samples}")


class ModelCheckpoint(Callback):
    """Saves the model in `save_dir` every `save_freq` epochs, and as "final" at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.save_dir:
            self.model.save(os.path.join(self.save_dir, str(name)))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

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


class VisualDL(Callback):
    """Writes the scores of each training step and each evaluation, for the `visualdl` package."""

    def __init__(self, log_dir: str) -> None:
        self.log_dir, self.epoch, self.train_step = log_dir, 0, 0
        self._writer: Any = None
        self._is_fitting = False

    def _write(self, mode: str, logs: Logs | None, step: int) -> None:
        if world.rank() or not logs:
            return
        if self._writer is None:
            self._writer = try_import("visualdl").LogWriter(self.log_dir)
        for name in self.params["metrics"]:
            if name in logs:
                value = float(np.ravel(logs[name])[0])
                self._writer.add_scalar(tag=f"{mode}/{name}", step=step, value=value)

    def _close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._is_fitting, self.train_step = True, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self.train_step += 1
        self._write("train", logs, self.train_step)

    def on_eval_end(self, logs: Any = None) -> None:
        self._write("eval", logs, self.epoch)
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Any = None) -> None:
        self._is_fitting = False
        self._close()


class _Monitor(Callback):
    """Follows one score of the evaluations."""

    _PURPOSE = "EarlyStopping"

    def __init__(self, monitor: str, mode: str, min_delta: float) -> None:
        if mode not in ("auto", "min", "max"):
            message = f"{self._PURPOSE} mode {mode} is unknown, fallback to auto mode."
            warnings.warn(message, stacklevel=3)
            mode = "auto"
        self.monitor, self.mode, self.min_delta = monitor, mode, min_delta
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1

    def _score(self, logs: Logs | None) -> float | None:
        if logs and self.monitor in logs:
            return float(np.ravel(logs[self.monitor])[0])
        message = f"Monitor of {type(self).__name__} should be loss or metric name."
        warnings.warn(f"{message} {self.monitor!r} is not in {[*(logs or ())]}.", stacklevel=3)
        return None

    def _improves(self, score: float, best: float) -> bool:
        return self._sign * score - self.min_delta > self._sign * best


class EarlyStopping(_Monitor):
    """Ends training after `patience` evaluations without improvement, saving "best_model".

    As in Paddle, a patience of 0 ends it at the first evaluation.
    """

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
        super().__init__(monitor, mode, abs(min_delta))
        self.patience, self.verbose, self.baseline = patience, verbose, baseline
        self.save_best_model, self.stopped_epoch, self.best_weights = save_best_model, 0, None
        # `Model.fit` sets this.
        self.save_dir: str | None = None
        self._reset()

    def _reset(self) -> None:
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline
        self.wait_epoch = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self._reset()

    def on_eval_end(self, logs: Any = None) -> None:
        if (score := self._score(logs)) is None:
            return
        self.stopped_epoch += 1
        if self._improves(score, self.best_value):
            self.best_value, self.wait_epoch = score, 0
            if self.save_best_model and self.save_dir:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        else:
            self.wait_epoch += 1
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Epoch {self.stopped_epoch}: Early stopping.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a fixed learning rate by `factor` after `patience` evaluations without gain."""

    _PURPOSE = "Learning rate reduction"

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
        self.cooldown, self.min_lr, self.epoch = cooldown, min_lr, 0
        self._reset()

    def _reset(self) -> None:
        self.best, self.wait, self.cooldown_counter = -self._sign * math.inf, 0, 0

    def on_train_begin(self, logs: Any = None) -> None:
        self._reset()

    def in_cooldown(self) -> bool:
        """Whether evaluations are not being counted, after a reduction."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Any = None) -> None:
        if (score := self._score(logs)) is None:
            return
        optimizer = self.model._optimizer
        if optimizer is None or isinstance(optimizer._learning_rate, lr.LRScheduler):
            message = "ReduceLROnPlateau needs an optimizer whose learning rate is a number"
            warnings.warn(message, stacklevel=2)
            return
        self.epoch += 1
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._improves(score, self.best):
            self.best, self.wait = score, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                optimizer.set_lr(rate := max(optimizer.get_lr() * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(f"Epoch {self.epoch}: ReduceLROnPlateau lowers the rate to {rate:g}.")
