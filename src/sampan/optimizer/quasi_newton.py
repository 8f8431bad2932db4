"""L-BFGS, which evaluates the loss several times in a step and so runs eagerly."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sampan.optimizer.optimizer import Decay, LearningRate, Optimizer, Parameters
from sampan.optimizer.updates import penalized
from sampan.runtime import mutation, ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import enable_grad, no_grad
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor


class LBFGS(Optimizer):
    """Limited-memory BFGS. `step` takes a closure that computes the loss and its gradients."""

    def __init__(
        self,
        learning_rate: LearningRate = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if line_search_fn not in (None, "strong_wolfe"):
            raise invalid(
                ValueError, f"line_search_fn must be None or 'strong_wolfe', not {line_search_fn!r}"
            )
        if self._has_groups():
            raise invalid(ValueError, "expected one list of parameters, but got groups")
        self.max_iter, self.max_eval = max_iter, max_eval or max_iter * 5 // 4
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        # `old_sk` are past moves, `old_yk` the changes of gradient, and `d * alpha` the last move.
        self.state: dict[str, Any] = {"func_evals": 0, "n_iter": 0, "old_sk": [], "old_yk": []}

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Take up to `max_iter` iterations, and return the loss from before them."""
        eager_only("LBFGS.step()")
        state, budget = self.state, self.state["func_evals"] + self.max_eval
        first, gradient = self._evaluate(closure)
        loss = float(first)
        for iteration in range(1, self.max_iter + 1):
            if np.abs(gradient).max() <= self.tolerance_grad:
                break
            direction, length = self._direction(gradient), self.get_lr()
            if not state["n_iter"]:
                length *= min(1.0, 1 / float(np.abs(gradient).sum()))
            state["n_iter"] += 1
            state.update(d=direction, alpha=0.0, prev_flat_grad=gradient, prev_loss=loss)
            if gradient @ direction > -self.tolerance_change:
                break
            start = _flat(self._parameters())
            if self.line_search_fn:
                length, loss, gradient = self._search(closure, start, direction, length)
            self._move_to(start + length * direction)
            state["alpha"] = length
            if iteration == self.max_iter:
                break
            if not self.line_search_fn:
                value, gradient = self._evaluate(closure)
                loss = float(value)
            progress = min(np.abs(length * direction).max(), abs(loss - state["prev_loss"]))
            if state["func_evals"] >= budget or progress < self.tolerance_change:
                break
        return first

    @no_grad()
    def _evaluate(self, closure: Callable[[], Tensor]) -> tuple[Tensor, Array]:
        with enable_grad():
            loss = closure()
        self.state["func_evals"] += 1
        pairs, options = self._held_gradients(self._parameters()), self._options({})
        pairs = self._grad_clip(pairs) if self._grad_clip else pairs
        found = {w: penalized(g, w, self._options_for(w, options)) for w, g in pairs}
        return loss, _flat(
            [found[w] if w in found else ops.zeros_like(w) for w in self._parameters()]
        )

    @no_grad()
    def _move_to(self, point: Array) -> None:
        for parameter in self._parameters():
            own, point = np.split(point, [parameter.size])
            mutation.assign(parameter, own.reshape(parameter.dims))

    def _direction(self, gradient: Array) -> Array:
        """Learn from the last move, then apply the inverse Hessian by the two-loop recursion."""
        state = self.state
        if state["n_iter"]:
            move, change = state["d"] * state["alpha"], gradient - state["prev_flat_grad"]
            if move @ change > 1e-10:
                state["old_sk"] = [*state["old_sk"], move][-self.history_size :]
                state["old_yk"] = [*state["old_yk"], change][-self.history_size :]
        history, direction, shares = list(zip(state["old_sk"], state["old_yk"])), -gradient, []
        for move, change in reversed(history):
            shares.append(move @ direction / (move @ change))
            direction = direction - shares[-1] * change
        if history:
            move, change = history[-1]
            direction = direction * (move @ change / (change @ change))
        for (move, change), share in zip(history, reversed(shares)):
            direction = direction + (share - change @ direction / (move @ change)) * move
        return direction

    def _search(
        self, closure: Callable[[], Tensor], start: Array, direction: Array, unit: float
    ) -> tuple[float, float, Array]:
        """Return a step length that meets the strong Wolfe conditions, its loss and gradient."""
        from scipy.optimize import line_search

        tried = {0.0: (self.state["prev_loss"], self.state["prev_flat_grad"])}

        def probe(length: float) -> tuple[float, Array]:
            if length not in tried:
                self._move_to(start + length * direction)
                loss, gradient = self._evaluate(closure)
                tried[length] = float(loss), gradient
            return tried[length]

        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = line_search(
                lambda at: probe(float(at[0]))[0],
                lambda at: np.array([probe(float(at[0]))[1] @ direction]),
                np.zeros(1),
                np.array([unit]),
            )[0]
        length = min(tried, key=lambda at: tried[at][0]) if found is None else float(found * unit)
        return length, *probe(length)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Parameters = None,
        no_grad_set: Any = None,
    ) -> Any:
        """Refuse, since the method has to evaluate the loss again."""
        raise invalid(NotImplementedError, "use step(closure), which can recompute the loss")

    def state_dict(self) -> dict[str, Any]:
        """Return the counters and the history under "state"."""
        return {"state": _converted(self.state, np.ndarray, ops.as_tensor)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`."""
        self.state.update(_converted(state_dict["state"], Tensor, np.array))

    load_state_dict = set_state_dict


def _flat(tensors: list[Tensor]) -> Array:
    return np.concatenate([tensor.numpy().ravel() for tensor in tensors])


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, kind, convert) for item in value]
    return convert(value) if isinstance(value, kind) else value
