"""Entering static mode under one of Paddle's two IRs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from sampan.framework.flags import PIR, PIR_EXECUTOR, get_flags, set_flags, use_pir_api
from sampan.static.program import Program, default_main_program, default_startup_program, switched

__all__ = ["DygraphOldIrGuard", "DygraphPirGuard", "IrGuard", "OldIrGuard", "test_with_pir_api"]


class _Guard:
    _pir: bool
    _static: bool

    def __init__(self) -> None:
        self._entered: list[contextlib.AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        self._entered.append(_under(self._pir, self._static))
        self._entered[-1].__enter__()

    def __exit__(self, *error: Any) -> None:
        self._entered.pop().__exit__(*error)


@contextlib.contextmanager
def _under(pir: bool, static: bool) -> Iterator[None]:
    flags, programs = get_flags([PIR, PIR_EXECUTOR]), (Program(), Program())
    if pir == use_pir_api():
        programs = default_main_program(), default_startup_program()
    set_flags({PIR: pir})
    try:
        with switched(static, *programs):
            yield
    finally:
        set_flags(flags)


class IrGuard(_Guard):
    """Static mode under PIR. The mode, the flags and the default programs return on exit."""

    _pir, _static = True, True


class OldIrGuard(_Guard):
    """Static mode under the legacy IR. All returns on exit."""

    _pir, _static = False, True


class DygraphPirGuard(_Guard):
    """Eager mode, in which `jit.save` writes PIR."""

    _pir, _static = True, False


class DygraphOldIrGuard(_Guard):
    """Eager mode, in which `jit.save` writes the legacy format."""

    _pir, _static = False, False


def test_with_pir_api(func: Callable[..., Any]) -> Callable[..., None]:
    """Make a test run twice in static mode: under the legacy IR, and then under PIR."""

    @functools.wraps(func)
    def both(*args: Any, **kwargs: Any) -> None:
        for guard in (OldIrGuard, IrGuard):
            with guard():
                func(*args, **kwargs)

    return both


# Its name would make pytest collect it from every module that imports it.
vars(test_with_pir_api)["__test__"] = False
