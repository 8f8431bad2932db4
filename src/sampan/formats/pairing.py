"""Keeps a program with its own weights, though they are two files that both formats share.

A save sets aside each program that the new weights do not belong to, before it replaces them. A
load checks that its program stayed in place until the weights were open. Each program also ends
in a mark, which Paddle skips, that tells which of two formats goes with the weights beside them.
"""

import contextlib
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from sampan.runtime.files import Draft, lock

SUFFIXES = {"pir": ".json", "legacy": ".pdmodel"}
WEIGHTS = ".pdiparams"
STALE = ".stale"

Writer = Callable[[BinaryIO], object]

# The mark has the digest of the weights, and counts the saves that kept the other format's program.
_MARK = re.compile(rb"weights ([0-9a-f]{64}) save ([0-9]{9})")
_MARK_SIZE, _NO_WEIGHTS = 87, "0" * 64
# What goes around it: a last key of the JSON object, or a protobuf field numbered 2047.
_FRAMES = {".json": (b',"sampan":"', b'"}'), ".pdmodel": (b"\xfa\x7f" + bytes([_MARK_SIZE]), b"")}


class _Digest(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return len(data)


def _digest_of_content(write: Writer) -> str:
    sink: Any = _Digest()
    write(sink)
    return str(sink.hash.hexdigest())


def _digest_of_file(path: Path) -> str:
    if not path.is_file():
        return _NO_WEIGHTS
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mark(program: Path) -> tuple[str | None, int]:
    found = _MARK.search(program.read_bytes()[-2 * _MARK_SIZE :])
    return (found[1].decode(), int(found[2])) if found else (None, 0)


def owner_of_weights(programs: list[Path]) -> Path:
    """Return the program of one prefix that was last saved with the weights that lie there."""
    if len(programs) == 1:
        return programs[0]
    digest = _digest_of_file(programs[0].with_suffix(WEIGHTS))

    def claim(program: Path) -> tuple[bool, bool, int, int]:
        weights, saves = _mark(program)
        return weights in (digest, _NO_WEIGHTS), weights is None, saves, program.stat().st_mtime_ns

    return max(programs, key=claim)


def is_outdated(program: Path) -> bool:
    """Whether a program is left over from before the weights beside it, as in a copied folder.

    Without a sign of another save, weights that were swapped are taken to be meant.
    """
    aside, rival = _set_aside(program), _rival(program)
    if not (aside.is_file() or rival.is_file()):
        return False
    own, digest = _mark(program)[0], _digest_of_file(program.with_suffix(WEIGHTS))
    if own in (digest, _NO_WEIGHTS):
        return False
    if aside.is_file() and aside.read_bytes() == program.read_bytes():
        return True
    return own is not None and rival.is_file() and _mark(rival)[0] == digest


def _rival(program: Path) -> Path:
    return program.with_suffix(SUFFIXES["legacy" if program.suffix == SUFFIXES["pir"] else "pir"])


def write_model(prefix: str, format: str, program: bytes, others: Mapping[str, Writer]) -> Path:
    """Write a program, and the files with the suffixes of `others`, its weights among them."""
    path, weights = Path(prefix + SUFFIXES[format]), Path(prefix + WEIGHTS)
    rival = _rival(path)
    digest = _digest_of_content(others[WEIGHTS]) if WEIGHTS in others else _NO_WEIGHTS
    saves = _mark(rival)[1] + 1 if rival.is_file() else 0
    before, after = _FRAMES[path.suffix]
    start = (program.removesuffix(b"}") if format == "pir" else program) + before
    marked = start + f"weights {digest} save {saves:09}".encode() + after
    writers = {**others, path.suffix: lambda file: file.write(marked)}
    with contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(Draft(prefix + suffix)) for suffix in writers]
        for draft, write in zip(drafts, writers.values()):
            write(draft.file)
            draft.finish()
        stack.enter_context(_locked(path.parent))
        stale = [rival] if _is_program(rival) else []
        if _is_program(path) and path.read_bytes()[: -_MARK_SIZE - len(after)] != start:
            stale.append(path.resolve())
        if stale and digest in (_NO_WEIGHTS, _digest_of_file(weights)):
            stale = []
        _commit(drafts, stale, path.resolve())
    return path


def _is_program(path: Path) -> bool:
    """Tell a program from a pipe, and from settings that share the model's name."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        return path.suffix != ".json" or b'"base_code"' in file.read(256)


def _set_aside(program: Path) -> Path:
    return program.with_name(program.name + STALE)


def _commit(drafts: list[Draft], stale: list[Path], replaced: Path) -> None:
    with contextlib.ExitStack() as undo:
        for program in stale:
            program.replace(_set_aside(program))
            undo.callback(_set_aside(program).replace, program)
        try:
            drafts[0].commit()
        finally:
            if drafts[0].committed:
                undo.pop_all()
                undo.callback(_set_aside(replaced).unlink, missing_ok=True)
                # The stack runs every callback even if one is interrupted, last first.
                for draft in reversed(drafts[1:]):
                    undo.callback(draft.commit)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep two saves from replacing their files in turns."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(PermissionError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            lock(descriptor)
        yield


def is_being_saved(path: str) -> bool:
    """Whether a save may have set aside the program that `path` stands for, in any way."""
    prefix = path.removesuffix(WEIGHTS)
    names = [path, *(prefix + suffix for suffix in SUFFIXES.values())]
    aside = any(_set_aside(Path(name).resolve()).exists() for name in names if Path(name).name)
    return aside or any(Path(path).glob(f"*{STALE}"))
