"""Gradient clipping, for the `grad_clip` argument of an optimizer."""

from collections.abc import Iterable
from typing import Any

from sampan.runtime import dtypes, ops
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.shortcuts import fused
from sampan.runtime.tensor import Tensor

Pairs = list[tuple[Tensor, Any]]


@fused()
def _sum_of_squares(gradient: Tensor) -> Tensor:
    wide = ops.cast(gradient, dtypes.promote(gradient.dtype, dtypes.float32))
    return ops.reduce_sum(wide * wide)


def _shrink_factor(gradients: list[Tensor], limit: float) -> Tensor:
    total: Any = 0
    for gradient in gradients:
        total = total + _sum_of_squares(gradient)
    return limit / ops.maximum(ops.sqrt(total), limit)


def _scaled(gradient: Tensor, factor: Tensor) -> Tensor:
    return ops.cast(gradient * factor, gradient.dtype)


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped pairs, sparing those with `need_clip=False`."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Any]]) -> Pairs:
        with no_grad():
            return self._dygraph_clip(list(params_grads))

    # Programs override this method under Paddle's name for it.
    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        pairs = [pair for pair in params_grads if pair[1] is not None]
        chosen = [i for i, pair in enumerate(pairs) if getattr(pair[0], "need_clip", True)]
        if chosen:
            for i, gradient in zip(chosen, self._clip([pairs[i][1] for i in chosen])):
                pairs[i] = (pairs[i][0], gradient)
        return pairs

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError


class ClipGradByValue(ClipGradBase):
    """Limit each element to [min, max]; `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} is greater than max {self.max}")

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        return [ops.clip(gradient, self.min, self.max) for gradient in gradients]


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient down to an L2 norm of at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        return [_scaled(each, _shrink_factor([each], self.clip_norm)) for each in gradients]


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all gradients by one factor, down to a joint L2 norm of at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = float(clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        factor = _shrink_factor(gradients, self.clip_norm)
        return [_scaled(gradient, factor) for gradient in gradients]
