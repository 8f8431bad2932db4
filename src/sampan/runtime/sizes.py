"""What `x.shape` and `x.size` give: a list and a number that also act as in PyTorch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from sampan.runtime import symbolic
from sampan.runtime.op import Shape


class Size(list[int]):
    """A shape: a list that also equals a tuple, and can be added to one."""

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, (list, tuple)):
            return NotImplemented
        equal: Any = len(self) == len(other)
        for own, size in zip(self, other, strict=False):
            verdict = own == size
            equal = equal & (verdict if isinstance(verdict, bool) else bool(verdict))
        return equal

    def __ne__(self, other: Any) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else symbolic.negate(equal)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Size(found) if isinstance(key, slice) else found

    def __add__(self, other: Iterable[Any]) -> Size:  # type: ignore[override]
        return Size([*self, *other])

    def __radd__(self, other: Iterable[Any]) -> Any:
        return (*other, *self) if isinstance(other, tuple) else [*other, *self]

    def numel(self) -> int:
        """Return the number of elements."""
        return math.prod(self)

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"


class _CallableCount:
    dims: Shape

    def __call__(self, dim: int | None = None) -> Any:
        return Size(self.dims) if dim is None else self.dims[dim]


class ElementCount(_CallableCount, int):
    """`x.size`: the number of elements, which can also be called to get the shape."""


class OpenCount(_CallableCount, symbolic.Sym):
    pass
