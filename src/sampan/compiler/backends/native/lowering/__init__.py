"""From a program to a plan: layouts, fusion, and a launch for each group of nodes."""

from sampan.compiler.backends.native.lowering import (
    control,
    convolutions,
    gradients,
    movement,
    products,
)
from sampan.compiler.backends.native.lowering.blocks import refusal
from sampan.compiler.backends.native.lowering.edges import lower

__all__ = ["lower", "refusal"]
