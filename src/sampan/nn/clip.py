"""Gradient clipping, for the `grad_clip` argument of an optimizer."""

from collections.abc import Iterable
from typing import Any

from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor

Pairs = list[tuple[Tensor, Any]]
# What is to become of one gradient, for `clipped`.
Limits = dict[str, Any]


@fusible(10)
def _plus_squares(total: Any, gradient: Tensor) -> Tensor:
    wide = ops.cast(gradient, dtypes.promote(gradient.dtype, dtypes.float32))
    return ops.add(total, ops.reduce_sum(wide * wide))


def _shrinking(gradients: list[Tensor], limit: float) -> Limits:
    total: Any = 0
    for gradient in gradients:
        total = _plus_squares(total, gradient)
    return {"clip_factor": limit / ops.maximum(ops.sqrt(total), limit)}


def clipped(gradient: Tensor, limits: Limits) -> Tensor:
    """Return a gradient within its limits. Other entries of those are passed over."""
    if "clip_factor" in limits:
        return ops.cast(gradient * limits["clip_factor"], gradient.dtype)
    return ops.clip(gradient, *limits["clip_range"]) if "clip_range" in limits else gradient


def limits_of(clip: Any, pairs: Pairs) -> list[Limits] | None:
    """Return the limits of each gradient, unless `clip` has code of the user's."""
    is_ours = type(clip) in (ClipGradByValue, ClipGradByNorm, ClipGradByGlobalNorm)
    return clip._limits_of(pairs) if is_ours and "_dygraph_clip" not in vars(clip) else None


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped pairs, sparing those with `need_clip=False`."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Any]]) -> Pairs:
        with no_grad():
            return self._dygraph_clip(list(params_grads))

    # Programs override this method under Paddle's name for it.
    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        pairs = [pair for pair in params_grads if pair[1] is not None]
        limits = self._limits_of(pairs)
        return [(x, clipped(gradient, own)) for (x, gradient), own in zip(pairs, limits)]

    def _limits_of(self, pairs: Pairs) -> list[Limits]:
        wanted = [getattr(parameter, "need_clip", True) for parameter, _ in pairs]
        chosen = [gradient for (_, gradient), is_wanted in zip(pairs, wanted) if is_wanted]
        limits = iter(self._limits(chosen) if chosen else ())
        return [next(limits) if is_wanted else {} for is_wanted in wanted]

    def _limits(self, gradients: list[Tensor]) -> list[Limits]:
        raise NotImplementedError


class ClipGradByValue(ClipGradBase):
    """Limit each element to [min, max]; `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} is greater than max {self.max}")

    def _limits(self, gradients: list[Tensor]) -> list[Limits]:
        return [{"clip_range": (self.min, self.max)}] * len(gradients)


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient down to an L2 norm of at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def _limits(self, gradients: list[Tensor]) -> list[Limits]:
        return [_shrinking([each], self.clip_norm) for each in gradients]


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all gradients by one factor, down to a joint L2 norm of at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = float(clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    def _limits(self, gradients: list[Tensor]) -> list[Limits]:
        return [_shrinking(gradients, self.clip_norm)] * len(gradients)
