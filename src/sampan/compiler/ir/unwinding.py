"""The kernel of a loop's gradient: it runs the loop again, and then takes it back turn by turn.

Of each turn it keeps only what that turn changed, so a list that grows is kept once.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from sampan.compiler.ir.edits import Change, Edit
from sampan.runtime.op import Array

Kernel = Callable[..., list[Array]]
# Gives the array before a change from the one after it.
_Undo = Callable[[Array], Array]

# A smaller array is kept whole, and so is one that has changed in more than this share.
_MIN_COMPARED_BYTES, _MAX_CHANGED = 4096, 1 / 8


def unwind(
    test: Array,
    *inputs: Array,
    body: Kernel,
    turn: Sequence[Edit],
    step: Kernel,
    back: Sequence[Edit],
    count: int,
    tracked: Sequence[bool],
    **_: object,
) -> list[Array]:
    """Return the gradients of a loop's tracked inputs."""
    fixed, seeds = inputs[count : len(tracked)], inputs[len(tracked) :]
    state, history = _Slots(inputs[:count], turn), []
    while test:
        test, *outputs = state.apart(body(*state.arrays, *fixed))
        history.append(
            [(slot, state.undoably(slot, change)) for slot, change in state.read(outputs)]
        )
    totals = [np.zeros(x.shape, x.dtype) for x, on in zip(fixed, tracked[count:]) if on]
    grads = _Slots([*seeds, *totals], back)
    while history:
        for slot, undo in reversed(history.pop()):
            state.arrays[slot] = undo(state.arrays[slot])
        outputs = step(*state.arrays, *fixed, *grads.arrays[: len(seeds)])
        for slot, change in grads.read(grads.apart(state.apart(outputs))):
            grads.make(slot, change)
    return [x.copy() for x in grads.arrays]


class _Slots:
    """Arrays that the same edits are made to again and again, in place where they can be."""

    def __init__(self, arrays: Sequence[Array], edits: Sequence[Edit]) -> None:
        self.arrays, self._edits = list(arrays), edits
        # The memory behind each array that is edited in place, which has room to append.
        slots = {edit.slot for edit in edits if edit.kind != "replace"}
        self._stores = {slot: np.array(arrays[slot], order="C") for slot in slots}
        for slot, store in self._stores.items():
            self.arrays[slot] = store

    def apart(self, outputs: list[Array]) -> list[Array]:
        """Return a block's outputs, with copies of those that an edit could reach."""
        for store in self._stores.values():
            outputs = [x.copy() if np.may_share_memory(x, store) else x for x in outputs]
        return outputs

    def read(self, outputs: list[Array]) -> list[tuple[int, Change]]:
        remaining = iter(outputs)
        return [(edit.slot, edit.filled(remaining)) for edit in self._edits]

    def make(self, slot: int, change: Change) -> None:
        array, (kind, value, key, shape) = self.arrays[slot], change
        if kind == "replace":
            self.arrays[slot] = value
        elif kind == "trim":
            self.arrays[slot] = array[key]
        elif kind == "append":
            self._append(slot, value)
        elif kind == "write":
            array[(*key, ...)] = value
        else:
            array = array.reshape(shape) if shape else array
            if any(isinstance(part, np.ndarray) for part in key):
                np.add.at(array, key, value)
            else:
                array[(*key, ...)] += value

    def _append(self, slot: int, rows: Array) -> None:
        array, store = self.arrays[slot], self._stores[slot]
        # This fails, as `concat` does, on rows that would broadcast.
        rows = np.concatenate([array[:0], rows])
        start, stop = len(array), len(array) + len(rows)
        if stop > len(store):
            store = self._stores[slot] = np.empty((2 * stop, *array.shape[1:]), array.dtype)
            store[:start] = array
        store[start:stop] = rows
        self.arrays[slot] = store[:stop]

    def undoably(self, slot: int, change: Change) -> _Undo:
        """Make a change of the loop's state, and return what takes it back."""
        old = self.arrays[slot]
        undo: _Undo
        if change.kind == "append":
            undo = functools.partial(_first_rows, len(old))
        elif change.kind == "write":
            undo = functools.partial(_put_back, (*change.key, ...), old[(*change.key, ...)].copy())
        else:
            undo = _difference(old, change.value)
        self.make(slot, change)
        return undo


def _first_rows(count: int, array: Array) -> Array:
    return array[:count]


def _put_back(key: tuple[object, ...], values: Array, array: Array) -> Array:
    array[key] = values  # type: ignore[index]
    return array


def _bits(array: Array) -> Array:
    """Return the elements as integers, which tell the zeros apart and equal themselves."""
    return np.ascontiguousarray(array).reshape(-1).view(f"u{min(array.itemsize, 8)}")


def _difference(old: Array, new: Array) -> _Undo:
    """Return how to get `old` from `new`, which a branch or an inner loop may have edited."""
    sizes = list(zip(old.shape, new.shape, strict=True))
    if old.nbytes >= _MIN_COMPARED_BYTES and all(before <= after for before, after in sizes):
        bits = _bits(old)
        start = tuple(slice(before) for before, _ in sizes)
        end = tuple(slice(after - before, after) for before, after in sizes)
        for box in (start,) if old.shape == new.shape else (start, end):
            changed = bits != _bits(new[box])
            if np.count_nonzero(changed) <= _MAX_CHANGED * len(bits):
                places = np.flatnonzero(changed)
                return functools.partial(_restore, box, places, bits[places])
    return lambda _: old


def _restore(box: tuple[slice, ...], places: Array, bits: Array, array: Array) -> Array:
    old = np.array(array[box], order="C")
    _bits(old)[places] = bits
    return old
