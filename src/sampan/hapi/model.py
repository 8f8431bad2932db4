"""`paddle.Model`: a network with its optimizer, loss and metrics, and the loops over them."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sampan import distributed, io, jit, nn, tensor
from sampan.formats import checkpoint
from sampan.hapi.callbacks import Logs, LRScheduler, ModelCheckpoint, ProgBarLogger
from sampan.hapi.describing import summary
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor

Notify = Callable[..., None]


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _tensors(values: Any) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else tensor.to_tensor(x) for x in _listed(values)]


def _loader(data: Any, **options: Any) -> Any:
    return io.DataLoader(data, **options) if isinstance(data, io.Dataset) else data


def _has_indices(data: Any) -> bool:
    return isinstance(data, io.Dataset) and not isinstance(data, io.IterableDataset)


def _length(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, ValueError, RuntimeError):  # a stream
        return None


class Model:
    """Trains, evaluates and runs a network.

    A batch is the inputs and then the labels. Without `inputs`, a list of `InputSpec`, the last
    item of a batch is the label.
    """

    def __init__(self, network: nn.Layer, inputs: Any = None, labels: Any = None) -> None:
        self.network, self._inputs, self._labels = network, _listed(inputs), _listed(labels)
        self.stop_training = False
        self._last_inputs: list[Any] = []
        self._accumulate = 1
        self.prepare()

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Set what the loops use. `loss` and each metric's `compute` get outputs, then labels."""
        if loss is not None and not callable(loss):
            raise TypeError(f"Model.prepare: loss must be a layer or function, but got {loss!r}")
        self._optimizer, self._loss, self._metrics = optimizer, loss, _listed(metrics)
        if optimizer is not None and distributed.get_world_size() > 1:
            # For as long as the wrapper lives, ranks average the network's gradients.
            self._parallel = distributed.DataParallel(self.network)

    def parameters(self, *args: Any, **kwargs: Any) -> Any:
        """Return the network's parameters."""
        return self.network.parameters(*args, **kwargs)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the model's `inputs`."""
        return summary(self.network, input_size or self._inputs or None, dtype)

    def _forward(self, inputs: Any, training: bool) -> list[Tensor]:
        inputs = _tensors(inputs)
        self._last_inputs = inputs
        (self.network.train if training else self.network.eval)()
        return _listed(self.network(*inputs))

    def _score(self, inputs: Any, labels: Any, training: bool) -> tuple[list[Tensor], list[Any]]:
        arguments = [*self._forward(inputs, training), *_tensors(labels)]
        losses = _listed(self._loss(*arguments)) if self._loss is not None else []
        with no_grad():
            scores = [
                metric.update(*map(np.asarray, _listed(metric.compute(*arguments))))
                for metric in self._metrics
            ]
        return losses, scores

    def _learn(self, inputs: Any, labels: Any, update: bool) -> tuple[list[Tensor], list[Any]]:
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("Model: call prepare() with an optimizer and a loss before training")
        losses, scores = self._score(inputs, labels, True)
        tensor.add_n([loss.sum() for loss in losses]).backward()
        if update:
            self._update()
        return losses, scores

    def _update(self) -> None:
        self._optimizer.step()
        self._optimizer.clear_grad()

    def _results(self, losses: list[Tensor], scores: list[Any]) -> Any:
        values = [loss.numpy() for loss in losses]
        return (values, scores) if values and scores else values or scores

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Take one step, or only add up gradients. Return the losses and any metrics' scores."""
        return self._results(*self._learn(inputs, labels, update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Return the losses and any metrics' scores for one batch."""
        with no_grad():
            return self._results(*self._score(inputs, labels, False))

    def predict_batch(self, inputs: Any) -> list[Array]:
        """Return the outputs for one batch."""
        with no_grad():
            return [output.numpy() for output in self._forward(inputs, False)]

    def _split(self, batch: Any, labelled: bool = True) -> tuple[list[Any], list[Any]]:
        items = _listed(batch)
        count = len(self._inputs) or max(len(items) - (len(self._labels) or labelled), 1)
        return items[:count], items[count:]

    def _names(self) -> list[str]:
        scored = [name for metric in self._metrics for name in _listed(metric.name())]
        return scored if self._loss is None else ["loss", *scored]

    def _notifier(self, given: Any, defaults: Sequence[Any], **params: Any) -> Notify:
        """Return what sends an event to the given callbacks and to defaults of other classes."""
        given = _listed(given)
        callbacks = given + [d for d in defaults if not any(isinstance(c, type(d)) for c in given)]
        for callback in callbacks:
            callback.set_model(self)
            callback.set_params({**params, "metrics": self._names()})

        def notify(event: str, *arguments: Any) -> None:
            for callback in callbacks:
                getattr(callback, f"on_{event}")(*arguments)

        return notify

    def _pass(self, mode: str, batches: Iterable[Any], notify: Notify) -> Logs:
        for metric in self._metrics:
            metric.reset()
        logs: Logs = {}
        for step, batch in enumerate(batches):
            notify(f"{mode}_batch_begin", step, logs)
            inputs, labels = self._split(batch)
            if mode == "train":
                losses, _ = self._learn(inputs, labels, (step + 1) % self._accumulate == 0)
            else:
                losses, _ = self._score(inputs, labels, False)
            values = [[float(loss.mean()) for loss in losses]] if losses else []
            values += [score for m in self._metrics for score in _listed(m.accumulate())]
            logs = dict(zip(self._names(), values), step=step, batch_size=len(inputs[0]))
            notify(f"{mode}_batch_end", step, logs)
        return logs

    def _evaluate(self, loader: Any, limit: int | None, notify: Notify) -> Logs:
        notify("eval_begin", {"steps": _length(loader), "metrics": self._names()})
        with no_grad():
            logs = self._pass("eval", itertools.islice(loader, limit), notify)
        notify("eval_end", logs)
        return logs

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
        sizes = _listed(batch_size)
        shuffle = shuffle and not isinstance(train_data, io.IterableDataset)
        options = {"shuffle": shuffle, "drop_last": drop_last, "num_workers": num_workers}
        if distributed.get_world_size() > 1 and _has_indices(train_data):
            share = io.DistributedBatchSampler(train_data, sizes[0], None, None, shuffle, drop_last)
            train_data = io.DataLoader(train_data, batch_sampler=share, num_workers=num_workers)
        loader = _loader(train_data, batch_size=sizes[0], **options)
        held_out = _loader(eval_data, batch_size=sizes[-1], num_workers=num_workers)
        steps = _length(loader)
        if num_iters is not None and steps:
            epochs = -(-num_iters // steps)
        defaults = ProgBarLogger(log_freq, verbose), ModelCheckpoint(save_freq, save_dir)
        params = {"epochs": epochs, "steps": steps, "verbose": verbose, "save_dir": save_dir}
        notify = self._notifier(callbacks, [*defaults, LRScheduler()], **params)
        self.stop_training, self._accumulate = False, accumulate_grad_batches
        logs: Logs = {}
        notify("train_begin", None)
        for epoch in range(epochs):
            notify("epoch_begin", epoch, None)
            logs = self._pass("train", itertools.islice(loader, num_iters), notify)
            taken = logs.get("step", -1) + 1
            if taken % accumulate_grad_batches:
                self._update()
            notify("epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                logs = self._evaluate(held_out, None, notify)
            num_iters = num_iters and num_iters - taken
            if self.stop_training or num_iters == 0:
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
        loader = _loader(eval_data, batch_size=batch_size, num_workers=num_workers)
        notify = self._notifier(callbacks, [ProgBarLogger(log_freq, verbose)], verbose=verbose)
        logs = self._evaluate(loader, num_iters, notify)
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
        loader = _loader(test_data, batch_size=batch_size, num_workers=num_workers)
        notify = self._notifier(callbacks, [ProgBarLogger(verbose=verbose)], verbose=verbose)
        results = []
        notify("predict_begin", {"steps": _length(loader)})
        for step, batch in enumerate(loader):
            notify("predict_batch_begin", step, {})
            labelled = self._loss is not None or bool(self._metrics)
            results.append(self.predict_batch(self._split(batch, labelled)[0]))
            notify("predict_batch_end", step, {"step": step})
        notify("predict_end", {})
        return [np.concatenate(parts) if stack_outputs else parts for parts in zip(*results)]

    def save(self, path: str, training: bool = True) -> None:
        """Write `path.pdparams` and `path.pdopt`, or without `training` an inference model."""
        if not training:
            if not self._inputs and not self._last_inputs:
                raise RuntimeError("Model.save: give Model its inputs, or run a batch first")
            jit.save(self.network, path, self._inputs or self._last_inputs)
            return
        checkpoint.save(self.network.state_dict(), f"{path}.pdparams")
        if self._optimizer is not None and (state := self._optimizer.state_dict()):
            checkpoint.save(state, f"{path}.pdopt")

    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Read what `save` wrote. `skip_mismatch` leaves weights that are absent or misshapen."""
        prefix = os.fspath(path).removesuffix(".pdparams")
        stored, own = checkpoint.load(f"{prefix}.pdparams"), self.network.state_dict()
        unfit = [key for key in own if key not in stored or stored[key].shape != own[key].shape]
        if unfit:
            message = f"Model.load: {prefix}.pdparams has nothing of the right shape for {unfit}"
            if not skip_mismatch:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        self.network.set_state_dict({key: (own if key in unfit else stored)[key] for key in own})
        resumes = self._optimizer is not None and not reset_optimizer
        if resumes and os.path.exists(f"{prefix}.pdopt"):
            self._optimizer.set_state_dict(checkpoint.load(f"{prefix}.pdopt"))
