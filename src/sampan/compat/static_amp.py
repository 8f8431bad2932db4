"""What models use of `paddle.static.amp`."""

import contextlib


def fp16_guard() -> contextlib.nullcontext[None]:
    """Mark a block for Paddle's static float16 rewriting. Without that, it has no effect."""
    return contextlib.nullcontext()
