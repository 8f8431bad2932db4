"""What all initializers share: the base class, fans and gains."""

import math
from typing import Any

from sampan.runtime import mutation, ops
from sampan.runtime.dtypes import DType
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Shape
from sampan.runtime.tensor import Tensor


class Initializer:
    """Fills a tensor in place when called on it."""

    def __call__(self, param: Tensor, block: Any = None) -> None:
        return self.forward(param, block)

    def forward(self, param: Tensor, block: Any = None) -> None:
        """Fill `param`. `block` belongs to Paddle's old static graphs and has no meaning here."""
        with no_grad():
            values = ops.cast(self._values(param.dims, param.dtype), param.dtype)
            if values.dims == param.dims:
                mutation.write(param, values, donate=True)
            else:
                param.data = ops.copy(values)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward(param, block)")

    def _compute_fans(self, var: Tensor) -> tuple[int, int]:
        return fans(var.dims)


def fans(shape: Shape) -> tuple[int, int]:
    """Return how many inputs and outputs each unit of a weight of this shape has."""
    if len(shape) < 3:
        return (shape[0], shape[-1]) if shape else (1, 1)
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


_GAINS = {"sigmoid": 1, "linear": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
_GAINS |= {f"conv{rank}d{kind}": 1 for rank in (1, 2, 3) for kind in ("", "_transpose")}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor on initial weights that keeps the variance through `nonlinearity`."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise invalid(ValueError, f"nonlinearity must be one of {known}, but got {nonlinearity!r}")
    return _GAINS[nonlinearity]
