"""What rewritten code calls. An operator is plain Python until it meets a value of the graph."""

import functools
import gc
import types
from collections.abc import Callable, Iterator
from typing import Any

from sampan.compiler.capture.control.branches import branch, fork
from sampan.compiler.capture.control.loops import repeat
from sampan.compiler.capture.control.paths import settled, survey
from sampan.compiler.capture.control.uncertain import Either, Indexed, Text, Uncertain, is_open_list
from sampan.compiler.capture.outside.objects import ABSENT, DEAD, slot_value
from sampan.compiler.capture.outside.places import CELL
from sampan.compiler.capture.protocols import calls, operations, polyfills
from sampan.compiler.capture.protocols.attributes import (
    get_attribute,
    set_attribute,
)
from sampan.compiler.capture.protocols.operations import as_mapping as mapping
from sampan.compiler.capture.protocols.operations import binary, iterate, truth, unary
from sampan.compiler.capture.protocols.operations import narrowed as load
from sampan.compiler.capture.recorder import active
from sampan.compiler.capture.source.jumps import RETURNED
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime.symbolic import Sym, negate

__all__ = ["DEAD", "binary", "branch", "iterate", "load", "mapping", "negate", "truth", "unary"]

Thunk = Callable[[], Any]
# A loop whose condition involves a tensor becomes a `while` node after this many known turns.
MAX_KNOWN_TURNS = 8
# A loop that a tensor may end early is written out in full for at most this many more items.
MAX_UNROLLED = 1000


