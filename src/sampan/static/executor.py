"""Runs static programs."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.inputs import eagerly
from sampan.compiler.graph import Graph
from sampan.compiler.ir import Value
from sampan.formats.description import Declared
from sampan.runtime import mutation, ops
from sampan.runtime.context import context, on_gpu
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import show_shape
from sampan.runtime.place import gpu_named, place_of_gpu
from sampan.runtime.tensor import Tensor, is_real
from sampan.static.program import Program, default_main_program
from sampan.static.recorder import constant_of

# How many sets of fetched variables one program keeps compiled.
MAX_RUNNERS = 16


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

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Any = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Feed the inputs by name, make the program's updates, and return the fetched variables."""
        program = program._program if isinstance(program, CompiledProgram) else program
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run takes a Program, but got a {type(program).__name__}")
        if not isinstance(scope, Scope | None):
            raise TypeError(f"Executor.run takes a Scope, but got a {type(scope).__name__}")
        (fed,) = feed if isinstance(feed, Sequence) else [feed or {}]
        fetched = list(map(program._value, _flat(fetch_list)))
        for initialization in program._initializations:
            initialization.run()
        with eagerly(), no_grad(), on_gpu(gpu_named(self.place)):
            results = _run(program, fed, fetched, {} if use_prune else program._updates())
            return [result.numpy() for result in results] if return_numpy else results


def _flat(items: Any) -> list[Any]:
    if isinstance(items, (list, tuple)):
        return [leaf for item in items for leaf in _flat(item)]
    return [] if items is None else [items]


def _run(
    program: Program, feed: Mapping[str, Any], fetched: list[Value], updates: dict[Value, Value]
) -> list[Tensor]:
    key, tensors, recorder = (*fetched, *updates.values()), program._tensors(), program._recorder
    if not key:
        return []
    if key not in program._runners:
        extract = program._extract(key)
        steady = [i for i, value in enumerate(extract.sources) if value in tensors]
        graph = Graph(extract.program, () if updates else steady)
        if len(program._runners) == MAX_RUNNERS:
            del program._runners[next(iter(program._runners))]
        program._runners[key] = graph, extract.sources
    graph, sources = program._runners[key]

    def provide(value: Value) -> Tensor:
        if value in recorder.numbers:
            return ops.scalar(float(recorder.numbers[value]()), value.dtype)
        return tensors[value] if value in tensors else _fed(recorder.data[value], value, feed)

    results = graph(list(map(provide, sources)))
    for old, new in zip(updates, results[len(fetched) :]):
        mutation.write(tensors[old], new, donate=True)
    return results[: len(fetched)]


def _fed(name: str, value: Value, feed: Mapping[str, Any]) -> Tensor:
    if name not in feed:
        raise ValueError(f"the program needs the input {name!r}, but the feed has {list(feed)}")
    given, wanted = feed[name], Declared.of(value.type)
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


class _Stored:
    """A stored tensor, in the form that a scope hands out."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def get_tensor(self) -> "_Stored":
        return self

    def set(self, array: Any, place: Any = None) -> None:
        with eagerly():
            self._tensor.set_value(array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        with eagerly():
            return np.array(self._tensor.numpy(), dtype)


class Scope:
    """Finds the stored tensors of the main program by name."""

    def find_var(self, name: str) -> _Stored | None:
        """Return a stored tensor, or None."""
        found = default_main_program().state_dict().get(name)
        return None if found is None else _Stored(found)

    var = find_var


_SCOPE = Scope()


def global_scope() -> Scope:
    """Return the one scope."""
    return _SCOPE


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Accept any scope: each program holds its own tensors, so programs never collide."""
    yield
