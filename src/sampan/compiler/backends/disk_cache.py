"""Keeps compiled models on disk, so that later processes skip the passes and the lowering.

An entry is an archive of arrays, written atomically and checked by its CRCs. Whatever goes wrong
here, the model is simply compiled again.
"""

import contextlib
import functools
import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sampan.compiler.backends.blueprint import Blueprint
from sampan.compiler.ir.program import Program
from sampan.runtime.files import write_atomically
from sampan.runtime.op import Array

SETTING = "SAMPAN_CACHE_DIR"
# The least recently used entries go when all together are larger than this.
MAX_BYTES = 1 << 30
# Programs of fewer nodes, or with more weights, compile about as fast as they are read.
MIN_NODES, MAX_WEIGHTS = 200, 1 << 27


def entry_for(program: Program, constants: Mapping[int, Array]) -> Path | None:
    """Return the file for exactly this program, or None if it is not to be cached."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get(SETTING, os.path.join(home, "sampan") if os.path.isabs(home) else "")
    nodes, positions = list(program.walk()), sorted(constants)
    arrays = [constants[position] for position in positions]
    arrays += [x for node in nodes for x in node.attrs.values() if isinstance(x, np.ndarray)]
    if not root or len(nodes) < MIN_NODES or sum(x.nbytes for x in arrays) > MAX_WEIGHTS:
        return None
    digest = hashlib.sha256(f"{_compiler_version()} {positions} {program}".encode())
    for array in arrays:
        digest.update(array.ravel().view(np.uint8).data)
    return Path(root, "compiled", f"{digest.hexdigest()}.npz")


@functools.cache
def _compiler_version() -> str:
    """Describe all that decides what a program compiles to. An edit of the source counts too."""
    package = Path(__file__).parents[2]
    sources = sorted(
        path for part in ("runtime", "compiler") for path in (package / part).rglob("*.py")
    )
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)]
    return repr([stamps, np.__version__, np.show_config("dicts")["SIMD Extensions"]])


def load(entry: Path) -> Blueprint | None:
    """Return what is stored in an entry, or None if it is missing or damaged."""
    try:
        with entry.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        fields, model = json.loads(arrays.pop("fields").tobytes()), arrays.pop("model").tobytes()
        blueprint = Blueprint(model, arrays, *fields)
    except Exception:  # a damaged archive can fail in any of its readers
        return None
    _touch(entry)
    return blueprint


def _touch(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry, ns=(time.time_ns(),) * 2)


def store(entry: Path, blueprint: Blueprint) -> None:
    """Write an entry if the folder allows it, and drop the oldest ones beyond the bound."""
    model, weights, *fields = blueprint
    texts = {"model": model, "fields": json.dumps(fields).encode()}
    arrays: dict[str, Any] = weights | {
        name: np.frombuffer(text, np.uint8) for name, text in texts.items()
    }
    with contextlib.suppress(OSError):
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with write_atomically(entry) as file:
            np.savez(file, **arrays)
        _touch(entry)
        paths = entry.parent.glob(f"{'[0-9a-f]' * 64}.npz")
        total = 0
        for status, path in sorted(((p.stat(), p) for p in paths), key=lambda s: -s[0].st_mtime_ns):
            total += status.st_size
            if total > MAX_BYTES:
                path.unlink(missing_ok=True)
