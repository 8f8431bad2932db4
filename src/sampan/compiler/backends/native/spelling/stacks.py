"""Stacks inside a graph, onto which one loop saves tensors and numbers for a later one to load."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.keeping.stacks import rows_of
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

Loader = Callable[[], Any]


class Stacks:
    """A flat tensor for each dtype. They are state of both loops, and grow and shrink in place."""

    def __init__(self, held: Sequence[DType], outer: Sequence[Sym]) -> None:
        """Both loops know the symbols that are `outer`."""
        self._dtypes = list(dict.fromkeys([dtypes.int64, *held]))
        self._outer = {unknown.serial for unknown in outer}
        self.tensors: Sequence[Tensor] = [ops.full((0,), 0, dtype) for dtype in self._dtypes]

    def _change(self, dtype: DType, change: Callable[[Tensor], Tensor]) -> Tensor:
        """Replace a stack, and return the old one."""
        position = self._dtypes.index(dtype)
        self.tensors, old = list(self.tensors), self.tensors[position]
        self.tensors[position] = change(old)
        return old

    def save(self, item: Any) -> Loader:
        """Push a tensor or a number, or slices and tuples of those, and return what pops it."""
        if isinstance(item, Tensor):
            return self._save_tensor(item)
        if isinstance(item, slice):
            load = self.save((item.start, item.stop, item.step))
            return lambda: slice(*load())
        if isinstance(item, tuple):
            loaders = [self.save(part) for part in item]
            return lambda: tuple(reversed([load() for load in reversed(loaders)]))
        if not isinstance(item, Sym) or all(
            unknown.serial in self._outer for unknown in symbolic.symbols_in(item)
        ):
            return lambda: item
        load = self._save_tensor(ops.scalar(item, dtypes.int64))
        return lambda: ops.item(load())

    def _save_tensor(self, x: Tensor) -> Loader:
        dtype, flat = x.dtype, ops.with_shape(x, (math.prod(x.dims),))
        self._change(dtype, lambda stack: ops.concat([stack, flat]))
        load_shape = self.save(tuple(x.dims))

        def load() -> Tensor:
            shape = load_shape()
            start = self.tensors[self._dtypes.index(dtype)].dims[0] - math.prod(shape)
            old = self._change(dtype, lambda stack: rows_of(stack, 0, start))
            return ops.with_shape(rows_of(old, start, math.prod(shape)), shape)

        return load
