"""For a stretch of eager code, the tape keeps how tensors were made and not their elements.

The backward pass applies those ops again. No Python runs twice, so statistics are updated once,
and a draw is the same because the generator's state is one of its inputs.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array, show_shape
from sampan.runtime.storage import Storage
from sampan.runtime.tensor import Tensor, view_chain, wrap

# An input of up to this many elements is copied, so that it may be overwritten later.
_COPIED = 4096


class _Given:
    """Elements from outside, as of one version."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.version = storage, storage.version
        if storage.data.size <= _COPIED:
            self.copy()

    def copy(self) -> None:
        self.storage, self.version = wrap(self.storage.data.copy("K"))._storage, 0

    def array(self) -> Array:
        if self.storage.version != self.version:
            raise RuntimeError(
                f"recompute needs a tensor of shape {show_shape(self.storage.held.shape)}, which "
                "was overwritten in place after the function used it; change a clone() of it"
            )
        return self.storage.data  # type: ignore[no-any-return]


class _Source(NamedTuple):
    """Given elements or the number of a result, and the views that lead from there."""

    base: _Given | int
    views: list[tuple[Callable[..., Any], dict[str, Any]]]

    def tensor(self, results: dict[int, Array]) -> Tensor:
        array = results[self.base] if isinstance(self.base, int) else self.base.array()
        for kernel, attrs in self.views:
            array = np.asarray(kernel(array, **attrs))
        return wrap(array)


class _Call(NamedTuple):
    function: Callable[..., Any]
    inputs: list[_Source]
    attrs: dict[str, Any]
    results: list[int]


class _Remade:
    """Takes the place of a tensor on the tape."""

    def __init__(self, journal: Journal, source: _Source) -> None:
        self.journal: Journal | None = journal
        self.source, self.made = source, list[Tensor]()

    def tensor(self) -> Tensor:
        if (journal := self.journal) is not None:
            journal.replay()
        return self.made[0]


class Journal:
    """The calls that are made while it is the context's."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._numbers, self._lock = itertools.count(), Lock()
        # What each storage is, up to its next write.
        self._bases = weakref.WeakKeyDictionary[Storage, tuple[int, _Given | int]]()
        self._wanted = weakref.WeakSet[_Remade]()

    def _base(self, storage: Storage) -> _Given | int | None:
        version, base = self._bases.get(storage, (None, None))
        return base if version == storage.version else None

    def _source(self, tensor: Tensor) -> _Source:
        storage = tensor._storage
        if (base := self._base(storage)) is None:
            base = _Given(storage)
            self._bases[storage] = storage.version, base
        views = [child._view for child in reversed(view_chain(tensor))]
        return _Source(base, [(view.op.kernel, view.attrs) for view in views if view])

    def note(
        self, function: Callable[..., Any], inputs: Sequence[Tensor], attrs: Any, outputs: Any
    ) -> None:
        """Learn that `function(*inputs, **attrs)` gave a new tensor, or a list of them."""
        sources, numbers = list(map(self._source, inputs)), []
        for output in outputs if type(outputs) is list else [outputs]:
            numbers.append(next(self._numbers))
            self._bases[output._storage] = output._storage.version, numbers[-1]
        self._calls.append(_Call(function, sources, attrs, numbers))

    def before_write(self, storage: Storage) -> None:
        """Learn that some elements are about to change."""
        if isinstance(base := self._base(storage), _Given) and base.storage is storage:
            base.copy()

    def stand_in(self, tensor: Tensor) -> _Remade | None:
        """Return what can make a tensor again, if it was made here."""
        if not isinstance(self._base(tensor._storage), int):
            return None
        self._wanted.add(remade := _Remade(self, self._source(tensor)))
        return remade

    @keeps_modes
    def replay(self) -> None:
        """Give each stand-in that is still on the tape its tensor."""
        with self._lock:
            wanted = [remade for remade in self._wanted if remade.journal]
            needed, steps = {remade.source.base for remade in wanted}, []
            for call in reversed(self._calls):
                if not needed.isdisjoint(call.results):
                    bases = {source.base for source in call.inputs}
                    steps.append((call, {*bases, *call.results} - needed))
                    needed |= bases
            results: dict[Any, Array] = {}
            outer = context.journal, context.grad_enabled
            context.journal, context.grad_enabled = None, False
            for call, finished in reversed(steps):
                made = call.function(*(x.tensor(results) for x in call.inputs), **call.attrs)
                made = made if type(made) is list else [made]
                results.update(zip(call.results, (x._storage.data for x in made), strict=True))
                for number in finished:
                    results.pop(number, None)
            context.journal, context.grad_enabled = outer
            for remade in wanted:
                remade.made, remade.journal = [remade.source.tensor(results)], None


@keeps_modes
def call_forgetting(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function eagerly. What its gradient reads is computed again when that is taken."""
    outer, context.journal = context.journal, context.journal or Journal()
    result = function(*args, **kwargs)
    context.journal = outer
    return result
