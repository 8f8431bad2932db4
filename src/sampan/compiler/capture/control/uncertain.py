"""Python values that depend on the run of the graph: choices, growing lists and late text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from sampan.compiler.capture.control import origins
from sampan.compiler.capture.numbers import carried
from sampan.compiler.capture.outside.objects import Alternatives, Form, put_together, take_apart
from sampan.compiler.capture.recorder import active
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import loop
from sampan.compiler.ir.builder import USE_BYTECODE, scalar_tensor
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.anatomy import storage_of
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor, current


class Uncertain:
    """A stand-in for a value, which refuses to be used by code that would take it for the value."""

    what = "a value that depends on a tensor branch"

    def refuse(self, *args: Any) -> NoReturn:
        raise active().refuse("tensor-data", f"Python needs {self.what} here", USE_BYTECODE)

    def plain(self) -> Any:
        """Return the real value, which specialises the graph to it or is refused."""
        self.refuse()

    def __init_subclass__(cls) -> None:
        for name in ("eq", "ne", "hash", "bool", "len", "iter", "repr", "format", "index", "array"):
            if f"__{name}__" not in vars(cls):
                setattr(cls, f"__{name}__", cls.refuse)


class Either(Uncertain, Alternatives):
    """`options[choice]`, for values too unlike to merge. What uses it is followed for each."""

    def __init__(self, choice: Any, options: Sequence[Any]) -> None:
        self.choice, self.options = choice, list(options)


class Conflict(Uncertain):
    """What a variable holds after paths that cannot be merged. Only reading it is an error."""

    def __init__(self, error: CaptureError) -> None:
        self.error = error

    def refuse(self, *args: Any) -> NoReturn:
        active().refusal = active().refusal or self.error
        raise self.error


class Text(Uncertain):
    """`function(*parts)`: a string made from tensors, once the graph has run."""

    what = "text that is made from a tensor's elements"

    def __init__(self, function: Callable[..., str], *parts: Any) -> None:
        self.function, self.parts = function, parts

    def plain(self) -> str:
        return self.function(*(x.plain() if type(x) is Text else x for x in self.parts))


class Run(Uncertain):
    """A run of list items whose number is open: their elements end to end, and a row of sizes each.

    A list with an open length is a real list whose first item is a Run.
    """

    what = "a list whose length depends on a tensor"
    # For tensors, a row for each with its token and whether it needs a gradient; see `origins`.
    marks: Any = None
    # Every item needs a gradient on every run.
    always = False

    def __init__(self, flat: Tensor, sizes: Tensor, item: TensorType, numbers: bool) -> None:
        # In the item type, a size that differs between items is None.
        self.flat, self.sizes, self.item, self.numbers = flat, sizes, item, numbers

    @property
    def count(self) -> Any:
        return self.sizes.dims[0]

    @property
    def uniform(self) -> bool:
        return all(size is not None for size in self.item.shape)

    def extended(self, items: Sequence[Any]) -> Run:
        """Return the run with more items, which have its dtype and rank."""
        tensors = [scalar_tensor(carried(item)) if self.numbers else item for item in items]
        if not tensors:
            return self
        with active().unchecked():
            flat = ops.concat([self.flat, *(ops.reshape(x, (math.prod(x.dims),)) for x in tensors)])
            rows = [ops.as_tensor([list(x.dims)], dtypes.int64) for x in tensors]
            item = self.admitting([x.dims for x in tensors])
            run = Run(flat, ops.concat([self.sizes, *rows]), item, self.numbers)
            if self.marks is not None:
                marks = [[origins.token_of(x), origins.needs_gradient(x)] for x in tensors]
                run.marks = ops.concat([self.marks, ops.as_tensor(marks, dtypes.int64)])
                run.always = self.always and all(needs is True for _, needs in marks)
        return run

    def part(self, key: slice, flat: Tensor) -> Run:
        """Return the items that a slice selects, given their elements."""
        run = Run(flat, self.sizes[key], self.item, self.numbers)
        run.marks, run.always = None if self.marks is None else self.marks[key], self.always
        return run

    def admitting(self, shapes: Sequence[Any]) -> TensorType:
        """Return the item type that also admits items of these shapes."""
        shape: Any = [
            sizes[0] if all(x is not None and symbolic.same(x, sizes[0]) for x in sizes) else None
            for sizes in zip(self.item.shape, *shapes)
        ]
        return TensorType(tuple(shape), self.item.dtype)

    def at(self, position: Any) -> Any:
        """Return one item."""
        item = self._elements_at(position)
        if self.marks is not None:
            with active().unchecked():
                token, needs = map(ops.item, ops.index(self.marks, (position,)))
            origins.identify_item(item, token)
            origins.note_need(item, self.always or needs != 0)
        return item

    def _elements_at(self, position: Any) -> Any:
        if self.uniform:
            found = ops.index(self.stacked(), (position,))
            return ops.item(found) if self.numbers else found
        ends = ops.cumsum(ops.reduce_product(self.sizes, 1), 0)
        row, end = ops.index(self.sizes, (position,)), ops.as_int(ops.index(ends, (position,)))
        shape = [
            symbolic.maximum(ops.as_int(row[axis]), 0) if size is None else size
            for axis, size in enumerate(self.item.shape)
        ]
        return ops.reshape(ops.slice_axis(self.flat, 0, end - math.prod(shape), end), shape)

    def stacked(self) -> Tensor:
        """Return a view of the items along a new first axis."""
        if self.uniform:
            return ops.reshape(self.flat, (self.count, *self.item.shape))
        equal = ops.reduce_all(ops.equal(self.sizes, self.sizes[0]))
        symbolic.require(ops.item(equal), ValueError("tensors of unequal shapes cannot be stacked"))
        return ops.reshape(self.flat, (self.count, *self.at(0).dims))

    def joined(self, axis: int) -> Tensor:
        """Return the items concatenated along one of their axes."""
        axis, shape = ops.normalize_axis(axis, self.item.ndim), self.item.shape
        if self.uniform:
            whole = (*shape[:axis], self.count * shape[axis], *shape[axis + 1 :])
            return ops.copy(ops.reshape(ops.move_axis(self.stacked(), 0, axis), whole))

        def step(position: Tensor, total: Tensor) -> list[Tensor]:
            total = ops.concat([total, self.at(ops.item(position))], axis)
            return [position + 1 < self.count, position + 1, total]

        one = scalar_tensor(1)
        return loop(one < self.count, [one, self.at(0)], step)[1]


class Records(Run):
    """A run of tuples, dicts or objects of one form, as an open list for each of their parts."""

    def __init__(self, form: Form, columns: list[Any]) -> None:
        self.form, self.columns = form, columns

    def __getattr__(self, name: str) -> NoReturn:
        # What only a run of tensors or numbers has.
        raise AttributeError(name) if name.startswith("__") else self.refuse()

    @property
    def count(self) -> Any:
        return as_run(self.columns[0]).count

    def at(self, position: Any) -> Any:
        return put_together(self.form, [as_run(column).at(position) for column in self.columns])


def is_open_list(value: Any) -> bool:
    """Whether a value is a list, or a tuple, with an open length."""
    return type(value) in (list, tuple) and bool(value) and isinstance(value[0], Run)


def columns_of(items: Sequence[Any], form: Form, width: int) -> list[list[Any]] | None:
    """Return a list of structures as a list for each part, or None if one has another form."""
    columns: list[list[Any]] = [[] for _ in range(width)]
    for item in items:
        apart = (item.form, item.columns) if type(item) is Records else take_apart(item)
        if apart is None or apart[0] != form:
            return None
        for column, part in zip(columns, apart[1]):
            column += part if type(item) is Records else [part]
    return columns


def as_run(items: Sequence[Any]) -> Run:
    """Return all of a list with an open length as one Run."""
    run: Run = items[0]
    if type(run) is Records:
        columns = columns_of(items, run.form, len(run.columns))
        return run.refuse() if columns is None else Records(run.form, columns)
    for item in items[1:]:
        number = isinstance(item, (int, float))
        _check_item(run, scalar_tensor(carried(item)) if number else item, number)
    whole = run.extended(items[1:])
    sources = [storage_of(current(x)) for x in (run.flat, *items[1:]) if isinstance(x, Tensor)]
    if whole is not run:
        entangle([storage_of(whole.flat)], sources)
    return whole


def _check_item(run: Run, item: Any, number: bool) -> None:
    fits = isinstance(item, (Tensor, TensorType)) and item.dtype is run.item.dtype
    if not fits or number != run.numbers or item.ndim != run.item.ndim:
        reason = f"{run.what} must hold numbers, or tensors of one dtype and rank"
        raise active().refuse("open-list", reason, USE_BYTECODE)


def add_lists(first: list[Any], second: list[Any]) -> list[Any]:
    """Return `first + second`, where the length of the second is open."""
    tail = as_run(second)
    if not is_open_list(first):
        first = [tail.part(slice(0), tail.flat[:0]), *first]
    head = as_run(first)
    _check_item(head, tail.item, tail.numbers)
    flat, sizes = ops.concat([head.flat, tail.flat]), ops.concat([head.sizes, tail.sizes])
    entangle([storage_of(flat)], [storage_of(head.flat), storage_of(tail.flat)])
    run = Run(flat, sizes, head.admitting([tail.item.shape]), head.numbers)
    if head.marks is not None:
        with active().unchecked():
            run.marks = ops.concat([head.marks, tail.marks])
        run.always = head.always and tail.always
    return [run]


def unpack_run(flat: Tensor, sizes: Tensor, numbers: bool) -> list[Any]:
    """Return the items of a Run whose graph has run."""
    items, start = [], 0
    for shape in sizes.tolist():
        end = start + math.prod(shape)
        items.append(ops.reshape(flat[start:end], shape))
        start = end
    return [item.item() for item in items] if numbers else items


def identified(items: list[Tensor], marks: Tensor, resolver: origins.Resolver) -> list[Tensor]:
    """Return the unpacked tensors of a Run as the very ones that eager code has."""
    found = []
    for item, (token, needs) in zip(items, marks.tolist(), strict=True):
        # A copy, since views of one storage would share their history and their count of writes.
        with set_grad_enabled(bool(needs)):
            own = ops.copy(item)
        found.append(resolver.find(token, own))
    return found


def unpack_records(form: Form, columns: list[list[Any]]) -> list[Any]:
    """Return the items of Records whose graph has run."""
    return [put_together(form, list(parts)) for parts in zip(*columns)]


def entangle(these: Sequence[Any], those: Sequence[Any]) -> None:
    """Note that each storage of `these` may be the memory of each of `those`."""
    entangled = active().entangled
    others = {id(near): near for near in those}
    for near in those:
        others.update(entangled.get(id(near), {}))
    for one in these:
        for key, other in others.items():
            if one is not other:
                entangled.setdefault(id(one), {})[key] = other
                entangled.setdefault(key, {})[id(one)] = one


class Indexed:
    """An iterable as a length and a function of the position, so that it can drive a graph loop.

    The length may be symbolic, or None for no end.
    """

    def __init__(self, length: Any, at: Callable[[Any], Any]) -> None:
        self.length, self.at, self.position = length, at, 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.length is not None and self.position >= int(self.length):
            raise StopIteration
        self.position += 1
        return self.at(self.position - 1)


class OpenRange(Uncertain):
    """A `range` with a symbolic start or stop."""

    what = "a range whose length depends on a tensor"

    def __init__(self, start: Any, stop: Any, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step

    def plain(self) -> range:
        return range(self.start, self.stop, self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(self.plain())
