"""Treating a list of parameters as one vector."""

import math
from collections.abc import Iterable

from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """Return the elements of all parameters, one after another, as a new leaf."""
    with no_grad():
        vector = ops.concat([ops.reshape(parameter, (-1,)) for parameter in parameters], 0)
    vector.stop_gradient = False
    return vector


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Write consecutive pieces of `vec` into the parameters."""
    sized = [(parameter, math.prod(parameter.dims)) for parameter in parameters]
    total, start = sum(size for _, size in sized), 0
    if vec.dims != (total,):
        raise invalid(ValueError, f"vec must be [{total}], but is {show_shape(vec.dims)}")
    for parameter, size in sized:
        parameter.set_value(ops.reshape(vec[start : start + size], parameter.dims))
        start += size
