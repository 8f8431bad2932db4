"""Small pieces of static programs, whose results can be worked out by hand."""

import numpy as np

import sampan
from sampan import nn, static

FEED = {"x": np.ones([1, 2], "float32")}


def run(*args, **kwargs):
    return static.Executor(sampan.CPUPlace()).run(*args, **kwargs)


def start(**options):
    run(static.default_startup_program(), **options)


def dense(x, value=1.0, name=None):
    """One output, whose weights all start at `value`."""
    attr = sampan.ParamAttr(name, nn.initializer.Constant(value))
    return static.nn.fc(x, 1, weight_attr=attr, bias_attr=False)


def summed():
    """The input "x", and its sum by the weights "w"."""
    x = static.data("x", [None, 2])
    return x, dense(x, 1.0, "w")


def held(name, scope=None):
    """The first element of a variable in a scope."""
    return np.array((scope or static.global_scope()).find_var(name).get_tensor()).flat[0]


def firsts(results):
    return [np.asarray(result).flat[0] for result in results]
