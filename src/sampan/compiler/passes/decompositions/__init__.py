"""Ops that stay whole in a program, spelled in simpler ones. Engines and file writers share them.

A decomposition takes the op's inputs and attributes, and gives its result. It keeps the kernel's
values at NaN, the infinities and the zeros, and fails on the sizes that the kernel fails on.
"""

from sampan.compiler.passes.decompositions import draws, images, pointwise, reductions
from sampan.compiler.passes.decompositions.table import DECOMPOSITIONS

__all__ = ["DECOMPOSITIONS"]
