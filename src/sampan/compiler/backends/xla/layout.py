"""Lowerings of the ops that move elements, at fixed positions or at those that tensors give."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from sampan.compiler.backends.xla.elementwise import Rule, direct
from sampan.compiler.backends.xla.table import Trace, Wire, is_traced, lowers
from sampan.runtime.ops.layout import ALL, Key, Widths

_MOVES: dict[str, Rule] = {
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "broadcast_to": lambda x, shape: jnp.broadcast_to(x, shape),
    "concat": lambda *parts, axis: jnp.concatenate(parts, axis),
    "iota": lambda size: jnp.arange(size, dtype=np.int64),
}
for _name, _function in _MOVES.items():
    lowers(_name, widens=False)(direct(_function))


@lowers("pad", widens=False)
def _pad(t: Trace, x: Wire, widths: Widths, value: Any) -> Wire:
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError("a negative width")
    return lax.pad(x, np.full((), value, x.dtype), [(*pair, 0) for pair in widths])


def _checked(t: Trace, index: Wire, size: int) -> Wire:
    """Fail the run for positions out of range, which XLA would clamp. Return them from 0."""
    t.fail_if((index < -size) | (index >= size))
    return jnp.where(index < 0, index + size, index).clip(0, size - 1)


def _checked_key(t: Trace, x: Wire, key: Key) -> Key:
    pairs = zip(key, x.shape)
    return tuple(_checked(t, part, size) if is_traced(part) else part for part, size in pairs)


@lowers("index", widens=False)
def _index(t: Trace, x: Wire, key: Key) -> Wire:
    x, key = jnp.asarray(x), _checked_key(t, x, key)
    # One axis at a time, since several traced numbers would make it NumPy's advanced indexing.
    for axis, part in reversed(list(enumerate(key))):
        x = x[(*[ALL] * axis, part)]
    return x


@lowers("index_update", widens=False)
def _index_update(t: Trace, x: Wire, value: Wire, key: Key) -> Wire:
    key = _checked_key(t, x, key) + (ALL,) * (x.ndim - len(key))
    parts = [range(n)[p] if type(p) is slice else p for p, n in zip(key, x.shape)]
    if any(type(part) is range and part.step != 1 for part in parts):
        return jnp.asarray(x).at[key].set(value)
    starts = [part.start if type(part) is range else part for part in parts]
    block = jnp.broadcast_to(value, [len(part) for part in parts if type(part) is range])
    block = block.reshape([len(part) if type(part) is range else 1 for part in parts])
    return lax.dynamic_update_slice(x, block, [jnp.asarray(n, np.int64) for n in starts])


def _flat(t: Trace, x: Wire, indices: Sequence[Wire], axis: int) -> tuple[Wire, Wire]:
    """Merge the indexed axes of `x` into one, and return that with the positions in it."""
    end = axis + len(indices)
    flat: Wire = 0
    for index, size in zip(indices, x.shape[axis:end], strict=True):
        flat = flat * size + _checked(t, index, size)
    merged = (*x.shape[:axis], math.prod(x.shape[axis:end]), *x.shape[end:])
    return jnp.asarray(x).reshape(merged), flat


@lowers("gather", widens=False)
def _gather(t: Trace, x: Wire, *indices: Wire, axis: int) -> Wire:
    return jnp.take(*_flat(t, x, indices, axis), axis, mode="clip")


_COMBINERS = {"add": "add", "maximum": "max", "minimum": "min", "product": "multiply"}


@lowers("scatter", widens=False)
def _scatter(t: Trace, x: Wire, values: Wire, *indices: Wire, axis: int, combine: str) -> Wire:
    merged, flat = _flat(t, x, indices, axis)
    if combine == "assign":
        # XLA may take repeated positions in any order, so all but the last are sent nowhere.
        size, order = merged.shape[axis], jnp.arange(flat.size).reshape(flat.shape)
        last = jnp.zeros(size, np.int64).at[flat].max(order)
        flat = jnp.where(last[flat] == order, flat, size) if flat.size else flat
    elif x.dtype == bool:
        combine = "minimum" if combine in ("minimum", "product") else "maximum"
    target = merged.at[(*[ALL] * axis, flat)]
    return getattr(target, _COMBINERS.get(combine, "set"))(values, mode="drop").reshape(x.shape)


@lowers("scatter_product", widens=False)
def _scatter_product(t: Trace, *inputs: Wire) -> Wire:
    return _scatter(t, *inputs, axis=0, combine="product")


@lowers("take_along_axis", widens=False)
def _take_along_axis(t: Trace, x: Wire, index: Wire, axis: int) -> Wire:
    window = tuple(ALL if i == axis else slice(size) for i, size in enumerate(index.shape))
    return jnp.take_along_axis(x[window], _checked(t, index, x.shape[axis]), axis, mode="clip")
