"""Places: the mutable spots that captured code can change, so that changes can be taken back.

A capture really changes lists, attributes and variables. It undoes the changes to outside objects
at its end, and those of one side of a tensor branch before it follows the other.
"""

import collections
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.objects import ABSENT, native_base, slot_value
from sampan.compiler.ir.builder import frozen
from sampan.runtime.anatomy import made_by, mark_written, set_history, storage_of, view_of
from sampan.runtime.tape import LEAF, Step
from sampan.runtime.tensor import Tensor

CELL = types.CellType.__dict__["cell_contents"]


class Place:
    """A spot in `owner`, with a state that can be read and set."""

    def __init__(self, owner: Any, part: Any = None, label: str = "") -> None:
        self.owner, self.part, self.label = owner, part, label

    @property
    def key(self) -> Any:
        return type(self), id(self.owner), self.part

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, state: Any) -> None:
        raise NotImplementedError

    def same(self, a: Any, b: Any) -> bool:
        """Whether two states are one."""
        return a is b


class Entry(Place):
    """One key of a dict, which includes an attribute or a global."""

    def get(self) -> Any:
        return dict.get(self.owner, self.part, ABSENT)

    def set(self, state: Any) -> None:
        set_entry(self.owner, self.part, state)


def set_entry(mapping: Any, key: Any, value: Any) -> None:
    """Set a key, or remove it for ABSENT, without running the code of a subclass."""
    base = native_base(type(mapping))
    if value is not ABSENT:
        base.__setitem__(mapping, key, value)
    elif dict.__contains__(mapping, key):
        base.__delitem__(mapping, key)


class Slot(Place):
    """What a descriptor holds: one of `__slots__`, or with CELL a variable."""

    def get(self) -> Any:
        return slot_value(self.part, self.owner)

    def set(self, state: Any) -> None:
        set_slot(self.owner, self.part, state)


def set_slot(owner: Any, slot: Any, value: Any) -> None:
    """Set a slot, or empty it for ABSENT."""
    if value is not ABSENT:
        slot.__set__(owner, value)
    elif slot_value(slot, owner) is not ABSENT:
        slot.__delete__(owner)


class Pending:
    """The only item of a list or set whose real items are a choice that the graph makes."""

    def __init__(self, choice: Any) -> None:
        self.choice = choice


def pending(container: Any) -> Any:
    """Return the choice that a container's items depend on, or None."""
    only = next(iter(container)) if type(container) in (list, set) and len(container) == 1 else None
    return only.choice if type(only) is Pending else None


class Contents(Place):
    """All the items of a list, dict, set or deque."""

    def get(self) -> Any:
        if (choice := pending(self.owner)) is not None:
            return choice
        base = native_base(type(self.owner))
        if isinstance(self.owner, dict):
            return dict(base.items(self.owner))
        items = base.__iter__(self.owner)
        return list(items) if base is list else tuple(items)

    def set(self, state: Any) -> None:
        if not self.same(self.get(), state):
            plain = isinstance(state, (list, tuple, dict))
            set_contents(self.owner, state if plain else [Pending(state)])

    def same(self, a: Any, b: Any) -> bool:
        if not isinstance(a, (list, tuple, dict)) or type(a) is not type(b):
            return a is b
        if isinstance(a, dict) and isinstance(b, dict):
            a, b = [*a, *a.values()], [*b, *b.values()]
        return len(a) == len(b) and all(x is y for x, y in zip(a, b))


def set_contents(container: Any, items: Any) -> None:
    """Replace the items of a container."""
    base = native_base(type(container))
    base.clear(container)
    if isinstance(container, dict):
        for key, value in items.items():
            set_entry(container, key, value)
    else:
        (base.extend if base in (list, collections.deque) else base.update)(container, items)


class Elements(Place):
    """The elements of a NumPy array."""

    def get(self) -> Any:
        return self.owner.copy()

    def set(self, state: Any) -> None:
        if not self.same(self.owner, state):
            self.owner[...] = state

    def same(self, a: Any, b: Any) -> bool:
        return same_array(a, b)


def same_array(a: Any, b: Any) -> bool:
    """Whether two arrays are equal bit for bit."""
    return a.shape == b.shape and a.dtype == b.dtype and np.ndarray.tobytes(a) == b.tobytes()


class Payload(Place):
    """The elements and the history of a tensor under capture that is no view."""

    def get(self) -> Tensor:
        return frozen(self.owner)

    def set(self, state: Tensor) -> None:
        tensor, edge = self.owner, made_by(state)
        if storage_of(tensor).data is not storage_of(state).data:
            storage_of(tensor).data = storage_of(state).data
            mark_written(tensor)
        # A leaf stays one: it can only have been written under no_grad.
        if tensor._stop_gradient or made_by(tensor) is not None:
            own = edge is None or (edge[1] == LEAF and edge[0] is tensor)
            set_history(tensor, None if own else edge, state._stop_gradient)

    def same(self, a: Tensor, b: Tensor) -> bool:
        ends = [edge and (id(edge[0]), edge[1]) for edge in (made_by(a), made_by(b))]
        return storage_of(a).data is storage_of(b).data and ends[0] == ends[1]


class Gradient(Place):
    """`.grad` of a tensor under capture."""

    def get(self) -> Any:
        return self.owner._grad

    def set(self, state: Any) -> None:
        self.owner._grad = state


class Derivation(Place):
    """What a view has cached. It is only ever set back, after which the view derives it anew."""

    def get(self) -> Any:
        view: Any = view_of(self.owner)
        return view.source, made_by(self.owner), self.owner._stop_gradient

    def set(self, state: Any) -> None:
        view: Any = view_of(self.owner)
        view.source, view.version = state[0], -1
        set_history(self.owner, *state[1:])


class Spending(Place):
    """Whether a backward pass has freed a step of the tape, on any of the paths that lead here."""

    def __init__(self, step: Step, on_some_paths: dict[Step, Any]) -> None:
        super().__init__(step)
        self._saved, self._on_some_paths = (step.inputs, step.outputs), on_some_paths

    def get(self) -> Any:
        return self._on_some_paths.get(self.owner, self.owner.spent)

    def set(self, state: Any) -> None:
        self.owner.inputs, self.owner.outputs = self._saved
        self.owner.spent = state is not False
        self._on_some_paths.pop(self.owner, None)
        if type(state) is not bool:
            self._on_some_paths[self.owner] = state
        if self.owner.spent and self.owner.op.saves:
            self.owner.release()


class Journal(dict[Hashable, tuple[Place, Any]]):
    """Places that may have changed since some moment, each with its state at that moment."""

    def note(self, place: Place) -> None:
        """Remember the present state of a place, unless an earlier one is known."""
        if place.key not in self:
            self[place.key] = place, place.get()

    def undo(self) -> None:
        """Set every place back."""
        for place, state in reversed(self.values()):
            place.set(state)

    def changed(self) -> list[Place]:
        """Return the places whose state differs from the remembered one."""
        return [place for place, state in self.values() if not place.same(place.get(), state)]
