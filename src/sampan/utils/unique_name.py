"""The counters behind names such as `linear_0.w_0`."""

import contextlib
from collections.abc import Iterator

from sampan.runtime import names

__all__ = ["generate", "guard", "switch"]


def generate(key: str) -> str:
    """Return `key_0`, then `key_1`, and so on."""
    return names.unique_name(key)


def switch(
    new_generator: names.Namer | None = None, new_para_name_checker: None = None
) -> tuple[names.Namer, None]:
    """Count from zero, or go on with counters from an earlier call. Return the former ones."""
    former, names.namer = names.namer, new_generator or names.Namer()
    return former, new_para_name_checker


@contextlib.contextmanager
def guard(new_generator: names.Namer | str | bytes | None = None) -> Iterator[None]:
    """Count from zero inside a block. A text goes in front of each name."""
    given = new_generator.decode() if isinstance(new_generator, bytes) else new_generator
    former = switch(names.Namer(given) if isinstance(given, str) else given)
    try:
        yield
    finally:
        switch(*former)