class _Subscriptable:
    """Lets every kind of load, store and `del` be written as a subscript."""

    def __init__(
        self, get: Callable[[Any, Any], Any], set: Callable[[Any, Any, Any], None], owner: Any
    ) -> None:
        self.get, self.set, self.owner = get, set, owner

    def __getitem__(self, key: Any) -> Any:
        return load(self.get(self.owner, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.set(self.owner, key, value)

    def __delitem__(self, key: Any) -> None:
        self.set(self.owner, key, ABSENT)


def attributes(owner: Any) -> _Subscriptable:
    return _Subscriptable(get_attribute, set_attribute, owner)


def items(owner: Any) -> _Subscriptable:
    return _Subscriptable(operations.get_item, operations.set_item, owner)


def globals_of(names: dict[str, Any]) -> _Subscriptable:
    return _Subscriptable(calls.global_value, operations.set_item, names)


KEY = _Subscriptable(lambda owner, key: key, NotImplemented, None)


def update(target: _Subscriptable, key: Any, name: str, operand: Thunk) -> None:
    """`target[key] += operand` and its like."""
    target[key] = binary(name, target[key], operand())


def bind(variable: Any, value: Any) -> Any:
    """`variable := value`."""
    variable.__closure__[0].cell_contents = value
    return value


def bind_global(names: _Subscriptable, name: str, value: Any) -> Any:
    names[name] = value
    return value


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return active().call(function, *args, **kwargs)


def caller(function: Any) -> Callable[..., Any]:
    return lambda *args: call(function, *args)


def whole(value: Any, deep: bool = False) -> Any:
    """Guard all of a value that Python itself is about to look into."""
    if isinstance(value, Uncertain):
        return value.plain()
    if is_open_list(value):
        value[0].refuse()
    active().outside.read(value, deep)
    return value


def key(value: Any) -> Any:
    return value.plain() if type(value) is Text else value


def field(value: Any, conversion: str, spec: Any) -> Any:
    converters: dict[str, Any] = {"r": repr, "s": str, "a": ascii}
    text = operations.late_text(converters[conversion], value) if conversion else value
    return operations.late_text(format, text, spec)


def join(*parts: Any) -> Any:
    return operations.late_text(operations.concatenate, *parts)


class manager:
    """Follows the methods of a context manager."""

    def __init__(self, inner: Any) -> None:
        self.enter, self.exit = (get_attribute(inner, name) for name in ("__enter__", "__exit__"))

    def __enter__(self) -> Any:
        return call(self.enter)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        # A generator that is dropped or closed leaves its blocks by GeneratorExit.
        if error is not None and (
            not isinstance(error, (Exception, GeneratorExit)) or active().refusal
        ):
            return False
        swallows = call(self.exit, kind, error, traceback)
        return error is not None and bool(truth(swallows))


def and_(value: Any, *later: Thunk) -> Any:
    return (
        branch(truth(value), lambda: and_(later[0](), *later[1:]), lambda: load(value))
        if later
        else value
    )


def or_(value: Any, *later: Thunk) -> Any:
    return (
        branch(truth(value), lambda: load(value), lambda: or_(later[0](), *later[1:]))
        if later
        else value
    )


def compare(name: str, left: Any, right: Any, *later: tuple[str, Thunk]) -> Any:
    result = operations.compare(name, left, right)
    return (
        and_(result, lambda: compare(later[0][0], right, later[0][1](), *later[1:]))
        if later
        else result
    )


def collect(iterable: Any, keep: Any, make: Any, count: int | None) -> Any:
    return call(polyfills.collect, iterable, keep, make, count)


def if_(condition: Any, then: Any, otherwise: Any, dying: str = "") -> None:
    """`if`. The variables in `dying` need no merging on a side that has returned."""

    def finishing(side: types.FunctionType) -> Thunk:
        def run() -> None:
            side()
            cells = dict(zip(side.__code__.co_freevars, side.__closure__ or ()))
            if RETURNED in cells and cells[RETURNED].cell_contents is True:
                for name in cells.keys() & dying.split():
                    cells[name].cell_contents = DEAD

        return run

    merges = dying and isinstance(condition, Sym)
    branch(condition, *(map(finishing, (then, otherwise)) if merges else (then, otherwise)))


def while_(test: Thunk, body: Thunk, stop: Thunk | None) -> None:
    """`while`. It runs as Python until its condition is one that only the graph knows."""

    def turn() -> Any:
        body()
        return branch(stop(), lambda: False, test) if stop else test()

    capture, known_turns = active(), 0
    before = capture.tensor_tests
    condition = settled(test())
    on_tensors = capture.tensor_tests > before
    while condition is True and not (on_tensors and known_turns == MAX_KNOWN_TURNS):
        condition, known_turns = settled(turn()), known_turns + 1
    if condition is not False:
        repeat(condition, turn)


def for_(iterable: Any, body: Callable[[Any], None], stop: Thunk | None) -> None:
    """`for`. It runs as Python unless its length, or whether it stops, is for the graph to say."""
    if type(iterable) is Either:
        fork(iterable, lambda option: for_(option, body, stop))
        return
    positions = operations.indexed(iterable)
    if positions and isinstance(positions.length, Sym) and _graph_loop(positions, 0, body, stop):
        return
    iterator = iterate(iterable)
    try:
        for done, item in enumerate(iterator, 1):
            body(item)
            stopped = settled(stop()) if stop else False
            if stopped is True:
                return
            if stopped is not False:
                assert stop is not None
                if not (positions and _graph_loop(positions, done, body, stop)):
                    _unroll(iterator, body, stop)
                return
    finally:
        # A generator ends with its loop, and must not live on in an exception's traceback.
        del iterable, iterator


def _graph_loop(
    positions: Indexed, start: int, body: Callable[[Any], None], stop: Thunk | None
) -> bool:
    """Try to make the rest of a `for` a `while` node. Return whether that worked."""
    capture, position, length, at = active(), start, positions.length, positions.at
    unrollable = length is not None and (not isinstance(length, Sym) or length.hint is not None)

    def remaining() -> Any:
        more = True if length is None else position < length
        return more & negate(stop()) if stop else more

    def turn() -> Any:
        nonlocal position
        body(at(position))
        position = position + 1
        return remaining()

    if unrollable and isinstance(length, Sym) and not capture.open_control:
        return False
    try:
        if (condition := remaining()) is not False:
            repeat(condition, turn, unrollable)
    except CaptureError:
        if not unrollable:
            raise
        capture.refusal = None
        return False
    capture.overrun[id(positions)] = positions
    return True


def _unroll(iterator: Iterator[Any], body: Callable[[Any], None], stop: Thunk) -> None:
    """Follow each remaining turn under the condition that no earlier one has ended the loop."""
    capture = active()
    capture.overrun[id(iterator)] = iterator
    # The items are fetched whether or not their turn comes, so fetching must change nothing.
    generators = [x for x in gc.get_referents(iterator) if type(x) is types.FunctionType]

    def marks() -> tuple[int, ...]:
        return len(capture.effects), len(capture.outside.journal), capture.tensor_writes

    for _ in range(MAX_UNROLLED):
        before, (_, journal) = marks(), survey([body, *generators])
        item = next(iterator, ABSENT)
        if marks() != before or journal.changed():
            break
        if item is ABSENT or settled(stop()) is True:
            return
        branch(stop(), lambda: None, functools.partial(body, item))
    reason = (
        f"a tensor ends this loop early, but its iterator has effects or over {MAX_UNROLLED} items"
    )
    raise capture.refuse("iterator", reason, f"Loop over a range or a list. {USE_BYTECODE}")


def variables(names: Any) -> dict[str, Any]:
    """`locals()`, given a lambda that mentions every variable."""
    cells = zip(names.__code__.co_freevars, names.__closure__ or ())
    contents = {name: slot_value(CELL, cell) for name, cell in cells}
    return {name: value for name, value in contents.items() if value is not ABSENT}
