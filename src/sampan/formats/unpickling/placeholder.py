"""What stands for an object that only its own code could rebuild."""

from typing import Any

from sampan.formats.unpickling.records import Parts


def attributes_in(state: Any) -> dict[str, Any]:
    """Return the attributes in a state of the usual forms: a dict, or that and a dict of slots."""
    groups = state if type(state) is tuple and len(state) == 2 else [state]
    pairs = (pair for group in groups if isinstance(group, dict) for pair in group.items())
    # Libraries act on special names: NumPy takes `__array_interface__` for an address.
    return {key: value for key, value in pairs if type(key) is str and not key.startswith("__")}


class Placeholder:
    """An object of a checkpoint that was not rebuilt. It has the data and none of the behaviour.

    Its attributes and items can be read, and `pickled_parts` has all that the file said of it.
    """

    __slots__ = ("pickled_name", "pickled_parts")

    def __init__(self, name: str) -> None:
        self.pickled_name, self.pickled_parts = name, Parts((), None, [], [])

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "pickled_")):
            raise AttributeError(name)
        found = attributes_in(self.pickled_parts.state)
        if name not in found:
            raise AttributeError(f"{self!r} has only the data that was saved, and no {name!r}")
        return found[name]

    def __getitem__(self, key: Any) -> Any:
        parts = self.pickled_parts
        return dict(parts.entries)[key] if parts.entries else (parts.items or parts.args)[key]

    def __iter__(self) -> Any:
        parts = self.pickled_parts
        if not (parts.entries or parts.items):
            raise TypeError(f"{self!r} has no items")
        return iter(dict(parts.entries) or parts.items)

    def __repr__(self) -> str:
        return f"<placeholder for {self.pickled_name[:200]}>"
