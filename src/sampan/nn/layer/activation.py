"""Activation functions as layers."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


class _Activation(Layer):
    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name


class ReLU(_Activation):
    """max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Activation):
    """x clipped to the range from 0 to 6."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class LogSigmoid(_Activation):
    """log(sigmoid(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class Hardsigmoid(_Activation):
    """x / 6 + 0.5, clipped to the range from 0 to 1."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_Activation):
    """x * hardsigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Swish(_Activation):
    """x * sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Activation):
    """x * tanh(softplus(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Tanhshrink(_Activation):
    """x - tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class Softsign(_Activation):
    """x / (1 + |x|)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class LeakyReLU(Layer):
    """x, times `negative_slope` where it is negative."""

    _repr_template = "negative_slope={_negative_slope}"

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope, self._name = negative_slope, name

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class ELU(Layer):
    """x, or alpha * (exp(x) - 1) where it is negative."""

    _repr_template = "alpha={_alpha}"

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha, self._name = alpha, name

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class CELU(Layer):
    """x, or alpha * (exp(x / alpha) - 1) where it is negative."""

    _repr_template = "alpha={_alpha}"

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha, self._name = alpha, name

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class SELU(Layer):
    """scale * elu(x, alpha)."""

    _repr_template = "scale={_scale}, alpha={_alpha}"

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._scale, self._alpha, self._name = scale, alpha, name

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class GELU(Layer):
    """x times the normal distribution function of x."""

    _repr_template = "approximate={_approximate}"

    def __init__(self, approximate: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._approximate, self._name = approximate, name

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(Layer):
    """x * sigmoid(x)."""

    _repr_template = "inplace={_inplace}"

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._inplace, self._name = inplace, name

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Hardtanh(Layer):
    """x clipped to the range from `min` to `max`."""

    _repr_template = "min={_min}, max={_max}"

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._min, self._max, self._name = min, max, name

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Hardshrink(Layer):
    """x, or 0 within `threshold` of zero."""

    _repr_template = "threshold={_threshold}"

    @spelled(lambd="threshold")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold, self._name = threshold, name

    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Softshrink(Layer):
    """x moved towards zero by up to `threshold`."""

    _repr_template = "threshold={_threshold}"

    @spelled(lambd="threshold")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold, self._name = threshold, name

    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Softplus(Layer):
    """log(1 + exp(beta * x)) / beta."""

    _repr_template = "beta={_beta}, threshold={_threshold}"

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__()
        self._beta, self._threshold, self._name = beta, threshold, name

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class ThresholdedReLU(Layer):
    """x above `threshold`, and `value` elsewhere."""

    _repr_template = "threshold={_threshold}, value={_value}"

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__()
        self._threshold, self._value, self._name = threshold, value, name

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class Softmax(Layer):
    """exp(x), scaled to sum to 1 along `axis`."""

    _repr_template = "axis={_axis}"

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis, self._name = axis, name

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class LogSoftmax(Layer):
    """log(softmax(x)) along `axis`."""

    _repr_template = "axis={_axis}"

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis, self._name = axis, name

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class GLU(Layer):
    """The first half along `axis`, gated by the sigmoid of the second."""

    _repr_template = "axis={_axis}"

    @spelled(dim="axis")
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis, self._name = axis, name

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(Layer):
    """The maximum of each run of `groups` channels."""

    _repr_template = "groups={_groups}, axis={_axis}"

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__()
        self._groups, self._axis, self._name = groups, axis, name

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class RReLU(Layer):
    """A leaky ReLU whose slope is random in training."""

    _repr_template = "lower={_lower}, upper={_upper}, training={training}, dtype={_dtype}"

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__()
        self._lower, self._upper, self._name = lower, upper, name

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)


class Softmax2D(_Activation):
    """Softmax over the channels of [C, H, W] or [N, C, H, W]."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"Softmax2D needs 3 or 4 axes, but the input has {x.ndim}")
        return F.softmax(x, -3)


class PReLU(Layer):
    """A leaky ReLU that learns its slope, for all channels or for each."""

    _repr_template = (
        "num_parameters={_num_parameters}, data_format={_data_format}, init={_init}, dtype={_dtype}"
    )

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        self._num_parameters, self._init, self._weight_attr = num_parameters, init, weight_attr
        self._data_format, self._name = data_format, name
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)
