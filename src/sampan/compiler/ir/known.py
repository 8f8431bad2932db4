"""Follows the elements of small tensors while building, so that `paddle.shape(x)[0]` is a size."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, scalars_in
from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.op import Array, Trait

MAX_ELEMENTS = 64

# Python's arithmetic agrees with these dtypes; a float32 would round where Python does not.
_EXACT = {dtypes.int64: int, dtypes.int32: int, dtypes.bool_: bool}
_SHARED = ("add", "multiply", "floor_divide", "remainder", "minimum", "maximum", "abs", "equal")
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(symbolic.build, name) for name in _SHARED},
    "subtract": lambda a, b: a - b,
    "negative": lambda a: -a,
    "not_equal": lambda a, b: a != b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "cast": lambda a: a,
}


def known_result(node: Node) -> Array | None:
    """Return the elements of a node's one result, with dtype `object` if any is symbolic."""
    name, (result,) = node.op.name, node.outputs
    arrays: list[Any] = [value.known for value in node.inputs]
    if any(array is None for array in arrays) or node.blocks:
        return None
    if any(_open(result.shape)) or math.prod(result.shape) > MAX_ELEMENTS:
        return None
    open_attrs = next(scalars_in(node.attrs), None) is not None
    if not open_attrs and all(array.dtype != object for array in arrays):
        try:
            return np.asarray(quiet_context().run(node.op.kernel, *arrays, **node.attrs))
        except Exception:  # the node may be in a branch that never runs
            return None
    if result.dtype not in _EXACT:
        return None
    if name == "scalar":
        return _settled([node.attrs["value"]], (), result.dtype)
    return None if open_attrs else _symbolic_result(node, arrays)


def _open(shape: Sequence[Any]) -> list[bool]:
    return [isinstance(size, symbolic.Sym) for size in shape]


def _symbolic_result(node: Node, arrays: list[Array]) -> Array | None:
    name, (result,) = node.op.name, node.outputs
    items: list[Any]
    gathers = name == "gather" and all(a.dtype != object for a in arrays[1:])
    if gathers or Trait.MOVES in node.op.traits:
        # Move the positions of the elements, since NumPy would ask symbols for their values.
        data = arrays[:1] if name == "gather" else arrays
        pool = [item for array in data for item in array.ravel().tolist()]
        ends = np.cumsum([array.size for array in data])
        places = [np.arange(end - a.size, end).reshape(a.shape) for a, end in zip(data, ends)]
        moved = node.op.kernel(*places, *arrays[len(data) :], **node.attrs)
        items = [pool[place] for place in np.ravel(moved)]
    elif name in _ARITHMETIC:
        columns = [np.broadcast_to(array, result.shape).ravel().tolist() for array in arrays]
        items = list(map(_ARITHMETIC[name], *columns))
    elif name in ("sum", "prod") and not result.shape:
        items = [(sum if name == "sum" else math.prod)(arrays[0].ravel().tolist())]
    else:
        return None
    return _settled(items, result.shape, result.dtype)


def _settled(items: list[Any], shape: tuple[int, ...], dtype: dtypes.DType) -> Array:
    boolean = dtype is dtypes.bool_
    items = [symbolic.truth(x) if boolean else symbolic.build("int", x) for x in items]
    if not any(_open(items)):
        return np.array(items, dtype.numpy).reshape(shape)
    return np.fromiter(items, object, len(items)).reshape(shape)
