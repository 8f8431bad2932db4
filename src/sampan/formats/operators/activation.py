"""Activation functions, softmax among them."""

from sampan.formats.operators.table import add_rows
from sampan.nn import functional
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


def _hardswish(x: Tensor, threshold: float = 6, scale: float = 6, offset: float = 3) -> Tensor:
    if (threshold, scale, offset) == (6, 6, 3):
        return functional.hardswish(x)
    return x * ops.clip(x + offset, 0, threshold) / scale


def _leaky_relu(x: Tensor, negative_slope: float, takes_larger: bool = False) -> Tensor:
    if takes_larger and negative_slope > 1:
        return ops.maximum(x, x * negative_slope)
    return functional.leaky_relu(x, negative_slope)


def _mish(x: Tensor, **attrs: float) -> Tensor:
    return x * ops.tanh(functional.softplus(x, threshold=attrs["lambda"]))


def _hardshrink(x: Tensor, threshold: float, drops_threshold: bool = False) -> Tensor:
    if drops_threshold:
        return ops.where(abs(x) <= threshold, 0, x)
    return functional.hardshrink(x, threshold)


def _swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    gate, y = x.chunk(2, -1) if y is None else (x, y)
    return functional.silu(gate) * y


def _prelu(x: Tensor, slope: Tensor, mode: str = "all", data_format: str = "NCHW") -> Tensor:
    if mode == "element":
        return ops.where(x > 0, x, x * ops.reshape(slope, x.dims[1:]))
    return functional.prelu(x, ops.reshape(slope, (-1,)), data_format)


add_rows(
    {
        "relu(X) -> Out": functional.relu,
        "relu6(X; -=threshold) -> Out": lambda x, threshold=6.0: functional.hardtanh(
            x, 0.0, threshold
        ),
        "hardtanh=brelu(X; t_min t_max) -> Out": lambda x, t_min, t_max: functional.hardtanh(
            x, t_min, t_max
        ),
        "leaky_relu(X; negative_slope=alpha:double/float) -> Out": _leaky_relu,
        "prelu(X Alpha; data_format mode) -> Out": _prelu,
        "rrelu(X; lower upper is_test) -> Out": lambda x, lower, upper, is_test: functional.rrelu(
            x, lower, upper, not is_test
        ),
        "thresholded_relu(X; threshold value) -> Out": functional.thresholded_relu,
        "elu(X; alpha) -> Out": functional.elu,
        "celu(X; alpha) -> Out": functional.celu,
        "selu(X; scale alpha) -> Out": functional.selu,
        "gelu(X; approximate) -> Out": functional.gelu,
        "sigmoid(X) -> Out": ops.sigmoid,
        "logsigmoid(X) -> Out": functional.log_sigmoid,
        "silu(X) -> Out": functional.silu,
        "swish(X; -=beta) -> Out": lambda x, beta=1.0: (
            functional.silu(x) if beta == 1 else x * ops.sigmoid(x * beta)
        ),
        "mish(X; lambda=threshold) -> Out": _mish,
        "hardswish=hard_swish(X; -=threshold -=scale -=offset) -> Out": _hardswish,
        "hardsigmoid=hard_sigmoid(X; slope offset) -> Out": lambda x, slope=0.2, offset=0.5: (
            functional.hardsigmoid(x, slope, offset)
        ),
        "softplus(X; beta:double/float threshold:double/float) -> Out": functional.softplus,
        "softsign(X) -> Out": functional.softsign,
        "softshrink(X; threshold=lambda) -> Out": functional.softshrink,
        "hardshrink=hard_shrink(X; threshold) -> Out": _hardshrink,
        "tanh_shrink(X) -> Out": functional.tanhshrink,
        "maxout(X; groups axis) -> Out": functional.maxout,
        "swiglu=-(X Y) -> Out": _swiglu,
        "gumbel_softmax(X; temperature hard axis) -> Out": functional.gumbel_softmax,
        "softmax(X; axis) -> Out": functional.softmax,
        "log_softmax(X; axis) -> Out": functional.log_softmax,
    }
)
