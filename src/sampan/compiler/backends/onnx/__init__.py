"""Lowers programs to ONNX, for ONNX Runtime and for export. Each family of ops has a file."""

from sampan.compiler.backends.onnx import (
    control,
    convolution,
    detection,
    elementwise,
    gathering,
    layout,
    pooling,
    recurrent,
    reduction,
    resize,
)
from sampan.compiler.backends.onnx.model import Lowered, lower
from sampan.compiler.backends.onnx.table import LOWERINGS, NUMPY_ONLY

__all__ = ["LOWERINGS", "NUMPY_ONLY", "Lowered", "lower"]
