"""`paddle.nn.quant`: the layers that a quantised model is made of."""

from sampan.nn.quant import format, qat, stub
from sampan.nn.quant.stub import Stub

__all__ = ["Stub"]
