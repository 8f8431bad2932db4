"""Ops that slide a window over an image: convolution and pooling."""

from collections.abc import Callable
from typing import Any

from sampan.formats.operators.table import add_rows, format_name, integers
from sampan.nn import functional
from sampan.nn.functional.arguments import read_padding
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor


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
    layout = format_name(data_format, x.ndim - 2)
    geometry = {"stride": strides, "padding": padding, "dilation": dilations, "groups": groups or 1}
    return function(x, weight, data_format=layout, **geometry, **options)


def _conv(x: Tensor, weight: Tensor, **attrs: Any) -> Tensor:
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
    counts_overhang: bool = False,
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
        if counts_overhang and pooling_type == "avg" and not exclusive:
            pads = read_padding(padding, x.dims[2:], window, strides, False)
            ceil = options.pop("ceil_mode")
            widths = [(a, b + (step - 1) * ceil) for (a, b), step in zip(pads, strides)]
            x, padding = ops.pad(x, [(0, 0), (0, 0), *widths]), 0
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
    output_size: Any = (),
    data_format: str = "NCHW",
) -> Tensor:
    function = functional.max_unpool3d if x.ndim == 5 else functional.max_unpool2d
    size, layout = integers(size) or output_size, format_name(data_format, x.ndim - 2)
    size = None if all(symbolic.same(length, 0) for length in size) else size
    return function(x, indices, ksize, strides, paddings or padding, layout, size)


def _power_pool(x: Tensor, kernel_size: Any, norm_type: float, **a: Any) -> Tensor:
    padding = a["paddings"] if a["padding_algorithm"] == "EXPLICIT" else a["padding_algorithm"]
    geometry = kernel_size, a["strides"], padding, a["ceil_mode"], a["data_format"]
    return functional.lp_pool2d(x, norm_type, *geometry)


def _fractional_pool(x: Tensor, kernel_size: Any, random_u: float, output_size: Any) -> Any:
    function = getattr(functional, f"fractional_max_pool{x.ndim - 2}d")
    window = kernel_size if any(kernel_size) else None
    return tuple(function(x, output_size, window, random_u or None, return_mask=True))


_GEOMETRY = "strides paddings padding_algorithm dilations groups data_format"
_WINDOW = "ceil_mode exclusive data_format pooling_type global_pooling adaptive padding_algorithm"
_WINDOW += " strides:longs/ints paddings:longs/ints"
_INDEXED = "kernel_size=ksize strides paddings global_pooling adaptive ceil_mode dilations"
add_rows(
    {
        **{
            f"{name}(Input Filter; {_GEOMETRY}) -> Output": _conv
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
        "lp_pool2d=-(X; kernel_size strides paddings ceil_mode data_format padding_algorithm"
        " norm_type) -> Out": _power_pool,
        **{
            f"fractional_max_pool{rank}d=-(X; output_size kernel_size random_u) -> Out Mask": (
                _fractional_pool
            )
            for rank in (2, 3)
        },
        "unpool(X Indices output_size<; ksize strides padding=paddings data_format) -> Out": (
            _unpool
        ),
        "unpool3d(X Indices; ksize strides paddings output_size data_format) -> Out": _unpool,
        f"max_pool2d_with_index(X; {_INDEXED}) -> Out Mask": _pool_with_index,
        f"max_pool3d_with_index(X; {_INDEXED}) -> Out Mask": _pool_with_index,
    }
)
