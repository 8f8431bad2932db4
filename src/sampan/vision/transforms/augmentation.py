"""Transforms that draw their settings from Python's `random`, anew for each image."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.vision.transforms import colour, geometry
from sampan.vision.transforms.fixed import BaseTransform
from sampan.vision.transforms.images import size_of


def _range(
    value: Any, what: str, centre: float = 0, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """Read (least, most), or one number for how far to stray from `centre`."""
    ends = tuple(value) if np.ndim(value) else (max(centre - value, low), centre + value)
    if len(ends) != 2 or not low <= ends[0] <= ends[1] <= high:
        raise invalid(
            ValueError, f"{what} must give a range within [{low}, {high}], but got {value!r}"
        )
    return ends


def _probability(prob: float) -> float:
    if not 0 <= prob <= 1:
        raise invalid(ValueError, f"prob must be in [0, 1], but got {prob}")
    return prob


def _rectangle(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int] | None:
    """Try ten times to place a rectangle with a share of the area and a width-to-height ratio."""
    height, width = size_of(img)
    for _ in range(10):
        area = height * width * random.uniform(*scale)
        shape = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        rows, columns = round(math.sqrt(area / shape)), round(math.sqrt(area * shape))
        if 0 < rows <= height and 0 < columns <= width:
            return (
                random.randint(0, height - rows),
                random.randint(0, width - columns),
                rows,
                columns,
            )
    return None


class RandomHorizontalFlip(BaseTransform):
    """`hflip` with the probability `prob`."""

    def __init__(self, prob: float = 0.5, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.prob = _probability(prob)

    def _apply_image(self, img: Any) -> Any:
        return geometry.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(BaseTransform):
    """`vflip` with the probability `prob`."""

    def __init__(self, prob: float = 0.5, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.prob = _probability(prob)

    def _apply_image(self, img: Any) -> Any:
        return geometry.vflip(img) if random.random() < self.prob else img


class RandomCrop(BaseTransform):
    """Pads if asked to, then cuts out `size` at a random place."""

    def __init__(
        self,
        size: Any,
        padding: Any = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode
        self.size = geometry.pair(size)

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = geometry.pad(img, self.padding, self.fill, self.padding_mode)
        lacking = [max(part - whole, 0) for part, whole in zip(self.size, size_of(img))]
        if any(lacking):
            if not self.pad_if_needed:
                raise invalid(
                    ValueError, f"cannot cut {self.size} out of an image of {size_of(img)}"
                )
            img = geometry.pad(img, lacking[::-1], self.fill, self.padding_mode)
        top, left = (
            random.randint(0, whole - part) for part, whole in zip(self.size, size_of(img))
        )
        return geometry.crop(img, top, left, *self.size)


class RandomResizedCrop(BaseTransform):
    """Cuts out a rectangle of random area and shape, and scales it to `size`."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Any = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.interpolation = interpolation
        self.size = geometry.pair(size)
        self.scale = _range(scale, "scale", low=0)
        self.ratio = _range(ratio, "ratio", low=0)

    def _apply_image(self, img: Any) -> Any:
        if rectangle := _rectangle(img, self.scale, self.ratio):
            img = geometry.crop(img, *rectangle)
        else:
            height, width = size_of(img)
            img = geometry.center_crop(
                img,
                (
                    min(height, round(width / self.ratio[0])),
                    min(width, round(height * self.ratio[1])),
                ),
            )
        return geometry.resize(img, self.size, self.interpolation)


