"""`paddle.Model`: a network with its optimizer, loss and metrics, and the loops over them."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sampan import distributed, nn
from sampan.formats import checkpoint
from sampan.hapi import batches
from sampan.hapi.batches import listed
from sampan.hapi.callbacks import EarlyStopping, Logs, LRScheduler, ModelCheckpoint, ProgBarLogger
from sampan.hapi.describing import summary
from sampan.hapi.steps import EagerSteps, StaticSteps
from sampan.io.samplers import positive
from sampan.runtime.context import static_program
from sampan.runtime.op import Array

Notify = Callable[..., None]


class Model:
    """Trains, evaluates and runs a network.

    A batch is the inputs and then the labels. Without `inputs`, a list of `InputSpec`, the
    arguments of the network's `forward` say how many are inputs.
    """

    def __init__(self, network: nn.Layer, inputs: Any = None, labels: Any = None) -> None:
        if isinstance(inputs, Mapping):
            inputs = batches.in_order_of_arguments(inputs, network)
        self.network, self._inputs, self._labels = network, listed(inputs), listed(labels)
        self.mode, self.stop_training = "train", False
        self._steps = StaticSteps(self) if static_program() else EagerSteps(self)
        self.prepare()

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Set what the loops use. `loss` and each metric's `compute` get outputs, then labels."""
        if loss is not None and not callable(loss):
            raise TypeError(f"Model.prepare: loss must be a layer or function, but got {loss!r}")
        self._optimizer, self._loss, self._metrics = optimizer, loss, listed(metrics)
        # Why the optimizer could not take the state that `load` found for it.
        self._unresumed: ValueError | None = None
        self._steps.prepare()
        if optimizer is not None and distributed.get_world_size() > 1:
            # For as long as the wrapper lives, ranks average the network's gradients.
            self._parallel = distributed.DataParallel(self.network)

    def parameters(self, *args: Any, **kwargs: Any) -> Any:
        """Return the network's parameters."""
        return self.network.parameters(*args, **kwargs)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the model's `inputs`."""
        return summary(self.network, input_size or self._inputs or None, dtype)

    def _step(
        self, mode: str, inputs: Any, labels: Any, update: bool = False
    ) -> tuple[list[Array], list[Any]]:
        if mode == "train" and (self._optimizer is None or self._loss is None):
            raise RuntimeError("Model: call prepare() with an optimizer and a loss before training")
        if mode == "train" and self._unresumed is not None:
            hint = "To start the optimizer afresh, load with reset_optimizer=True."
            raise ValueError(f"Model: training cannot resume, since {self._unresumed}. {hint}")
        self.mode = mode
        losses, counted = self._steps.score(mode == "train", listed(inputs), listed(labels), update)
        return losses, [metric.update(*arrays) for metric, arrays in zip(self._metrics, counted)]

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Take one step, or only add up gradients. Return the losses and any metrics' scores."""
        return _results(*self._step("train", inputs, labels, update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Return the losses and any metrics' scores for one batch."""
        return _results(*self._step("eval", inputs, labels))

    def predict_batch(self, inputs: Any) -> list[Array]:
        """Return the outputs for one batch."""
        self.mode = "test"
        return self._steps.predict(listed(inputs))

    def _split(self, batch: Any, labelled: bool = True) -> tuple[list[Any], list[Any]]:
        items = batches.flattened(batch)
        count = len(self._inputs) or batches.count_inputs(
            self.network, len(items), len(self._labels) or labelled
        )
        return items[:count], items[count:]

    def _names(self) -> list[str]:
        scored = [name for metric in self._metrics for name in listed(metric.name())]
        return scored if self._loss is None else ["loss", *scored]

    def _notifier(
        self, given: Any, logger: ProgBarLogger, last: Iterable[Any] = (), **params: Any
    ) -> Notify:
        """Return what sends an event to the given callbacks, and to defaults of other classes."""

        def lacking(defaults: Iterable[Any]) -> list[Any]:
            return [d for d in defaults if not any(isinstance(c, type(d)) for c in listed(given))]

        callbacks = [*lacking([logger]), *listed(given), *lacking(last)]
        unknown = dict.fromkeys(["batch_size", "epochs", "steps"])
        params = {**unknown, "verbose": logger.verbose, "metrics": self._names(), **params}
        for callback in callbacks:
            callback.set_model(self)
            callback.set_params(params)

        def notify(event: str, *arguments: Any) -> None:
            for callback in callbacks:
                getattr(callback, f"on_{event}")(*arguments)

        return notify

    def _pass(
        self, mode: str, loader: Any, limit: int | None, notify: Notify, logs: Logs, every: int = 1
    ) -> int:
        """Go through a loader, updating after `every` batches and the last. Count the batches."""
        self._reset_metrics()
        step = -1
        for step, (batch, is_last) in enumerate(itertools.islice(batches.marked(loader), limit)):
            notify(f"{mode}_batch_begin", step, logs)
            inputs, labels = self._split(batch)
            losses, _ = self._step(mode, inputs, labels, is_last or (step + 1) % every == 0)
            values = [[float(loss.mean()) for loss in losses]] if losses else []
            values += [score for m in self._metrics for score in listed(m.accumulate())]
            logs.update(zip(self._names(), values), step=step, batch_size=batches.size(inputs))
            notify(f"{mode}_batch_end", step, logs)
        self._reset_metrics()
        return step + 1

    def _reset_metrics(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def _evaluate(self, loader: Any, limit: int | None, notify: Notify, logs: Logs) -> None:
        notify("eval_begin", {"steps": batches.length(loader, limit), "metrics": self._names()})
        self._pass("eval", loader, limit, notify, logs)
        notify("eval_end", logs)

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: Any = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train on a dataset or loader for `epochs`, or for `num_iters` batches in all.

        `batch_size` may be a pair, for training and for evaluation.
        """
        if train_data is None:
            raise ValueError("Model.fit: train_data is required")
        every = positive("accumulate_grad_batches", accumulate_grad_batches)
        sizes = listed(batch_size)
        loader = batches.loader(train_data, sizes[0], num_workers, shuffle, drop_last, shared=True)
        held_out = batches.loader(eval_data, sizes[-1], num_workers)
        if num_iters is not None and (length := batches.length(loader)):
            epochs = positive("num_iters", num_iters) // length + 1
        for callback in listed(callbacks):
            if isinstance(callback, EarlyStopping):
                callback.save_dir = save_dir
        notify = self._notifier(
            callbacks,
            ProgBarLogger(log_freq, verbose),
            [ModelCheckpoint(save_freq, save_dir), LRScheduler()],
            epochs=epochs,
            steps=batches.length(loader, num_iters),
        )
        self.stop_training = False
        # As in Paddle there is one dict, so what a callback adds to it reaches later events.
        logs: Logs = {}
        notify("train_begin", None)
        for epoch in range(epochs):
            notify("epoch_begin", epoch, None)
            taken = self._pass("train", loader, num_iters, notify, logs, every)
            if num_iters is not None and not (num_iters := num_iters - taken):
                self.stop_training = True
            notify("epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                self._evaluate(held_out, None, notify, logs)
            if self.stop_training:
                break
        notify("train_end", logs)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Return the metrics over all batches and, as Paddle does, the loss of the last one."""
        loader = batches.loader(eval_data, batch_size, num_workers)
        notify = self._notifier(callbacks, ProgBarLogger(log_freq, verbose))
        logs: Logs = {}
        self._evaluate(loader, num_iters, notify, logs)
        return {name: logs[name] for name in self._names() if name in logs}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """Return, for each output of the network, its batches, or one array of them all."""
        loader = batches.loader(test_data, batch_size, num_workers)
        notify = self._notifier(callbacks, ProgBarLogger(2, verbose), metrics=[])
        results: list[list[Array]] = []
        logs: Logs = {}
        notify("predict_begin", {"steps": batches.length(loader)})
        for step, batch in enumerate(loader):
            notify("predict_batch_begin", step, logs)
            inputs, _ = self._split(batch, labelled=False)
            results.append(self.predict_batch(inputs))
            logs.update(step=step, batch_size=batches.size(inputs))
            notify("predict_batch_end", step, logs)
        notify("predict_end", logs)
        return [_joined(parts) if stack_outputs else parts for parts in zip(*results)]

    def save(self, path: str, training: bool = True) -> None:
        """Write `path.pdparams` and `path.pdopt`, or without `training` an inference model.

        Of several ranks, the first one writes.
        """
        if distributed.get_rank():
            return
        if not training:
            self._steps.export(path)
            return
        checkpoint.save(self.network.state_dict(), f"{path}.pdparams")
        if self._optimizer is not None and (state := self._optimizer.state_dict()):
            checkpoint.save(state, f"{path}.pdopt")

    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Read what `save` wrote. `skip_mismatch` leaves weights that are absent or misshapen."""
        prefix = os.fspath(path).removesuffix(".pdparams").removesuffix(".pdopt")
        stored = checkpoint.load(f"{prefix}.pdparams", keep_name_table=True)
        names, own = stored.pop(checkpoint.NAME_TABLE, {}), self.network.state_dict()
        unfit = [key for key in own if key not in stored or stored[key].shape != own[key].shape]
        if unfit and not skip_mismatch:
            message = f"Model.load: {prefix}.pdparams has nothing of the right shape for {unfit}"
            raise ValueError(message)
        for key in unfit:
            problem = "is not found in the providing file"
            if key in stored:
                given, wanted = list(stored[key].shape), list(own[key].shape)
                problem = f"receives a shape {given}, but the expected shape is {wanted}"
            warnings.warn(f"Skip loading for {key}. {key} {problem}.", stacklevel=2)
        resumes = self._optimizer is not None and not reset_optimizer
        resumes = resumes and os.path.exists(f"{prefix}.pdopt")
        state = checkpoint.load(f"{prefix}.pdopt") if resumes else None
        self.network.set_state_dict({key: (own if key in unfit else stored)[key] for key in own})
        self._unresumed = None
        if state is not None:
            fitting = {key: own[key].name for key in own if key not in unfit}
            renames = {name: fitting.get(key) for key, name in names.items()}
            try:
                self._steps.resume(_renamed(state, renames))
            except ValueError as error:
                # The weights are good for evaluating, so only training has to fail.
                self._unresumed = error


def _joined(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.atleast_1d(part) for part in parts])


def _results(losses: list[Array], scores: list[Any]) -> Any:
    return (losses, scores) if losses and scores else losses or scores


def _renamed(state: Mapping[str, Any], renames: Mapping[str, str | None]) -> dict[str, Any]:
    """Key an optimizer's state by new names of the parameters, and drop what has None.

    Names count the layers made so far, so they differ between two models of one process.
    """
    renamed = {}
    for key, value in state.items():
        owner = key
        while owner and owner not in renames:
            owner = owner.rpartition("_")[0]
        if key == "master_weights":
            renamed[key] = _renamed(value, renames)
        elif owner and renames[owner] is not None:
            renamed[f"{renames[owner]}{key.removeprefix(owner)}"] = value
        elif not owner and not key.startswith("learning_rate_"):
            renamed[key] = value
    return renamed
