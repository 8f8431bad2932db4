"""All the passes together, on seeded random graphs, against the program as it was captured."""

import random

import pytest

from optimizing import conv, gated, normal, on_the_engine, optimized, weight
from sampan.compiler.ir import branch, loop
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops import activation, convolution, normalization, pooling


def per_channel(x, seed=0):
    return weight(x.dims[1], 1, 1, seed=seed)


def batch_norm(x):
    scale, bias, mean = (weight(x.dims[1], seed=seed) for seed in range(3))
    return normalization.batch_norm(x, scale, bias, mean, mean * mean + 2, 1e-5)


def up_and_down(x):
    attrs = {"strides": (2, 2), "pads": ((0, 0),) * 2, "dilations": (1, 1), "groups": 1}
    size = [2 * n for n in x.dims[2:]]
    y = convolution.conv_transpose(x, weight(x.dims[1], 5, 2, 2), size, **attrs)
    return conv(ops.tanh(batch_norm(y)), 6, 2, stride=2)


def channels_last(x):
    y = ops.transpose(x, (0, 2, 3, 1))
    centred = y - ops.reduce_mean(y, 3, True)
    y = centred / ops.sqrt(ops.reduce_mean(centred * centred, 3, True) + 0.1)
    return ops.transpose(y * 0.5 @ weight(x.dims[1], 6), (0, 3, 1, 2))


WINDOW = {"kernel": (3, 3), "strides": (1, 1), "pads": ((1, 1),) * 2, "ceil_mode": False}
KEEPING = [
    lambda x: x * 0.7,
    lambda x: 0.3 - x,
    lambda x: -x,
    lambda x: x / 2 + per_channel(x),
    lambda x: x * per_channel(x, 1),
    batch_norm,
    activation.relu,
    lambda x: x * ops.clip(x + 3, 0, 6) / 6,
    lambda x: x * ops.sigmoid(x),
    gated,
    lambda x: conv(x, x.dims[1], 3, 1, x.dims[1]),
    lambda x: conv(x, x.dims[1]),
    lambda x: pooling.max_pool(x, **WINDOW),
    lambda x: ops.reshape(ops.reshape(x, (x.dims[0], -1)), x.dims),
    lambda x: ops.copy(x).detach(),
]
CHANGING = [
    *(lambda x, n=n: conv(x, n) for n in (1, 6, 16, 18)),
    lambda x: conv(x, 6, 3, 1),
    up_and_down,
    lambda x: gated(conv(x, 40) + 0.1),
    channels_last,
]


def grow(rng, x, length, depth, steps):
    values = [x]
    for _ in range(length):
        x, roll = values[-1] if rng.random() < 0.85 else rng.choice(values), rng.random()
        twins = [y for y in values if symbolic.same_shape(x.dims, y.dims)]
        other, seed = rng.choice(twins), rng.random()

        def inner(y, salt):
            return grow(random.Random(seed + salt), y, 3, depth - 1, KEEPING)

        if roll < 0.12:
            values.append(x * 0.5 + other)
        elif roll < 0.18 and depth:
            test = ops.reduce_mean(other) > 0
            values += branch(test, lambda: [other, inner(x, 0)], lambda: [other, inner(other, 1)])
        elif roll < 0.22 and depth:
            start = [ops.scalar(0, dtypes.int64), other, x]
            body = lambda turn, a, b: [turn < 1, turn + 1, a, ops.tanh(inner(b, 0)) + a]
            values += loop(ops.reduce_mean(x) < 1, start, body)[1:]
        else:
            values.append(rng.choice(steps)(x))
    return values[-1]


@pytest.mark.parametrize("seed", range(80))
def test_results_stay_the_same(seed):
    def function(x):
        middle = grow(random.Random(seed), x, 8, 2, KEEPING + CHANGING)
        last = conv(grow(random.Random(-seed), middle, 6, 1, KEEPING + CHANGING), 3)
        return [last, middle] if seed % 3 == 0 else last

    optimized(function, normal(2, 4, 3, 5), open_axes=(0, 2, 3) * (seed % 2), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(100, 120))
def test_the_engine_runs_what_the_passes_make(seed):
    def function(x):
        return conv(grow(random.Random(seed), x, 14, 1, KEEPING + CHANGING), 3)

    on_the_engine(function, normal(2, 4, 3, 5), open_axes=(0, 2, 3) * (seed % 2))
