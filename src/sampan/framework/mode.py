"""Whether programs run eagerly or build a static program."""

# `enable_static` and `disable_static` set this. `jit.to_static` leaves it alone.
static = False


def in_dynamic_mode() -> bool:
    """Whether ops run at once. It stays True under `to_static`, so code takes its eager path."""
    return not static
