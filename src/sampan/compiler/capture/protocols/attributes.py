"""Python's attribute protocol, step by step: each lookup is guarded and each hook followed."""

import functools
import types
from typing import Any

from sampan.compiler.capture.control import origins
from sampan.compiler.capture.control.branches import fork
from sampan.compiler.capture.control.uncertain import Either, Indexed, Uncertain
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.objects import (
    ABSENT,
    is_constant,
    is_python_class,
    is_singular,
)
from sampan.compiler.capture.outside.places import Contents, Entry, Place, Slot
from sampan.compiler.capture.protocols.table import is_ours
from sampan.compiler.capture.recorder import active
from sampan.runtime import symbolic
from sampan.runtime.context import context
from sampan.runtime.numpy_scalars import NumPyScalar
from sampan.runtime.sizes import ElementCount, Size
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


def class_lookup(cls: type, name: str) -> Any:
    """Return what a class or its bases define as `name`, or ABSENT."""
    return active().outside.class_attribute(cls.__mro__, name)


def special_method(value: Any, name: str) -> Any:
    """Return the special method `name` bound to `value` if Python code defines it, else None."""
    cls = type(value)
    if isinstance(value, Tensor):
        return _patched(value, name)
    if not is_python_class(cls) or isinstance(value, _OUR_VALUES):
        return None
    found = class_lookup(cls, name)
    # A built-in method under another name, as in `__getattr__ = dict.get`, is a hook like any.
    inherited = type(found) in _NATIVE_METHODS and found.__name__ == name
    if found is ABSENT or found is None or inherited:
        return None
    return _bind(found, value, cls, name)


def _patched(tensor: Tensor, name: str) -> Any:
    """Return an operator that other code has put in the place of Tensor's own, or None."""
    if name in ("__getattribute__", "__getattr__", "__setattr__", "__delattr__"):
        return None
    found = class_lookup(type(tensor), name)
    if type(found) is not types.FunctionType or is_ours(found):
        return None
    return types.MethodType(found, tensor)


# Their methods know about captures, and are called as they are.
_OUR_VALUES = (Sym, Uncertain, Indexed, Size, ElementCount)
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def get_attribute(owner: Any, name: str) -> Any:
    """Return `getattr(owner, name)`."""
    cls = type(owner)
    if cls is Either and any(callable(getattr(type(x), name, None)) for x in owner.options):
        # Bound methods do not merge, so the choice waits for the call.
        return lambda *args, **kwargs: fork(
            owner, lambda option: active().call(get_attribute(option, name), *args, **kwargs)
        )
    if cls is Either:
        return fork(owner, lambda option: get_attribute(option, name))
    if isinstance(owner, Uncertain):
        return getattr(owner.plain(), name)
    if cls is NumPyScalar and type(getattr(owner.cls, name, None)) is types.MethodDescriptorType:
        return functools.partial(getattr(owner.cls, name), owner)
    if cls is super:
        return _from_super(owner, name)
    if isinstance(owner, types.ModuleType):
        return _from_module(owner, name)
    if issubclass(cls, type):
        return _from_class(owner, name)
    if (
        isinstance(owner, Sym)
        or (is_constant(owner) and not is_singular(owner))
        or owner is context
    ):
        return getattr(owner, name)
    if is_singular(owner):
        active().outside.pin(owner, cls.__name__)
    try:
        override = special_method(owner, "__getattribute__")
        return active().call(override, name) if override else plain_attribute(owner, name)
    except AttributeError:
        fallback = special_method(owner, "__getattr__")
        if fallback is None:
            raise
    return active().call(fallback, name)


def plain_attribute(owner: Any, name: str) -> Any:
    """Return `object.__getattribute__(owner, name)`."""
    cls, outside = type(owner), active().outside
    if name in ("__dict__", "__class__") and not isinstance(class_lookup(cls, name), property):
        found = cls if name == "__class__" else outside.attributes(owner)
        return object.__getattribute__(owner, name) if found is None else found
    if name in ("__context__", "__traceback__") and not active().graph_control:
        raise active().refuse("exception", f"only an exception that is really raised has a {name}")
    found = class_lookup(cls, name)
    own = None if _is_data_descriptor(found) else outside.attributes(owner)
    if own is not None and (value := outside.entry(own, name)) is not ABSENT:
        return value
    if found is ABSENT:
        if is_python_class(cls) or not hasattr(owner, name):
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
        # A built-in class with a lookup of its own, like a bound method.
        source, value = outside.source_of(owner), getattr(owner, name)
        if source is not None:
            return outside.fetch(
                value, f"getattr({source.name}, {name!r})", f"{source.label}.{name}"
            )
        return value
    return _bind(found, owner, cls, name)


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


