"""`paddle.quantization`: training with rounding (QAT), and rounding after training (PTQ)."""

from sampan.quantization import observers, quanters
from sampan.quantization.base import BaseObserver, BaseQuanter
from sampan.quantization.config import QuantConfig
from sampan.quantization.factory import quanter
from sampan.quantization.quantize import PTQ, QAT

__all__ = ["PTQ", "QAT", "BaseObserver", "BaseQuanter", "QuantConfig", "quanter"]
