"""Carries out the updates of one step: each in one pass over memory, and all of them or none."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.regularizer import L1Decay, L2Decay, WeightDecayRegularizer
from sampan.runtime import dtypes, mutation, ops, symbolic
from sampan.runtime.anatomy import storage_of, view_of
from sampan.runtime.context import context
from sampan.runtime.errors import invalid
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.op import show_shape
from sampan.runtime.shortcuts import on_engine
from sampan.runtime.tensor import Tensor, is_in_order, payload, wrap

# The settings of one group of parameters, and the accumulators of one parameter, by name.
Options = dict[str, Any]
State = dict[str, Tensor]
# The new weight, and the accumulators that change.
Moved = tuple[Tensor, State]
Rule = Callable[[Tensor, Tensor, Tensor, State, Options], Moved]

# Up to this many elements in all, a step holds every new value beside the old before it writes.
_STAGED_ELEMENTS = 1 << 20


def working_dtype(parameter: Tensor) -> dtypes.DType:
    """Return the dtype of a parameter's update and state, which is at least float32."""
    return dtypes.promote(parameter.dtype, dtypes.float32)


def penalty_options(decay: Any) -> Options:
    """Describe a regularizer, or the number that stands for an `L2Decay`, to `penalized`."""
    regularizer = decay if isinstance(decay, WeightDecayRegularizer) else L2Decay(decay)
    if type(regularizer) not in (L1Decay, L2Decay):
        return {"regularizer": regularizer}
    coefficient, is_l1 = regularizer._coeff, type(regularizer) is L1Decay
    return {"l1" if is_l1 else "l2": coefficient} if coefficient else {}


def penalized(gradient: Tensor, weight: Tensor, options: Options) -> Tensor:
    """Return the gradient with that of the penalty on the weight added."""
    if "regularizer" in options:
        return options["regularizer"].penalized(gradient, weight)  # type: ignore[no-any-return]
    if "l1" in options:
        return gradient + ops.sign(weight) * options["l1"]
    return gradient + weight * options["l2"] if "l2" in options else gradient


