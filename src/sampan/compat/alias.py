"""Makes `paddle` and every `paddle.*` a second name for the Sampan module of the same path."""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from sampan.compat.names import refuse_import, second_name
from sampan.version import full_version
from sampan_launcher import ALIAS_VARIABLE, startup_variables


class AliasFinder:
    """Answers for `paddle` ahead of the path, so an installed Paddle is not reached."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        original = importlib.util.find_spec("sampan" + name.removeprefix("paddle"))
        if original is None:
            refuse_import(name)
            return None
        return second_name(name, original)


def install() -> None:
    """Make `import paddle` give Sampan, here and in the Python processes that this one starts.

    Call it before anything imports `paddle`. From then on `__version__` is the Paddle release
    that Sampan follows. Calling it again does nothing.
    """
    sampan = sys.modules["sampan"]
    imported = sys.modules.get("paddle")
    if imported is not None and imported is not sampan:
        raise ImportError(
            f"sampan.install() came too late: `paddle` is already {imported!r}. Call it before "
            "anything imports paddle, or start the program with `sampan run`."
        )
    _answer_for_paddle()
    os.environ.update(startup_variables({ALIAS_VARIABLE: "1"}))


def replace_link() -> ModuleType:
    """Put Sampan in the place of the `paddle` module that `sampan link` wrote, which calls this."""
    _answer_for_paddle()
    sys.modules["paddle"] = sys.modules["sampan"]
    return sys.modules["sampan"]


def _answer_for_paddle() -> None:
    if AliasFinder not in sys.meta_path:
        sys.meta_path.insert(0, AliasFinder)
    vars(sys.modules["sampan"])["__version__"] = full_version
