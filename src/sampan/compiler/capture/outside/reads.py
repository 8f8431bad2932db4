"""What a capture reads from outside. Each read becomes a guard or an input of the graph.

An object from outside flows through the captured code as itself, and is registered here with the
expression that finds it again. Containers and arrays are guarded only as far as they are read.
"""

import collections
import contextlib
import dis
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.guards import Guards, Source
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.objects import (
    ABSENT,
    CONTAINERS,
    instance_dict,
    is_constant,
    is_python_class,
    is_singular,
    native_base,
    presence,
    same_constant,
    slot_value,
    slots_of,
)
from sampan.compiler.capture.outside.places import (
    CELL,
    Contents,
    Elements,
    Entry,
    Journal,
    Slot,
    pending,
    same_array,
)
from sampan.runtime import numpy_scalars, symbolic
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# The label of the callable that a capture starts from.
ROOT = "the function"


class Outside:
    """The outside objects of one capture, its guards, and its journal of changes to them."""

    def __init__(self, history: History, open_number: Callable[[Any, Source], Any]) -> None:
        self.guards, self.history, self.journal = Guards(), history, Journal()
        self.objects: dict[int, tuple[Any, Source]] = {}
        self.whole: set[int] = set()
        # Each outside cell has a stand-in that the captured code uses, with its first content.
        self.cells: dict[int, tuple[types.CellType, Source, Any]] = {}
        self._open_number = open_number
        self._loaded: dict[str, Any] = {}
        self._inherited: dict[tuple[Any, str], Any] = {}
        # Outside objects must be told apart, since the code changes or compares some.
        self.identity_matters = False
        self._read: list[Any] | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Any]]:
        """Collect the outside objects that a block uses, and the places of dicts and cells."""
        outer, read = self._read, list[Any]()
        self._read, self._inherited = read, {}
        try:
            yield read
        finally:
            self._read = outer

    def _note_read(self, item: Any) -> None:
        if self._read is not None:
            self._read.append(item)

    def source_of(self, value: Any) -> Source | None:
        """Return where an outside object is found, and None for one made by the captured code."""
        known = self.objects.get(id(value))
        if known and self._read is not None:
            self._read.append(value)
        return known and known[1]

    def pin(self, value: Any, label: str) -> Source:
        """Register an object that is the same on every call."""
        if id(value) not in self.objects:
            self.objects[id(value)] = value, Source(self.guards.constant(value), label)
        return self.objects[id(value)][1]

    def fetch(self, value: Any, expression: str, label: str, may_open: bool = True) -> Any:
        """Guard `value`, which `expression` gives. A number that has varied comes back symbolic."""
        if type(value) is types.CellType:
            return self.cell(value, expression, label)
        source = self.guards.bind(expression, label)
        number = may_open and (type(value) in (int, float) or type(value) in numpy_scalars.KINDS)
        if number and source.name not in self._loaded and self.history.varies(label, None, value):
            self._loaded[source.name] = self._open_number(value, source)
        if number and isinstance(self._loaded.get(source.name), Sym):
            return self._loaded[source.name]
        if self._loaded.get(source.name, self) is not value:
            self._guard(value, source)
            self._loaded.setdefault(source.name, value)
        return value

    def _guard(self, value: Any, source: Source) -> None:
        guards, (name, label) = self.guards, source
        kind, changed = type(value), f"{label} changed"
        fixed = kind is types.FunctionType and (
            "<locals>" not in value.__code__.co_qualname
            or value.__globals__.get("__name__", "").startswith("sampan.")
        )
        if fixed or kind is bool or is_singular(value):
            guards.require(f"{name} is {guards.constant(value)}", changed)
            if fixed:
                self.pin(value, value.__qualname__)
        elif is_constant(value):
            held = guards.constant(value)
            check = f"{guards.constant(same_constant)}({name}, {held})"
            guards.require(
                f"{name} is {held} or {check}", f"{changed} from {value!r:.60}", pins=True
            )
        elif known := self.source_of(value):
            if known.name != name:
                guards.require(f"{name} is {known.name}", f"{label} is no longer {known.label}")
        else:
            guards.require(f"type({name}) is {guards.constant(kind)}", f"the type of {changed}")
            self.objects[id(value)] = value, source
            for attribute in _IDENTIFYING.get(kind, ()):
                own = (
                    "self" if attribute == "__self__" and label == ROOT else f"{label}.{attribute}"
                )
                self.fetch(getattr(value, attribute), f"{name}.{attribute}", own, may_open=False)
            if kind is types.FunctionType:
                self.guards.require_code(value, source)
                home = guards.constant(value.__globals__)
                guards.require(f"{name}.__globals__ is {home}", changed)

    def attributes(self, value: Any) -> dict[str, Any] | None:
        """Return the dict of an object's attributes, which is from outside if the object is."""
        found = instance_dict(value)
        if isinstance(value, types.ModuleType):
            self.namespace(vars(value))
        elif (
            found is not None
            and (source := self.source_of(value))
            and id(found) not in self.objects
        ):
            plain = not isinstance(type(value).__getattribute__, types.FunctionType)
            expression = "{}.__dict__" if plain else "object.__getattribute__({}, '__dict__')"
            bound = self.guards.bind(expression.format(source.name), f"{source.label}.")
            self.objects[id(found)] = found, bound
            # A class can name the numbers that are bound to change, which spares a second capture.
            for name in inspect.getattr_static(type(value), "_varying_numbers", ()):
                self.history.varying.add((_item_label(bound.label, name), None))
        return found

    def namespace(self, names: dict[str, Any]) -> dict[str, Any]:
        """Register the globals of a module."""
        self.pin(names, f"{names.get('__name__', '<globals>')}.")
        return names

    def entry(self, mapping: Any, key: Any, may_open: bool = True) -> Any:
        """Return the value for a constant key of a dict, or ABSENT, guarding that key alone."""
        exact = type(mapping) in (dict, types.MappingProxyType)
        value = mapping.get(key, ABSENT) if exact else dict.get(mapping, key, ABSENT)
        source = self.source_of(mapping)
        self._note_read(Entry(mapping, key))
        if not source or id(mapping) in self.whole or Entry(mapping, key).key in self.journal:
            symbolic.require(value is ABSENT or presence(value), KeyError("an entry is not set"))
            return value
        if value is ABSENT:
            self._guard_presence(mapping, key, False, source)
            return value
        name, text = source.name, self.guards.literal(key)
        label = _item_label(source.label, key)
        lookup = f"dict.get({name}, {text}, {self.guards.constant(ABSENT)})"
        return self.fetch(value, f"{name}[{text}]" if exact else lookup, label, may_open)

    def has_key(self, mapping: Any, key: Any) -> Any:
        """Return whether a dict has a constant key, without guarding its value."""
        present, source = dict.__contains__(mapping, key), self.source_of(mapping)
        self._note_read(Entry(mapping, key))
        if source and id(mapping) not in self.whole and Entry(mapping, key).key not in self.journal:
            self._guard_presence(mapping, key, present, source)
        return present and presence(dict.__getitem__(mapping, key))

    def _guard_presence(self, mapping: Any, key: Any, present: bool, source: Source) -> None:
        exact = type(mapping) in (dict, types.MappingProxyType)
        keys = f"{source.name}.keys()" if exact else f"dict.keys({source.name})"
        label = _item_label(source.label, key)
        if present:
            within = source.name if exact else keys
            self.guards.require(f"{self.guards.literal(key)} in {within}", f"{label} was removed")
        else:
            self.guards.forbid(keys, key, label)

    def slot(self, owner: Any, descriptor: Any, name: str, may_open: bool = True) -> Any:
        """Return what a built-in descriptor gives for `owner`, or ABSENT."""
        value, source = slot_value(descriptor, owner), self.source_of(owner)
        if not source or Slot(owner, descriptor).key in self.journal:
            return value
        getter, held = map(self.guards.constant, (slot_value, descriptor))
        expression = f"{getter}({held}, {source.name})"
        return self.fetch(value, expression, f"{source.label}.{name}", may_open)

    def class_attribute(self, classes: tuple[type, ...], name: str) -> Any:
        """Return the first definition of `name` along a method resolution order, or ABSENT."""
        if (classes, name) not in self._inherited:
            self._inherited[classes, name] = self._search(classes, name)
        return self._inherited[classes, name]

    def _search(self, classes: tuple[type, ...], name: str) -> Any:
        for cls in classes:
            names = vars(cls)
            if cls is Tensor and _is_own_member(names.get(name)):
                # Toolkits patch Tensor. For what they have not yet, this is the cheapest check.
                owner, held = map(self.guards.constant, (Tensor, names[name]))
                self.guards.require(f"{owner}.{name} is {held}", f"Tensor.{name} changed")
                return names[name]
            if cls is Tensor or native_base(cls) is not cls:
                key = f"class {id(cls)}"
                names = self._loaded.setdefault(key, names)
                self.pin(names, f"{cls.__qualname__}.")
                if (value := self.entry(names, name)) is not ABSENT:
                    return value
            elif name in names:
                return names[name]
        return ABSENT

    def cell(self, cell: types.CellType, expression: str, label: str) -> types.CellType:
        """Return the stand-in for a closure cell from outside."""
        source = self.guards.bind(expression, label)
        self._note_read(Slot(cell, CELL))
        if id(cell) in self.cells:
            if (first := self.cells[id(cell)][1].name) != source.name:
                self.guards.require(f"{source.name} is {first}", f"{label} is no longer shared")
            return self.cells[id(cell)][0]
        content = slot_value(CELL, cell)
        expression = f"{source.name}.cell_contents"
        if content is ABSENT:
            expression = (
                f"{self.guards.constant(slot_value)}({self.guards.constant(CELL)}, {source.name})"
            )
        content = self.fetch(content, expression, label)
        twin = types.CellType() if content is ABSENT else types.CellType(content)
        self.cells[id(cell)], self.objects[id(cell)] = (twin, source, content), (cell, source)
        return twin

    def read(self, value: Any, deep: bool = False) -> None:
        """Guard all the contents of containers and arrays; with `deep`, those of objects too."""
        stack, seen = [value], set()
        while stack:
            value = stack.pop()
            if type(value) in _FLAT or id(value) in seen or isinstance(value, (Tensor, Sym)):
                continue
            seen.add(id(value))
            if isinstance(value, CONTAINERS):
                stack += self._items(value)
            elif isinstance(value, np.ndarray):
                self._elements(value)
            elif type(value) in _VIEWS:
                stack.append(tuple(value) if self.source_of(value) is None else self._viewed(value))
            if deep and not is_constant(value) and type(value) is not types.FunctionType:
                stack.append(self.attributes(value))
                stack += [self.slot(value, s, s.__name__, False) for s in slots_of(type(value))]
                stack += self._read_by_hooks(type(value))

    def _read_by_hooks(self, cls: type) -> list[Any]:
        """Guard what a class's special methods name, since native code calls them unfollowed."""
        if not is_python_class(cls) or cls.__module__.startswith("sampan."):
            return []
        found = [self.class_attribute(cls.__mro__, name) for name in _HOOKS if hasattr(cls, name)]
        seen = set()
        for value in found:
            function = value.fget if type(value) is property else value
            if type(function) is types.FunctionType and function not in seen:
                seen.add(function)
                found += map(symbolic.concrete, self._named_by(function, cls))
        return found

    def _named_by(self, function: types.FunctionType, cls: type) -> list[Any]:
        """Return the globals, closure values and class or module attributes that code names."""
        if _is_library(function.__globals__):
            return []
        source, home = self.pin(function, function.__qualname__), function.__globals__
        self.guards.require_code(function, source)
        names = _loaded_names(function.__code__, ("LOAD_ATTR", "LOAD_METHOD"))
        found = [
            self.entry(self.namespace(home), name)
            for name in _loaded_names(function.__code__, ("LOAD_GLOBAL",))
        ]
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        for position, (name, cell) in enumerate(cells):
            expression = f"{source.name}.__closure__[{position}]"
            found.append(slot_value(CELL, self.cell(cell, expression, name)))
        for owner in [cls, *found]:
            if isinstance(owner, type):
                found += [self.class_attribute(owner.__mro__, name) for name in names]
            elif isinstance(owner, types.ModuleType) and not _is_library(vars(owner)):
                found += [self.entry(self.namespace(vars(owner)), name) for name in names]
        return found

    def _viewed(self, view: Any) -> tuple[Any, ...]:
        name, label = self.objects[id(view)][1]
        return self.fetch(tuple(view), f"tuple({name})", label)  # type: ignore[no-any-return]

    def _items(self, container: Any) -> list[Any]:
        source, base = self.source_of(container), native_base(type(container))
        mapping = isinstance(container, (dict, types.MappingProxyType))
        now = (
            [*base.keys(container), *base.values(container)]
            if mapping
            else [*base.__iter__(container)]
        )
        if isinstance(container, dict):
            self._note_read(Contents(container))
        if (choice := pending(container)) is not None:
            choice.refuse()
        for item in now if mapping else ():
            symbolic.require(presence(item), KeyError("an entry is not set"))
        if source is None or id(container) in self.whole:
            return now
        # The guard runs before any change, so it must describe the container as it was.
        first = self.journal.get(Contents(container).key, (None, None))[1]
        if mapping and first is None:
            first = dict(base.items(container))
            for place, state in self.journal.values():
                if place.owner is container and state is ABSENT:
                    first.pop(place.part, None)
                elif place.owner is container:
                    first[place.part] = state
        self._guard_items(now if first is None else first, base, source)
        self.whole.add(id(container))
        return now

    def _guard_items(self, items: Any, base: Any, source: Source) -> None:
        guards, (name, label) = self.guards, source
        held = guards.constant(base)
        if isinstance(items, dict):
            if not items:
                guards.require(f"not {held}.__len__({name})", f"{label} is no longer empty")
                return
            keys = guards.bind(f"list({held}.keys({name}))", f"the keys of {label.rstrip('.')}")
            self._guard_items(list(items), None, keys)
            name = guards.bind(f"list({held}.values({name}))", label).name
            labels = [_item_label(label, key if is_constant(key) else ...) for key in items]
            items = list(items.values())
        else:
            if base is not None:
                name = guards.bind(f"list({held}.__iter__({name}))", label).name
            labels = [f"{label}[{position}]" for position in range(len(items))]
        if len(items) > 1 and all(type(item) in (int, str, bool) for item in items):
            values, kinds = guards.constant(list(items)), guards.constant(list(map(type, items)))
            same = f"list(map(type, {name})) == {kinds} and {name} == {values}"
            guards.require(same, f"{label} changed", pins=True)
            return
        guards.require(
            f"len({name}) == {len(items)}", f"the length of {label.rstrip('.')} changed", pins=True
        )
        for position, (item, own) in enumerate(zip(items, labels)):
            self.fetch(item, f"{name}[{position}]", own, may_open=False)

    def _elements(self, array: Any) -> None:
        source = self.source_of(array)
        if source is not None and id(array) not in self.whole:
            self.whole.add(id(array))
            self.journal.note(Elements(array))
            check, held = map(self.guards.constant, (same_array, array.copy()))
            self.guards.require(
                f"{check}({source.name}, {held})", f"the array {source.label} changed", pins=True
            )

    def require_distinct(self) -> None:
        """Guard that objects which were not the same object still are not."""
        groups: dict[type, list[str]] = {}
        for value, source in self.objects.values():
            if not isinstance(
                value, (tuple, types.MethodType, types.FunctionType, types.MappingProxyType)
            ):
                groups.setdefault(type(value), []).append(source.name)
        for kind, names in groups.items():
            if len(names) > 1 and not all(name in self.guards.namespace for name in names):
                ids = f"{{*map(id, ({', '.join(names)}))}}"
                self.guards.require(
                    f"len({ids}) == {len(names)}", f"one {kind.__name__} now stands in two places"
                )