class RandomErasing(BaseTransform):
    """Fills a random rectangle with `value`: a number, one for each channel, or "random" noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Any = (0.02, 0.33),
        ratio: Any = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.value, self.inplace = value, inplace
        self.prob = _probability(prob)
        self.scale = _range(scale, "scale", low=0)
        self.ratio = _range(ratio, "ratio", low=0)

    def _apply_image(self, img: Any) -> Any:
        rectangle = random.random() < self.prob and _rectangle(img, self.scale, self.ratio)
        if not rectangle:
            return img
        first, value = isinstance(img, Tensor), self.value
        if isinstance(value, str):
            noise = np.random.normal(
                size=(*rectangle[2:], *(img.dims[-3:-2] if first else np.shape(img)[2:]))
            )
            value = noise.transpose(2, 0, 1) if first else (noise * 255).clip(0, 255)
        elif first:
            value = np.reshape(value, (-1, 1, 1))
        return geometry.erase(img, *rectangle, value, self.inplace)


class RandomRotation(BaseTransform):
    """`rotate` by a random angle."""

    def __init__(
        self,
        degrees: Any,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Any = None,
        fill: Any = 0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.interpolation, self.expand = interpolation, expand
        self.center, self.fill = center, fill
        self.degrees = _range(degrees, "degrees")

    def _apply_image(self, img: Any) -> Any:
        return geometry.rotate(
            img,
            random.uniform(*self.degrees),
            self.interpolation,
            self.expand,
            self.center,
            self.fill,
        )


class RandomAffine(BaseTransform):
    """`affine` with random settings; `translate` gives the largest shifts as fractions."""

    def __init__(
        self,
        degrees: Any,
        translate: Any = None,
        scale: Any = None,
        shear: Any = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Any = None,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.translate, self.scale = translate, scale
        self.shear, self.interpolation = shear, interpolation
        self.fill, self.center = fill, center
        self.degrees = _range(degrees, "degrees")

    def _apply_image(self, img: Any) -> Any:
        angle, reach = random.uniform(*self.degrees), zip(self.translate or (), size_of(img)[::-1])
        move = [int(random.uniform(-share * size, share * size)) for share, size in reach] or [0, 0]
        scale = random.uniform(*self.scale) if self.scale else 1
        shear = [0.0, 0.0]
        if self.shear is not None:
            limits = np.reshape(
                self.shear if np.ndim(self.shear) else _range(self.shear, "shear"), (-1, 2)
            )
            shear[: len(limits)] = [random.uniform(*ends) for ends in limits]
        return geometry.affine(
            img, angle, move, scale, shear, self.interpolation, self.fill, self.center
        )


class RandomPerspective(BaseTransform):
    """Pulls each corner inwards, by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self.distortion_scale, self.interpolation = distortion_scale, interpolation
        self.fill = fill
        self.prob = _probability(prob)

    def get_params(
        self, width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """Return the corners (x, y), and the places that they move to."""

        def inwards(at: int, size: int) -> int:
            return abs(at - int(random.uniform(0, distortion_scale * (size // 2))))

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[inwards(x, width), inwards(y, height)] for x, y in corners]

    def _apply_image(self, img: Any) -> Any:
        if random.random() >= self.prob:
            return img
        height, width = size_of(img)
        start, end = self.get_params(width, height, self.distortion_scale)
        return geometry.perspective(img, start, end, self.interpolation, self.fill)


class _Jitter(BaseTransform):
    _adjust: Callable[..., Any]
    # The factor that changes nothing, and the limits of a factor.
    _factors: tuple[float, ...] = (1, 0, math.inf)

    def __init__(self, value: Any, keys: Sequence[str] | None = None) -> None:
        super().__init__(keys)
        self.value = _range(value, "value", *self._factors)

    def _apply_image(self, img: Any) -> Any:
        if self.value == (self._factors[0],) * 2:
            return img
        return type(self)._adjust(img, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a random factor within `value` of 1."""

    _adjust = colour.adjust_brightness


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a random factor within `value` of 1."""

    _adjust = colour.adjust_contrast


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a random factor within `value` of 1."""

    _adjust = colour.adjust_saturation


class HueTransform(_Jitter):
    """`adjust_hue` by a random factor within `value` of 0."""

    _adjust = colour.adjust_hue
    _factors = (0, -0.5, 0.5)


class ColorJitter(BaseTransform):
    """Changes brightness, contrast, saturation and hue at random, in a random order."""

    def __init__(
        self,
        brightness: Any = 0,
        contrast: Any = 0,
        saturation: Any = 0,
        hue: Any = 0,
        keys: Sequence[str] | None = None,
    ) -> None:
        super().__init__(keys)
        self._changes = [
            BrightnessTransform(brightness),
            ContrastTransform(contrast),
            SaturationTransform(saturation),
            HueTransform(hue),
        ]

    def _apply_image(self, img: Any) -> Any:
        changes = list(self._changes)
        random.shuffle(changes)
        for change in changes:
            img = change(img)
        return img
