"""How much arithmetic a case has, and how fast this machine can do any. Runs on Sampan's side."""

import math
import time

import cases
import numpy as np
import paddle
from inputs import SHAPES

from sampan.formats.model import load_model
from sampan.runtime.symbolic import substitute

SIZE = 1536


def matmul_limit():
    """Return the best rate of a large float32 product, in operations a second."""
    x, times = np.ones((SIZE, SIZE), "float32"), []
    out = np.empty_like(x)
    for _ in range(12):
        began = time.perf_counter()
        np.matmul(x, x, out=out)
        times.append(time.perf_counter() - began)
    return 2 * SIZE**3 / min(times)


def operations(case, arguments):
    """Count the operations of the products and convolutions, as the model states them.

    A model from source is the one that this process has compiled last.
    """
    if case == "ocr":
        program, shape = load_model(arguments[0]).read().program, SHAPES[arguments[2]]
        sizes = {size.serial: shape[axis] for axis, size in program.inputs[0].binds}
        return _count(program, sizes)
    return _count(paddle.jit.report(cases.COMPILED[-1][0]).graphs[-1].program, {})


def _count(program, sizes):
    def elements(shape):
        return math.prod(substitute(size, sizes) for size in shape)

    total = 0
    for node in program.nodes:
        name, values = node.op.name, [*node.inputs, *node.outputs]
        if name == "matmul":
            total += elements(values[2].shape) * elements(values[0].shape[-1:])
        elif name in _ROLES:
            result, weight = (values[position].shape for position in _ROLES[name])
            total += elements(result) * elements(weight[1:])
    return 2 * total


# Which of a node's inputs and results have the shapes of a convolution's result and weight.
_ROLES = {"conv": (2, 1), "conv_transpose": (0, 1), "conv_weight": (1, 2)}
