"""Ways to give parameters their first values."""

from sampan.nn.initializer.defaults import set_global_initializer
from sampan.nn.initializer.drawn import (
    KaimingNormal,
    KaimingUniform,
    MSRAInitializer,
    Normal,
    NormalInitializer,
    Orthogonal,
    TruncatedNormal,
    TruncatedNormalInitializer,
    Uniform,
    UniformInitializer,
    XavierInitializer,
    XavierNormal,
    XavierUniform,
)
from sampan.nn.initializer.fixed import (
    Assign,
    Bilinear,
    Constant,
    ConstantInitializer,
    Dirac,
    NumpyArrayInitializer,
)
from sampan.nn.initializer.initializer import Initializer, calculate_gain

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]
