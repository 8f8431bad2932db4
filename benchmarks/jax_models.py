"""The workloads on JAX, each one jitted function. Training keeps no running statistics."""

import functools
from types import SimpleNamespace

import architectures
import jax
import jax.numpy as jnp
from inputs import LEARNING_RATE, numbers
from jax import lax


def _conv(x, weight, bias, stride, pad, groups):
    y = lax.conv_general_dilated(
        x, weight, (stride, stride), [(pad, pad)] * 2, feature_group_count=groups
    )
    return y if bias is None else y + bias[:, None, None]


def _batch_norm(x, running_mean, running_variance, scale, bias, epsilon):
    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    slope = scale * lax.rsqrt(variance + epsilon)
    return x * slope[:, None, None] + (bias - mean * slope)[:, None, None]


def _max_pool(x, size, stride):
    pads = [(0, 0)] * 2 + [(size // 2, size // 2)] * 2
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, size, size), (1, 1, stride, stride), pads)


def _direction(x, weights, reverse):
    from_input, from_state, *biases = weights

    def step(state, given):
        enter, keep, new, show = jnp.split(given + state[0] @ from_state.T, 4, 1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((x.shape[1], from_state.shape[1]))
    return lax.scan(step, (zeros, zeros), x @ from_input.T + sum(biases), reverse=reverse)[1]


def _lstm(x, cells):
    x = x.swapaxes(0, 1)
    for forward, backward in zip(cells[::2], cells[1::2]):
        x = jnp.concatenate([_direction(x, forward, False), _direction(x, backward, True)], 2)
    return x.swapaxes(0, 1)


def _load(name, arrays):
    ops = SimpleNamespace(
        linear=lambda x, weight, bias: x @ weight + bias,
        conv=_conv,
        batch_norm=_batch_norm,
        layer_norm=lambda x, scale, bias: jax.nn.standardize(x) * scale + bias,
        max_pool=_max_pool,
        attention=lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v,
        doubled=lambda x: x.repeat(2, 2).repeat(2, 3),
        concat=jnp.concatenate,
        lstm=_lstm,
        silu=jax.nn.silu,
        relu=jax.nn.relu,
        gelu=functools.partial(jax.nn.gelu, approximate=False),
        hardswish=jax.nn.hard_swish,
        hardsigmoid=jax.nn.hard_sigmoid,
    )
    weights = {key: jnp.array(array) for key, array in arrays.items()}
    x, target = weights.pop("input"), weights.pop("target")
    return functools.partial(getattr(architectures, name), ops), weights, x, target


def chain():
    @jax.jit
    def compiled(x):
        y = (x * 1.5 + 0.25) * x
        return (jnp.abs(jnp.tanh(y) - x) * 0.5 + y).sum()

    x = jnp.array(numbers(2048, 2048))
    return lambda: compiled(x).block_until_ready()


def _loss(name, y, target):
    if name == "encoder":
        return jnp.square(y - target).mean()
    if name == "detector":
        gaps, scores = jnp.abs(y[:, :4] - target[:, :4]), y[:, 4:]
        boxes = jnp.where(gaps < 1, gaps * gaps / 2, gaps - 0.5).mean()
        return boxes + (jax.nn.softplus(scores) - scores * target[:, 4:]).mean()
    return -jnp.take_along_axis(jax.nn.log_softmax(y), target[:, None], 1).mean()


def train(way, name, arrays):
    model, weights, x, target = _load(name, arrays)
    fixed = {key: weights.pop(key) for key in list(weights) if architectures.is_statistic(key)}

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, target):
        weights, means, squares, count = state
        loss, grads = jax.value_and_grad(lambda w: _loss(name, model(w | fixed, x), target))(
            weights
        )
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        size, root = LEARNING_RATE / (1 - 0.9**count), jnp.sqrt(1 - 0.999**count)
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
