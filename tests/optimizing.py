"""Captures a function of ops, optimises it, and checks the result against the plain program."""

import numpy as np

from engines import COMPILING
from oracles import assert_same, tensors
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.executable import prepared
from sampan.compiler.ir import Builder, replay, verify
from sampan.runtime import ops, symbolic
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.op import TensorType
from sampan.runtime.ops import activation, convolution


def normal(*shape, seed=0):
    """Seeded float32 numbers, which differ from shape to shape."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "f4")


def weight(*shape, seed=0):
    """A constant that keeps a product's results near 1."""
    return ops.constant(normal(*shape, seed=seed + 1) / np.float32(np.prod(shape[1:]) ** 0.5))


def conv(x, channels, kernel=1, pad=0, groups=1, stride=1):
    w = weight(channels, x.dims[1] // groups, kernel, kernel)
    return convolution.conv(x, w, (stride, stride), ((pad, pad),) * 2, (1, 1), groups)


def gated(x):
    squeezed = activation.relu(conv(ops.reduce_mean(x, (2, 3), True), 32))
    return x + x * ops.sigmoid(conv(squeezed, x.dims[1]))


def capture(function, *arrays, open_axes=(), tracked=False):
    """Return the program of `function`. `open_axes` are axes of its first input."""
    with Builder() as builder:
        inputs = []
        for position, array in enumerate(map(np.asarray, arrays)):
            opened = open_axes if position == 0 else ()
            shape = [symbolic.open_size(n) if i in opened else n for i, n in enumerate(array.shape)]
            inputs.append(builder.add_input(TensorType(tuple(shape), DTYPES[array.dtype]), tracked))
        results = function(*inputs)
        return builder.finish(results if isinstance(results, (list, tuple)) else [results])


def optimized(function, *arrays, baked=(), open_axes=(), tolerance=2e-5):
    """Return the optimised program, having checked it, and that the original is untouched."""
    program = capture(function, *arrays, open_axes=open_axes)
    text = str(program)
    result = prepared(program, "onnxruntime", {at: np.asarray(arrays[at]) for at in baked})
    verify(result)
    assert str(program) == text
    first = np.asarray(arrays[0])
    larger = [n + 2 * (axis in open_axes) for axis, n in enumerate(first.shape)]
    for given in [arrays, [normal(*larger), *arrays[1:]]][: 1 + bool(open_axes)]:
        kept = [array for position, array in enumerate(given) if position not in baked]
        expected = replay(program, tensors(given))
        assert_same(replay(result, tensors(kept)), expected, tolerance)
    return result


def on_the_engine(function, x, others=(), open_axes=()):
    """Return the program for ONNX Runtime, having checked what each engine makes of each input."""
    program = capture(function, x, open_axes=open_axes)
    engines = {name: compile_program(program, name) for name in COMPILING}
    for given in (x, *others):
        (expected,) = replay(program, [ops.as_tensor(given)])
        for name, engine in engines.items():
            np.testing.assert_allclose(engine.run([given])[0], expected.numpy(), 1e-4, 1e-4)
            assert (engine.backend, engine.reruns) == (name, 0)
    return engines["onnxruntime"].program


def names(program):
    """The ops of a program and its blocks, in order and without the constants."""
    return " ".join(node.op.name for node in program.walk() if node.op.name != "constant")
