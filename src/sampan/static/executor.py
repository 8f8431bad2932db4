"""Runs static programs."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.graph import Graph
from sampan.compiler.ir import Value
from sampan.formats.description import Declared
from sampan.runtime import mutation, ops
from sampan.runtime.context import context, on_gpu
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.locks import turn_at_state
from sampan.runtime.op import show_shape
from sampan.runtime.place import gpu_named, place_of_gpu
from sampan.runtime.tensor import Tensor, is_real
from sampan.static.declarations import declaration_of
from sampan.static.extraction import MissingInputsError
from sampan.static.host import TURN
from sampan.static.program import Program, default_main_program
from sampan.static.recorder import Update, constant_of
from sampan.static.scope import Scope, Slot, chosen
from sampan.tensor.array import TensorArray

# How many sets of fetched variables one program keeps compiled.
MAX_PLANS = 16


class BuildStrategy:
    """Takes the settings of Paddle's passes, which change no result and have no effect here."""


class CompiledProgram:
    """Stands for its program: an Executor compiles every program."""

    def __init__(self, program_or_graph: Program, build_strategy: Any = None) -> None:
        self._program = program_or_graph


class Executor:
    """Compiles a program for each set of results that is fetched, and runs it."""

    def __init__(self, place: Any = None) -> None:
        self.place = place_of_gpu(context.gpu if place is None else gpu_named(place))

    def close(self) -> None:
        """Do nothing: compiled code belongs to its program."""

    @keeps_modes
    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Feed the inputs by name, make the program's updates, and return the fetched variables.

        With `use_prune`, updates that need other inputs are left out, and if `fetch_list` has
        results of `minimize`, so are those of the other calls.
        """
        program = program._program if isinstance(program, CompiledProgram) else program
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run takes a Program, but got a {type(program).__name__}")
        scope = chosen(scope)
        (fed,) = [feed] if isinstance(feed, Mapping) else feed or [{}]
        plan = _plan(program, list(_flat(fetch_list)), fed, use_prune)
        program._start(scope)
        with eagerly(), no_grad(), on_gpu(gpu_named(self.place)):
            return plan.run(fed, scope, return_numpy)


def _flat(items: Any) -> Iterator[Any]:
    if not isinstance(items, (list, tuple)):
        yield from () if items is None else [items]
    elif len(items) == 2 and _are_updates(items[0]) and _are_pairs(items[1]):
        # What `minimize` returns stands for its updates, and not for the pairs beside them.
        yield from items[0]
    else:
        for item in items:
            yield from _flat(item)


def _are_updates(items: Any) -> bool:
    return isinstance(items, list) and any(isinstance(item, Update) for item in items)


def _are_pairs(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, tuple) for item in items)


def _plan(program: Program, wanted: list[Any], feed: Mapping[str, Any], prune: bool) -> "_Plan":
    fetches = tuple(item if isinstance(item, str) else id(item) for item in wanted)
    with program._recorder.lock:
        plans = program._plans
        if (key := (fetches, frozenset(feed), prune, program._size())) not in plans:
            with program._shown():
                plan = _Plan(program, wanted, feed, prune)
            if len(plans) == MAX_PLANS:
                del plans[next(iter(plans))]
            # Making a plan can add nodes.
            plans[key := (*key[:-1], program._size())] = plan
        return plans[key]  # type: ignore[no-any-return]


class _Plan:
    """The graph for one set of fetches and feeds, and where its inputs and results go."""

    def __init__(
        self, program: Program, wanted: list[Any], feed: Mapping[str, Any], prune: bool
    ) -> None:
        # The key of a plan has the ids of these.
        self._wanted = wanted
        steps = {item.step for item in wanted if isinstance(item, Update)} if prune else set()
        fetched = [item for item in wanted if not isinstance(item, Update)]
        self._contents = [x.contents if isinstance(x, TensorArray) else None for x in fetched]
        leaves = list(_flat([x if own is None else own for x, own in zip(fetched, self._contents)]))
        lasting = program._lasting([x for x in leaves if isinstance(x, Tensor)])
        self._lasting = [x.name for x in lasting]
        self._names, self._tensors = program._feeds(), program._tensors()
        if unknown := [name for name in feed if name not in self._names.values()]:
            warnings.warn(f"the program has no inputs named {unknown}", stacklevel=5)
        given = [value for value, name in self._names.items() if name in feed]
        outputs = [program._value(x) for x in (*leaves, *lasting)]
        try:
            extract = program._extract(outputs, given, updates=True, steps=steps, prune=prune)
        except MissingInputsError as error:
            name = program._recorder.data[error.args[0][0]]
            message = f"the program needs the input {name!r}, but the feed has {list(feed)}"
            raise ValueError(message) from None
        self._sources, self._updated = extract.sources, extract.updated
        stored = [self._tensors.get(value, TURN) for value in self._sources]
        steady = [position for position, x in enumerate(stored) if x is not TURN]
        self._graph = None
        if extract.program.outputs:
            self._graph = Graph(extract.program, () if self._updated else steady)

    def run(self, feed: Mapping[str, Any], scope: Scope, as_arrays: bool) -> list[Any]:
        """Run the graph, store what lasts, and return what was fetched."""
        # Threads must neither draw from one state of the generator, nor lose an update.
        with turn_at_state() if self._updated else contextlib.nullcontext():
            inputs = [self._provide(value, feed, scope) for value in self._sources]
            results = [] if self._graph is None else self._graph(inputs)
            count = len(results) - len(self._updated)
            for value, new in zip(self._updated, results[count:]):
                mutation.write(_held(self._tensors[value], scope), new, donate=True)
        for name, result in zip(self._lasting, results[count - len(self._lasting) :]):
            scope._slot(name).set(result)
        remaining = (result.numpy() if as_arrays else result for result in results)
        return [_regrouped(contents, remaining) for contents in self._contents]

    def _provide(self, value: Value, feed: Mapping[str, Any], scope: Scope) -> Tensor:
        if value not in self._tensors:
            return _fed(self._names[value], value, feed)
        declaration = declaration_of(self._tensors[value])
        if declaration is not None and declaration.follows is not None:
            declaration.follow(scope)
        return _held(self._tensors[value], scope)


def _regrouped(contents: Any, results: Iterator[Any]) -> Any:
    """Return one result, or a list of them for a tensor array."""
    if isinstance(contents, tuple):
        return [next(results) for _ in contents]
    return next(results) if contents is None else list(next(results))


def _held(tensor: Tensor, scope: Scope) -> Tensor:
    declaration = declaration_of(tensor)
    return tensor if declaration is None else declaration.find(scope)


def _fed(name: str, value: Value, feed: Mapping[str, Any]) -> Tensor:
    given, wanted = feed[name], Declared.of(value.type)
    if isinstance(given, Slot):
        given = np.asarray(given)
    if isinstance(given, Tensor) and not is_real(given):
        given = constant_of(given)
    x = ops.as_tensor(given, None if isinstance(given, (np.ndarray, Tensor)) else wanted.dtype)
    sizes = zip(x.dims, wanted.shape)
    if (x.dtype, x.ndim) != (wanted.dtype, len(wanted.shape)) or any(
        b not in (a, -1) for a, b in sizes
    ):
        found = x.dtype.label + show_shape(x.dims)
        raise ValueError(f"the input {name!r} is {wanted}, but was fed {found}")
    return x
