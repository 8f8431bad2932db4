"""Whether programs run eagerly or build a static program."""

from sampan.framework.flags import use_pir_api

# `enable_static` and `disable_static` set this. `jit.to_static` leaves it alone.
static = False


def in_dynamic_mode() -> bool:
    """Whether ops run at once. It stays True under `to_static`, so code takes its eager path."""
    return not static


def in_pir_mode() -> bool:
    """Whether a static program is being built under PIR."""
    return static and use_pir_api()


def in_dynamic_or_pir_mode() -> bool:
    """Whether anything but a static program of the legacy IR is being built."""
    return not static or use_pir_api()
