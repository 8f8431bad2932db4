"""Gives large eager calls to ONNX Runtime, for the ops at which it is several times NumPy's speed.

Each op sees its input as a matrix of any size, so one session serves every shape.
"""

import functools
from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import OPS, Array, Op, TensorType
from sampan.runtime.ops import activation

# Smaller inputs do not repay loading the engine.
MIN_ELEMENTS = 1 << 17


@functools.cache
def _session(op: Op, **attrs: Any) -> Any:
    from sampan.compiler.backends.onnx import lower
    from sampan.compiler.backends.onnx.blueprint import blueprint_of
    from sampan.compiler.backends.onnx.session import Session
    from sampan.compiler.ir.program import Node, Program, Value

    x = Value(TensorType((symbolic.open_size(), symbolic.open_size()), dtypes.float32))
    node = Node(op, [x], attrs)
    node.outputs = [Value(x.type, node)]
    program = Program([x], [node], node.outputs)
    # A second thread would only contend with those of BLAS, which spin after each product.
    return Session(blueprint_of(program, lower(program)), threads=1, keeps_memory=False)


def _run(op: Op, x: Array, **attrs: Any) -> Any:
    if x.size < MIN_ELEMENTS or x.dtype != np.float32 or attrs.get("axis", x.ndim - 1) < x.ndim - 1:
        return op.kernel(x, **attrs)
    session = _session(op, **({"axis": 1} if "axis" in attrs else attrs))
    return session.run([x.reshape(-1, x.shape[-1])])[0].reshape(x.shape)


def install() -> None:
    """Make these the ops' eager kernels."""
    for op in (OPS["erf"], OPS["gelu"], activation.SOFTMAX, activation.LOG_SOFTMAX):
        op.eager_kernel = functools.partial(_run, op)
