"""Paddle's experimental names. The fused functions among them are in `sampan.compat.fused`."""

from sampan.incubate import optimizer
from sampan.incubate.optimizer import LookAhead, ModelAverage
