"""The standard workloads on JAX, each one jitted function. Training keeps no running statistics."""

import functools
from types import SimpleNamespace

import architectures
import jax
import jax.numpy as jnp
from jax import lax


def _conv(x, weight, bias, stride, pad, groups):
    y = lax.conv_general_dilated(
        x, weight, (stride, stride), [(pad, pad)] * 2, feature_group_count=groups
    )
    return y if bias is None else y + bias[:, None, None]


def _batch_norm(training, x, mean, variance, scale, bias, epsilon):
    if training:
        mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    slope = scale * lax.rsqrt(variance + epsilon)
    return x * slope[:, None, None] + (bias - mean * slope)[:, None, None]


def _max_pool(x):
    pads = [(0, 0), (0, 0), (1, 1), (1, 1)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), pads)


def _load(name, arrays, training):
    ops = SimpleNamespace(
        linear=lambda x, weight, bias: x @ weight + bias,
        conv=_conv,
        batch_norm=functools.partial(_batch_norm, training),
        layer_norm=lambda x, scale, bias: jax.nn.standardize(x) * scale + bias,
        max_pool=_max_pool,
        attention=lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v,
        relu=jax.nn.relu,
        gelu=functools.partial(jax.nn.gelu, approximate=False),
        hardswish=jax.nn.hard_swish,
        hardsigmoid=jax.nn.hard_sigmoid,
    )
    weights = {key: jnp.array(array) for key, array in arrays.items()}
    x, target = weights.pop("input"), weights.pop("target")
    return functools.partial(getattr(architectures, name), ops), weights, x, target


def infer(way, name, arrays):
    model, weights, x, _ = _load(name, arrays, False)
    compiled = jax.jit(model)
    return lambda: compiled(weights, x).block_until_ready()


def _loss(y, target):
    if target.ndim > 1:
        return jnp.square(y - target).mean()
    return -jnp.take_along_axis(jax.nn.log_softmax(y), target[:, None], 1).mean()


def train(way, name, arrays, rate):
    model, weights, x, target = _load(name, arrays, True)
    fixed = {key: weights.pop(key) for key in list(weights) if architectures.is_statistic(key)}

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, target):
        weights, means, squares, count = state
        loss, grads = jax.value_and_grad(lambda w: _loss(model(w | fixed, x), target))(weights)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        size, root = rate / (1 - 0.9**count), jnp.sqrt(1 - 0.999**count)
        weights = jax.tree.map(
            lambda w, m, v: w - size * root * m / (jnp.sqrt(v) + root * 1e-8),
            *(weights, means, squares),
        )
        return (weights, means, squares, count + 1), loss

    state = weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.float32(1)

    def step():
        nonlocal state
        state, loss = update(state, x, target)
        return loss.block_until_ready()

    return step
