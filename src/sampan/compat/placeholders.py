"""Stand-ins for names that Paddle has and Sampan does not implement.

Each has `is_placeholder`, for which the docs and `sampan trace check` count it as missing.
"""

import functools
from collections.abc import Iterable
from typing import Any, NoReturn

from sampan.compat.probes import is_decorating, is_making_decorator


def lacking(name: str) -> str:
    """The message for a full Paddle name that Sampan does not have."""
    # Imported late, because it is an API module and must load through the finder.
    from sampan.version import full_version, sampan_version

    return (
        f"{name} is not available: this is Sampan {sampan_version}, "
        f"which implements part of the API of Paddle {full_version}"
    )


def _decorated(name: str, definition: object) -> Any:
    return placeholder(name) if isinstance(definition, type) else placeholder_function(name)


def placeholder_function(name: str) -> Any:
    """A function that raises. As a decorator it passes that on to what it decorates."""

    def refuse(*args: object, **kwargs: object) -> Any:
        if len(args) == 1 and callable(args[0]) and is_decorating():
            return _decorated(name, args[0])
        if is_making_decorator():
            return functools.partial(_decorated, name)
        raise NotImplementedError(lacking(name))

    refuse.__module__, _, refuse.__name__ = name.rpartition(".")
    refuse.__qualname__ = refuse.__name__
    vars(refuse)["is_placeholder"] = True
    return refuse


def placeholder(name: str, bases: tuple[type, ...] = (), members: Iterable[str] = ()) -> Any:
    """A class that can be imported, subclassed and tested against, and raises when called.

    It has no metaclass of its own, which would clash with that of a subclass's other bases.
    """

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(lacking(name))

    module, _, own_name = name.rpartition(".")
    namespace = {member: placeholder_function(f"{name}.{member}") for member in members}
    namespace |= {"__module__": module, "is_placeholder": True}
    namespace["__class_getitem__"] = classmethod(lambda cls, parameters: cls)
    if not any(issubclass(base, BaseException) for base in bases):
        # Paddle's PyLayers are used through `apply`.
        namespace |= {"__init__": refuse, "apply": refuse}
    return type(own_name, bases, namespace)


class PlaceholderValue:
    """Stands for a table or another object, and raises when it is looked into."""

    is_placeholder = True

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<placeholder for {self._name}>"

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(lacking(f"{vars(self).get('_name')}.{attribute}"))

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(lacking(self._name))

    def __bool__(self) -> bool:
        return False  # `if value:` asks whether it is there

    __call__ = __contains__ = __getitem__ = __iter__ = __len__ = __setitem__ = _refuse
