"""The ops of neural networks: activations, convolution, pooling, norms, resizing and recurrence."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.formats.operators.table import add_rows, integers, plain
from sampan.nn import functional
from sampan.runtime import ops, symbolic
from sampan.runtime.ops import recurrent, resize
from sampan.runtime.tensor import Tensor


def _hardswish(x: Tensor, threshold: float = 6, scale: float = 6, offset: float = 3) -> Tensor:
    if (threshold, scale, offset) == (6, 6, 3):
        return functional.hardswish(x)
    return x * ops.clip(x + offset, 0, threshold) / scale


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
        "leaky_relu(X; negative_slope=alpha:double/float) -> Out": functional.leaky_relu,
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
        "mish(X) -> Out": functional.mish,
        "hardswish=hard_swish(X; -=threshold -=scale -=offset) -> Out": _hardswish,
        "hardsigmoid=hard_sigmoid(X; slope offset) -> Out": lambda x, slope=0.2, offset=0.5: (
            functional.hardsigmoid(x, slope, offset)
        ),
        "softplus(X; beta:double/float threshold:double/float) -> Out": functional.softplus,
        "softsign(X) -> Out": functional.softsign,
        "softshrink(X; threshold=lambda) -> Out": functional.softshrink,
        "hardshrink=hard_shrink(X; threshold) -> Out": functional.hardshrink,
        "tanh_shrink(X) -> Out": functional.tanhshrink,
        "maxout(X; groups axis) -> Out": functional.maxout,
        "swiglu=-(X Y) -> Out": _swiglu,
        "gumbel_softmax(X; temperature hard axis) -> Out": functional.gumbel_softmax,
        "softmax(X; axis) -> Out": functional.softmax,
        "log_softmax(X; axis) -> Out": functional.log_softmax,
    }
)


def _layout(data_format: str, rank: int) -> str:
    """Files say NCHW or NHWC whatever the rank, and old ones AnyLayout for the first."""
    axes = "DHW"[-rank:] if rank > 1 else "L"
    return f"N{axes}C" if data_format.endswith("C") else f"NC{axes}"


def _convolve(
    function: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    strides: Any,
    paddings: Any,
    dilations: Any = 1,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    **options: Any,
) -> Tensor:
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    layout = _layout(data_format, x.ndim - 2)
    geometry = {"stride": strides, "padding": padding, "dilation": dilations, "groups": groups or 1}
    return function(x, weight, data_format=layout, **geometry, **options)


def _conv(x: Tensor, weight: Tensor, fuse_activation: str = "", **attrs: Any) -> Tensor:
    if fuse_activation:
        raise ValueError("this model was optimised for oneDNN; load the one that was exported")
    return _convolve(functional.conv3d if x.ndim == 5 else functional.conv2d, x, weight, **attrs)


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    size: Any = None,
    output_padding: Any = None,
    output_size: Any = None,
    **attrs: Any,
) -> Tensor:
    function = functional.conv3d_transpose if x.ndim == 5 else functional.conv2d_transpose
    size = integers(size) or output_size
    options = {"output_size": size} if size else {"output_padding": output_padding or 0}
    return _convolve(function, x, weight, **options, **attrs)


def _pool(
    x: Tensor,
    window: Any = None,
    *,
    pooling_type: str,
    kernel_size: Any = None,
    strides: Any = 1,
    paddings: Any = 0,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    **options: Any,
) -> Any:
    rank, window = x.ndim - 2, integers(window) or kernel_size
    last = data_format.endswith("C")
    x = ops.move_axis(x, -1, 1) if last else x
    if global_pooling or adaptive:
        options.pop("ceil_mode", None)
        function = getattr(functional, f"adaptive_{pooling_type}_pool{rank}d")
        result = function(x, 1 if global_pooling else window, **options)
    else:
        padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
        options |= {"exclusive": exclusive} if pooling_type == "avg" else {}
        function = getattr(functional, f"{pooling_type}_pool{rank}d")
        result = function(x, window, strides, padding, **options)
    return ops.move_axis(result, 1, -1) if last else result


def _pool_with_index(x: Tensor, dilations: Any = (), **attrs: Any) -> tuple[Any, ...]:
    if any(dilation != 1 for dilation in dilations):
        raise ValueError("dilated pooling is not supported")
    return tuple(_pool(x, pooling_type="max", return_mask=True, **attrs))


def _unpool(
    x: Tensor,
    indices: Tensor,
    size: Any = None,
    *,
    ksize: Any,
    strides: Any,
    padding: Any = 0,
    paddings: Any = None,
    output_size: Any = None,
) -> Tensor:
    function = functional.max_unpool3d if x.ndim == 5 else functional.max_unpool2d
    size = integers(size) or output_size
    return function(x, indices, ksize, strides, paddings or padding, output_size=size)


_GEOMETRY = "strides paddings padding_algorithm dilations groups data_format"
_WINDOW = "ceil_mode exclusive data_format pooling_type global_pooling adaptive padding_algorithm"
_WINDOW += " strides:longs/ints paddings:longs/ints"
_INDEXED = "kernel_size=ksize strides paddings global_pooling adaptive ceil_mode dilations"
add_rows(
    {
        **{
            f"{name}(Input Filter; {_GEOMETRY} -=fuse_activation) -> Output": _conv
            for name in ("conv2d", "depthwise_conv2d", "conv3d")
        },
        **{
            f"{name}(Input Filter output_size<; output_padding {_GEOMETRY}) -> Output": (
                _conv_transpose
            )
            for name in ("conv2d_transpose", "depthwise_conv2d_transpose")
        },
        f"conv3d_transpose(Input Filter; output_padding output_size {_GEOMETRY}) -> Output": (
            _conv_transpose
        ),
        f"pool2d(X ksize<; {_WINDOW}) -> Out": _pool,
        f"pool3d(X; kernel_size=ksize:longs/ints {_WINDOW}) -> Out": _pool,
        "unpool(X Indices output_size<; ksize strides padding=paddings) -> Out": _unpool,
        "unpool3d(X Indices; ksize strides paddings output_size) -> Out": _unpool,
        f"max_pool2d_with_index(X; {_INDEXED}) -> Out Mask": _pool_with_index,
        f"max_pool3d_with_index(X; {_INDEXED}) -> Out Mask": _pool_with_index,
    }
)


def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    is_test: bool = True,
    use_global_stats: bool = False,
    data_format: str = "NCHW",
    trainable_statistics: bool = False,
    **numbers: Any,
) -> Tensor:
    last = data_format.endswith("C")
    x, training = ops.move_axis(x, -1, 1) if last else x, not (is_test or use_global_stats)
    layout = _layout("NCHW", max(x.ndim - 2, 1))
    y = functional.batch_norm(
        x, mean, variance, scale, bias, training, data_format=layout, **numbers
    )
    return ops.move_axis(y, 1, -1) if last else y


def _layer_norm(
    x: Tensor, scale: Any, bias: Any, epsilon: float = 1e-5, begin_norm_axis: int = 1
) -> Tensor:
    shape = list(x.dims[begin_norm_axis:])
    scale, bias = (
        t if t is None or t.ndim == len(shape) else t.reshape(shape) for t in (scale, bias)
    )
    return functional.layer_norm(x, shape, scale, bias, epsilon)


def _group_norm(
    x: Tensor, scale: Any, bias: Any, groups: int, epsilon: float = 1e-5, data_format: str = "NCHW"
) -> Tensor:
    return functional.group_norm(x, groups, epsilon, scale, bias, _layout(data_format, x.ndim - 2))


def _instance_norm(x: Tensor, scale: Any, bias: Any, epsilon: float = 1e-5) -> Tensor:
    return functional.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def _dropout(
    x: Tensor, seed: Any, rate: Any, is_test: bool = True, mode: str = "downgrade_in_infer"
) -> Tensor:
    mode = "upscale_in_train" if mode == "upscale_in_train" else "downscale_in_infer"
    return functional.dropout(x, plain(rate), training=not is_test, mode=mode)


def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, data_layout: str = "NCHW") -> Tensor:
    axes = () if data_layout == "NHWC" else range(1, x.ndim - 1)
    return x * ops.expand_dims(scale, *axes) + ops.expand_dims(bias, *axes)


_STATISTICS = (
    "(X Mean Variance Scale Bias; is_test momentum epsilon data_format=data_layout use_global_stats"
    " trainable_statistics) -> Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace"
)
add_rows(
    {
        f"batch_norm{_STATISTICS}": _batch_norm,
        f"sync_batch_norm{_STATISTICS}": _batch_norm,
        "layer_norm(X Scale Bias; epsilon begin_norm_axis) -> Y Mean Variance": _layer_norm,
        "group_norm(X Scale Bias; epsilon groups data_format=data_layout) -> Y": _group_norm,
        "instance_norm(X Scale Bias; epsilon) -> Y": _instance_norm,
        "affine_channel(X Scale Bias; data_layout) -> Out": _affine_channel,
        "dropout(X Seed dropout_prob<; is_test mode=dropout_implementation) -> Out": _dropout,
        "bilinear=bilinear_tensor_product(X Y Weight Bias) -> Out": functional.bilinear,
        "grid_sample=grid_sampler(X Grid; mode padding_mode align_corners) -> Output": (
            functional.grid_sample
        ),
        "affine_grid(Theta output_shape<OutputShape; align_corners) -> Output": (
            lambda theta, shape, align_corners=True: functional.affine_grid(
                theta, integers(shape), align_corners
            )
        ),
    }
)


def _interpolate(
    mode: str,
    x: Tensor,
    size: Any,
    sizes: Any,
    factors: Tensor | None,
    scale: Any = (),
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
    interp_method: str = "",
    **fixed: int,
) -> Tensor:
    last, new = data_format.endswith("C"), integers(sizes) or integers(size)
    x = ops.move_axis(x, -1, 1) if last else x
    # The first version of these ops has one factor, which takes no part in the coordinates.
    first_version = isinstance(scale, float)
    # A factor of 0.7 is stored as 0.699999988, which would make 10 pixels 6.
    scale = [float(str(np.float32(factor))) for factor in ([scale] if first_version else scale)]
    scale = scale if factors is None else [ops.item(f) for f in ops.reshape(factors, (-1,))]
    if not new and any(isinstance(factor, symbolic.Sym) for factor in scale):
        new = [symbolic.build("int", a * b) for a, b in zip(x.dims[2:], scale * x.ndim)]
    if not new and not (scale and scale[0] > 0):
        new = [fixed[name] for name in ("out_d", "out_h", "out_w")[2 - x.ndim :]]
    target = {"size": new} if new else {"scale_factor": scale}
    corners = align_corners and mode != "nearest"
    y = functional.interpolate(
        x,
        mode=mode,
        align_corners=corners,
        align_mode=align_mode,
        recompute_scale_factor=first_version,
        **target,
    )
    if align_corners and not corners:
        y = resize.resize(x, y.dims[2:], None, "nearest", "align_corners")
    return ops.move_axis(y, 1, -1) if last else y


add_rows(
    {
        f"{name}_interp={name}_interp_v2|{name}_interp(X OutSize SizeTensor* Scale;"
        " data_format=data_layout out_d out_h out_w scale:doubles/floats interp_method"
        " align_corners align_mode) -> Out": functools.partial(_interpolate, name)
        for name in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    }
)

CELLS = {"LSTM": "lstm", "GRU": "gru", "RNN_TANH": "tanh", "RNN_RELU": "relu"}


def _rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    *_: Any,
    mode: str,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0.0,
    is_test: bool = True,
    **sizes: int,
) -> tuple[Tensor, None, list[Tensor]]:
    directions, last = 1 + is_bidirec, []
    # All pairs of weights come first, and then all pairs of biases.
    half = 2 * num_layers * directions
    for layer in range(num_layers):
        x = functional.dropout(x, dropout_prob) if layer and dropout_prob and not is_test else x
        outputs = []
        for row in range(layer * directions, (layer + 1) * directions):
            pair = weights[2 * row : 2 * row + 2]
            biases = weights[half + 2 * row : half + 2 * row + 2]
            biases = biases or [ops.full(pair[0].dims[:1], 0, x.dtype)] * 2
            initial = [ops.index(state, (row,)) for state in states]
            inputs: list[Any] = [x, *pair, *biases, initial, lengths]
            y, *final = recurrent.recurrent(*inputs, cell=CELLS[mode], reverse=row % directions > 0)
            outputs.append(y)
            last.append(final)
        x = ops.concat(outputs, 2) if is_bidirec else outputs[0]
    return x, None, [ops.stack(rows) for rows in zip(*last)]


add_rows(
    {
        "rnn(Input PreState* WeightList* SequenceLength :byte<; dropout_prob is_bidirec input_size"
        " hidden_size num_layers mode seed is_test) -> Out DropoutState State* Reserve": _rnn
    }
)
