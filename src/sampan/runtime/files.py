"""Writing a file so that an interrupted write leaves the old one whole."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def draft_for(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path beside `path`. Errors about it name `path`, and it is removed after."""
    draft = Path(path).resolve().with_name(f".{uuid.uuid4().hex}.tmp")
    # Where a file stands in the folder's place, opening the draft gives the clearer error.
    with contextlib.suppress(FileExistsError):
        draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    except OSError as error:
        if error.filename != str(draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        # On a read-only disk, even removing a file that is not there fails.
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that replaces `path` once the block ends without an error."""
    with draft_for(path) as draft:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(Path(path).resolve())
