"""Normalization within each sample."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Normal
from sampan.nn.layer.arguments import Sizes
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.nn.parameter import ParamAttr
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


def scale_and_shift(
    layer: Layer,
    shape: Sequence[int],
    weight_attr: Any,
    bias_attr: Any,
    dtype: Any = None,
    device: Any = None,
) -> tuple[Any, Any]:
    """Make the parameters of a norm, which start at 1 and 0."""
    weight = layer.create_parameter(shape, weight_attr, dtype, False, Constant(1.0), device)
    return weight, layer.create_parameter(shape, bias_attr, dtype, is_bias=True)


def _freeze_unlearned(*parameters: Any) -> None:
    for parameter in parameters:
        if parameter is not None and parameter.optimize_attr["learning_rate"] == 0:
            parameter.stop_gradient = True


class LayerNorm(Layer):
    """Normalizes over the last axes, whose sizes are `normalized_shape`."""

    _repr_template = "normalized_shape={_normalized_shape}, epsilon={_epsilon}"

    @spelled(eps="epsilon")
    def __init__(
        self,
        normalized_shape: Sizes,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label(dtype))
        self._normalized_shape, self._epsilon = list(ops.as_ints(normalized_shape)), epsilon
        self._weight_attr = weight_attr if elementwise_affine else False
        self._bias_attr = bias_attr if elementwise_affine and bias else False
        shape = [math.prod(self._normalized_shape)]
        self.weight, self.bias = scale_and_shift(
            self, shape, self._weight_attr, self._bias_attr, dtype, device
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class GroupNorm(Layer):
    """Normalizes each of `num_groups` groups of channels."""

    _repr_template = "num_groups={_num_groups}, num_channels={_num_channels}, epsilon={_epsilon}"

    @spelled(eps="epsilon")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label(dtype))
        self._num_groups, self._num_channels, self._epsilon = num_groups, num_channels, epsilon
        self._data_format = data_format
        self._weight_attr = weight_attr if affine else False
        self._bias_attr = bias_attr if affine else False
        self.weight, self.bias = scale_and_shift(
            self, [num_channels], self._weight_attr, self._bias_attr, dtype, device
        )
        _freeze_unlearned(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )


class _InstanceNormBase(Layer):
    _repr_template = "num_features={_num_features}, epsilon={_epsilon}"
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._weight_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        self.scale, self.bias = scale_and_shift(self, [num_features], weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{type(self).__name__} needs {ranks} axes, but the input has {input.ndim}"
            )
        return F.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )


class InstanceNorm1D(_InstanceNormBase):
    """Normalizes each channel of each sample of [N, C, L]."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """Normalizes each channel of each sample of [N, C, H, W]."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Normalizes each channel of each sample of [N, C, D, H, W]."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class LocalResponseNorm(Layer):
    """Divides by a power of the mean square over `size` neighbouring channels."""

    _repr_template = "size={size}, alpha={alpha}, beta={beta}, k={k}"

    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta = size, alpha, beta
        self.k, self.data_format, self.name = k, data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(
            input, self.size, self.alpha, self.beta, self.k, self.data_format
        )


def as_matrix(weight: Tensor, axis: int) -> Tensor:
    """Return `weight` with one row for each position along `axis`."""
    return ops.reshape(ops.move_axis(weight, axis, 0), (weight.dims[axis], -1))


def power_iteration(
    matrix: Tensor, u: Tensor, v: Tensor, steps: int, eps: float
) -> tuple[Tensor, Tensor]:
    """Move `u` and `v` towards the singular vectors of the largest singular value."""
    matrix = matrix.detach()
    for _ in range(steps):
        v = F.normalize(u @ matrix, axis=0, epsilon=eps)
        u = F.normalize(matrix @ v, axis=0, epsilon=eps)
    return u, v


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._weight_shape, self._dim = list(weight_shape), dim
        self._power_iters, self._eps = power_iters, eps
        rows = self._weight_shape[ops.normalize_axis(dim, len(weight_shape))]
        self.weight_u, self.weight_v = (
            self.create_parameter([size], ParamAttr(trainable=False), dtype, False, Normal())
            for size in (rows, math.prod(weight_shape) // rows)
        )

    def forward(self, x: Tensor) -> Tensor:
        matrix = as_matrix(x, self._dim)
        u, v = power_iteration(matrix, self.weight_u, self.weight_v, self._power_iters, self._eps)
        return x / (u @ matrix @ v)
