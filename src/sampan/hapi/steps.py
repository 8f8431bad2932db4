"""How `Model` computes one batch: at once, or in static mode through programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sampan import jit, static, tensor
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.hapi.batches import listed
from sampan.runtime.context import context
from sampan.runtime.grad_mode import no_grad, set_grad_enabled
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor
from sampan.static.program import switched

if TYPE_CHECKING:
    from sampan.hapi.model import Model

# The losses, and for each metric the arguments of its `update`.
Scores = tuple[list[Array], list[list[Array]]]


def _tensors(values: list[Any]) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else tensor.to_tensor(x) for x in values]


def _forward(model: Model, inputs: list[Tensor], training: bool) -> list[Tensor]:
    (model.network.train if training else model.network.eval)()
    return listed(model.network(*inputs))


def _score(model: Model, arguments: list[Tensor]) -> tuple[list[Tensor], list[list[Tensor]]]:
    losses = [] if model._loss is None else listed(model._loss(*arguments))
    with no_grad():
        return losses, [listed(metric.compute(*arguments)) for metric in model._metrics]


def _total(losses: list[Tensor]) -> Tensor:
    return tensor.add_n([loss.sum() for loss in losses])


class EagerSteps:
    """The steps of a model that was made in eager mode."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._last_inputs: list[Tensor] = []

    def prepare(self) -> None:
        """Learn that the optimizer, the loss or the metrics have changed."""

    def score(self, training: bool, inputs: list[Any], labels: list[Any], update: bool) -> Scores:
        """Score a batch. In training add its gradients, and with `update` apply them."""
        model, self._last_inputs = self._model, _tensors(inputs)
        with set_grad_enabled(training and context.grad_enabled):
            outputs = _forward(model, self._last_inputs, training)
            losses, counted = _score(model, outputs + _tensors(labels))
            scores = [x.numpy() for x in losses], [list(map(np.asarray, xs)) for xs in counted]
            if training:
                _total(losses).backward()
        if training and update:
            model._optimizer.step()
            model._optimizer.clear_grad()
        return scores

    def predict(self, inputs: list[Any]) -> list[Array]:
        """Return the outputs for a batch."""
        self._last_inputs = _tensors(inputs)
        with no_grad():
            return [x.numpy() for x in _forward(self._model, self._last_inputs, False)]

    def export(self, path: str) -> None:
        """Save the network for inference."""
        if not (inputs := self._model._inputs or self._last_inputs):
            raise RuntimeError("Model.save: give Model its inputs, or run a batch first")
        jit.save(self._model.network, path, inputs)

    def resume(self, state: dict[str, Any]) -> None:
        """Give the optimizer a saved state."""
        self._model._optimizer.set_state_dict(state)


class _Built(NamedTuple):
    program: static.Program
    feeds: list[Tensor]
    # The outputs alone; or the losses, and then what each metric counts.
    fetches: list[list[Tensor]]


class StaticSteps:
    """The same for static mode: a program for each use, whose state lives in the current scope."""

    def __init__(self, model: Model) -> None:
        if not model._inputs:
            raise TypeError("in static mode, Model needs `inputs`, a list of InputSpec")
        self._model, self._executor = model, static.Executor()
        # It has the constants that the network made for itself.
        self._main, self._startup = static.default_main_program(), static.default_startup_program()
        self._built: dict[str, _Built] = {}

    def prepare(self) -> None:
        self._built.clear()
        self._startup._start(static.global_scope(), only_missing=True)

    def _build(self, mode: str, labels: list[Any]) -> _Built:
        model, program = self._model, self._main.clone(for_test=False)
        with eagerly():
            given = [static.InputSpec([None, *x.shape[1:]], x.dtype) for x in _tensors(labels)]
        specs = model._inputs + ([] if mode == "test" else model._labels or given)
        with switched(True, program, self._startup):
            feeds = [
                static.data(spec.name or f"x{position}", spec.shape, spec.dtype)
                for position, spec in enumerate(specs)
            ]
            outputs = _forward(model, feeds[: len(model._inputs)], mode == "train")
            if mode == "test":
                return _Built(program, feeds, [outputs])
            losses, counted = _score(model, outputs + feeds[len(model._inputs) :])
            if mode == "train":
                model._optimizer.minimize(_total(losses))
            return _Built(program, feeds, [losses, *counted])

    def _program(self, mode: str, labels: list[Any]) -> _Built:
        if mode not in self._built:
            self._built[mode] = self._build(mode, labels)
        self._startup._start(static.global_scope(), only_missing=True)
        return self._built[mode]

    def _run(self, mode: str, inputs: list[Any], labels: list[Any]) -> list[list[Array]]:
        program, feeds, fetches = self._program(mode, labels)
        feed = {variable.name: x for variable, x in zip(feeds, inputs + labels)}
        results = iter(self._executor.run(program, feed, fetches))
        return [[next(results) for _ in group] for group in fetches]

    def score(self, training: bool, inputs: list[Any], labels: list[Any], update: bool) -> Scores:
        if training and not update:
            raise ValueError("in static mode, Model cannot accumulate gradients over batches")
        losses, *counted = self._run("train" if training else "eval", inputs, labels)
        return losses, counted

    def predict(self, inputs: list[Any]) -> list[Array]:
        return self._run("test", inputs, [])[0]

    def export(self, path: str) -> None:
        program, feeds, (outputs,) = self._program("test", [])
        static.save_inference_model(path, feeds, outputs, self._executor, program=program)

    def resume(self, state: dict[str, Any]) -> None:
        with eagerly():
            self._model._optimizer.set_state_dict(state)
        # The optimizer has new tensors, which the old program does not know.
        self._built.pop("train", None)
