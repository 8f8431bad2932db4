"""Fetching a file into a cache folder, when a program asks for one that is not there."""

import hashlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from sampan.runtime.files import PathLike, write_atomically

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3

_CHUNK = 1 << 18
_SECONDS_OF_SILENCE = 60


def is_url(path: str) -> bool:
    """Whether `path` is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """Return the copy of the file at `url` in `WEIGHTS_HOME`, downloading it if need be."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str,
    root_dir: PathLike,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """Return the copy of the file at `url` in a folder, or what an archive unpacks to there.

    A copy is downloaded again if its MD5 sum is wrong, or with `check_exist=False`.
    """
    path = _map_path(url, root_dir)
    if not (check_exist and _md5check(path, md5sum)):
        _download(url, root_dir, md5sum, method)
    return _decompress(path) if decompress else path


def _map_path(url: str, root_dir: PathLike) -> str:
    name = Path(urlsplit(url).path).name
    if not is_url(url) or name in ("", ".."):
        raise ValueError(f"expected the HTTP or HTTPS address of a file, but got {url!r}")
    return os.path.join(os.path.expanduser(root_dir), name)


def _md5check(fullname: PathLike, md5sum: str | None = None) -> bool:
    if not os.path.isfile(fullname):
        return False
    with open(fullname, "rb") as file:
        return md5sum is None or hashlib.file_digest(file, _md5).hexdigest() == md5sum.lower()


def _md5() -> "hashlib._Hash":
    return hashlib.md5(usedforsecurity=False)


def _download(url: str, path: PathLike, md5sum: str | None = None, method: str = "get") -> str:
    # Few programs download, and these take long to import.
    from http.client import HTTPException
    from urllib.error import HTTPError

    if method not in ("get", "wget"):
        raise ValueError(f'method must be "get" or "wget", but got {method!r}')
    target = _map_path(url, path)
    for attempts_left in reversed(range(max(DOWNLOAD_RETRY_LIMIT, 1))):
        try:
            _fetch(url, target, md5sum)
            break
        except (OSError, HTTPException) as error:
            if not attempts_left or (isinstance(error, HTTPError) and error.code < 500):
                message = f"Download from {url} failed: {error}. You can save it as {target}"
                raise RuntimeError(message) from error
    return target


def _fetch(url: str, target: str, md5sum: str | None) -> None:
    from urllib.request import urlopen

    from rich import console, progress

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    screen, digest, received = console.Console(stderr=True), _md5(), 0
    screen.print(f"Downloading {url} to {target}", markup=False, highlight=False, soft_wrap=True)
    with (
        urlopen(url, timeout=_SECONDS_OF_SILENCE) as answer,
        write_atomically(target) as file,
        progress.Progress(*columns, console=screen, redirect_stdout=False) as bar,
    ):
        task = bar.add_task("", total=(announced := answer.length))
        while chunk := answer.read(_CHUNK):
            received += file.write(chunk)
            digest.update(chunk)
            bar.update(task, completed=received)
        if announced not in (None, received):
            raise OSError(f"the connection ended after {received} of {announced} bytes")
        if md5sum is not None and digest.hexdigest() != md5sum.lower():
            raise OSError(f"its MD5 sum is {digest.hexdigest()}, but {md5sum} was expected")


def _decompress(fname: PathLike) -> str:
    from sampan.utils.archives import unpack

    return str(unpack(Path(fname)))
