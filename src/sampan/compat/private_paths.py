"""Module paths that Paddle has and Sampan's own tree has not, such as `paddle.base.core`.

To provide one, write a module under `sampan/compat/` (or pick an existing one) and add a row:

    "base.core": "sampan.compat.core",

The path then works in imports, as an attribute and in pickles, under `paddle` and `sampan` alike,
and its module loads on first use. A parent without a row (`base`) is an empty package. A module of
Sampan's own tree wins over a row, and a function keeps its name when a row shares it
(`amp.auto_cast`).
"""

PRIVATE_PATHS: dict[str, str] = {}
