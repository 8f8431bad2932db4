"""Functions that add a layer, with parameters of its own, to the main program."""

import copy
import math
from typing import Any

from sampan import nn
from sampan.nn.parameter import ParamAttr
from sampan.runtime import dtypes, ops
from sampan.runtime.context import static_program
from sampan.runtime.names import unique_name
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor
from sampan.utils.unique_name import guard


def _activated(x: Tensor, activation: str | None) -> Tensor:
    return x if activation is None else getattr(nn.functional, activation)(x)


def _channels(x: Tensor, data_format: str) -> int:
    return x.dims[-1 if data_format.endswith("C") else 1]


def _after(name: str | None, attr: Any, kind: str) -> Any:
    """Name a parameter `name.w_0` or `name.b_0`, if there is a name and it has none of its own."""
    attr = copy.copy(ParamAttr._to_attr(attr))
    if attr and name and not attr.name:
        attr.name = unique_name(f"{name}.{kind}")
    return attr


def _attrs(name: str | None, weight: Any, bias: Any) -> dict[str, Any]:
    return {"weight_attr": _after(name, weight, "w"), "bias_attr": _after(name, bias, "b")}


def _made(name: str | None, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a layer. One with a name takes no number from those without."""
    if not name:
        return layer(*args, **kwargs)
    with guard():
        made = layer(*args, **kwargs)
    for tensor in made.state_dict().values():
        tensor._layer_kind = made.full_name().rpartition("_")[0]
    return made


def fc(
    x: Any,
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A linear layer over the axes from `num_flatten_dims` on. Several inputs are summed."""
    inputs = list(x) if isinstance(x, (list, tuple)) else [x]
    attrs = weight_attr if isinstance(weight_attr, (list, tuple)) else [weight_attr] * len(inputs)
    owner, terms = _made(name, nn.Layer, "fc", inputs[0].dtype), []
    for each, attr in zip(inputs, attrs, strict=True):
        shape = (*each.dims[:num_flatten_dims], math.prod(each.dims[num_flatten_dims:]))
        rows = each if each.ndim == len(shape) else ops.reshape(each, shape)
        terms.append(
            ops.matmul(rows, owner.create_parameter([shape[-1], size], _after(name, attr, "w")))
        )

    def named(result: Tensor) -> Tensor:
        result.name = unique_name(f"{name or owner.full_name()}.tmp")
        return result

    terms = list(map(named, terms))
    total = terms[0] if len(terms) == 1 else named(sum(terms[1:], terms[0]))
    bias = owner.create_parameter([size], _after(name, bias_attr, "b"), is_bias=True)
    total = total if bias is None else named(total + bias)
    return total if activation is None else named(_activated(total, activation))


def _convolution(layer: Any, layout: str) -> Any:
    def convolve(
        input: Tensor,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = layout,
    ) -> Tensor:
        """A convolution layer."""
        sizes = _channels(input, data_format), num_filters, filter_size, stride, padding, dilation
        options = {**_attrs(name, param_attr, bias_attr), "data_format": data_format}
        return _activated(_made(name, layer, *sizes, groups or 1, **options)(input), act)

    return convolve


conv2d, conv3d = _convolution(nn.Conv2D, "NCHW"), _convolution(nn.Conv3D, "NCDHW")


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """A batch norm layer."""
    attrs = _attrs(name, param_attr, bias_attr).values()
    layer = _made(
        name,
        nn.BatchNorm,
        _channels(input, data_layout),
        *(act, is_test, momentum, epsilon, *attrs, input.dtype, data_layout),
        moving_mean_name=_after(name, moving_mean_name, "w").name,
        moving_variance_name=_after(name, moving_variance_name, "w").name,
        use_global_stats=use_global_stats,
    )
    return layer.train(not is_test)(input)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A layer norm over the axes from `begin_norm_axis` on."""
    attrs = _attrs(name, scale and param_attr, shift and bias_attr)
    layer = _made(name, nn.LayerNorm, list(input.dims[begin_norm_axis:]), epsilon, **attrs)
    return _activated(layer(input), act)


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """A group norm layer."""
    attrs = {**_attrs(name, param_attr, bias_attr), "data_format": data_layout}
    layer = _made(name, nn.GroupNorm, groups, _channels(input, data_layout), epsilon, **attrs)
    return _activated(layer(input), act)


def embedding(
    input: Tensor,
    size: Any,
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: dtypes.DTypeLike = "float32",
) -> Tensor:
    """An embedding layer whose table has the shape `size`."""
    table = nn.Layer("embedding", dtype).create_parameter(size, param_attr)
    return nn.functional.embedding(input, table, padding_idx)


def create_global_var(
    shape: Any,
    value: float,
    dtype: dtypes.DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """Make a tensor that keeps its value between runs."""
    name = name or unique_name("global_var")
    type = TensorType(tuple(ops.as_ints(shape)), dtypes.as_dtype(dtype))

    def make() -> Tensor:
        return ops.full(type.shape, value, type.dtype)

    program = static_program()
    variable: Tensor = make() if program is None else program.declare(name, make, type)
    variable.name, variable.persistable = name, persistable
    return variable
