"""The oracles that tests share: finite differences, and eager against compiled."""

import numpy as np

from sampan.runtime import ops
from sampan.runtime.backward import gradients
from sampan.runtime.tensor import Tensor


def leaves(value):
    """The tensors in a nest of lists, tuples and dicts."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value] if isinstance(value, Tensor) else []


def tensors(arrays, grad=False):
    """Fresh tensors for arrays; with `grad`, the floating-point ones need a gradient."""
    made = [ops.as_tensor(np.asarray(array)) for array in arrays]
    for tensor in made:
        tensor.stop_gradient = not (grad and tensor.dtype.is_floating_point)
    return made


def weighted_sum(result):
    """One number that depends on every floating-point element of a result."""
    rng, total = np.random.default_rng(0), ops.as_tensor(np.float64(0))
    for leaf in leaves(result):
        if leaf.dtype.is_floating_point:
            total = total + ops.reduce_sum(leaf * rng.uniform(0.5, 1.5, leaf.dims))
    return total


def check_gradients(function, *arrays, tolerance=1e-5):
    """Compare the gradient along a random direction per input with a central difference."""
    arrays = [a.astype("float64") if a.dtype.kind == "f" else a for a in map(np.asarray, arrays)]
    inputs = tensors(arrays, grad=True)
    found = gradients([weighted_sum(function(*inputs))], inputs, [None])
    rng, step = np.random.default_rng(1), 1e-6
    for position, (array, gradient) in enumerate(zip(arrays, found)):
        if array.dtype.kind != "f":
            continue
        direction = rng.standard_normal(array.shape)

        def moved(distance):
            shifted = [*arrays[:position], array + distance * direction, *arrays[position + 1 :]]
            return float(weighted_sum(function(*tensors(shifted))))

        assert gradient is None or gradient.dims == array.shape
        slope = 0.0 if gradient is None else float((gradient.numpy() * direction).sum())
        expected = (moved(step) - moved(-step)) / (2 * step)
        np.testing.assert_allclose(
            slope, expected, tolerance, tolerance, err_msg=f"input {position}"
        )


def assert_same(got, expected, tolerance=1e-5):
    """Compare two nests of tensors by dtype, shape and value."""
    got, expected = leaves(got), leaves(expected)
    assert [(t.dtype, t.dims) for t in got] == [(t.dtype, t.dims) for t in expected]
    for a, b in zip(got, expected):
        np.testing.assert_allclose(a.tolist(), b.tolist(), tolerance, tolerance)