def _is_own_member(member: Any) -> bool:
    function = member.fget if type(member) is property else member
    if type(function) is types.FunctionType:
        return _is_library(function.__globals__)
    return type(function) is types.MemberDescriptorType


def _is_library(names: dict[str, Any]) -> bool:
    """Whether these are the globals of a module whose functions read no state of the user's."""
    package = str(names.get("__name__")).partition(".")[0]
    return package in ("sampan", "numpy") or package in sys.stdlib_module_names


def _loaded_names(code: types.CodeType, instructions: tuple[str, ...]) -> list[str]:
    """Return the names that these instructions load in `code` and the functions within it."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in instructions]
    inner = (x for x in code.co_consts if type(x) is types.CodeType)
    return names + [name for nested in inner for name in _loaded_names(nested, instructions)]


def _item_label(container: str, key: Any) -> str:
    """Name an item. The label of a dict of attributes or globals ends in a dot."""
    return f"{container}{key}" if container.endswith(".") else f"{container}[{key!r:.40}]"


_FLAT = {int, float, bool, str, types.NoneType}
_HOOKS = [
    *("__str__", "__repr__", "__format__", "__hash__", "__eq__", "__lt__", "__gt__", "__len__"),
    *("__index__", "__int__", "__float__", "__array__", "__iter__", "__getitem__"),
    *("__copy__", "__deepcopy__", "__getstate__", "__post_init__"),
]
_VIEWS = {
    type(view)
    for d in ({0: 0}, collections.OrderedDict({0: 0}))
    for view in (d.keys(), d.values(), d.items())
}
# The attributes that say which function an object is.
_IDENTIFYING: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    super: ("__thisclass__", "__self__"),
    slice: ("start", "stop", "step"),
}
