"""Runs a function of ops eagerly and on each back end, and compares."""

import numpy as np

from sampan.compiler.backends import compile_program, default_backend
from sampan.compiler.backends.choice import is_installed
from sampan.compiler.ir import Builder, verify
from sampan.runtime import ops, symbolic
from sampan.runtime.backward import gradients
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import payload

DEFAULT = default_backend()
# The engines that can be the default.
COMPILING = [name for name in ("native", "onnxruntime") if is_installed(name)]
TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-10}


def listed(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def capture(function, arrays, opened=()):
    """Return the program of `function`. `opened(position, axis)` tells which sizes are open."""
    with Builder() as builder:
        inputs = []
        for position, array in enumerate(arrays):
            sizes = enumerate(array.shape)
            shape = [
                symbolic.open_size() if opened and opened(position, i) else n for i, n in sizes
            ]
            dtype = DTYPES[array.dtype]
            inputs.append(builder.add_input(TensorType(tuple(shape), dtype), dtype.is_inexact))
        program = builder.finish(listed(function(*inputs)))
    verify(program)
    return program


def compiled(function, *arrays, opened=(), backend="auto", **options):
    return compile_program(capture(function, arrays, opened), backend, **options)


def every_axis(position, axis):
    return True


def eager(function, arrays):
    inputs = [ops.constant(np.array(array, order="C")) for array in arrays]
    for tensor in inputs:
        tensor.stop_gradient = not tensor.dtype.is_inexact
    return [np.asarray(payload(result)) for result in listed(function(*inputs))]


def with_gradients(function):
    """Return a function that also gives the gradients of its inputs."""

    def both(*inputs):
        results = listed(function(*inputs))
        tracked = [y for y in results if not y.stop_gradient and y.dtype.is_floating_point]
        sources = [x for x in inputs if not x.stop_gradient]
        found = (
            gradients(tracked, sources, [ops.cos(y.detach()) for y in tracked]) if tracked else []
        )
        return results + [grad for grad in found if grad is not None]

    return both


def assert_equal(got, expected, tolerance=None):
    assert len(got) == len(expected)
    for own, wanted in zip(got, expected):
        assert (own.dtype, own.shape) == (wanted.dtype, wanted.shape)
        if limit := TOLERANCES.get(own.dtype.name):
            np.testing.assert_allclose(own, wanted, tolerance or limit, tolerance or limit)
        else:
            np.testing.assert_array_equal(own, wanted)
