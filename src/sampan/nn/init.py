"""The initializers as functions that fill a tensor in place."""

from sampan.nn import initializer
from sampan.nn.initializer import calculate_gain
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: Tensor, val: float) -> None:
    """Fill with `val`."""
    initializer.Constant(val)(tensor)


def ones_(tensor: Tensor) -> None:
    """Fill with 1."""
    constant_(tensor, 1)


def zeros_(tensor: Tensor) -> None:
    """Fill with 0."""
    constant_(tensor, 0)


def eye_(tensor: Tensor) -> None:
    """Make a matrix 1 on its diagonal and 0 elsewhere."""
    if tensor.ndim != 2:
        raise invalid(ValueError, f"the tensor must have 2 axes, but has {tensor.ndim}")
    rows, columns = tensor.dims
    initializer.Assign(ops.iota(rows)[:, None] == ops.iota(columns))(tensor)


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Apply `initializer.Dirac`."""
    initializer.Dirac(groups)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Apply `initializer.Normal`."""
    initializer.Normal(mean, std)(tensor)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Apply `initializer.TruncatedNormal`."""
    initializer.TruncatedNormal(mean, std, a, b)(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Draw evenly from `a` to `b`."""
    initializer.Uniform(a, b)(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """Apply `initializer.Orthogonal`."""
    initializer.Orthogonal(gain)(tensor)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Apply `initializer.KaimingNormal`, with the negative slope `a`."""
    initializer.KaimingNormal(None, a, nonlinearity, mode)(tensor)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Apply `initializer.KaimingUniform`, with the negative slope `a`."""
    initializer.KaimingUniform(None, a, nonlinearity, mode)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Apply `initializer.XavierNormal`."""
    initializer.XavierNormal(fan_in, fan_out, gain)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Apply `initializer.XavierUniform`."""
    initializer.XavierUniform(fan_in, fan_out, gain)(tensor)
