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
from sampan.runtime.storage import Storage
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
# The effort of the ops whose NumPy kernels are so slow that the engine is quicker at any size.
_EFFORTS = {
    **dict.fromkeys(["conv", "conv_transpose", "recurrent", "recurrent_kept"], 125),
    **dict.fromkeys(["batch_norm", "layer_norm", "moments", "resize"], 25),
    **dict.fromkeys(["softmax", "log_softmax", "gelu", "max_pool", "avg_pool"], 10),
    **dict.fromkeys(["elu", "softplus", "hardswish", "hardsigmoid", "mean"], 3),
    **dict.fromkeys(["silu", "sigmoid", "hardtanh", "leaky_relu", "sum"], 2),
}
_new = object.__new__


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
            if view.version != tensor._storage.version or tensor._storage.shared:
                current(tensor)
            arrays.append(view.data)
        if not tensor._stop_gradient:
            tracked = True
    output: Any = None
    try:
        if op.restore is not None:
            output = make_view(inputs[0], op, attrs, _asarray(op.kernel(*arrays, **attrs)))
        else:
            found = None
            if op.name not in _EFFORTS:
                for array in arrays:
                    if array.size >= LARGE:
                        found = _on_engine(op, arrays, attrs)
                        break
            elif (hook.is_awake or hook.is_worth_asking(arrays, _EFFORTS[op.name])) and (
                run := hook.find(apply, (op,), arrays, attrs, _EFFORTS[op.name])
            ):
                found = run(arrays)
            if found is not None:
                result = found if op.multiple else found[0]
            else:
                result = quiet_context().run(op.kernel, *arrays, **attrs)
                if op.multiple:
                    result = list(map(_in_order, result))
                else:
                    result = _asarray(result, None, "C")
    except Exception:
        if better := _explain(op, inputs, arrays, attrs):
            raise better from None
        raise
    if output is None:
        if op.multiple:
            output = list(map(wrap, result))
        else:
            # This is `wrap`, a call of which would be a twentieth of a small op.
            output = _new(Tensor)
            storage = output._storage = _new(Storage)
            storage.data, storage.version, storage.shared = result, 0, False
            output._view, output._edge, output._stop_gradient = None, None, True
        if context.journal is not None:
            context.journal.note(functools.partial(apply, op), inputs, attrs, output)
    if tracked and context.grad_enabled and op.gradient is not None:
        tape(op, attrs, inputs, output if op.multiple else [output])
    return output


def _in_order(result: Any) -> Any:
    return _asarray(result, None, "C")


def _on_engine(op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
    if type(op.kernel) is np.ufunc or op.name == "copy":
        least = _CACHED if op.name != "copy" else math.inf
        for array in arrays:
            if array.size >= least or not array.flags.c_contiguous:
                break
        else:
            return None
    if op.name != "copy":
        run = hook.find(apply, (op,), arrays, attrs, 1)
        return run and run(arrays)
    # A copy is mostly made for a reshape, which wants C's order.
    run = hook.find(_flattened, (op,), arrays, attrs, 1)
    flat = run and run(arrays)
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
