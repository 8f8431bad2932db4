"""Loops on tensors over arbitrary Python code.

The body is followed again and again, each time from more general values, until a turn leaves every
place as general as it found it. Those places are what the `while` node carries.
"""

from typing import Any

from sampan.compiler.capture.control import carrying, origins, paths, templates
from sampan.compiler.capture.control.paths import Path, Thunk
from sampan.compiler.capture.control.templates import Array, Boundary, Number, Template
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.builder import SCALAR_DTYPES, USE_BYTECODE, frozen
from sampan.compiler.ir.control import emit_while
from sampan.runtime import ops, symbolic
from sampan.runtime.anatomy import memory_key, storage_of
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor

MAX_WIDENINGS = 30
# The body is followed for each structure that a value may have, which soon takes minutes.
MAX_STRUCTURES = 8


def repeat(condition: Any, turn: Thunk, optional: bool = False) -> None:
    """Run `while condition: condition = turn()` as a `while` node; the bools may be symbolic.

    An `optional` loop is refused if its body raises, since the caller can unroll it instead.
    """
    capture, loop = active(), _Loop(turn)
    for _ in range(MAX_WIDENINGS):
        stale, twins = dict(capture.stale), dict(capture.twins)
        path = loop.follow()
        if path.error is not None and optional:
            raise capture.refuse("loop-state", "the body raises when its counter is symbolic")
        if path.error is not None:
            symbolic.require(symbolic.negate(condition), paths.failure(path.error))
            return
        if path.effects:
            reason = "a loop on a tensor prints or logs, which cannot wait until the graph has run"
            raise capture.refuse("loop-effect", reason, USE_BYTECODE)
        if not loop.widen(path) and loop.emit(condition, path):
            return
        if any(templates.breadth(form) > MAX_STRUCTURES for form in loop.forms.values()):
            if tuple in loop.boundary.growing:
                break
            loop.boundary.growing, loop.forms, loop.starts = (list, tuple), {}, {}
        ends = {id(storage) for storages in loop.ends for storage in storages}
        stale |= {key: entry for key, entry in capture.stale.items() if key in ends}
        capture.stale, capture.twins = stale, twins
    what = " and ".join(sorted({f"`{label}`" for label in loop.widened if label})) or "a value"
    reason = f"{what} takes another structure on every turn of this tensor loop"
    hint = "A list or tuple can grow here if its items have one structure, dtype and rank."
    raise capture.refuse("loop-state", reason, f"{hint} {USE_BYTECODE}")


class _Loop:
    def __init__(self, turn: Thunk) -> None:
        self.capture, self.turn = active(), turn
        self.earlier, self.journal = paths.survey([turn])
        self.boundary = Boundary(self.earlier)
        # For each place that a turn changes: its template, and its state before the loop.
        self.forms: dict[Any, Template] = {}
        self.starts: dict[Any, Any] = {}
        # The labels of the places whose templates the last turn changed.
        self.widened: list[str] = []
        # The first leaves, and the storages that the leaves of a turn may be.
        self.initial: list[Tensor] = []
        self.sources: list[list[Any]] = []
        self.ends: list[list[Any]] = []

    def follow(self) -> Path:
        """Follow one turn from values as general as the templates."""
        capture, boundary = self.capture, self.boundary
        boundary.opened, boundary.built = [], []
        with enable_grad():
            leaves = paths.flatten_all(self.forms.values(), self.starts.values(), boundary)
            self.sources = [paths.storages_of(leaves), *self.ends]
            self.initial = list(map(paths.as_tensor, leaves))

        def body() -> Any:
            self._enter([_carried(leaf) for leaf in self._leaf_types()])
            origins.next_turn()
            return self.turn()

        path = Path(capture)
        path.run(body, True, True, self.earlier, self.journal)
        return path

    def widen(self, path: Path) -> bool:
        """Make the templates admit the end of a turn, and return whether any had to change."""
        before = dict(self.forms)
        for key in dict.fromkeys([*self.forms, *path.changed(self.journal)]):
            place, first = self.journal[key]
            known = self.starts.get(key, first)
            start, _ = paths.aligned(place, [known, path.states[key]])
            if key not in self.forms or (start is not known and len(start) > len(known)):
                self.starts[key], self.forms[key] = (
                    start,
                    templates.widen(None, start, self.boundary),
                )
        with path.resumed(self.journal):
            for (key, form), state in zip(self.forms.items(), self._states(path)):
                self.forms[key] = templates.widen(form, state, self.boundary)
        self.widened = [
            self.journal[key][0].label
            for key, form in self.forms.items()
            if key not in before or form is not before[key]
        ]
        self.ends = [] if self.widened else self.ends
        return bool(self.widened)

    def emit(self, condition: Any, path: Path) -> bool:
        """Add the node, unless the body must be followed once more."""
        capture = self.capture
        with path.resumed(self.journal):
            leaves = paths.flatten_all(self.forms.values(), self._states(path), self.boundary)
            outputs = list(map(paths.as_tensor, (path.result, *leaves)))
            known, self.ends = bool(self.ends), [paths.storages_of(leaves)]
        # A turn may leave a variable on memory that another has, which the next turn must know.
        if not known and self._shares_memory():
            return False
        used = {id(storage_of(tensor).data) for tensor, _ in path.scope.captured.values()}
        for storage, error in capture.stale.values():
            if id(storage.data) in used:
                raise capture.refuse(error.kind, error.reason, error.hint)
        with enable_grad():
            results = emit_while(condition, self.initial, path.scope, outputs)
        self.boundary.built, self.sources = [], [self.sources[0], *self.ends]
        kinds = self._leaf_types()
        self._enter([x if type(kind) is Array else ops.item(x) for x, kind in zip(results, kinds)])
        return True

    def _states(self, path: Path) -> list[Any]:
        return [
            paths.aligned(self.journal[key][0], [path.states[key], start], start)[0]
            for key, start in self.starts.items()
        ]

    def _leaf_types(self) -> list[Number | Array]:
        return [leaf for form in self.forms.values() for leaf in carrying.leaf_types(form)]

    def _enter(self, leaves: list[Any]) -> None:
        """Put the values that `leaves` carry in their places."""
        remaining = iter(leaves)
        for key, form in self.forms.items():
            place = self.journal[key][0]
            state = carrying.build(form, remaining, self.boundary, place.label)
            paths.settle(self.capture, place, state)
        paths.relate(self.capture, self.boundary, leaves, self.sources)

    def _shares_memory(self) -> bool:
        own = [id(storage) for storage in self.ends[0] if storage is not None]
        older = {memory_key(x) for x in self.earlier.values() if isinstance(x, Tensor)}
        older |= self.capture.real.keys() | self.capture.entangled.keys()
        return len(set(own)) < len(own) or not older.isdisjoint(own)


def _carried(leaf: Number | Array) -> Any:
    """Add an input of the body for a leaf."""
    capture = active()
    if isinstance(leaf, Number):
        return ops.item(capture.add_input(TensorType((), SCALAR_DTYPES[leaf.kind])))
    shape = tuple(symbolic.open_size() if size is None else size for size in leaf.type.shape)
    # The input itself is a leaf, and could not be written in place as the real tensor can.
    return frozen(capture.add_input(TensorType(shape, leaf.type.dtype), leaf.tracked))
