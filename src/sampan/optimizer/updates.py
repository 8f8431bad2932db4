"""Carries out the updates of one step: each in one pass over memory, and all of them or none."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.nn.clip import clipped
from sampan.regularizer import L1Decay, L2Decay, WeightDecayRegularizer
from sampan.runtime import dtypes, mutation, ops, symbolic
from sampan.runtime.anatomy import storage_of, view_of
from sampan.runtime.context import context
from sampan.runtime.errors import invalid
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.op import Array, show_shape
from sampan.runtime.overwriting import Overwrite, prepared
from sampan.runtime.tensor import Tensor, payload

# The settings of one group of parameters, and the accumulators of one parameter, by name.
Options = dict[str, Any]
State = dict[str, Tensor]
# The new weight, and the accumulators that change.
Moved = tuple[Tensor, State]
Rule = Callable[[Tensor, Tensor, Tensor, State, Options], Moved]

# Up to this many elements in all, NumPy computes every new value of a step before one is written.
_STAGED_ELEMENTS = 1 << 20
# The effort of one update, as `fusion` counts it.
_EFFORT = 100
_FIXED = (int, bool, tuple, type(None))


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
    w, g = ops.cast(w, rate.dtype), ops.cast(clipped(g, options), rate.dtype)
    if "gradient_scale" in options:
        g = g * options["gradient_scale"]
    return rule(w, penalized(g, w, options), rate, state, options)


def _moved_by_operands(
    rule: Rule, kinds: tuple[str, ...], varying: tuple[str, ...], /, *operands: Tensor, **fixed: Any
) -> list[Tensor]:
    """Give the new accumulators, parameter and master, if there is one.

    The operands are those, the gradient, the rate with the `varying` numbers, and any clip factor.
    """
    if fixed.pop("has_factor"):
        fixed["clip_factor"], operands = operands[-1], operands[:-1]
    state, (*weights, g, numbers) = dict(zip(kinds, operands)), operands[len(kinds) :]
    options = {key: numbers[position] for position, key in enumerate(varying, 1)} | fixed
    updated, changes = _moved(rule, weights[-1], g, numbers[0], state, options)
    accumulators = [changes.get(kind, old) for kind, old in state.items()]
    return [*accumulators, *(ops.cast(updated, w.dtype) for w in weights)]


@functools.lru_cache(maxsize=64)
def _vector(dtype: dtypes.DType, *numbers: float) -> Array:
    return np.array([payload(ops.scalar(number, dtype)) for number in numbers])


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
        self._overwrite: Overwrite | None = None
        self._rule, self._gradient, self._rate, self.options = rule, gradient, rate, options
        self._writes: list[tuple[Tensor, Tensor]] | None = None

    def is_plain(self) -> bool:
        """Whether it is all arithmetic of ours on tensors that fit, which has no way to fail."""
        return self._operands() is not None

    def _operands(self) -> tuple[Options, Options] | None:
        """Divide the options of a plain update into the floats and the others."""
        # Floats are operands, so that one plan serves whatever a schedule makes of them.
        numbers, fixed = {}, {"has_factor": False}
        for key, value in self.options.items():
            if type(value) is float:
                numbers[key] = value
            elif type(value) in _FIXED:
                fixed[key] = value
            elif key == "clip_factor":
                fixed["has_factor"] = True
            else:
                return None
        gradient, parameter = self._gradient, self.parameter
        fits = gradient.dims == parameter.dims and gradient.dtype.kind is parameter.dtype.kind
        return (numbers, fixed) if fits and isinstance(self._rate, float) else None

    def prepare(self) -> bool:
        """Get it ready to be computed in place, and return whether the engine will do so."""
        if (operands := self._operands()) is None:
            return False
        numbers, fixed = operands
        targets = [*self.state.values(), self.parameter]
        if self.master is not None:
            targets.append(self.master)
        dtype = working_dtype(self.parameter)
        read = [payload(self._gradient), _vector(dtype, self._rate, *numbers.values())]
        if fixed["has_factor"]:
            read.append(payload(self.options["clip_factor"]))
        settings = self._rule, tuple(self.state), tuple(numbers)
        self._overwrite = prepared(_moved_by_operands, settings, targets, read, fixed, _EFFORT)
        return self._overwrite is not None

    def compute(self) -> None:
        """Find the new values op by op, unless that has been done."""
        if self._writes is not None:
            return
        parameter, dtype = self.parameter, working_dtype(self.parameter)
        weight = parameter if self.master is None else self.master
        rate = ops.scalar(self._rate, dtype)
        updated, changes = _moved(
            self._rule, weight, self._gradient, rate, self.state, self.options
        )
        if updated.ndim != parameter.ndim or any(
            map(symbolic.differ, updated.dims, parameter.dims)
        ):
            shapes = f"{show_shape(self._gradient.dims)}, but it has {show_shape(parameter.dims)}"
            raise invalid(ValueError, f"the gradient of {parameter.name} has the shape {shapes}")
        writes = [(self.state[kind], value) for kind, value in changes.items()]
        writes.append((parameter, ops.cast(updated, parameter.dtype)))
        self._writes = writes if self.master is None else [*writes, (self.master, updated)]

    def finish(self, note: Callable[["Update"], None]) -> None:
        """Put the new values in place, and `note` that. Doing so again changes nothing."""
        if self._overwrite is not None:
            note(self)
            if self._overwrite.run():
                return
            self._overwrite = None
        self.compute()
        note(self)
        assert self._writes is not None
        for target, value in self._writes:
            mutation.write(target, value, donate=True)
        self._writes = []


def carry_out(updates: list[Update], note: Callable[[Update], None]) -> None:
    """Compute and write each update, and `note` it. An exception leaves all old, or all new.

    What can fail is compiled or computed before anything is written. From then on an interruption
    waits. The engine writes in place. On NumPy, the updates of a large model are written one by
    one, so that the memory of one serves the next.
    """
    if context.recorder is not None:
        _finish(updates[::-1], note)
        return
    # Where two parameters are one memory, the second update starts from the result of the first.
    storages = [storage_of(x.parameter) for x in updates if view_of(x.parameter) is None]
    if by_size := len(set(storages)) == len(storages):
        in_place, left = list[Update](), list[Update]()
        for update in updates:
            (in_place if update.prepare() else left).append(update)
        left.sort(key=lambda update: math.prod(update.parameter.dims))
        room = _STAGED_ELEMENTS
        for update in left:
            room -= math.prod(update.parameter.dims)
            # The largest is the one that may find no memory.
            if room >= 0 or update is left[-1] or not update.is_plain():
                update.compute()
        left += in_place[::-1]
    else:
        left = updates[::-1]
    try:
        # A state dict lists the parameters as they were first noted, whatever their sizes.
        for update in updates if by_size and len(in_place) < len(updates) else ():
            note(update)
        _finish(left, note)
    except BaseException as error:
        if is_interruption(error) or type(error) is MemoryError:
            _finish_despite_interruptions(left, note)
        raise


def _finish(left: list[Update], note: Callable[[Update], None]) -> None:
    while left:
        left[-1].finish(note)
        left.pop()


def _finish_despite_interruptions(left: list[Update], note: Callable[[Update], None]) -> None:
    while left:
        try:
            context.grad_enabled = False
            _finish(left, note)
        except BaseException as error:
            if not is_interruption(error):
                raise
