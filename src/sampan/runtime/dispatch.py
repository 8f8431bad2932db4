"""The one dispatch point: `apply` computes an op eagerly, or records it under capture."""

import contextvars
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.fusion import LARGE, hook
from sampan.runtime.op import OPS, Op
from sampan.runtime.tape import Missing
from sampan.runtime.tensor import Tensor, current, make_view, record_view, tape, type_of, wrap

# Paddle gives inf and NaN without a warning. NumPy keeps its error state in a context variable,
# and running in a copy of this context costs a tenth of entering `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quiet_context = _quiet.copy
_asarray = np.asarray
# Up to this many elements, one of NumPy's own loops is done before the engine has been called.
_CACHED = 1 << 15
# These take so many NumPy calls that the engine, once it is loaded, is quicker at any size.
_INVOLVED = {"conv", "conv_transpose", "max_pool", "avg_pool", "resize", "gelu"}
_INVOLVED |= {"batch_norm", "layer_norm", "moments", "recurrent", "recurrent_kept"}


def apply(op: Op, /, *inputs: Tensor, **attrs: Any) -> Any:
    """Apply an op. Return a tensor, or a list of them if the op has several results."""
    if context.recorder is not None:
        return _record(op, inputs, attrs)
    arrays = []
    tracked = False
    for tensor in inputs:
        view = tensor._view
        if view is None:
            arrays.append(tensor._storage.data)
        else:
            current(tensor)
            arrays.append(view.data)
        if not tensor._stop_gradient:
            tracked = True
    try:
        fused = None
        if op.restore is None:
            is_involved = op.name in _INVOLVED
            for array in arrays:
                if array.size >= LARGE or (is_involved and hook.is_awake):
                    fused = _on_engine(op, arrays, attrs)
                    break
            else:
                if is_involved:
                    hook.count_small_call()
        if fused is None:
            result = quiet_context().run(op.kernel, *arrays, **attrs)
    except Exception:
        if better := _explain(op, inputs, arrays, attrs):
            raise better from None
        raise
    output: Any
    if fused is not None:
        output = list(map(wrap, fused)) if op.multiple else wrap(fused[0])
    elif op.restore is not None:
        output = make_view(inputs[0], op, attrs, _asarray(result))
    elif op.multiple:
        output = [wrap(_asarray(array, None, "C")) for array in result]
    else:
        output = wrap(_asarray(result, None, "C"))
    if context.journal is not None and op.restore is None:
        context.journal.note(functools.partial(apply, op), inputs, attrs, output)
    if tracked and context.grad_enabled and op.gradient is not None:
        tape(op, attrs, inputs, output if op.multiple else [output])
    return output


def _on_engine(op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
    if type(op.kernel) is np.ufunc or op.name == "copy":
        least = _CACHED if op.name != "copy" else math.inf
        if all(array.size < least and array.flags.c_contiguous for array in arrays):
            return None
    if op.name != "copy":
        return hook.run(apply, (op,), arrays, attrs)
    # A copy is mostly made for a reshape, which wants C's order.
    flat = hook.run(_flattened, (op,), arrays, attrs)
    return flat and [flat[0].reshape(arrays[0].shape)]


def _flattened(copy: Op, x: Tensor) -> Any:
    return apply(OPS["reshape"], apply(copy, x), shape=(math.prod(x.dims),))


def _record(op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> Any:
    assert context.recorder is not None
    inputs = [current(tensor) for tensor in inputs]
    if op.restore is not None:
        outputs = [make_view(inputs[0], op, attrs, record_view(op, inputs[0], attrs))]
    else:
        outputs = [wrap(value) for value in context.recorder.record(op, inputs, attrs)]
    tracked = not all(tensor._stop_gradient for tensor in inputs)
    if tracked and context.grad_enabled and op.gradient is not None:
        tape(op, attrs, inputs, outputs)
    return outputs if op.multiple else outputs[0]


def _explain(
    op: Op, inputs: Sequence[Tensor], arrays: list[Any], attrs: dict[str, Any]
) -> Exception | None:
    """Find the error that a capture would have raised where a kernel failed."""
    for array in arrays:
        if isinstance(array, Missing):
            return array.error()
        if not isinstance(array, np.ndarray):
            return RuntimeError(
                "a symbolic tensor was used outside the capture or static program that made it"
            )
    try:
        op.infer(*map(type_of, inputs), **attrs)
    except Exception as error:
        return error.with_traceback(None)
    return None
