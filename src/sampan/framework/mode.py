"""Whether programs run eagerly, build a static program, or are being saved."""

from typing import Any

from sampan.framework.flags import use_pir_api
from sampan.runtime.context import context

# `enable_static` and `disable_static` set this. `jit.to_static` leaves it alone.
static = False


def is_saving() -> bool:
    """Whether this thread is capturing a model for a file, and so for inference."""
    return getattr(context.recorder, "is_saving", False)


def _builds_program() -> bool:
    recorder: Any = context.recorder
    return static or (is_saving() and recorder.takes_export_branch())


def in_dynamic_mode() -> bool:
    """False in static mode and while saving. Under `to_static` code takes its eager path."""
    return not _builds_program()


def in_pir_mode() -> bool:
    """Whether a static program is being built, or a model saved, under PIR."""
    return use_pir_api() and _builds_program()


def in_dynamic_or_pir_mode() -> bool:
    """Whether anything but a program of the legacy IR is being built."""
    return use_pir_api() or not _builds_program()
