"""Keeps compiled models and kernels on disk, so that later processes need not compile them.

An entry is an archive of arrays, written atomically and checked by its CRCs. It may hold machine
code, so it is read only if no other user can have written it. Whatever goes wrong here, the work
is simply done again.
"""

import contextlib
import functools
import hashlib
import os
import stat
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sampan.compiler.ir.program import Program
from sampan.runtime.files import Draft
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.op import Array

SETTING = "SAMPAN_CACHE_DIR"
# In each folder, the least recently used entries go when all together are larger than this.
MAX_BYTES = {"compiled": 1 << 30, "kernels": 1 << 25}
# Programs of fewer nodes, or with more weights, compile about as fast as they are read.
MIN_NODES, MAX_WEIGHTS = 200, 1 << 27

# For each folder, the bytes that this process may still add before it looks at what is there.
_room: dict[Path, float] = {}


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows keeps a user's folders private by access lists
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _arrays_in(file: BinaryIO) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                # The CRC is checked at a member's end, which a damaged shape might not reach.
                if member.read(1):
                    raise ValueError(f"{name} is longer than its shape")
    return arrays


class Entry(NamedTuple):
    """The file for one key."""

    path: Path

    def load(self) -> dict[str, Array] | None:
        """Return what is stored, or None if it is missing, damaged or not to be trusted."""
        try:
            if not _is_private(self.path.parent.stat()):
                return None
            with self.path.open("rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                arrays = _arrays_in(file)
            if arrays.pop("key").tobytes() != self.path.name.encode():
                return None
        except Exception as error:  # a damaged archive can fail in any of its readers
            if is_interruption(error):
                raise
            return None
        self._touch()
        return arrays

    def _touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path, ns=(time.time_ns(),) * 2)

    def store(self, arrays: Mapping[str, Array]) -> None:
        """Write the entry if the folder allows it, and drop the oldest ones beyond the bound."""
        folder = self.path.parent
        named: dict[str, Any] = {**arrays, "key": np.frombuffer(self.path.name.encode(), np.uint8)}
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _is_private(folder.stat()):
                return
            # There is no waiting for the disk: an entry that a crash has damaged is made again.
            self.path.unlink(missing_ok=True)  # or the new one would get its owner and its mode
            with Draft(self.path, 0o600) as draft:
                np.savez(draft.file, **named)
                draft.file.flush()
                draft.commit()
            self._touch()
            _room[folder] = _room.get(folder, 0) - self.path.stat().st_size
            if _room[folder] < 0:
                _trim(folder, MAX_BYTES[folder.name])
                _room[folder] = MAX_BYTES[folder.name] / 64


def _trim(folder: Path, limit: float) -> None:
    paths, total = folder.glob(f"{'[0-9a-f]' * 64}.npz"), 0
    for status, path in sorted(((p.stat(), p) for p in paths), key=lambda s: -s[0].st_mtime_ns):
        total += status.st_size
        if total > limit:
            path.unlink(missing_ok=True)


def _root() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get(SETTING, os.path.join(home, "sampan") if os.path.isabs(home) else "")


def entry(folder: str, *parts: str | Array) -> Entry | None:
    """Return the entry for exactly these parts, or None if the cache is off."""
    if not (root := _root()):
        return None
    digest = hashlib.sha256(_compiler_version().encode())
    for part in parts:
        digest.update(
            f"{part}\0".encode() if isinstance(part, str) else part.ravel().view(np.uint8).data
        )
    return Entry(Path(root, folder, f"{digest.hexdigest()}.npz"))


def entry_for(program: Program, constants: Mapping[int, Array], engine: str) -> Entry | None:
    """Return the entry for a program on an engine, or None if it is not to be cached."""
    nodes, positions = list(program.walk()), sorted(constants)
    arrays = [constants[position] for position in positions]
    arrays += [x for node in nodes for x in node.attrs.values() if isinstance(x, np.ndarray)]
    if not _root() or len(nodes) < MIN_NODES or sum(x.nbytes for x in arrays) > MAX_WEIGHTS:
        return None
    return entry("compiled", f"{engine} {positions} {program}", *arrays)


@functools.cache
def _compiler_version() -> str:
    """Describe all that decides what a program compiles to. An edit of the source counts too."""
    package = Path(__file__).parents[2]
    sources = sorted(
        path for part in ("runtime", "compiler") for path in (package / part).rglob("*.py")
    )
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)]
    return repr([stamps, np.__version__, np.show_config("dicts")["SIMD Extensions"]])
