"""Sampan runs PaddlePaddle programs and models without Paddle."""

import pkgutil as _pkgutil
import typing as _typing

# First, because it prepares the API modules that load after it.
from sampan.compat import names as _names

# isort: split
from sampan import version
from sampan.compat.alias import install

__version__ = version.sampan_version

# Names that load on first use: "module" or "module:attribute". Each is repeated below for IDEs.
_LAZY = {
    "api_tracer": "sampan.api_tracer",
}

if _typing.TYPE_CHECKING:
    from sampan import api_tracer
else:

    def __getattr__(name):
        if name not in _LAZY:
            return _names.missing_attribute(__name__, name)
        value = globals()[name] = _pkgutil.resolve_name(_LAZY[name])
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
