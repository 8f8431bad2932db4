"""Optimizers that Paddle keeps outside `paddle.optimizer`."""

from sampan.incubate.optimizer import functional
from sampan.incubate.optimizer.averaging import LookAhead, ModelAverage
from sampan.incubate.optimizer.lars_momentum import LarsMomentumOptimizer
from sampan.optimizer import LBFGS

__all__ = ["LBFGS"]
