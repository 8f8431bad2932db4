"""One layer and one direction of a recurrent network, time first.

    y, *last = recurrent(x, weight_ih, weight_hh, bias_ih, bias_hh, states, lengths,
                         cell="lstm" | "gru" | "tanh" | "relu", reverse=False)

x is [time, batch, input] and y is [time, batch, hidden]. `states` is [h], or [h, c] for "lstm",
each [batch, hidden], and `last` is like it. The parameters are laid out as in Paddle: weight_ih
[gates * hidden, input], weight_hh [gates * hidden, hidden], biases [gates * hidden] (zeros for
none), with the gates in the order i, f, g, o for "lstm" and r, z, n for "gru", whose reset gate
applies after the product. `lengths` is None or int64 [batch]: past its length a sequence keeps its
state and outputs zeros. With `reverse`, each sequence runs from its last step to its first.

The op "recurrent" takes (x, weight_ih, weight_hh, bias_ih, bias_hh, *states, [lengths]) and the
attributes `cell` and `reverse`. "recurrent_grad" takes the gradients of its results followed by
the same inputs, and gives the gradients of all of them but `lengths`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, define, show_shape, widened
from sampan.runtime.ops.creation import cast, zeros_like
from sampan.runtime.tensor import Tensor

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}

# A step maps the input's and the state's share of the gates, and the states, to the new states
# and to its pullback. That maps their gradients to those of the two shares and of the old states.
Pullback = Callable[..., tuple[Array, Array, list[Any]]]
Step = tuple[list[Array], Pullback]


def state_count(cell: str) -> int:
    """Return how many state tensors a cell has."""
    return 2 if cell == "lstm" else 1


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _lstm(fed: Array, held: Array, h: Array, c: Array) -> Step:
    total, n = fed + held, h.shape[1]
    gates = _sigmoid(total)
    i, f, o = gates[:, :n], gates[:, n : 2 * n], gates[:, 3 * n :]
    g = np.tanh(total[:, 2 * n : 3 * n])
    memory = f * c + i * g
    shown = np.tanh(memory)

    def pullback(for_h: Array, for_c: Array) -> tuple[Array, Array, list[Any]]:
        for_c = for_c + for_h * o * (1 - shown * shown)
        parts = [for_c * g * i * (1 - i), for_c * c * f * (1 - f), for_c * i * (1 - g * g)]
        for_total = np.concatenate([*parts, for_h * shown * o * (1 - o)], 1)
        return for_total, for_total, [0, for_c * f]

    return [o * shown, memory], pullback


def _gru(fed: Array, held: Array, h: Array) -> Step:
    n = h.shape[1]
    gates = _sigmoid(fed[:, : 2 * n] + held[:, : 2 * n])
    r, z, recalled = gates[:, :n], gates[:, n:], held[:, 2 * n :]
    new = np.tanh(fed[:, 2 * n :] + r * recalled)

    def pullback(for_h: Array) -> tuple[Array, Array, list[Any]]:
        for_new = for_h * (1 - z) * (1 - new * new)
        parts = [for_new * recalled * r * (1 - r), for_h * (h - new) * z * (1 - z)]
        for_fed = np.concatenate([*parts, for_new], 1)
        return for_fed, np.concatenate([*parts, for_new * r], 1), [for_h * z]

    return [(h - new) * z + new], pullback


def _simple(function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Any:
    def step(fed: Array, held: Array, h: Array) -> Step:
        new = function(fed + held)

        def pullback(for_h: Array) -> tuple[Array, Array, list[Any]]:
            for_total = for_h * slope(new)
            return for_total, for_total, [0]

        return [new], pullback

    return step


_STEPS: dict[str, Callable[..., Step]] = {
    "lstm": _lstm,
    "gru": _gru,
    "tanh": _simple(np.tanh, lambda y: 1 - y * y),
    "relu": _simple(lambda x: np.maximum(x, 0), lambda y: y > 0),
}


def _check(shapes: Sequence[Shape], cell: str) -> None:
    x, _, weight_hh = shapes[:3]
    if len(x) != 3 or len(weight_hh) != 2:
        given = f"an input of shape {show_shape(x)} and a weight of {show_shape(weight_hh)}"
        raise invalid(ValueError, f"expected 3 and 2 axes, but got {given}")
    hidden = weight_hh[1]
    width = GATES[cell] * hidden
    expected = [
        ("weight_ih", (width, x[2])),
        ("weight_hh", (width, hidden)),
        ("bias_ih", (width,)),
        ("bias_hh", (width,)),
        *[("an initial state", (x[1], hidden))] * state_count(cell),
        ("sequence_length", (x[1],)),
    ]
    for shape, (name, wanted) in zip(shapes[1:], expected, strict=False):
        if len(shape) != len(wanted) or any(map(symbolic.differ, shape, wanted)):
            problem = f"{name} must have the shape {show_shape(wanted)}, not {show_shape(shape)}"
            raise invalid(ValueError, f"for [time, batch, input] of {show_shape(x)}, {problem}")


def _recurrent_type(*inputs: TensorType, cell: str, reverse: bool) -> list[TensorType]:
    _check([item.shape for item in inputs], cell)
    x, hidden = inputs[0], inputs[2].shape[1]
    state = TensorType((x.shape[1], hidden), x.dtype)
    return [TensorType((*x.shape[:2], hidden), x.dtype), *[state] * state_count(cell)]


def _rows(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _run(inputs: Sequence[Array], cell: str, reverse: bool, trail: Any = None) -> list[Array]:
    """Run forwards, noting in `trail` what the backward pass needs of each step."""
    _check([item.shape for item in inputs], cell)
    x, weight_ih, weight_hh, bias_ih, bias_hh, *rest = inputs
    states, lengths = rest[: state_count(cell)], rest[state_count(cell) :]
    fed = (_rows(x) @ weight_ih.T + bias_ih).reshape(*x.shape[:2], len(bias_ih))
    y = np.empty((len(x), *states[0].shape), x.dtype)
    for time in range(len(x))[:: -1 if reverse else 1]:
        new, pullback = _STEPS[cell](fed[time], states[0] @ weight_hh.T + bias_hh, *states)
        live = (time < lengths[0])[:, None] if lengths else None
        if trail is not None:
            trail.append((time, live, states[0], pullback))
        y[time] = _where(live, new[0], 0)
        states = [_where(live, *pair) for pair in zip(new, states, strict=True)]
    return [y, *(state.copy() for state in states)]


def _where(live: Array | None, x: Array, y: Any) -> Array:
    return x if live is None else np.where(live, x, y)


def _backward(for_y: Array, *arrays: Array, cell: str, reverse: bool) -> list[Array]:
    for_states, inputs = list(arrays[: state_count(cell)]), arrays[state_count(cell) :]
    x, weight_ih, weight_hh = inputs[:3]
    trail: list[Any] = []
    _run(inputs, cell, reverse, trail)
    for_fed, for_held = np.empty((2, *x.shape[:2], len(weight_hh)), x.dtype)
    previous = np.empty_like(for_y, order="C")
    for time, live, h, pullback in reversed(trail):
        arriving = [for_states[0] + for_y[time], *for_states[1:]]
        for_fed[time], for_held[time], passed = pullback(*(_where(live, g, 0) for g in arriving))
        passed[0] = passed[0] + for_held[time] @ weight_hh
        for_states = [_where(live, *pair) for pair in zip(passed, for_states, strict=True)]
        previous[time] = h
    for_fed, for_held = _rows(for_fed), _rows(for_held)
    return [
        (for_fed @ weight_ih).reshape(x.shape),
        for_fed.T @ _rows(x),
        for_held.T @ _rows(previous),
        for_fed.sum(0),
        for_held.sum(0),
        *(grad.copy() for grad in for_states),
    ]


def _backward_type(*inputs: TensorType, cell: str, reverse: bool) -> list[TensorType]:
    return list(inputs[1 + state_count(cell) :][: 5 + state_count(cell)])


def _no_second_order(*_: Any, **attrs: Any) -> list[Tensor]:
    message = "a whole recurrent layer has no second derivative; run its cell step by step"
    raise NotImplementedError(message)


RECURRENT_GRAD = define(
    "recurrent_grad", _backward_type, widened(_backward), _no_second_order, multiple=True
)


def _gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, **attrs: Any) -> Any:
    pairs = zip(grads, outputs, strict=True)
    filled = [zeros_like(output) if grad is None else grad for grad, output in pairs]
    return apply(RECURRENT_GRAD, *filled, *inputs, **attrs)


RECURRENT = define(
    "recurrent",
    _recurrent_type,
    widened(lambda *inputs, cell, reverse: _run(inputs, cell, reverse)),
    _gradient,
    "inputs",
    multiple=True,
)


def recurrent(
    x: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
    states: Sequence[Tensor],
    lengths: Tensor | None = None,
    *,
    cell: str,
    reverse: bool = False,
) -> list[Tensor]:
    """Run a cell over time, and return the outputs followed by the last states."""
    if len(states) != state_count(cell):
        raise invalid(ValueError, f"expected {state_count(cell)} states, but got {len(states)}")
    inputs = [cast(item, x.dtype) for item in (weight_ih, weight_hh, bias_ih, bias_hh, *states)]
    if lengths is not None:
        inputs.append(cast(lengths, dtypes.int64))
    return apply(RECURRENT, x, *inputs, cell=cell, reverse=bool(reverse))  # type: ignore[no-any-return]
