"""What a quanter and an observer must be able to say."""

import abc
from typing import Any

from sampan.nn import Layer


class BaseQuanter(Layer, metaclass=abc.ABCMeta):
    """A layer that rounds what passes through it, and finds the range to round to."""

    def __init__(self) -> None:
        super().__init__()

    @abc.abstractmethod
    def forward(self, input: Any) -> Any:
        """Take in a tensor, and return what the next layer is to see."""

    @abc.abstractmethod
    def scales(self) -> Any:
        """Return the magnitudes that the highest level stands for."""

    @abc.abstractmethod
    def zero_points(self) -> Any:
        """Return the levels that stand for 0, or None."""

    @abc.abstractmethod
    def quant_axis(self) -> Any:
        """Return the axis that has a scale for each entry, or -1 if there is one scale."""

    @abc.abstractmethod
    def bit_length(self) -> Any:
        """Return the number of bits of a level."""


class BaseObserver(BaseQuanter):
    """A quanter that only watches."""

    @abc.abstractmethod
    def cal_thresholds(self) -> None:
        """Settle the scales from what has been seen."""
