"""Lengths and subscripts under capture."""

import collections
from typing import Any

import numpy as np

from sampan.compiler.capture.control.branches import fork
from sampan.compiler.capture.control.choices import find_uncertain, with_certain
from sampan.compiler.capture.control.uncertain import (
    Either,
    Uncertain,
    add_lists,
    as_run,
    entangle,
    is_open_list,
)
from sampan.compiler.capture.outside.objects import (
    ABSENT,
    CONTAINERS,
    MUTABLE,
    is_constant,
    native_base,
)
from sampan.compiler.capture.outside.places import Contents, pending
from sampan.compiler.capture.protocols.attributes import get_attribute, set_entry, special_method
from sampan.compiler.capture.protocols.operations.iteration import indexed, iterate
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import ops, symbolic
from sampan.runtime.anatomy import storage_of
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# A sequence of at most this many items can be indexed by a number that only the graph knows.
MAX_CHOICES = 64


def is_unknown(value: Any) -> bool:
    """Whether a value is a number that only the run of the graph will know."""
    return isinstance(value, Sym) and value.hint is None and active().graph_control


def _position(key: Any, size: int) -> Either | None:
    """Return an index into a short sequence as a choice, if only the graph knows it."""
    if not is_unknown(key) or not 0 < size <= MAX_CHOICES:
        return None
    symbolic.require((key >= -size) & (key < size), IndexError("index out of range"))
    return Either(key % size, range(size))


def length(value: Any) -> Any:
    """Return `len(value)`, which may be symbolic."""
    outside = active().outside
    if is_open_list(value):
        return value[0].count + len(value) - 1
    if not isinstance(value, collections.abc.Iterator) and (items := indexed(value)):
        return items.length
    if (choice := pending(value)) is not None or isinstance(value, Uncertain):
        return with_certain(length, value if choice is None else choice)
    if method := special_method(value, "__len__"):
        return active().call(method)
    source = outside.source_of(value)
    earlier = [state for place, state in outside.journal.values() if place.owner is value]
    if isinstance(value, dict) and (earlier or not source):
        outside.read(value)
    if source is None or id(value) in outside.whole:
        return len(value)
    # What is left of the changed containers is a list that has only been appended to.
    before = len(earlier[0] if earlier else value)
    return (
        outside.fetch(before, f"len({source.name})", f"len({source.label})") + len(value) - before
    )


def get_item(owner: Any, key: Any) -> Any:
    """Return `owner[key]`."""
    if (choice := pending(owner)) is not None:
        owner = choice
    if isinstance(owner, Uncertain):
        return with_certain(lambda plain: get_item(plain, key), owner)
    if find_uncertain(key, 2):
        return with_certain(lambda plain: get_item(owner, plain), key, depth=3)
    if is_open_list(owner):
        return _from_open_list(owner, key)
    if method := special_method(owner, "__getitem__"):
        return active().call(method, key)
    return plain_item(owner, key)


def plain_item(owner: Any, key: Any) -> Any:
    """Return `owner[key]` by the built-in class's own rule."""
    capture = active()
    if isinstance(owner, Tensor):
        return owner[as_operand(key)]
    if isinstance(owner, dict):
        return _from_dict(owner, key)
    if isinstance(owner, (list, tuple, str, range)):
        return _from_sequence(owner, ops.as_int(key) if isinstance(key, Tensor) else key)
    if capture.outside.source_of(owner) and not isinstance(owner, (*CONTAINERS, np.ndarray)):
        reason = f"a {type(owner).__name__} from outside is indexed"
        raise capture.refuse("unknown-call", reason, USE_BYTECODE)
    capture.outside.read((owner, key))
    return owner[key]


def _from_dict(mapping: dict[Any, Any], key: Any) -> Any:
    capture, outside = active(), active().outside
    if is_unknown(key) and type(mapping) is dict and len(mapping) <= MAX_CHOICES:
        return _from_dict_by_unknown(mapping, key)
    if is_constant(key):
        value = outside.entry(mapping, key)
    else:
        outside.read((mapping, key), deep=bool(special_method(key, "__hash__")))
        value = dict.get(mapping, key, ABSENT)
    if value is not ABSENT:
        return value
    if missing := special_method(mapping, "__missing__"):
        return capture.call(missing, key)
    if isinstance(mapping, collections.defaultdict) and mapping.default_factory is not None:
        set_item(mapping, key, value := capture.call(get_attribute(mapping, "default_factory")))
        return value
    raise KeyError(key)


def _from_dict_by_unknown(mapping: dict[Any, Any], key: Any) -> Any:
    active().outside.read(mapping)
    keys = [own for own in mapping if isinstance(own, (int, float, np.number))]
    choice: Any = -1
    for position, own in enumerate(keys):
        choice = symbolic.select(key == own, position, choice)
    symbolic.require(choice >= 0, KeyError("a number is not among the keys"))
    return fork(Either(choice, keys), mapping.__getitem__)


