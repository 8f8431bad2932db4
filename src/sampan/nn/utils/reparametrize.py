"""Hooks that compute a layer's weight from other parameters before each call."""

import functools
from typing import Any, TypeVar

from sampan.nn import functional as F
from sampan.nn.initializer import Assign
from sampan.nn.layer.common import Linear
from sampan.nn.layer.conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.norm import as_matrix, power_iteration
from sampan.runtime import mutation, ops
from sampan.runtime.context import static_program
from sampan.runtime.errors import invalid
from sampan.runtime.generator import draw
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor

L = TypeVar("L", bound=Layer)


def _norm_except(weight: Tensor, axis: int | None) -> Tensor:
    squares = weight * weight
    return ((squares.sum() if axis is None else as_matrix(squares, axis).sum(1)) + 1e-12).sqrt()


def _parameter_of(layer: Layer, value: Tensor) -> Any:
    return layer.create_parameter(value.dims, Assign(value), value.dtype)


class _WeightNorm:
    def __init__(self, name: str, axis: int | None) -> None:
        self.name, self.axis = name, axis

    def __call__(self, layer: Layer, inputs: Any) -> None:
        direction = getattr(layer, f"{self.name}_v")
        scale = getattr(layer, f"{self.name}_g") / _norm_except(direction, self.axis)
        if self.axis is not None:
            scale = scale.reshape([-1] + [1] * (direction.ndim - 1 - self.axis))
        setattr(layer, self.name, direction * scale)


def weight_norm(layer: L, name: str = "weight", dim: int | None = 0) -> L:
    """Learn a weight as a direction `weight_v` and a length `weight_g` per position along `dim`.

    With a `dim` of None or -1 there is one length.
    """
    weight = layer.get_parameter(name)
    axis = None if dim is None or dim == -1 else ops.normalize_axis(dim, weight.ndim)
    delattr(layer, name)
    program = static_program()
    length = (
        program.now(_norm_except, program.held(weight), axis)
        if program
        else _norm_except(weight, axis)
    )
    layer.add_parameter(f"{name}_v", _parameter_of(layer, weight))
    layer.add_parameter(f"{name}_g", _parameter_of(layer, length))
    hook = _WeightNorm(name, axis)
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: L, name: str = "weight") -> L:
    """Undo `weight_norm`, and keep the weight's present value as a plain parameter."""
    for key, hook in layer._forward_pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(layer, ())
            setattr(layer, name, _parameter_of(layer, getattr(layer, name)))
            layer._non_persistable_buffer_names_set.discard(name)
            del layer._parameters[f"{name}_v"], layer._parameters[f"{name}_g"]
            del layer._forward_pre_hooks[key]
            return layer
    raise invalid(ValueError, f"this {type(layer).__name__} has no weight norm on {name!r}")


class _SpectralNorm:
    def __init__(self, name: str, steps: int, eps: float, axis: int) -> None:
        self.name, self.steps, self.eps, self.axis = name, steps, eps, axis

    def __call__(self, layer: Layer, inputs: Any) -> None:
        weight = getattr(layer, f"{self.name}_orig")
        held_u, held_v = getattr(layer, f"{self.name}_u"), getattr(layer, f"{self.name}_v")
        matrix, u, v = as_matrix(weight, self.axis), held_u, held_v
        if layer.training:
            u, v = power_iteration(matrix, u, v, self.steps, self.eps)
            mutation.write(held_u, u)
            mutation.write(held_v, v)
        setattr(layer, self.name, weight / (u @ matrix @ v))


def spectral_norm(
    layer: L,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> L:
    """Divide a weight by its largest singular value, whose estimate improves in training."""
    if n_power_iterations < 1:
        raise invalid(ValueError, f"n_power_iterations must be positive, not {n_power_iterations}")
    if dim is None:
        dim = int(isinstance(layer, (Linear, Conv1DTranspose, Conv2DTranspose, Conv3DTranspose)))
    weight = layer.get_parameter(name)
    sizes = as_matrix(weight, dim).dims
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, ops.copy(weight))
    program, dtype = static_program(), weight.dtype

    def direction(size: int) -> Tensor:
        return F.normalize(draw("normal", (size,), dtype), axis=0, epsilon=eps)

    for suffix, size in zip("uv", sizes):
        make, type = functools.partial(direction, size), TensorType((size,), dtype)
        # In static mode the estimate has to last between runs.
        vector = program.declare(f"{weight.name}_{suffix}", make, type) if program else make()
        layer.register_buffer(f"{name}_{suffix}", vector)
    layer.register_forward_pre_hook(_SpectralNorm(name, n_power_iterations, eps, dim))
    return layer
