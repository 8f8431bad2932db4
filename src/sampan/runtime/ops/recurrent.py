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
attributes `cell` and `reverse`. "recurrent_kept" has one more result: for each step the old h and
the gates, [time, batch, parts * hidden]. "recurrent_grad" takes that, the gradients of the other
results, and then the same inputs, and gives the gradients of all of them but `lengths`.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, define, show_shape, widened
from sampan.runtime.ops.creation import cast, zeros_like
from sampan.runtime.ops.recurrent_cells import CELLS, where
from sampan.runtime.tensor import Tensor

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}
# The cell of each of Paddle's modes.
MODES = {"LSTM": "lstm", "GRU": "gru", "RNN_TANH": "tanh", "RNN_RELU": "relu"}


def state_count(cell: str) -> int:
    """Return how many state tensors a cell has."""
    return 2 if cell == "lstm" else 1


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
    return x.reshape(*x.shape[:-3], x.shape[-3] * x.shape[-2], x.shape[-1])


def _by_gate(parameter: Array, cell: str) -> Array:
    return parameter.reshape(GATES[cell], len(parameter) // GATES[cell], *parameter.shape[1:])


def _shares(x: Array, weight: Array, bias: Array, cell: str) -> Array:
    """Return the product with a weight, plus a bias, as [gate, time, batch, hidden]."""
    shares = _rows(x) @ _by_gate(weight, cell).mT
    shares += _by_gate(bias, cell)[:, None]
    return shares.reshape(len(shares), *x.shape[:2], shares.shape[2])


def _lives(lengths: Sequence[Array], count: int, order: slice) -> Any:
    """Say for each step which sequences take it."""
    return (np.arange(count)[order, None] < lengths[0])[..., None] if lengths else [None] * count


def _kept_type(*inputs: TensorType, cell: str, reverse: bool) -> list[TensorType]:
    y, *last = _recurrent_type(*inputs, cell=cell, reverse=reverse)
    return [y, *last, TensorType((*y.shape[:2], CELLS[cell].kept * y.shape[2]), y.dtype)]


def _parts(kept: Array, cell: str) -> Array:
    """Return a view of what is kept, as [part, time, batch, hidden]."""
    count = CELLS[cell].kept
    return np.moveaxis(kept.reshape(*kept.shape[:2], count, kept.shape[2] // count), 2, 0)


def _run(*inputs: Array, cell: str, reverse: bool, keeps: bool = False) -> list[Array]:
    _check([item.shape for item in inputs], cell)
    x, weight_ih, weight_hh, bias_ih, bias_hh, *rest = inputs
    states, order = rest[: state_count(cell)], slice(None, None, -1 if reverse else 1)
    fed = _shares(x, weight_ih, bias_ih, cell)
    weights, biases = _by_gate(weight_hh, cell).mT.copy(), _by_gate(bias_hh, cell)[:, None]
    y = np.empty((len(x), *states[0].shape), x.dtype)
    kept = np.empty((*y.shape[:2], keeps * CELLS[cell].kept * y.shape[2]), x.dtype)
    for time, live in zip(range(len(x))[order], _lives(rest[len(states) :], len(x), order)):
        held = states[0] @ weights
        held += biases
        new, needed = CELLS[cell].step(fed[:, time], held, *states)
        if keeps:
            np.concatenate([states[0], *needed], 1, kept[time])
        y[time] = where(live, new[0], 0)
        states = [where(live, *pair) for pair in zip(new, states, strict=True)]
    return [y, *(state.copy() for state in states), *[kept] * keeps]


def _backward(kept: Array, for_y: Array, *arrays: Array, cell: str, reverse: bool) -> list[Array]:
    count, order = state_count(cell), slice(None, None, -1 if reverse else 1)
    for_states, (x, weight_ih, weight_hh, _, _, *rest) = arrays[:count], arrays[count:]
    x, for_y, lives = x[order].copy(), for_y[order], _lives(rest[count:], len(x), order)
    old, *needed = np.ascontiguousarray(_parts(kept, cell)[:, order])
    pullback, for_fed, for_held = CELLS[cell].slopes(old, *needed)
    weights = _by_gate(weight_hh, cell)
    for time in reversed(range(len(x))):
        arriving, live = [for_states[0] + for_y[time], *for_states[1:]], lives[time]
        passed = pullback(time, *(where(live, grad, 0) for grad in arriving))
        passed[0] = (for_held[:, time] @ weights).sum(0) + passed[0]
        for_states = tuple(where(live, *pair) for pair in zip(passed, for_states, strict=True))
    for_fed, for_held, ones = _rows(for_fed), _rows(for_held), np.ones(len(_rows(x)), x.dtype)
    for_x = functools.reduce(operator.iadd, map(np.matmul, for_fed, _by_gate(weight_ih, cell)))
    return [
        np.ascontiguousarray(for_x.reshape(x.shape)[order]),
        (for_fed.mT @ _rows(x)).reshape(weight_ih.shape),
        (for_held.mT @ _rows(old)).reshape(weight_hh.shape),
        (ones @ for_fed).ravel(),
        (ones @ for_held).ravel(),
        *(grad.copy() for grad in for_states),
    ]


def _backward_type(*inputs: TensorType, cell: str, reverse: bool) -> list[TensorType]:
    return list(inputs[2 + state_count(cell) :][: 5 + state_count(cell)])


def _no_second_order(*_: Any, **attrs: Any) -> list[Tensor]:
    message = "a whole recurrent layer has no second derivative; run its cell step by step"
    raise NotImplementedError(message)


RECURRENT_GRAD = define(
    "recurrent_grad", _backward_type, widened(_backward), _no_second_order, multiple=True
)


def _from_kept(grads: Any, outputs: Any, inputs: Any, needed: Any, **attrs: Any) -> Any:
    *results, kept = outputs
    pairs = zip(grads, results, strict=False)
    filled = [zeros_like(y) if grad is None else cast(grad, y.dtype) for grad, y in pairs]
    return apply(RECURRENT_GRAD, kept, *filled, *inputs, **attrs)


def _running_again(grads: Any, outputs: Any, inputs: Any, needed: Any, **attrs: Any) -> Any:
    # Gates that are rounded to 16 bits would spoil the gradient.
    inputs = [cast(x, dtypes.float32) if x.dtype.itemsize < 4 else x for x in inputs]
    return _from_kept(grads, apply(RECURRENT_KEPT, *inputs, **attrs), inputs, needed, **attrs)


RECURRENT = define(
    "recurrent", _recurrent_type, widened(_run), _running_again, "inputs", multiple=True
)
RECURRENT_KEPT = define(
    "recurrent_kept",
    _kept_type,
    widened(functools.partial(_run, keeps=True)),
    _from_kept,
    "both",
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
    # In a graph, what is kept is decided when it is known whether a gradient follows.
    is_taped = context.recorder is None and context.grad_enabled
    keeps = is_taped and x.dtype.itemsize >= 4 and not all(t.stop_gradient for t in (x, *inputs))
    results = apply(
        RECURRENT_KEPT if keeps else RECURRENT, x, *inputs, cell=cell, reverse=bool(reverse)
    )
    return list(results[: 1 + len(states)])
