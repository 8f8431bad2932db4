"""Finding pretrained weights. Sampan never downloads: it looks in Paddle's cache folder."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

WEIGHTS_HOME = "~/.cache/paddle/hapi/weights"


def is_url(path: str) -> bool:
    """Whether `path` is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """Return the cached copy of the file at `url`, or say where to put one."""
    path = Path(WEIGHTS_HOME).expanduser() / Path(urlsplit(url).path).name
    if not path.is_file():
        raise FileNotFoundError(f"Sampan does not download weights: save {url} as {path}")
    if md5sum is not None:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "md5").hexdigest()
        if found != md5sum:
            raise ValueError(f"{path} has the MD5 sum {found}, but {md5sum} was expected")
    return str(path)
