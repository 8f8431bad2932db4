"""Turns records into values. What was shared stays shared."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sampan.formats.unpickling import arrays, declared, standard
from sampan.formats.unpickling.placeholder import Placeholder
from sampan.formats.unpickling.records import Call, Parts, Record, UnreadableError, full_name

_LEAVES = {str, int, float, bool, bytes, bytearray, type(None)}
_MISFITS = (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)


class Builder:
    """Builds the content of one file. `makers` adds to the tables, by full name."""

    def __init__(self, makers: Mapping[str, Callable[[Parts], Any]]) -> None:
        self._makers = {**standard.MAKERS, **arrays.MAKERS, **makers}
        self._done: dict[int, Any] = {}
        # The names of the objects that became placeholders.
        self.missing: set[str] = set()

    def content(self, records: Any) -> Any:
        """Return the value of all that `read_records` gave."""
        try:
            return self._build(records)
        except UnreadableError:
            raise
        except RecursionError:
            raise UnreadableError("is nested too deeply") from None
        except Exception as error:
            raise UnreadableError(f"is damaged, or is not a checkpoint: {error!r:.200}") from None

    def _build(self, item: Any) -> Any:
        kind = type(item)
        if kind in _LEAVES:
            return item
        if id(item) in self._done:
            return self._done[id(item)]
        made: Any
        if kind is list:
            made = self._done[id(item)] = []
            made.extend(map(self._build, item))
        elif kind is dict:
            made = self._done[id(item)] = {}
            made.update(self._entries(item.items()))
        elif kind is tuple:
            made = tuple(map(self._build, item))
        elif kind in (set, frozenset):
            made = kind(map(self._key, item))
        else:
            made = self._named(item) if kind is type else self._object(item)
        return self._done.setdefault(id(item), made)

    def _entries(self, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        return [(self._key(key), self._build(value)) for key, value in pairs]

    def _key(self, item: Any) -> Any:
        key = self._build(item)
        if declared.hashes_quietly(key):
            with contextlib.suppress(TypeError, AttributeError):
                hash(key)
                return key
        stand_in = Placeholder(type(key).__qualname__)
        stand_in.pickled_parts = Parts((key,), None, [], [])
        self.missing.add(stand_in.pickled_name)
        return stand_in

    def _named(self, kind: type[Record]) -> Any:
        name = full_name(kind)
        for found in (standard.named(name), arrays.CLASSES.get(name), _class(kind)):
            if found is not None:
                return found
        return Placeholder(name)

    def _parts(self, record: Record) -> Parts:
        args, items = tuple(map(self._build, record.args)), list(map(self._build, record.items))
        return Parts(args, self._build(record.state), items, self._entries(record.entries))

    def _object(self, record: Record) -> Any:
        name = full_name(type(record))
        if name in standard.SETS:
            return standard.SETS[name](map(self._key, record.args[0] if record.args else ()))
        if (made := standard.blank(name, record.args)) is not None:
            self._done[id(record)] = made
            standard.fill(made, self._parts(record))
            return made
        try:
            return self._value(name, record)
        except UnreadableError:
            raise
        except _MISFITS:
            # Unless its dtype is of an unknown kind, an array has no reason to fail.
            if name in arrays.ELEMENTS and _has_dtype(self._parts(record)):
                raise
        made = self._done[id(record)] = Placeholder(name)
        made.pickled_parts = self._parts(record)
        self.missing.add(name)
        return made

    def _value(self, name: str, record: Record) -> Any:
        """Rebuild an object, or raise one of `_MISFITS`."""
        if name in self._makers:
            return self._makers[name](self._parts(record))
        if name == "builtins.getattr":
            return declared.member_named(_class(record.args[0]), record.args[1])
        if type(record) is Call and _is_zone(record.args[0]):
            return standard.zone(record.args[1])
        kind, args = _class(type(record)), record.args
        if name == "copyreg._reconstructor" and args[2] is None:
            kind, args = _class(args[0]), ()
        if kind is None:
            raise LookupError(name)
        if declared.is_enum(kind):
            return declared.member(kind, *map(self._build, args))
        if declared.is_named_tuple(kind):
            return declared.named_tuple(kind, tuple(map(self._build, args)))
        if args or record.items or record.entries or not declared.can_fill(kind, record.state):
            raise TypeError("only the class's own code knows what these parts mean")
        made: Any = object.__new__(kind)
        self._done[id(record)] = made
        declared.fill(made, self._build(record.state))
        return made


def _class(kind: Any) -> type | None:
    is_class = isinstance(kind, type)
    return declared.imported(kind.module, kind.qualname) if is_class else None


def _is_zone(method: Any) -> bool:
    owner, name = method.args
    return (full_name(owner), name) == ("zoneinfo.ZoneInfo", "_unpickle")


def _has_dtype(parts: Parts) -> bool:
    given = (*parts.args, *(parts.state if type(parts.state) is tuple else ()))
    return any(isinstance(part, np.dtype) for part in given)
