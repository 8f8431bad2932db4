"""Ops that call Python when a program runs: `Print` and `py_func`."""

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.formats.description import Declared
from sampan.runtime import mutation, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Array, TensorType, define, each
from sampan.runtime.tensor import Tensor, adopt, type_of, wrap
from sampan.tensor.checks import one_of

# Each call reads this and writes it back, like a draw the generator's state. That keeps calls in
# order and inside their branch or loop, and no pass takes one for dead, constant or a duplicate.
TURN = wrap(np.zeros((), np.int64))

Function = Callable[..., Sequence[Array]]


def _call_type(turn: TensorType, *inputs: TensorType, types: Sequence[Declared], **_: Any) -> Any:
    shapes = (tuple(symbolic.open_size() if n < 0 else n for n in type.shape) for type in types)
    return [turn, *(TensorType(shape, type.dtype) for shape, type in zip(shapes, types))]


def _call(turn: Array, *inputs: Array, function: Function, **_: Any) -> list[Array]:
    return [np.asarray(turn + 1), *function(*(x.copy() for x in inputs))]


def _call_gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, backward: Function | None, **_: Any
) -> list[Tensor | None]:
    if backward is None:
        return []
    (turn, *inputs), outputs = inputs, outputs[1:]
    seeds = [ops.zeros_like(y) if grad is None else grad for y, grad in zip(outputs, grads[1:])]
    attrs = {"function": backward, "types": tuple(Declared.of(type_of(x)) for x in inputs)}
    _, *found = apply(CALL, turn, *inputs, *outputs, *seeds, backward=None, **attrs)
    return [None, *(ops.with_shape(gradient, x.dims) for gradient, x in zip(found, inputs))]


# Takes the turn and the arguments of `function`, and gives the next turn and the results.
CALL = define("python_call", _call_type, _call, _call_gradient, "both", multiple=True)


def _watch_gradient(grad: Tensor, out: Tensor, x: Tensor, turn: Tensor, show: Function) -> Tensor:
    types = (Declared.of(type_of(grad)),)
    _, shown = apply(CALL, turn, grad, function=lambda g: [*show(g), g], types=types, backward=None)
    return ops.with_shape(shown, grad.dims)


# The identity on its first input, whose gradient is shown.
WATCH = define(
    "watch",
    lambda x, turn, show: x,
    lambda x, turn, show: x.copy(),
    each(_watch_gradient),
    "inputs",
)


def _in_turn(
    function: Function,
    inputs: Sequence[Tensor],
    types: Sequence[Declared] = (),
    backward: Function | None = None,
) -> list[Tensor]:
    turn, *results = apply(
        CALL, ops.copy(TURN), *inputs, function=function, types=tuple(types), backward=backward
    )
    with no_grad():
        mutation.write(TURN, turn)
    return results


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """Return a copy of `input`, whose elements and gradient are printed on each run.

    Only the `first_n` runs print, and only `summarize` elements; -1 lifts either limit.
    """
    phase = print_phase.lower()
    one_of(phase, ("forward", "backward", "both"), "print_phase")

    def printer(name: str) -> Function:
        calls = itertools.count()

        def show(x: Array) -> list[Array]:
            if first_n > 0 and next(calls) >= first_n:
                return []
            items = x.ravel()[: None if summarize < 0 else summarize]
            texts = [
                f"{item:f}" if isinstance(item, float) else str(item) for item in items.tolist()
            ]
            lines = [
                (f"Variable: {name}", print_tensor_name),
                (f"  - message: {message}", message),
                ("  - lod: {}", print_tensor_lod),
                (f"  - shape: {list(x.shape)}", print_tensor_shape),
                ("  - layout: NCHW", print_tensor_layout),
                (f"  - dtype: {x.dtype}", print_tensor_type),
                (f"  - data: [{' '.join(texts)}]", True),
            ]
            sys.stdout.write("".join(f"{line}\n" for line, wanted in lines if wanted))
            return []

        return show

    name = vars(input).get("_name", "var")
    if phase != "backward":
        _in_turn(printer(name), [input])
    if phase == "forward":
        return ops.copy(input)
    return apply(WATCH, input, ops.copy(TURN), show=printer(f"{name}@GRAD"))


def _listed(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, (list, tuple)) else [items]


def _fitted(results: Any, types: Sequence[Declared], function: Any) -> list[Array]:
    name, results = getattr(function, "__name__", "the function"), _listed(results)
    if len(results) != len(types):
        raise ValueError(f"py_func: {name} gave {len(results)} results, and not {len(types)}")
    arrays = [np.array(result, type.dtype.numpy, order="C") for result, type in zip(results, types)]
    for array, type in zip(arrays, types):
        sizes = zip(array.shape, type.shape)
        if array.ndim != len(type.shape) or any(b not in (a, -1) for a, b in sizes):
            raise ValueError(f"py_func: {name} gave the shape {list(array.shape)} for a {type}")
    return arrays


def py_func(
    func: Callable[..., Any],
    x: Any,
    out: Any,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:
    """Make the variables `out` what `func` gives on each run for `x`, as arrays, and return them.

    `backward_func` gets `x`, `out` and the gradients of `out`, less the variables to skip, and
    returns a gradient or None for each of `x`.
    """
    inputs, outputs, skipped = _listed(x), _listed(out), _listed(skip_vars_in_backward_input)
    if not {*map(id, skipped)} <= {*map(id, inputs + outputs)}:
        raise ValueError("py_func: skip_vars_in_backward_input must be among x and out")
    given = [all(x is not other for other in skipped) for x in inputs + outputs]
    types = [Declared.of(type_of(y)) for y in outputs]
    input_types = [Declared.of(type_of(x)) for x in inputs]

    def forward(*arrays: Array) -> list[Array]:
        results = func(*arrays)
        return _fitted(results, types, func) if types else []

    def backward(*arrays: Array) -> list[Array]:
        assert backward_func is not None
        found = backward_func(*itertools.compress(arrays, given), *arrays[len(given) :])
        found = [None] if found is None else _listed(found)
        found = [np.zeros_like(x) if grad is None else grad for grad, x in zip(found, arrays)]
        return _fitted(found, input_types, backward_func)

    results = _in_turn(forward, inputs, types, backward_func and backward)
    for output, result in zip(outputs, results):
        adopt(output, result if backward_func else result.detach())
    return out
