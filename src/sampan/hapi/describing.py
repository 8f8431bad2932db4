"""`summary` and `flops`: the shapes, parameters and arithmetic of each layer in one run."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sampan import nn, tensor
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor

Hook = Callable[[nn.Layer, Any, Any], None]


def _example(size: Any, dtype: Any) -> Tensor:
    dtype, size = dtype or getattr(size, "dtype", None), getattr(size, "shape", size)
    return tensor.zeros([1 if n is None or n < 0 else n for n in size], dtype)


def _examples(sizes: Any, dtypes: Any) -> list[Tensor]:
    """Zeros for one shape or `InputSpec`, or for several. An open size is 1."""
    if hasattr(sizes, "shape") or all(n is None or isinstance(n, int) for n in sizes):
        sizes = [sizes]
    if not isinstance(dtypes, (list, tuple)):
        dtypes = [dtypes] * len(sizes)
    if len(dtypes) != len(sizes):
        raise ValueError(f"paddle.summary: got {len(dtypes)} dtypes for {len(sizes)} inputs")
    return list(map(_example, sizes, dtypes))


def _watch(net: nn.Layer, inputs: Sequence[Any], hook: Hook, whole: Iterable[type] = ()) -> None:
    """Run `net` in eval mode, calling `hook` after each layer that is `whole` or does own work."""
    layers = net.sublayers(include_self=True)
    modes = [layer.training for layer in layers]
    handles = [
        layer.register_forward_post_hook(hook)
        for layer in layers
        if type(layer) in whole or not layer.sublayers() or _own_count(layer)
    ]
    try:
        net.eval()
        with no_grad():
            net(*inputs)
    finally:
        for handle in handles:
            handle.remove()
        for layer, training in zip(layers, modes):
            layer.training = training


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(math.prod(parameter.dims) for parameter in parameters)


def _own_count(layer: nn.Layer) -> int:
    return _count(layer.parameters(include_sublayers=False))


def _shapes(value: Any) -> str:
    if isinstance(value, Tensor):
        return str(list(value.dims))
    items = value.values() if isinstance(value, dict) else value
    return " ".join(map(_shapes, items)) if isinstance(value, (dict, list, tuple)) else ""


def _row(layer: nn.Layer, inputs: Any, outputs: Any) -> list[str]:
    return [layer.full_name(), _shapes(inputs), _shapes(outputs), f"{_own_count(layer):,}"]


def _print_table(rows: list[list[str]], *more_headings: str) -> None:
    rows = [["Layer", "Input", "Output", "Parameters", *more_headings], *rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def summary(
    net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, int]:
    """Print each layer's shapes for zeros of `input_size`, or for `input`; count parameters."""
    if input is None and input_size is None:
        raise ValueError("paddle.summary: expected input_size or input, but got neither")
    rows: list[list[str]] = []
    inputs = _examples(input_size, dtypes) if input is None else [input]
    _watch(net, inputs, lambda *call: rows.append(_row(*call)))
    total = _count(net.parameters())
    trainable = _count(p for p in net.parameters() if not p.stop_gradient)
    _print_table(rows)
    print(f"Total params: {total:,}\nTrainable params: {trainable:,}")
    return {"total_params": total, "trainable_params": trainable}


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    products = x.dims[1 if layer._data_format[1] == "C" else -1] // layer._groups
    return _count([y]) * (products * math.prod(layer.weight.dims[2:]) + (layer.bias is not None))


def _adaptive_average(layer: Any, x: Tensor, y: Tensor) -> int:
    return (math.prod(a // b for a, b in zip(x.dims[2:], y.dims[2:])) + 1) * _count([y])


# As in Paddle, a multiplication with its addition counts once, and other layers count nothing.
_COSTS: dict[tuple[type, ...], Callable[[Any, Tensor, Tensor], int]] = {
    (nn.Conv1D, nn.Conv2D, nn.Conv3D): _convolution,
    (nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose): _convolution,
    (nn.Linear,): lambda layer, x, y: x.dims[-1] * _count([y]),
    (nn.BatchNorm, nn.BatchNorm2D): lambda layer, x, y: 2 * _count([x]),
    (nn.LeakyReLU, nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D): lambda layer, x, y: _count([y]),
    (nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D): _adaptive_average,
}


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Hook] | None = None,
    print_detail: bool = False,
) -> int:
    """Count the multiply-adds of one run on an input of `input_size`.

    `custom_ops[layer_class](layer, inputs, output)` adds its own count to `layer.total_ops`.
    """
    if not isinstance(net, nn.Layer):
        raise TypeError(f"paddle.flops: expected a Layer, but got a {type(net).__name__}")
    custom = custom_ops or {}
    rows, costs = [], []

    def measure(layer: Any, inputs: Any, output: Any) -> None:
        if type(layer) in custom:
            vars(layer)["total_ops"] = 0
            custom[type(layer)](layer, inputs, output)
            costs.append(int(layer.total_ops))
            del layer.total_ops
        else:
            rules = [rule for kinds, rule in _COSTS.items() if type(layer) in kinds]
            costs.append(sum(rule(layer, inputs[0], output) for rule in rules))
        rows.append([*_row(layer, inputs, output), f"{costs[-1]:,}"])

    _watch(net, _examples(input_size, None), measure, custom)
    if print_detail:
        _print_table(rows, "Flops")
    print(f"Total Flops: {sum(costs)}     Total Params: {_count(net.parameters())}")
    return sum(costs)
