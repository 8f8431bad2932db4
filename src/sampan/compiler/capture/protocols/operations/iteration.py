"""Iteration under capture."""

import itertools
from collections.abc import Callable, Iterator, MappingView
from typing import Any

import numpy as np

from sampan.compiler.capture.control.choices import with_certain
from sampan.compiler.capture.control.uncertain import (
    Indexed,
    OpenRange,
    Uncertain,
    as_run,
    is_open_list,
)
from sampan.compiler.capture.outside.objects import CONTAINERS
from sampan.compiler.capture.outside.places import pending
from sampan.compiler.capture.protocols.attributes import special_method
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import symbolic
from sampan.runtime.operators import length
from sampan.runtime.tensor import Tensor


def indexed(value: Any) -> Indexed | None:
    """Return an iterable by length and position, if it can drive a loop of the graph."""
    if isinstance(value, Tensor):
        return Indexed(length(value), value.__getitem__)
    if is_open_list(value):
        run = as_run(value)
        return Indexed(run.count, run.at)
    if type(value) in (range, OpenRange):
        start, step = value.start, value.step
        span = value.stop - start if step > 0 else start - value.stop
        count = symbolic.maximum((span + abs(step) - 1) // abs(step), 0)
        return Indexed(count, lambda position: start + position * step)
    unused = type(value) is Indexed and not value.position and id(value) not in active().overrun
    return value if unused else None


def iterate(value: Any) -> Iterator[Any]:
    """Return `iter(value)` as a native iterator that has no unseen reads or effects."""
    capture = active()
    if type(value) not in (range, Indexed) and (items := indexed(value)):
        return items
    if (choice := pending(value)) is not None:
        value = choice
    if isinstance(value, Uncertain):
        return iter(with_certain(lambda plain: tuple(iterate(plain)), value))
    if method := special_method(value, "__iter__"):
        value = capture.call(method)
    elif (item := special_method(value, "__getitem__")) and not hasattr(type(value), "__iter__"):
        return _until(IndexError, lambda position: capture.call(item, position))
    if advance := special_method(value, "__next__"):
        return _until(StopIteration, lambda position: capture.call(advance))
    readable = isinstance(value, (*CONTAINERS, np.ndarray, MappingView))
    if isinstance(value, Iterator):
        check_iterator(value)
    elif capture.outside.source_of(value) and not readable:
        reason = f"a {type(value).__name__} from outside is iterated"
        raise capture.refuse("iterator", reason, USE_BYTECODE)
    capture.outside.read(value)
    return iter(value)


def check_iterator(iterator: Any) -> None:
    """Refuse to advance an iterator where that cannot be taken back."""
    capture = active()
    if capture.outside.source_of(iterator):
        reason = "an iterator from outside the graph is advanced"
    elif id(iterator) in capture.overrun:
        reason = "an iterator is used after a loop over it that a tensor may have ended early"
    elif capture.regions and id(iterator) in capture.regions[-1].earlier:
        reason = "an iterator from outside a tensor branch or loop is advanced inside it"
    else:
        return
    raise capture.refuse("iterator", reason, USE_BYTECODE)


def _until(end: type[Exception], produce: Callable[[int], Any]) -> Iterator[Any]:
    for position in itertools.count():
        try:
            item = produce(position)
        except end:
            return
        yield item
