"""Transforms as objects: the base class, composition, and those that draw nothing at random."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime.tensor import Tensor
from sampan.vision.transforms import colour, geometry


class Compose:
    """Applies transforms one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


class BaseTransform:
    """Transforms an image, or a tuple whose parts `keys` names.

    A part with the key k goes through `_apply_k` if the class has it; `_get_params` runs once
    before them, and its result is `self.params`.
    """

    def __init__(self, keys: Sequence[str] | None = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None

    def __call__(self, inputs: Any) -> Any:
        inputs = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params, outputs = self._get_params(inputs), list(inputs)
        for position, key in enumerate(self.keys[: len(inputs)]):
            if hasattr(self, f"_apply_{key}"):
                outputs[position] = getattr(self, f"_apply_{key}")(inputs[position])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _apply_image(self, img: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image")


class ToTensor(BaseTransform):
    """`to_tensor` as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Any:
        return colour.to_tensor(img, self.data_format)


class Resize(BaseTransform):
    """`resize` as a transform."""

    def __init__(
        self, size: Any, interpolation: str = "bilinear", keys: Sequence[str] | None = None
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return geometry.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """`center_crop` as a transform."""

    def __init__(self, size: Any, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.size = geometry.pair(size)

    def _apply_image(self, img: Any) -> Any:
        return geometry.center_crop(img, self.size)


class Pad(BaseTransform):
    """`pad` as a transform."""

    def __init__(
        self,
        padding: Any,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill = padding, fill
        self.padding_mode = padding_mode

    def _apply_image(self, img: Any) -> Any:
        return geometry.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """`to_grayscale` as a transform."""

    def __init__(self, num_output_channels: int = 1, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return colour.to_grayscale(img, self.num_output_channels)


class Normalize(BaseTransform):
    """`normalize` as a transform."""

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = mean, std
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return colour.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders the axes, by default from HWC to CHW. A Pillow image gives an array."""

    def __init__(self, order: Any = (2, 0, 1), keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return (img if isinstance(img, Tensor) else np.atleast_3d(img)).transpose(self.order)
