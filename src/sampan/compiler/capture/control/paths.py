"""Follows one path through a tensor branch or loop, and takes back all that it changed."""

from __future__ import annotations

import collections
import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.control import carrying
from sampan.compiler.capture.control.templates import Boundary, Template
from sampan.compiler.capture.control.uncertain import Conflict, Either, Uncertain, entangle
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.outside.places import (
    CELL,
    Contents,
    Derivation,
    Elements,
    Journal,
    Place,
    Slot,
)
from sampan.compiler.capture.recorder import Capture, Region, active
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir.builder import USE_BYTECODE, frozen, scalar_tensor
from sampan.compiler.ir.scope import Scope
from sampan.runtime.anatomy import storage_of
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, current

MAX_NESTING = 40
Thunk = Callable[[], Any]


def settled(condition: Any) -> Any:
    """Return a bool, or the symbolic condition itself if the graph has to test it."""
    capture = active()
    if not isinstance(condition, Sym):
        return bool(condition)
    known = condition.serial in capture.facts or not capture.graph_control
    return (
        bool(condition)
        if known or not (capture.open_control or condition.hint is None)
        else condition
    )


def survey(roots: Iterable[Any]) -> tuple[dict[int, Any], Journal]:
    """Find the objects that the captured code has made and can reach, and note their state."""
    outside = active().outside
    earlier: dict[int, Any] = {}
    journal = Journal()
    stack: list[tuple[Any, str]] = [(root, "") for root in roots]
    stack += [(place.get(), place.label) for place, _ in outside.journal.values()]
    stack += [(twin, source.label) for twin, source, _ in outside.cells.values()]
    while stack:
        value, label = stack.pop()
        if id(value) in earlier or isinstance(value, (Sym, Capture)) or objects.is_constant(value):
            continue
        earlier[id(value)] = value
        if outside.source_of(value) or isinstance(value, Tensor):
            continue
        if type(value) is types.CellType:
            journal.note(Slot(value, CELL, label))
            stack.append((objects.slot_value(CELL, value), label))
        elif type(value) is types.FunctionType:
            stack += zip(value.__closure__ or (), value.__code__.co_freevars)
            stack += [(value.__defaults__, label), (value.__kwdefaults__, label)]
        elif isinstance(value, np.ndarray):
            journal.note(Elements(value, label=label))
        elif isinstance(value, (list, dict, set, collections.deque)):
            journal.note(Contents(value, label=label))
            stack += [
                (x, label) for x in (dict.values(value) if isinstance(value, dict) else value)
            ]
        else:
            # This also reaches what a partial, a bound method or an iterator holds.
            stack += [(part, label) for part in _referents(value)]
        if not isinstance(value, (Uncertain, types.FunctionType)):
            stack.append((objects.instance_dict(value), label))
            for slot in objects.slots_of(type(value)):
                journal.note(Slot(value, slot, label))
    return earlier, journal