def _from_sequence(items: Any, key: Any) -> Any:
    outside = active().outside
    source, size = outside.source_of(items), native_base(type(items)).__len__(items)
    if source is not None:
        unread = id(items) not in outside.whole and Contents(items).key not in outside.journal
        if unread and type(key) is int and type(items) in (list, tuple) and -size <= key < size:
            return outside.fetch(items[key], f"{source.name}[{key}]", f"{source.label}[{key}]")
        outside.read(items)
    outside.read(key, deep=True)
    if (position := _position(key, size)) is not None:
        return fork(position, list(items).__getitem__)
    overridden = special_method(items, "__getitem__")
    return native_base(type(items)).__getitem__(items, key) if overridden else items[key]


def _from_open_list(items: list[Any], key: Any) -> Any:
    if _in_tail(items, key):
        return items[key]
    run = as_run(items)
    if type(key) is not slice:
        return run.at(ops.as_int(key))
    if not run.uniform:
        run.refuse()
    flat = ops.copy(ops.reshape(run.stacked()[key], (-1,)))
    entangle([storage_of(flat)], [storage_of(run.flat)])
    return type(items)([run.part(key, flat)])


def _in_tail(items: list[Any], key: Any) -> bool:
    """Whether a key names one of the plain items after the Run of an open list."""
    return type(key) is int and -len(items) < key < 0


def as_operand(value: Any) -> Any:
    """Prepare a value that a tensor op will convert: an outside array becomes a graph input."""
    if isinstance(value, np.ndarray):
        value = active().array_input(value)
    active().outside.read(value)
    return value


def as_mapping(value: Any) -> Any:
    """Return the operand of `**` as something that native code can read."""
    if special_method(value, "__getitem__"):
        keys = iterate(active().call(get_attribute(value, "keys")))
        return {name: get_item(value, name) for name in keys}
    active().outside.read(value)
    return value


def set_item(owner: Any, key: Any, value: Any) -> None:
    """Carry out `owner[key] = value`, or `del owner[key]` for ABSENT."""
    if type(owner) is Either:
        fork(owner, lambda option: set_item(option, key, value))
    elif method := special_method(owner, "__delitem__" if value is ABSENT else "__setitem__"):
        active().call(method, key, *(() if value is ABSENT else (value,)))
    elif isinstance(owner, (Tensor, np.ndarray)):
        with_certain(lambda key, value: set_plain_item(owner, key, value), key, value, depth=3)
    elif type(owner) is list and value is not ABSENT and isinstance(key, (int, Tensor)):
        _set_in_list(owner, ops.as_int(key), value)
    else:
        with_certain(lambda key: set_plain_item(owner, key, value), key, depth=3)


def _set_in_list(items: list[Any], key: Any, value: Any) -> None:
    about_to_change(items)
    if is_open_list(items) and not _in_tail(items, key):
        size = length(items)
        symbolic.require((key >= -size) & (key < size), IndexError("index out of range"))
        before, after = (get_item(items, x) for x in (slice(key), slice(key % size + 1, None)))
        items[:] = add_lists([*before, value], after)
    elif (position := _position(key, len(items))) is not None:
        fork(position, lambda plain: set_plain_item(items, plain, value))
    else:
        items[key] = value


def set_plain_item(owner: Any, key: Any, value: Any = ABSENT) -> None:
    """Set or delete an item by the built-in class's own rule."""
    if isinstance(owner, Tensor) and value is not ABSENT:
        owner[as_operand(key)] = as_operand(value)
    elif isinstance(owner, dict) and is_constant(key) and value is not ABSENT:
        set_entry(owner, key, value)
    else:
        whole = type(key) is slice and key.start is key.stop is key.step is None
        if is_open_list(owner) and not (whole or _in_tail(owner, key)):
            owner[0].refuse()
        copies = isinstance(key, slice) or isinstance(owner, np.ndarray)
        active().outside.read((key, value) if copies else key)
        about_to_change(owner)
        name, given = ("__delitem__", ()) if value is ABSENT else ("__setitem__", (value,))
        if not hasattr(base := native_base(type(owner)), name):
            raise TypeError(f"{type(owner).__name__!r} object does not support changing its items")
        getattr(base, name)(owner, key, *given)


def about_to_change(container: Any) -> None:
    """Prepare for native code that may change a container."""
    capture = active()
    if (choice := pending(container)) is not None:
        choice.refuse()
    if source := capture.outside.source_of(container):
        capture.outside.read(container)
        if isinstance(container, MUTABLE):
            capture.touch(Contents(container, label=source.label))
        elif not isinstance(container, CONTAINERS):
            reason = f"a {type(container).__name__} from outside is changed in place"
            raise capture.refuse("side-effect", reason, USE_BYTECODE)
