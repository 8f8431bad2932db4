"""Functions of random variables, with their inverses and the volumes that they stretch."""

import enum
import math
from collections.abc import Sequence
from typing import Any

from sampan.distribution import constraint, variable
from sampan.distribution.arguments import floats, spread, sum_last
from sampan.distribution.distribution import Distribution, Sizes
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.nn.functional import log_sigmoid, softmax
from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ChainTransform",
    "ExpTransform",
    "IndependentTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
]


class Type(enum.Enum):
    """How a function maps its domain to its codomain."""

    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: "Type") -> bool:
        """Whether no two values have the same result."""
        return _type in (cls.BIJECTION, cls.INJECTION)


def _checked(x: Any, domain: variable.Variable) -> Tensor:
    if not isinstance(x, Tensor):
        raise invalid(TypeError, f"expected a tensor, but got a {type(x).__name__}")
    if x.ndim < domain.event_rank:
        raise invalid(ValueError, f"expected at least {domain.event_rank} axes, but got {x.ndim}")
    return x


def _expect_transforms(given: Any) -> None:
    if not isinstance(given, (list, tuple)) or not all(isinstance(t, Transform) for t in given):
        raise invalid(TypeError, "expected a list of Transform objects")


class Transform:
    """A subclass gives `_forward`, `_inverse`, and one of the two `_..._log_det_jacobian`."""

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def __call__(self, input: Any) -> Any:
        """Apply to a tensor or to a distribution, or chain with another transform."""
        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        if isinstance(input, Transform):
            return ChainTransform([self, input])
        return self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        """Return `y = f(x)`."""
        return self._forward(_checked(x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        """Return the `x` of a `y`."""
        return self._inverse(_checked(y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """Return `log(abs(det(dy/dx)))`."""
        x, own = _checked(x, self._domain), getattr(self, "_forward_log_det_jacobian", None)
        if not self._is_injective():
            raise invalid(NotImplementedError, f"{type(self).__name__} is not injective")
        return own(x) if own else -self._jacobian("_inverse_log_det_jacobian")(self.forward(x))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """Return `log(abs(det(dx/dy)))`."""
        y, own = _checked(y, self._codomain), getattr(self, "_inverse_log_det_jacobian", None)
        return own(y) if own else -self._jacobian("_forward_log_det_jacobian")(self.inverse(y))

    def forward_shape(self, shape: Sizes) -> Sizes:
        """Return the shape of `forward` of a shape."""
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Sizes) -> Sizes:
        """Return the shape of `inverse` of a shape."""
        return self._inverse_shape(shape)

    def _jacobian(self, name: str) -> Any:
        if not hasattr(self, name):
            raise invalid(NotImplementedError, f"{type(self).__name__} defines no Jacobian")
        return getattr(self, name)

    def _event_log_det(self, x: Tensor, rank: int) -> Tensor:
        """`forward_log_det_jacobian` for events of `rank` axes."""
        logs, extra = self.forward_log_det_jacobian(x), rank - self._domain.event_rank
        if extra > 0:
            # A slope that is the same everywhere counts once for each element.
            batch = x.dims[: x.ndim - self._domain.event_rank]
            logs = spread(logs, tuple(ops.broadcast_shapes(logs.dims, batch)))
        return sum_last(logs, extra)

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _forward")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _inverse")

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return shape

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return shape


class AbsTransform(Transform):
    """`abs(x)`. The inverse gives both `-y` and `y`."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return abs(x)

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return ops.scalar(0, y.dtype), ops.scalar(0, y.dtype)


class AffineTransform(Transform):
    """`loc + scale * x`."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = floats(loc, scale)

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log(abs(self.scale))

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return tuple(ops.broadcast_shapes(tuple(shape), self.loc.dims, self.scale.dims))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """`exp(x)`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """`x ** power`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        (self.power,) = floats(power)

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log(abs(self.power * x ** (self.power - 1)))

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return tuple(ops.broadcast_shapes(tuple(shape), self.power.dims))

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """`1 / (1 + exp(-x))`."""

    _codomain = variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y) - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return ops.tanh(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(2 * x) + log_sigmoid(-2 * x) + math.log(4)


class _ToSimplex(Transform):
    _domain = variable.Independent(variable.real, 1)
    _codomain = variable.Variable(False, 1, constraint.simplex)
    # By how much the last axis grows.
    _growth = 0

    def _resized(self, shape: Sizes, change: int) -> Sizes:
        if not len(shape):
            raise invalid(ValueError, "expected a shape of at least one axis")
        return (*shape[:-1], shape[-1] + change) if change else shape

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return self._resized(shape, self._growth)

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return self._resized(shape, -self._growth)


class SoftmaxTransform(_ToSimplex):
    """The softmax along the last axis. The inverse is the logarithm."""

    _type = Type.OTHER

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(x, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y)


class StickBreakingTransform(_ToSimplex):
    """Breaks a share off a stick for each element. Zeros give pieces of one length."""

    _type, _growth = Type.BIJECTION, 1

    def _offsets(self, x: Tensor) -> Tensor:
        return ops.log(ops.cast(x.dims[-1] - ops.iota(x.dims[-1]), x.dtype))

    def _log_pieces(self, x: Tensor) -> Tensor:
        logits, others = x - self._offsets(x), [(0, 0)] * (x.ndim - 1)
        left = ops.pad(log_sigmoid(-logits).cumsum(-1), [*others, (1, 0)])
        return left + ops.pad(log_sigmoid(logits), [*others, (0, 1)])

    def _forward(self, x: Tensor) -> Tensor:
        return ops.exp(self._log_pieces(x))

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        return ops.log(pieces) - (-pieces.cumsum(-1)).log1p() + self._offsets(pieces)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._log_pieces(x).sum(-1)


class ReshapeTransform(Transform):
    """Gives the last axes another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Sizes, out_event_shape: Sizes) -> None:
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            shapes = f"{show_shape(in_event_shape)} and {show_shape(out_event_shape)}"
            raise invalid(ValueError, f"the shapes {shapes} differ in size")
        self._domain = variable.Independent(variable.real, len(in_event_shape))
        self._codomain = variable.Independent(variable.real, len(out_event_shape))

    def _batch(self, shape: Sizes, event: Sizes) -> Sizes:
        cut = len(shape) - len(event)
        if cut < 0 or any(symbolic.differ(a, b) for a, b in zip(shape[cut:], event)):
            shapes = f"{show_shape(shape)} does not end in {show_shape(event)}"
            raise invalid(ValueError, f"the shape {shapes}")
        return shape[:cut]

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return (*self._batch(shape, self.in_event_shape), *self.out_event_shape)

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return (*self._batch(shape, self.out_event_shape), *self.in_event_shape)

    def _forward(self, x: Tensor) -> Tensor:
        return ops.reshape(x, self._forward_shape(x.dims))

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.reshape(y, self._inverse_shape(y.dims))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.full(self._batch(x.dims, self.in_event_shape), 0, x.dtype)


class ChainTransform(Transform):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        _expect_transforms(transforms)
        self.transforms, self._ranks = transforms, variable.event_ranks(transforms)
        if transforms:
            first, last = transforms[0]._domain, transforms[-1]._codomain
            self._domain = variable.Independent(first, self._ranks[0] - first.event_rank)
            self._codomain = variable.Independent(last, self._ranks[-1] - last.event_rank)

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for transform in self.transforms[::-1]:
            y = transform.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total = ops.scalar(0, x.dtype)
        for transform, rank in zip(self.transforms, self._ranks):
            total, x = total + transform._event_log_det(x, rank), transform.forward(x)
        return total

    def _forward_shape(self, shape: Sizes) -> Sizes:
        for transform in self.transforms:
            shape = transform.forward_shape(shape)
        return shape

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        for transform in self.transforms[::-1]:
            shape = transform.inverse_shape(shape)
        return shape


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes to an event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        if reinterpreted_batch_rank <= 0:
            raise invalid(ValueError, "reinterpreted_batch_rank must be positive")
        self._ranks = [rank + reinterpreted_batch_rank for rank in self._ranks]
        self._domain = variable.Independent(base._domain, reinterpreted_batch_rank)
        self._codomain = variable.Independent(base._codomain, reinterpreted_batch_rank)


class StackTransform(Transform):
    """One of `transforms` for each position along an axis."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        _expect_transforms(transforms)
        if not transforms:
            raise invalid(TypeError, "expected at least one transform")
        self.transforms, self.axis = transforms, axis
        self._domain = variable.Stack([each._domain for each in transforms], axis)
        self._codomain = variable.Stack([each._codomain for each in transforms], axis)

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self.transforms)

    def _parts(self, x: Tensor) -> list[tuple[Transform, Tensor]]:
        count = len(self.transforms)
        if x.dims[ops.normalize_axis(self.axis, x.ndim)] != count:
            found = f"axis {self.axis} of {show_shape(x.dims)}"
            raise invalid(ValueError, f"{count} transforms do not fit {found}")
        return list(zip(self.transforms, x.unbind(self.axis)))

    def _forward(self, x: Tensor) -> Tensor:
        return ops.stack([each.forward(part) for each, part in self._parts(x)], self.axis)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.stack([each.inverse(part) for each, part in self._parts(y)], self.axis)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        logs = [
            spread(each.forward_log_det_jacobian(part), part.dims[: part.ndim - rank])
            for each, part in self._parts(x)
            for rank in [each._domain.event_rank]
        ]
        return ops.stack(logs, self.axis)
