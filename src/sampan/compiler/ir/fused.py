"""Ops that only passes make: each stands for several, which an engine runs as one."""

from typing import Any

import numpy as np

from sampan.runtime.op import Array, TensorType, define
from sampan.runtime.ops.activation import SOFTMAX
from sampan.runtime.ops.convolution import CONV
from sampan.runtime.ops.creation import same_type


def _attention(query: Array, key: Array, value: Array, heads: int, scale: float) -> Array:
    q, k, v = (
        x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)
        for x in (query, key, value)
    )
    weights = SOFTMAX.kernel(q @ k.swapaxes(2, 3) * np.float32(scale), axis=3)
    return np.ascontiguousarray((weights @ v).swapaxes(1, 2)).reshape(query.shape)


# Its inputs and its result are [batch, position, heads * width].
ATTENTION = define("attention", same_type, _attention)


def _each_type(x: TensorType, weights: TensorType, **geometry: Any) -> Any:
    return CONV.infer(x, TensorType(weights.shape[1:], weights.dtype), **geometry)


def _each(x: Array, weights: Array, **geometry: Any) -> Array:
    empty = CONV.kernel(x[:0], np.empty(weights.shape[1:], x.dtype), **geometry)
    images = (CONV.kernel(image[None], weight, **geometry) for image, weight in zip(x, weights))
    return np.concatenate([empty, *images])


# `conv` with a weight of its own for each image, as [batch, *weight].
CONV_EACH = define("conv_each", _each_type, _each)
