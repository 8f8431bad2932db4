"""Branches and loops of a static program.

As in Paddle, their functions are plain Python that runs while the program is built, so they can
make layers. Only what they write to tensors and tensor arrays is left to the graph.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.compiler import ir
from sampan.compiler.ir.builder import frozen
from sampan.compiler.ir.control import emit_if
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, names, ops, symbolic
from sampan.runtime.anatomy import (
    made_by,
    mark_written,
    set_history,
    set_memory,
    storage_of,
    view_of,
)
from sampan.runtime.context import context, static_program
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.tensor import Tensor, payload
from sampan.utils import structures, unique_name


class TensorCell:
    """A tensor as something that a block changes. A tensor array has the same methods.

    Without `is_value` it is a view that was derived again, which only has to be put back.
    """

    def __init__(self, tensor: Tensor, is_value: bool = True) -> None:
        self._tensor, self.is_value, self.key = tensor, is_value, (id(tensor), is_value)

    def save(self) -> Callable[[], None]:
        """Return what puts the present state back."""
        x = self._tensor
        held: Any = view_of(x) or storage_of(x)
        fields = ("data", "source") if view_of(x) else ("data",)
        memory, history = (storage_of(x), view_of(x)), (made_by(x), x._stop_gradient)
        former = x._former
        state = {field: getattr(held, field) for field in fields}

        def restore() -> None:
            set_memory(x, *memory)
            set_history(x, *history)
            x._former = former
            for field, value in state.items():
                setattr(held, field, value)
            mark_written(x)

        return restore

    def get(self) -> Tensor:
        """Return the present value."""
        return frozen(self._tensor)

    def put(self, value: Tensor) -> None:
        """Take a value, of any shape. A trainable leaf stays one."""
        x = self._tensor
        if view_of(x) is not None:
            static_program().before_change(x, "layout")
            set_memory(x, storage_of(ops.copy(value)))
        static_program().before_write(x)
        storage_of(x).data = payload(value)
        mark_written(x)
        if x._stop_gradient or made_by(x) is not None:
            set_history(x, made_by(value), value._stop_gradient)


class Changes:
    """What one block has changed of the things from before it."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.cells: dict[Any, Any] = {}
        self.restorers: dict[Any, Callable[[], None]] = {}

    def note(self, cell: Any, made_in: Scope) -> None:
        """Learn that a cell is about to change."""
        if cell.key not in self.restorers and not self.scope.encloses(made_in):
            self.restorers[cell.key] = cell.save()
            if cell.is_value:
                self.cells[cell.key] = cell


@contextlib.contextmanager
def _undone() -> Iterator[Changes]:
    """Note what is changed in the present block, and put it back."""
    recorder = static_program()
    facts, changes = dict(recorder.facts), Changes(recorder.scope)
    recorder.blocks.append(changes)
    try:
        yield changes
    finally:
        recorder.blocks.pop()
        recorder.facts = facts
        for restore in reversed(changes.restorers.values()):
            restore()


def _test(value: Any) -> Tensor:
    value = ops.as_tensor(value)
    if any(symbolic.differ(size, 1) is True for size in value.dims):
        raise ValueError(f"a condition must have one element, but has the shape {value.shape}")
    return ops.reshape(ops.cast(value, dtypes.bool_), ())


def _leaves(nest: Any) -> list[Any]:
    """Return the leaves, with numbers as tensors, and tensors as they are now."""
    data = Tensor, numbers.Number, np.ndarray
    leaves = structures.flatten(nest)
    return [frozen(ops.as_tensor(x)) if isinstance(x, data) else x for x in leaves]


def _paired(first: Any, second: Any, leaves: Sequence[Sequence[Any]], what: str) -> None:
    """Raise unless two nests differ in their tensors alone."""
    try:
        structures.assert_same_structure(first, second, check_types=False)
    except ValueError as error:
        raise ValueError(f"{what} must have one structure, but {error}") from None
    for a, b in zip(*leaves):
        tensors = isinstance(a, Tensor) + isinstance(b, Tensor)
        if tensors == 1 or (not tensors and a is not b and a != b):
            raise ValueError(f"{what} may differ only in tensors, but have {a!r} and {b!r}")


