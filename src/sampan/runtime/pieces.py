"""Sums the gradients of many parts of one tensor, in time linear in the parts and the whole.

Giving each of n rows a whole tensor of zeros would take n times as long. The pieces are kept
instead, and joined in one go. All is written in ops, so it serves eager and compiled code alike.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from sampan.runtime import ops, symbolic
from sampan.runtime.op import Op, Shape, TensorType
from sampan.runtime.ops.layout import INDEX, RESHAPE, TRANSPOSE, Key, Piece, is_whole
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor

# A loop that takes one of these views anew in each turn, as in `x.T[t]`, gives pieces of one view.
VIEWS = frozenset({INDEX, RESHAPE, TRANSPOSE})
_MAX_NESTING = 4
# Up to this many overlapping pieces are sooner added as whole tensors than element by element.
_FEW = 8


class Pieces:
    """The gradient of a tensor of `type`, so far."""

    def __init__(self, type: TensorType, whole: Tensor | None = None) -> None:
        self._type, self._whole = type, whole
        self._sliced: dict[Any, Piece] = {}
        self._gathered: dict[tuple[int, int], list[Piece]] = {}
        self._views: dict[Any, tuple[Op, dict[str, Any], Pieces]] = {}
        # The elements of all the pieces that are kept, and how deep views lie within views.
        self._held = self._nesting = 0

    @property
    def is_sparse(self) -> bool:
        """Whether this can wait as the gradient of a view, for `add_view`."""
        return self._whole is None and self._nesting < _MAX_NESTING

    def add(self, gradient: Tensor | Piece) -> None:
        """Add a gradient of the whole tensor, or of a part."""
        if isinstance(gradient, Piece):
            self._keep(gradient)
            self._count(math.prod(gradient.grad.dims))
        else:
            self._whole = gradient if self._whole is None else self._whole + gradient

    def add_view(self, op: Op, attrs: dict[str, Any], pieces: Pieces) -> None:
        """Add the gradient of the view that one of VIEWS takes, and give up `pieces`."""
        self._keep_view(op, attrs, pieces)
        self._nesting = max(self._nesting, pieces._nesting + 1)
        self._count(pieces._held)

    def _keep(self, piece: Piece) -> None:
        grad, key = ops.cast(piece.grad, self._type.dtype), piece.key
        if count := sum(isinstance(part, Tensor) for part in key):
            self._gathered.setdefault((len(key) - count, count), []).append(Piece(grad, key))
        else:
            earlier = self._sliced.get(name := _hashable(key))
            self._sliced[name] = Piece(grad if earlier is None else earlier.grad + grad, key)

    def _keep_view(self, op: Op, attrs: dict[str, Any], pieces: Pieces) -> None:
        name = op, _hashable(tuple(attrs.values()))
        own = self._views.setdefault(name, (op, attrs, pieces))[2]
        if own is not pieces:
            for group in (pieces._sliced.values(), *pieces._gathered.values()):
                for piece in group:
                    own._keep(piece)
            for view in pieces._views.values():
                own._keep_view(*view)

    def _count(self, elements: Any) -> None:
        """Join the pieces once they outweigh the whole, which bounds the memory that they hold."""
        if not isinstance(elements, symbolic.Sym):
            self._held += elements
            size = math.prod(self._type.shape)
            if not isinstance(size, symbolic.Sym) and self._held > size:
                self.total()

    def total(self) -> Tensor:
        """Return the sum of all that was added."""
        shape = self._type.shape
        for op, attrs, pieces in self._views.values():
            grad = pieces.total()
            if op is INDEX:
                self._keep(Piece(grad, attrs["key"]))
            elif op is RESHAPE:
                self.add(ops.reshape(grad, shape))
            else:
                self.add(ops.transpose(grad, list(map(attrs["perm"].index, range(len(shape))))))
        spans: dict[tuple[int, int], list[Piece]] = {}
        for piece in self._sliced.values():
            axes = [axis for axis, part in enumerate(piece.key) if not is_whole(part)]
            if axes:
                spans.setdefault((axes[0], axes[-1] + 1), []).append(piece)
            else:
                self.add(ops.with_shape(piece.grad, shape))
        for (first, end), group in spans.items():
            self.add(_join_slices(self._type, group, first, end))
        for (axis, count), group in self._gathered.items():
            self.add(_join_gathered(self._type, group, axis, axis + count))
        self._sliced, self._gathered, self._views = {}, {}, {}
        self._held = self._nesting = 0
        assert self._whole is not None
        return self._whole


def _hashable(attr: Any) -> Any:
    if isinstance(attr, slice):
        return slice, _hashable((attr.start, attr.stop, attr.step))
    if isinstance(attr, tuple):
        return tuple(map(_hashable, attr))
    return (symbolic.Sym, attr.serial) if isinstance(attr, symbolic.Sym) else attr


def _zeros(shape: Shape, type: TensorType) -> Tensor:
    return ops.full(shape, 0, type.dtype)


def _join_slices(type: TensorType, pieces: list[Piece], first: int, end: int) -> Tensor:
    """Sum pieces whose keys select along the axes from `first` to `end` alone."""
    shape = type.shape
    if len(pieces) > 1 and end == first + 1 and (tiles := _tiles(pieces, first, shape[first])):
        return ops.concat(list(_with_gaps(type, tiles, first)), first)
    if len(pieces) <= _FEW:
        wholes = (ops.index_update(_zeros(shape, type), *piece) for piece in pieces)
        return functools.reduce(ops.add, wholes)
    size = math.prod(shape[first:end])
    grid = ops.reshape(ops.iota(size), shape[first:end])
    places = [_flat(ops.index(grid, key[first:end])) for _, key in pieces]
    zeros = _zeros((*shape[:first], size, *shape[end:]), type)
    grads = _in_line(pieces, places, shape[:first], shape[end:])
    return ops.reshape(ops.scatter(zeros, [ops.concat(places)], grads, first, "add"), shape)


def _tiles(pieces: list[Piece], axis: int, size: Any) -> list[tuple[range, Piece]] | None:
    """Return the pieces in order with their positions, if those are known and do not overlap."""
    tiles = []
    for piece in pieces:
        part = piece.key[axis]
        bounds = (part.start, part.stop) if isinstance(part, slice) else (part,)
        if any(isinstance(number, symbolic.Sym) for number in (size, *bounds)):
            return None
        if isinstance(part, slice):
            tiles.append((range(size)[part], piece))
        else:
            tiles.append((range(part % size, part % size + 1), piece))
    tiles.sort(key=lambda tile: (tile[0].start, tile[0].stop))
    end = 0
    for span, _ in tiles:
        if span.step != 1 or not end <= span.start <= span.stop:
            return None
        end = span.stop
    return tiles


def _with_gaps(type: TensorType, tiles: list[tuple[range, Piece]], axis: int) -> Iterator[Tensor]:
    end = 0
    for span, (grad, _) in tiles:
        if span.start > end:
            yield _zeros(replaced(type.shape, axis, span.start - end), type)
        yield grad if grad.ndim == type.ndim else ops.expand_dims(grad, axis)
        end = span.stop
    if type.shape[axis] > end:
        yield _zeros(replaced(type.shape, axis, type.shape[axis] - end), type)


def _join_gathered(type: TensorType, pieces: list[Piece], axis: int, end: int) -> Tensor:
    """Sum pieces whose keys have a tensor of positions for each axis from `axis` to `end`."""
    shape = type.shape
    grads, indices = pieces[0].grad, pieces[0].key[axis:]
    if len(pieces) > 1:
        rows = [_flat_indices(key[axis:]) for _, key in pieces]
        grads = _in_line(pieces, [row[0] for row in rows], shape[:axis], shape[end:])
        indices = tuple(map(ops.concat, zip(*rows, strict=True)))
    return ops.scatter(_zeros(shape, type), indices, grads, axis, "add")


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (math.prod(x.dims),))


def _flat_indices(indices: Key) -> list[Tensor]:
    shape = ops.broadcast_shapes(*(index.dims for index in indices))
    return [_flat(ops.broadcast_to(index, shape)) for index in indices]


def _in_line(pieces: list[Piece], places: Iterable[Tensor], lead: Shape, trail: Shape) -> Tensor:
    """Join the gradients along one axis, which stands for all the axes that were selected."""
    pairs = zip(pieces, places, strict=True)
    grads = [ops.reshape(piece.grad, (*lead, *own.dims, *trail)) for piece, own in pairs]
    return ops.concat(grads, len(lead))
