"""What the model families share."""

from collections.abc import Callable
from typing import Any

from sampan import nn


class ConvNormActivation(nn.Sequential):
    """A convolution that keeps the size, then a norm and an activation; either may be None."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], Any] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], Any] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        padding = (kernel_size - 1) // 2 * dilation if padding is None else padding
        biased = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(
                in_channels,
                out_channels,
                kernel_size,
                stride,
                padding,
                dilation,
                groups,
                bias_attr=None if biased else False,
            ),
            *([norm_layer(out_channels)] if norm_layer else []),
            *([activation_layer()] if activation_layer else []),
        )


def scaling_dropout(p: float) -> nn.Dropout:
    """The dropout of the older networks, which scales at inference and not in training."""
    return nn.Dropout(p, mode="downscale_in_infer")


def fan_in_attrs(fan_in: float) -> dict[str, Any]:
    """The arguments that draw a layer's weight and bias uniformly, within 1 / sqrt(fan_in)."""
    bound = fan_in**-0.5
    return dict.fromkeys(["weight_attr", "bias_attr"], nn.initializer.Uniform(-bound, bound))


def round_channels(count: float) -> int:
    """Round to a multiple of 8, losing at most a tenth."""
    rounded = max(8, int(count + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * count else rounded