def _bind(found: Any, owner: Any, cls: type, name: str) -> Any:
    """Apply the descriptor protocol. `owner` is ABSENT for a lookup on the class itself."""
    capture, kind = active(), type(found)
    if kind is types.FunctionType:
        return found if owner is ABSENT else types.MethodType(found, owner)
    if kind is staticmethod or kind is classmethod:
        function = _held(found.__func__)
        return function if kind is staticmethod else types.MethodType(function, cls)
    if not hasattr(kind, "__get__"):
        return found
    if owner is ABSENT and not is_python_class(kind):
        return found.__get__(None, cls)
    if _is_flag(found, name) and isinstance(needs := origins.needs_gradient(owner), Sym):
        return needs if name == "requires_grad" else symbolic.negate(needs)
    if kind is property and found.fget is not None:
        value = capture.call(_held(found.fget), owner)
        if name == "name" and isinstance(owner, Tensor):
            capture.outside.entry(capture.outside.attributes(owner), "_name")
        return value
    if kind is functools.cached_property and owner is not ABSENT:
        value = capture.call(_held(found.func), owner)
        set_plain_attribute(owner, name, value)
        return value
    if getter := special_method(found, "__get__"):
        return capture.call(getter, None if owner is ABSENT else owner, cls)
    if not _is_data_descriptor(found):
        return found.__get__(owner, cls)
    value = capture.outside.slot(owner, found, name)
    return found.__get__(owner, cls) if value is ABSENT else value


def _is_flag(found: Any, name: str) -> bool:
    """Whether a descriptor is one of those of Tensor that tell whether it needs a gradient."""
    return name in ("stop_gradient", "requires_grad", "is_leaf") and found is vars(Tensor)[name]


def _held(function: Any) -> Any:
    """Register a function that an immutable descriptor holds."""
    if type(function) is types.FunctionType:
        active().outside.pin(function, function.__qualname__)
    return function


def _from_super(proxy: Any, name: str) -> Any:
    owner, cls = proxy.__self__, proxy.__self_class__
    later = cls.__mro__[cls.__mro__.index(proxy.__thisclass__) + 1 :]
    found = active().outside.class_attribute(later, name)
    if found is ABSENT:
        return getattr(proxy, name)
    return _bind(found, ABSENT if owner is cls else owner, cls, name)


def _from_module(module: types.ModuleType, name: str) -> Any:
    outside = active().outside
    names = outside.namespace(vars(module))
    if name not in names:
        # A lazy module may import something now, which is no part of the graph.
        with eagerly():
            value = getattr(module, name)
        if name not in names:
            lookup = f"getattr({outside.guards.constant(module)}, {name!r})"
            return outside.fetch(value, lookup, f"{module.__name__}.{name}")
    return outside.entry(names, name)


def _from_class(cls: type, name: str) -> Any:
    found = (
        ABSENT
        if name in vars(type) and _is_data_descriptor(vars(type)[name])
        else class_lookup(cls, name)
    )
    if found is not ABSENT:
        return _bind(found, ABSENT, cls, name)
    found = class_lookup(type(cls), name)
    if type(found) in (types.FunctionType, property):
        return _bind(found, cls, type(cls), name)
    return getattr(cls, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """Carry out `setattr(owner, name, value)`, or `delattr` for ABSENT."""
    if type(owner) is Either:
        fork(owner, lambda option: set_attribute(option, name, value))
    elif override := special_method(owner, "__delattr__" if value is ABSENT else "__setattr__"):
        active().call(override, name, *(() if value is ABSENT else (value,)))
    else:
        set_plain_attribute(owner, name, value)


def set_plain_attribute(owner: Any, name: str, value: Any) -> None:
    """Carry out `object.__setattr__(owner, name, value)`, or `__delattr__` for ABSENT."""
    capture, cls = active(), type(owner)
    given = () if value is ABSENT else (value,)
    if owner is context:
        setattr(owner, name, value)
        return
    if isinstance(owner, Uncertain):
        owner.refuse()
    found = class_lookup(cls, name)
    names = None if _is_data_descriptor(found) else capture.outside.attributes(owner)
    accessor = isinstance(found, property) and (found.fset if given else found.fdel)
    if accessor and given and _is_flag(found, name):
        origins.before_flag_change(owner, bool(value) == (name == "stop_gradient"))
    if accessor and cls is not type and type(found) is property:
        capture.call(_held(accessor), owner, *given)
    elif hook := special_method(found, "__set__" if given else "__delete__"):
        capture.call(hook, owner, *given)
    elif names is not None and given:
        set_entry(names, name, value)
    elif names is not None and capture.outside.has_key(names, name):
        # A removal changes the order of the keys, so it is a change of the whole dict.
        capture.outside.read(names)
        capture.touch(Contents(names))
        del names[name]
    elif type(found) is types.MemberDescriptorType and is_python_class(found.__objclass__):
        _store(Slot(owner, found, name), value, lambda: capture.outside.slot(owner, found, name))
    elif capture.outside.source_of(owner) or isinstance(owner, type):
        reason = f"the attribute {name!r} of a {cls.__name__} cannot be changed in a graph"
        raise capture.refuse("side-effect", reason)
    else:
        (object.__setattr__ if given else object.__delattr__)(owner, name, *given)


def set_entry(mapping: Any, key: Any, value: Any) -> None:
    """Set a constant key of a dict."""
    _store(Entry(mapping, key, str(key)), value, lambda: active().outside.entry(mapping, key))


def _store(place: Place, value: Any, load: Any) -> None:
    capture = active()
    if capture.outside.source_of(place.owner):
        # A path that does not come here keeps the old value, so a branch must know that.
        old = (
            load() if capture.regions and place.key not in capture.outside.journal else place.get()
        )
        capture.outside.journal.note(place)
        place.set(old)
        capture.touch(place)
    place.set(value)
