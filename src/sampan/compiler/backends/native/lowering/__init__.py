"""From a program to a plan: layouts, fusion, and a launch for each group of nodes."""

from sampan.compiler.backends.native.lowering import (
    alignment,
    control,
    convolutions,
    gradients,
    movement,
    ordering,
    peaks,
    products,
    recurrence,
    regions,
    scans,
)
from sampan.compiler.backends.native.lowering.blocks import refusal
from sampan.compiler.backends.native.lowering.edges import lower

__all__ = ["lower", "refusal"]
