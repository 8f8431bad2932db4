"""Optimizers, and in `lr` their learning-rate schedulers."""

from sampan.optimizer import lr
from sampan.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from sampan.optimizer.descent import ASGD, SGD, Momentum, Rprop
from sampan.optimizer.moments import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.quasi_newton import LBFGS

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
]
