"""Stand-ins for names that third-party code imports and that Sampan does not implement."""

from typing import Any, NoReturn

from sampan.compat.names import lacking


def placeholder(name: str) -> Any:
    """A class that can be imported, subclassed and tested against, and raises when called.

    `name` is the full Paddle name. `sampan trace check` counts it as missing.
    """

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(lacking(name))

    # Paddle's PyLayers are used through `apply`.
    members = {"__init__": refuse, "apply": refuse, "is_placeholder": True}
    return type(name.rpartition(".")[2], (), members)