def _tensors(leaves: Sequence[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _packed(nest: Any, leaves: Sequence[Any], tensors: Iterator[Tensor]) -> Any:
    filled = [next(tensors) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return structures.pack_sequence_as(nest, filled)


def branch(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Add both sides, and return what the side that a run takes gives."""
    if not isinstance(condition, Tensor):
        return then() if condition else otherwise()
    recorder, test, cells = static_program(), _test(condition), dict[Any, Any]()
    scopes, results, leaves, ends = [Scope(recorder.scope), Scope(recorder.scope)], [], [], []
    for scope, function in zip(scopes, (then, otherwise)):
        with recorder.inside(scope), _undone() as changes:
            results.append(function())
            with enable_grad():
                leaves.append(_leaves(results[-1]))
                ends.append({key: cell.get() for key, cell in changes.cells.items()})
        cells |= changes.cells
    _paired(results[0], results[1], leaves, "the results of the two sides of cond")
    with enable_grad():
        outputs = [
            [
                *_tensors(own),
                *(end[key] if key in end else cell.get() for key, cell in cells.items()),
            ]
            for own, end in zip(leaves, ends)
        ]
        merged = iter(emit_if(test, scopes, outputs))
        result = _packed(results[0], leaves[0], merged)
        for cell in cells.values():
            cell.put(next(merged))
    return result


class _MoreCellsError(Exception):
    """A turn has changed something that the loop does not carry yet."""


def repeat(test: Callable[..., Any], body: Callable[..., Any], values: list[Any]) -> list[Any]:
    """Add a loop. Its body runs again if it writes to outer tensors or changes a size."""
    first, leaves, enabled = _test(test(*values)), _leaves(values), context.grad_enabled
    cells: dict[Any, Any] = {}
    same_names = _name_repeater()

    def turn(*state: Tensor) -> list[Tensor]:
        with _undone() as changes, unique_name.guard(same_names()):
            # A copy is no leaf, so it can be written in place.
            remaining = iter([ops.copy(x) for x in state])
            given = _packed(values, leaves, remaining)
            for cell in cells.values():
                cell.put(next(remaining))
            results = body(*given)
            again, ends = _test(test(*results)), _leaves(results)
            _paired(values, results, [leaves, ends], "the loop_vars and the results of the body")
            if changes.cells.keys() - cells.keys():
                cells.update(changes.cells)
                raise _MoreCellsError
            return [again, *_tensors(ends), *(cell.get() for cell in cells.values())]

    initial = [ops.copy(x) for x in _tensors(leaves)]
    for x in initial:
        # Finding out that it needs a gradient would take another run of the body.
        x._stop_gradient = not (enabled and x.dtype.is_inexact)
    while True:
        with contextlib.suppress(_MoreCellsError):
            ends = iter(ir.loop(first, [*initial, *(cell.get() for cell in cells.values())], turn))
            break
    result: list[Any] = _packed(values, leaves, ends)
    for cell in cells.values():
        cell.put(next(ends))
    return result


def _name_repeater() -> Callable[[], names.Namer]:
    """Return a maker of namers that all give the same new names, and so the same parameters."""
    outer, starts = names.namer, dict[str, Iterator[int]]()

    class Counters(collections.UserDict[str, Iterator[int]]):
        def __missing__(self, key: str) -> Iterator[int]:
            starts[key], self[key] = itertools.tee(starts.get(key) or outer.counters[key])
            return self[key]

    def make() -> names.Namer:
        namer: Any = names.Namer(outer.prefix)
        namer.counters = Counters()
        return namer  # type: ignore[no-any-return]

    return make
