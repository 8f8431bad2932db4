"""A tensor in a plan: strides over a buffer. Transposes, slices and broadcasts move nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.backends.native.code.loops import BOOL, Type
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Address, PlanBuilder
from sampan.runtime import symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array, Shape
from sampan.runtime.symbolic import Sym, same


@functools.cache
def element_of(dtype: DType) -> Type | None:
    """Return the type that kernels compute a dtype in, if they can."""
    kind = dtype.numpy.kind
    if kind in "iu" or dtype.label in ("float32", "float64"):
        return Type(kind, 8 * dtype.itemsize)
    return BOOL if kind == "b" else None


def stored_as(dtype: DType) -> Type:
    """Return the type that kernels read. Elements that they cannot compute with are plain bits."""
    return element_of(dtype) or Type("u", 8 * dtype.itemsize)


# The same few sizes are multiplied in layer after layer. Each entry keeps its operands alive.
_PRODUCTS: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_MAX_PRODUCTS = 4096


def times(a: Any, b: Any) -> Any:
    """Multiply two sizes."""
    if type(a) is int:
        if type(b) is int:
            return a * b
        a, b = b, a
    key = a.serial, (b,) if type(b) is int else b.serial
    found = _PRODUCTS.get(key)
    if found is None:
        if len(_PRODUCTS) >= _MAX_PRODUCTS:
            _PRODUCTS.clear()
        found = _PRODUCTS[key] = a * b, a, b
    return found[0]


def product(sizes: Sequence[Any]) -> Any:
    """Multiply sizes."""
    return functools.reduce(times, sizes, 1)


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Return the strides without gaps for axes that lie in this order, outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step = step if same(shape[axis], 0) else times(step, shape[axis])
    return tuple(strides)


class View(NamedTuple):
    """Strides and the offset count elements, and like the sizes may be symbolic."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Any = 0

    @property
    def address(self) -> Address:
        return Address(self.buffer, times(self.offset, self.dtype.itemsize))

    @property
    def element(self) -> Type:
        return stored_as(self.dtype)

    @property
    def is_dense(self) -> bool:
        """Whether the elements are certain to lie in C's order, from the buffer's start on."""
        steps = zip(self.shape, self.strides, dense_strides(self.shape))
        return same(self.offset, 0) and all(same(n, 1) or same(a, b) for n, a, b in steps)

    def order(self, plan: PlanBuilder) -> list[int]:
        """Return the axes from the outermost to the innermost in memory."""
        return memory_order(plan, self.shape, self.strides)

    def permuted(self, axes: Sequence[int]) -> View:
        """Take the axes in another order."""
        shape, strides = (tuple(part[axis] for axis in axes) for part in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def sliced(self, axis: int, start: Any, length: Any, step: int = 1) -> View:
        """Take some positions of an axis. The caller has made sure that they exist."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, times(strides[axis], step)
        offset = self.offset + times(start, self.strides[axis])
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def with_axes(self, start: int, stop: int, shape: Sequence[Any], steps: Sequence[Any]) -> View:
        """Put other axes in the place of some."""
        return self._replace(
            shape=(*self.shape[:start], *shape, *self.shape[stop:]),
            strides=(*self.strides[:start], *steps, *self.strides[stop:]),
        )

    def broadcast(self, plan: PlanBuilder, shape: Sequence[Any]) -> View:
        """Repeat the elements to fill a shape. The run fails where they do not fit."""
        strides = [0] * (len(shape) - len(self.shape))
        for size, step, wanted in zip(self.shape, self.strides, shape[len(strides) :], strict=True):
            if same(size, 1):
                step = 0
            elif plan.guesses and not same(size, wanted):
                plan.require(size == wanted, "guess")
            elif not same(size, wanted):
                plan.require((size == wanted) | (size == 1))
                step = symbolic.select(size == 1, 0, step)
            strides.append(step)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def reshaped(self, shape: Shape) -> View | None:
        """Give the elements a shape with as many, if strides are certain to describe that."""
        runs = merged(self.shape, [self.strides])
        if len(runs) < 2 or self.is_dense:
            step = runs[-1][1][0] if runs else 1
            return self._replace(
                shape=shape, strides=tuple(times(n, step) for n in dense_strides(shape))
            )
        strides, left = [0] * len(shape), [a for a, size in enumerate(shape) if not same(size, 1)]
        for size, (stride,) in reversed(runs):
            covered: Any = 1
            while not same(covered, size):
                if not left:
                    return None
                axis = left.pop()
                strides[axis], covered = times(stride, covered), times(covered, shape[axis])
        return None if left else self._replace(shape=shape, strides=tuple(strides))


def memory_order(plan: PlanBuilder, shape: Shape, strides: Sequence[Any]) -> list[int]:
    """Sort the axes by stride. One that repeats its elements stays behind the one before it."""
    keys, step = [], float("inf")
    for size, stride in zip(shape, strides):
        step = step if same(size, 1) else abs(plan.likely(stride)) or step
        keys.append(-step)
    return sorted(range(len(shape)), key=keys.__getitem__)


Axis = tuple[Any, list[Any]]


def merged(shape: Sequence[Any], strides: Sequence[Sequence[Any]]) -> list[Axis]:
    """Join the neighbouring axes that all operands step through evenly, and drop those of size 1.

    Each axis of the result is its size, and its stride in each operand.
    """
    axes: list[Axis] = []
    for position, size in enumerate(shape):
        if not same(size, 1):
            steps = [own[position] for own in strides]
            if axes and all(same(a, times(b, size)) for a, b in zip(axes[-1][1], steps)):
                size = times(axes.pop()[0], size)
            axes.append((size, steps))
    return axes


def rows_of(axes: Sequence[Axis]) -> Any:
    """Return the number of positions that some axes have."""
    return product([size for size, _ in axes])


def is_zero_or_one(stride: Any) -> bool:
    """Whether a stride is that of adjacent elements, unless it turns out to be broadcast."""
    while isinstance(stride, Sym) and stride.op == "select" and same(stride.args[1], 0):
        stride = stride.args[2]
    return same(stride, 1)


def elements_of(view: View) -> Array | None:
    """Return the elements of a view of a constant, if its sizes are fixed."""
    array, numbers = view.buffer.array, (*view.shape, *view.strides, view.offset)
    if array is None or any(type(number) is not int for number in numbers) or 0 in view.shape:
        return None
    start, *strides = (step * view.dtype.itemsize for step in (view.offset, *view.strides))
    return np.ndarray(view.shape, view.dtype.numpy, np.ascontiguousarray(array), start, strides)