def _referents(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if type(value) is types.BuiltinMethodType:
        return [value.__self__]
    apart = objects.take_apart(value)
    return apart[1] if apart else []


class Path:
    """One way through a branch or loop: its block, its result, and the state that it leaves."""

    def __init__(self, capture: Capture) -> None:
        self.capture, self.scope = capture, Scope(capture.scope)
        self.error: Exception | None = None
        self.result: Any = None
        self.effects: tuple[Any, ...] = ()
        self.states: dict[Any, Any] = {}

    def run(
        self,
        function: Thunk,
        condition: Any,
        holds: bool,
        earlier: dict[int, Any],
        journal: Journal,
    ) -> None:
        """Follow `function`, then put every place back."""
        capture, enabled = self.capture, context.grad_enabled
        if len(capture.regions) == MAX_NESTING:
            reason = (
                f"tensor branches nest over {MAX_NESTING} deep, as a recursion on a tensor does"
            )
            raise capture.refuse("nesting", reason, USE_BYTECODE)
        facts, start = dict(capture.facts), len(capture.effects)
        capture.regions.append(Region(self.scope, journal, earlier))
        try:
            with capture.inside(self.scope):
                capture.assume(condition, holds)
                self.result = function()
                self.states = {key: place.get() for key, (place, _) in journal.items()}
            if context.grad_enabled is not enabled:
                raise capture.refuse("branch-state", "the grad mode changes in a tensor branch")
        except (CaptureError, RecursionError):
            raise
        except Exception as error:
            self.error = error
        finally:
            capture.regions.pop()
            self.effects, capture.facts = tuple(capture.effects[start:]), facts
            del capture.effects[start:]
            journal.undo()
            context.grad_enabled = enabled
        if capture.refusal is not None:
            raise capture.refusal

    @contextlib.contextmanager
    def resumed(self, journal: Journal) -> Iterator[None]:
        """Go back to the end of the path for a while."""
        capture = self.capture
        capture.regions.append(Region(self.scope, journal, {}))
        try:
            with capture.inside(self.scope), enable_grad():
                for key, state in self.states.items():
                    journal[key][0].set(state)
                yield
        finally:
            capture.regions.pop()
            journal.undo()

    def changed(self, journal: Journal) -> Iterator[Any]:
        """Yield the keys of the places that the path left different."""
        for key, state in self.states.items():
            place, before = journal[key]
            if type(place) is not Derivation and not place.same(state, before):
                yield key


def failure(error: Exception) -> Exception:
    """Return what a run of the graph raises in place of `error`, whose text may be symbolic."""
    text = " ".join(arg for arg in error.args if type(arg) is str)
    builtin: Any = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    return (
        RuntimeError(text) if issubclass(builtin, (UnicodeError, ExceptionGroup)) else builtin(text)
    )


def _is_unfit(container: Any, state: Any) -> bool:
    return type(state) is Conflict or (type(state) is Either and type(container) not in (list, set))


def settle(capture: Capture, place: Place, state: Any) -> None:
    """Put a merged state in its place."""
    if type(place) is Elements or (type(place) is Contents and _is_unfit(place.owner, state)):
        what = f"`{place.label}`" if place.label else f"a {type(place.owner).__name__}"
        reason = f"{what} is changed in a tensor branch or loop in a way that no graph can follow"
        raise capture.refuse("branch-state", reason, USE_BYTECODE)
    if isinstance(place.owner, Tensor):
        capture.touch_tensor(place)
    else:
        capture.touch(place)
    place.set(state)


def storages_of(leaves: Sequence[Any]) -> list[Any]:
    return [storage_of(current(leaf)) if isinstance(leaf, Tensor) else None for leaf in leaves]


def relate(
    capture: Capture, boundary: Boundary, results: Sequence[Any], sources: list[list[Any]]
) -> None:
    """Note which results may be the very tensors or containers that went into them."""
    for storages in sources:
        for result, source in zip(storages_of(results), storages):
            if source is not None:
                entangle([result], [source])
            if id(source) in capture.stale:
                capture.stale[id(result)] = result, capture.stale[id(source)][1]
    made = {id(template): value for template, value in boundary.built}
    for template, original in boundary.opened:
        if (value := made.get(id(template))) is not None and value is not original:
            others = [
                made[id(t)]
                for t, same in boundary.opened
                if same is original and t is not template and id(t) in made
            ]
            for other in [original, *others] if boundary.older(original) else others:
                _twin(capture, value, other)
                _twin(capture, other, value)


def _twin(capture: Capture, one: Any, other: Any) -> None:
    holder = other if isinstance(other, objects.CONTAINERS) else objects.instance_dict(other)
    if isinstance(holder, (list, dict, set)):
        place = Contents(holder)
        capture.twins.setdefault(id(one), []).append((place, place.get()))
        capture.kept.append(one)


def check_twins(value: Any) -> None:
    """Refuse a container that may be the same object as one that has changed since."""
    capture = active()
    for place, state in capture.twins.get(id(value), ()):
        if not place.same(place.get(), state):
            reason = "this object may be one that was changed since, depending on a tensor branch"
            raise capture.refuse("uncertain-alias", reason, "Change a copy of it.")


def aligned(place: Place, states: Sequence[Any], order: Any = ()) -> list[Any]:
    """Give the states of a dict the same keys, with ABSENT where one lacks a key.

    The keys of `order` come first, and then those of the largest state.
    """
    if type(place) is not Contents or not isinstance(place.owner, dict):
        return list(states)
    keys = list(
        dict.fromkeys(key for state in (order, *sorted(states, key=len)[::-1]) for key in state)
    )
    return [{key: state.get(key, ABSENT) for key in keys} for state in states]


def as_tensor(leaf: Any) -> Tensor:
    """Return a leaf of a template as a tensor that later writes do not reach."""
    return frozen(leaf) if isinstance(leaf, Tensor) else scalar_tensor(leaf)


def flatten_all(forms: Iterable[Template], values: Iterable[Any], boundary: Boundary) -> list[Any]:
    """Return the leaves of several values, end to end."""
    return [leaf for pair in zip(forms, values) for leaf in carrying.flatten(*pair, boundary)]
