"""Paddle's controls over what is compiled and what is logged."""

import types
from collections.abc import Sequence
from typing import Any

from sampan.compiler.capture.protocols import table
from sampan.compiler.capture.variants.switches import SWITCHES


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Turn compilation on or off for the whole process."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static takes a bool, but got {enable_to_static_bool!r}")
    SWITCHES.compile = enable_to_static_bool


def not_to_static(func: Any = None) -> Any:
    """Keep a function's source from being rewritten. It is captured whole, or not at all."""
    if func is None:
        return not_to_static
    setattr(getattr(func, "__func__", func), table.UNCONVERTED_MARK, True)
    return func


def ignore_module(modules: Sequence[types.ModuleType]) -> None:
    """Keep the source of these modules from being rewritten. The bytecode route breaks at them."""
    if not all(isinstance(module, types.ModuleType) for module in modules):
        raise TypeError(f"ignore_module takes a list of modules, but got {modules!r}")
    table.IGNORED_MODULES.update(module.__name__ for module in modules)


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Log each capture from level 1, with its graph from 2, and with its guard from 3."""
    SWITCHES.verbosity, SWITCHES.log_to_stdout = _level(level), also_to_stdout


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """With a level above 0, log each of the user's functions as the source route rewrites it."""
    SWITCHES.show_code, SWITCHES.log_to_stdout = _level(level) > 0, also_to_stdout


def _level(level: int | None) -> int:
    if not isinstance(level, int | None):
        raise TypeError(f"the level must be an int, but got {level!r}")
    return level or 0