def _moved(rule: Rule, w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
    w, g = ops.cast(w, rate.dtype), ops.cast(g, rate.dtype)
    if "gradient_scale" in options:
        g = g * options["gradient_scale"]
    return rule(w, penalized(g, w, options), rate, state, options)


def _moved_by_operands(
    rule: Rule, kinds: tuple[str, ...], varying: tuple[str, ...], /, *operands: Tensor, **fixed: Any
) -> list[Tensor | None]:
    w, g, rate, *rest = operands
    state, options = dict(zip(kinds, rest)), dict(zip(varying, rest[len(kinds) :])) | fixed
    updated, changes = _moved(rule, w, g, rate, state, options)
    return [updated, *(changes.get(kind, state[kind]) for kind in kinds)]


@functools.lru_cache(maxsize=64)
def _operand(number: float, dtype: dtypes.DType) -> Tensor:
    return ops.scalar(number, dtype)


def _laid_out(x: Tensor, gradient: Tensor) -> Tensor:
    """Return `x` in the layout of its gradient, which its new value then keeps for later steps."""
    array, model = payload(x), payload(gradient)
    if array.shape != model.shape or view_of(x) is not None or storage_of(x).shared:
        return x
    steps = zip(array.shape, array.strides, model.strides)
    if all(size == 1 or a * model.itemsize == b * array.itemsize for size, a, b in steps):
        return x
    twin = np.empty_like(model, array.dtype)
    twin[...] = array
    return wrap(twin)


class Update:
    """One parameter's part of a step. `master` is its copy in float32, if it has one."""

    def __init__(
        self,
        rule: Rule,
        parameter: Tensor,
        master: Tensor | None,
        gradient: Tensor,
        rate: Any,
        state: State,
        options: Options,
    ) -> None:
        self.parameter, self.master, self.state = parameter, master, state
        self._rule, self._gradient, self._rate, self._options = rule, gradient, rate, options
        self._writes: list[tuple[Tensor, Tensor]] | None = None

    def is_plain(self) -> bool:
        """Whether it is all arithmetic of ours on tensors that fit, which has no way to fail."""
        kinds = set(map(type, self._options.values()))
        return (
            kinds <= {float, int, bool, tuple, type(None)}
            and type(self._rate) is float
            and self._gradient.dims == self.parameter.dims
            and self._gradient.dtype.kind is self.parameter.dtype.kind
        )

    def compute(self) -> None:
        """Find the new values, unless that has been done."""
        if self._writes is not None:
            return
        parameter, dtype = self.parameter, working_dtype(self.parameter)
        weight = parameter if self.master is None else self.master
        moved = self._fused(weight, dtype) if context.recorder is None else None
        if moved is None:
            rate = ops.scalar(self._rate, dtype)
            moved = _moved(self._rule, weight, self._gradient, rate, self.state, self._options)
        updated, changes = moved
        if updated.ndim != parameter.ndim or any(
            map(symbolic.differ, updated.dims, parameter.dims)
        ):
            shapes = f"{show_shape(self._gradient.dims)}, but it has {show_shape(parameter.dims)}"
            raise invalid(ValueError, f"the gradient of {parameter.name} has the shape {shapes}")
        writes = [(self.state[kind], value) for kind, value in changes.items()]
        writes.append((parameter, ops.cast(updated, parameter.dtype)))
        self._writes = writes if self.master is None else [*writes, (self.master, updated)]

    def _fused(self, weight: Tensor, dtype: dtypes.DType) -> Moved | None:
        # Numbers are operands, so that one plan serves whatever a schedule makes of them.
        numbers, fixed = {}, {}
        for key, value in self._options.items():
            if type(value) is float:
                numbers[key] = _operand(value, dtype)
            elif value is None or type(value) in (int, bool, tuple):
                fixed[key] = value
            else:
                return None
        if not isinstance(self._rate, float):
            return None
        operands = [weight, self._gradient, _operand(self._rate, dtype), *self.state.values()]
        if not is_in_order(storage_of(self._gradient)):
            operands = [_laid_out(x, self._gradient) for x in operands]
        settings = self._rule, tuple(self.state), tuple(numbers)
        found = on_engine(_moved_by_operands, settings, [*operands, *numbers.values()], fixed)
        if found is None:
            return None
        changes = {
            kind: new
            for kind, old, new in zip(self.state, operands[3:], found[1:])
            if new is not old
        }
        return found[0], changes

    def write(self) -> None:
        """Put the new values in place. Doing so again changes nothing."""
        assert self._writes is not None
        for target, value in self._writes:
            mutation.write(target, value, donate=True)
        self._writes = []


def carry_out(updates: list[Update], note: Callable[[Update], None]) -> None:
    """Compute and write each update, and `note` it. An exception leaves all old, or all new.

    What can fail is computed before anything is written. The other updates of a large model are
    written one by one, so that the memory of one serves the next, and an interruption waits.
    """
    left = updates[::-1]
    if context.recorder is not None:
        _finish(left, note)
        return
    # Where two parameters are one memory, the second update starts from the result of the first.
    storages = [storage_of(x.parameter) for x in updates if view_of(x.parameter) is None]
    if by_size := len(set(storages)) == len(storages):
        left.sort(key=lambda update: math.prod(update.parameter.dims))
        room = _STAGED_ELEMENTS
        for update in left:
            room -= math.prod(update.parameter.dims)
            # The largest is the one that may find no memory.
            if room >= 0 or update is left[-1] or not update.is_plain():
                update.compute()
    try:
        # A state dict lists the parameters as they were first noted, whatever their sizes.
        for update in updates if by_size else ():
            note(update)
        _finish(left, note)
    except BaseException as error:
        if is_interruption(error) or type(error) is MemoryError:
            _finish_despite_interruptions(left, note)
        raise


def _finish(left: list[Update], note: Callable[[Update], None]) -> None:
    while left:
        left[-1].compute()
        note(left[-1])
        left[-1].write()
        left.pop()


def _finish_despite_interruptions(left: list[Update], note: Callable[[Update], None]) -> None:
    while left:
        try:
            context.grad_enabled = False
            _finish(left, note)
        except BaseException as error:
            if not is_interruption(error):
                raise
