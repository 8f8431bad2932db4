"""Branches and loops on tensors over arbitrary Python code.

Each path is followed for real from the same state. What the paths leave different, in variables,
containers, objects and tensors, becomes the results of an `if` or the values that a `while` carries.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture import objects, templates
from sampan.compiler.capture.objects import ABSENT
from sampan.compiler.capture.places import (
    CELL,
    Contents,
    Derivation,
    Elements,
    Entry,
    Journal,
    Place,
    Slot,
)
from sampan.compiler.capture.recorder import Capture, Region, active
from sampan.compiler.capture.templates import Array, Boundary, Template
from sampan.compiler.capture.uncertain import Conflict, Either, Uncertain, entangle
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir.builder import SCALAR_DTYPES, USE_BYTECODE, frozen, scalar_tensor
from sampan.compiler.ir.control import emit_if, emit_while
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, current

MAX_NESTING = 40
MAX_WIDENINGS = 30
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
                (x, label)
                for x in (dict.values(value) if isinstance(value, dict) else Contents(value).get())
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


class _Path:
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
            reason = f"tensor branches nest more than {MAX_NESTING} deep, as in a recursion that a tensor ends"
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


def _failure(error: Exception) -> Exception:
    """Return what a run of the graph raises in place of `error`, whose text may be symbolic."""
    text = " ".join(arg for arg in error.args if type(arg) is str)
    builtin = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    return (
        RuntimeError(text) if issubclass(builtin, (UnicodeError, ExceptionGroup)) else builtin(text)
    )


def _settle(capture: Capture, place: Place, state: Any) -> None:
    """Put a merged state in its place."""
    unfit = type(state) in (Either, Conflict) or type(place) is Elements
    if type(place) is Entry and type(state) is Either:
        unfit = any(option is ABSENT for option in state.options)
    elif type(place) not in (Contents, Elements):
        unfit = False
    if unfit:
        reason = (
            f"`{place.label or 'an object'}` is changed in a tensor branch or loop in a way that a "
            "graph cannot follow: keys, attributes and arrays must stay the same, and a list "
            "that grows must hold numbers, or tensors of one dtype and rank"
        )
        raise capture.refuse("branch-state", reason, USE_BYTECODE)
    if isinstance(place.owner, Tensor):
        capture.touch_tensor(place)
    else:
        capture.touch(place)
    place.set(state)


def _storages(leaves: Sequence[Any]) -> list[Any]:
    return [current(leaf)._storage if isinstance(leaf, Tensor) else None for leaf in leaves]


def _relate(
    capture: Capture, boundary: Boundary, results: Sequence[Any], sources: list[list[Any]]
) -> None:
    """Note which results may be the very tensors or containers that went into them."""
    for storages in sources:
        for result, source in zip(_storages(results), storages):
            if source is not None:
                entangle([result], [source])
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


def branch(condition: Any, then: Thunk, otherwise: Thunk, roots: Iterable[Any] = ()) -> Any:
    """Return `then() if condition else otherwise()`, for a bool that may be symbolic."""
    condition = settled(condition)
    if not isinstance(condition, Sym):
        return then() if condition else otherwise()
    capture = active()
    earlier, journal = survey([then, otherwise, *roots])
    boundary, paths = Boundary(earlier), [_Path(capture), _Path(capture)]
    for path, function, other, holds in zip(
        paths, (then, otherwise), (otherwise, then), (True, False)
    ):
        path.run(function, condition, holds, earlier, journal)
        if path.error is not None and condition.hint is holds and not capture.regions:
            # This very call takes the side that raises, perhaps because a size is symbolic.
            bool(condition)
            return function()
        if path.error is not None:
            # This side raises. A run that takes it fails, and eager code raises the real error.
            symbolic.require(
                symbolic.negate(condition) if holds else condition, _failure(path.error)
            )
            return other()
    keys = dict.fromkeys(key for path in paths for key in path.changed(journal))
    places = [journal[key][0] for key in keys]
    values = [
        [*(path.states.get(key, journal[key][1]) for key in keys), path.result, path.effects]
        for path in paths
    ]
    forms: list[Template] = [None] * len(values[0])
    for path, own in zip(paths, values):
        with path.resumed(journal):
            forms = [templates.widen(*pair, boundary) for pair in zip(forms, own)]
    leaves, sources = [], []
    for path, own in zip(paths, values):
        with path.resumed(journal):
            flat = [x for pair in zip(forms, own) for x in templates.flatten(*pair, boundary)]
            sources.append(_storages(flat))
            leaves.append([frozen(x) if isinstance(x, Tensor) else x for x in flat])
    results = _merge(condition, paths, leaves, boundary)
    remaining, labels = iter(results), [*(place.label for place in places), "the result", ""]
    *states, result, effects = (
        templates.build(form, remaining, boundary, label) for form, label in zip(forms, labels)
    )
    for place, state in zip(places, states):
        _settle(capture, place, state)
    _relate(capture, boundary, results, sources)
    if type(effects) is not tuple or effects:
        capture.effects.append(effects)
    return result


def _merge(
    condition: Any, paths: list[_Path], leaves: list[list[Any]], boundary: Boundary
) -> list[Any]:
    """Add the `if`, and return its results. Numbers that are known outside it need no result."""
    capture, pairs = active(), list(zip(*leaves))
    inner = [
        isinstance(a, Tensor) or not (boundary.older(a) and boundary.older(b)) for a, b in pairs
    ]
    outputs = []
    with enable_grad():
        for path, own in zip(paths, leaves):
            with capture.inside(path.scope):
                outputs.append([_as_tensor(leaf) for leaf, needed in zip(own, inner) if needed])
        needed = any(inner) or any(node.has_effect for path in paths for node in path.scope.nodes)
        test = ops.scalar(condition, dtypes.bool_)
        results = iter(emit_if(test, [path.scope for path in paths], outputs) if needed else ())
    return [
        _like(a, next(results)) if own else symbolic.select(condition, a, b)
        for (a, b), own in zip(pairs, inner)
    ]


def _as_tensor(leaf: Any) -> Tensor:
    return leaf if isinstance(leaf, Tensor) else scalar_tensor(leaf)


def _like(leaf: Any, tensor: Tensor) -> Any:
    return tensor if isinstance(leaf, Tensor) else ops.item(tensor)


def fork(either: Either, function: Callable[[Any], Any], roots: Iterable[Any] = ()) -> Any:
    """Return `function(value)` for whichever value a choice turns out to be."""

    def chain(position: int) -> Any:
        option = either.options[position]
        if position == len(either.options) - 1:
            return function(option)
        sides = (lambda: function(option)), (lambda: chain(position + 1))
        return branch(either.choice == position, *sides, roots)

    return chain(0)


def repeat(condition: Any, turn: Thunk, optional: bool = False) -> None:
    """Run `while condition: condition = turn()` as a `while` node, for a bool that may be symbolic.

    An `optional` loop is refused if its body raises, since the caller can unroll it instead.
    """
    capture = active()
    earlier, journal = survey([turn])
    boundary = Boundary(earlier)
    forms: dict[Any, Template] = {}
    aliases: list[list[Any]] = []
    for _ in range(MAX_WIDENINGS):
        stale, twins, boundary.opened, boundary.built = (
            dict(capture.stale),
            dict(capture.twins),
            [],
            [],
        )
        with enable_grad():
            initial = [
                x
                for key, form in forms.items()
                for x in templates.flatten(form, journal[key][1], boundary)
            ]
            sources = [_storages(initial), *aliases]
            initial = [frozen(_as_tensor(leaf)) for leaf in initial]
        path = _Path(capture)

        def body(sources: list[list[Any]] = sources) -> Any:
            carried = [
                _carried(leaf) for form in forms.values() for leaf in templates.leaf_types(form)
            ]
            _rebuild(capture, journal, forms, carried, boundary)
            _relate(capture, boundary, carried, sources)
            return turn()

        path.run(body, True, True, earlier, journal)
        if path.error is not None and optional:
            raise capture.refuse("loop-state", "the body raises when its counter is symbolic")
        if path.error is not None:
            symbolic.require(symbolic.negate(condition), _failure(path.error))
            return
        if path.effects:
            reason = "a loop on a tensor prints or logs, which cannot wait until the graph has run"
            raise capture.refuse("loop-effect", reason, USE_BYTECODE)
        before = dict(forms)
        for key in path.changed(journal):
            forms.setdefault(key, templates.widen(None, journal[key][1], boundary))
        with path.resumed(journal):
            forms.update(
                {
                    key: templates.widen(form, path.states[key], boundary)
                    for key, form in forms.items()
                }
            )
            stable = all(key in before and form is before[key] for key, form in forms.items())
            if stable:
                final = [
                    x
                    for key, form in forms.items()
                    for x in templates.flatten(form, path.states[key], boundary)
                ]
                ends = _storages(final)
                outputs = [frozen(_as_tensor(leaf)) for leaf in (path.result, *final)]
        # A turn may leave a variable on memory that another has, which the next turn must know.
        if stable and (aliases or not _shares(ends, earlier)):
            break
        aliases = [ends] if stable else []
        capture.stale, capture.twins = stale, twins
    else:
        reason = "the values of this tensor loop take another structure on every turn"
        raise capture.refuse("loop-state", reason, USE_BYTECODE)
    used = {id(tensor._storage.data) for tensor, _ in path.scope.captured.values()}
    for storage, error in capture.stale.values():
        if id(storage.data) in used:
            raise capture.refuse(error.kind, error.reason, error.hint)
    with enable_grad():
        tensors = emit_while(condition, initial, path.scope, outputs)
    kinds = [leaf for form in forms.values() for leaf in templates.leaf_types(form)]
    results = [x if type(kind) is Array else ops.item(x) for x, kind in zip(tensors, kinds)]
    boundary.built = []
    _rebuild(capture, journal, forms, results, boundary)
    _relate(capture, boundary, results, [*sources, ends])


def _shares(storages: list[Any], earlier: dict[int, Any]) -> bool:
    capture, own = active(), [id(storage) for storage in storages if storage is not None]
    older = {id(x._storage) for x in earlier.values() if isinstance(x, Tensor)} | set(capture.real)
    return len(set(own)) < len(own) or any(key in older or key in capture.entangled for key in own)


def _carried(leaf: Any) -> Any:
    capture = active()
    if type(leaf) is not Array:
        return ops.item(capture.add_input(TensorType((), SCALAR_DTYPES[leaf.kind])))
    shape = tuple(symbolic.open_size() if size is None else size for size in leaf.type.shape)
    with enable_grad():
        # The copy is no leaf, so that it can be written in place as the real tensor can.
        return ops.copy(capture.add_input(TensorType(shape, leaf.type.dtype), leaf.tracked))


def _rebuild(
    capture: Capture,
    journal: Journal,
    forms: dict[Any, Template],
    leaves: list[Any],
    boundary: Boundary,
) -> None:
    remaining = iter(leaves)
    for key, form in forms.items():
        place = journal[key][0]
        _settle(capture, place, templates.build(form, remaining, boundary, place.label))
