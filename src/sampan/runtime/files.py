"""Writing a file so that an interrupted write leaves the old one whole."""

import contextlib
import errno
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]

_DRAFT = re.compile(r"\.sampan-[0-9a-f]{32}\.tmp")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/dev/fd/\d+|/proc/\w+/fd/\d+")
# A folder of many times this many files is searched for dead drafts that much less often.
_FILES_PER_SAVE = 1000
_saves_until_search: dict[Path, int] = {}


class Draft:
    """The next content of a path, which `commit` puts in its place."""

    def __init__(self, path: PathLike, mode: int = 0o666) -> None:
        """`mode` is that of a new file, before the umask."""
        self._mode = mode
        self.path, self._target = os.fspath(path), Path(path).resolve()
        self._own: Path | None = None
        self._done, self._keeps_owner = False, True

    def __enter__(self) -> "Draft":
        try:
            old = os.stat(self.path)
        except FileNotFoundError:
            old = None
        if old is not None and self._is_written_to(old):
            self.file: BinaryIO = open(self.path, "wb")
            return self
        if old is not None and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self.path)
        try:
            self._target.parent.mkdir(parents=True, exist_ok=True)
            _clear_dead_drafts(self._target.parent)
            self._own, self.file = _new_draft(self._target.parent, 0o600 if old else self._mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None
        if old is not None:
            self._inherit(self._own, old)
        return self

    def _is_written_to(self, old: os.stat_result) -> bool:
        """Whether someone may be waiting on this very file, which has no content to lose."""
        by_descriptor = _DESCRIPTOR.fullmatch(os.path.abspath(self.path))
        return not stat.S_ISREG(old.st_mode) or not old.st_size or bool(by_descriptor)

    def _inherit(self, own: Path, old: os.stat_result) -> None:
        new = os.fstat(self.file.fileno())
        try:
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                os.fchown(self.file.fileno(), old.st_uid, old.st_gid)
        except OSError:
            self._keeps_owner = False
            return
        # Some file systems have no modes. This also copies access lists.
        with contextlib.suppress(OSError):
            shutil.copystat(self._target, own)
            os.utime(own)

    def finish(self) -> None:
        """Get all that was written onto the disk, where a lack of space shows."""
        _sync(self.file)

    def commit(self) -> None:
        """Give the path the content, which must be finished."""
        if self._own is not None and not (self._keeps_owner and self._rename(self._own)):
            self.file.seek(0)
            with open(self._target, "wb") as target:
                shutil.copyfileobj(self.file, target)
                _sync(target)
        self._done = True

    @property
    def committed(self) -> bool:
        """Whether the path has the content, even if an interrupt ended `commit` right after."""
        return self._done or (self._own is not None and not self._own.exists())

    def _rename(self, own: Path) -> bool:
        if sys.platform == "win32":  # which renames no open file
            self.file.close()
        try:
            own.replace(self._target)
        except OSError as error:
            # A file that is mounted into a container can only be written to.
            if error.errno != errno.EBUSY:
                raise OSError(error.errno, error.strerror, self.path) from None
            return False
        return True

    def __exit__(self, *exception: object) -> None:
        # Any error here follows from the one that ended the block.
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            if self._own is not None:
                self._own.unlink()
            elif not self.committed:
                os.truncate(self.path, 0)


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Give a binary file whose content `path` gets once the block ends without an error.

    The mode and the owner stay. A pipe, a device or an empty file is written to directly.
    """
    with Draft(path) as draft:
        yield draft.file
        draft.finish()
        draft.commit()


def _sync(file: BinaryIO) -> None:
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def lock(descriptor: int) -> None:
    """Hold an open file's lock until it is closed or the process dies, if the disk has locks."""
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _new_draft(folder: Path, mode: int) -> tuple[Path, BinaryIO]:
    while True:
        path = folder / f".sampan-{uuid.uuid4().hex}.tmp"
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "w+b")
        lock(file.fileno())
        # Until it was locked, another save could take it for dead.
        if path.exists():
            return path, file
        file.close()


def _clear_dead_drafts(folder: Path) -> None:
    """Remove the drafts that no process has locked, which are those of killed saves."""
    if sys.platform == "win32":  # without locks, they look like those of running saves
        return
    names: list[str] = []
    left = _saves_until_search.pop(folder, 0)
    if not left:
        with contextlib.suppress(OSError):
            names = os.listdir(folder)
    if left := left - 1 if left else len(names) // _FILES_PER_SAVE:
        _saves_until_search[folder] = left
    for name in filter(_DRAFT.fullmatch, names):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(folder / name)
