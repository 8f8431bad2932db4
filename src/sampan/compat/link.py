"""Installs a `paddlepaddle` distribution whose one module, `paddle`, hands over Sampan."""

import base64
import hashlib
import importlib.metadata
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

# A module and not a package: Paddle's own files, if they are installed later, share no path with
# it and win over it.
_MODULE = '''\
"""`paddle` is Sampan in this environment. `sampan unlink` removes this file."""


def _hand_over():
    from sampan.compat.alias import replace_link

    return replace_link()


def __getattr__(name):  # for a thread that imported this module while it ran
    return getattr(_hand_over(), name)


_hand_over()
'''
_METADATA = """\
Metadata-Version: 2.1
Name: paddlepaddle
Version: {version}
Summary: Not PaddlePaddle, but a link to Sampan, made by `sampan link`

`import paddle` gives Sampan here. `sampan unlink` undoes that.
"""
_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z\d]+(\.[a-z\d]+)*)?")
_INSTALLER = "sampan\n"


class LinkError(Exception):
    """The environment cannot be linked or unlinked."""


def site_directory() -> Path:
    """Where this environment's packages go: the user's own folder, if Sampan is there."""
    own = site.ENABLE_USER_SITE and Path(__file__).is_relative_to(site.getusersitepackages())
    return Path(site.getusersitepackages() if own else sysconfig.get_path("purelib"))


def link(directory: Path, version: str) -> None:
    """Write the distribution into `directory`, in place of an earlier link."""
    if not _VERSION.fullmatch(version):
        raise LinkError(f"{version!r} is no version; give one such as 2.6.2 or 3.0.0rc1")
    if found := _real_paddle(directory):
        raise LinkError(
            f"this environment has {found}, which Sampan does not touch. Uninstall it first, use "
            "another environment, or start programs with `sampan run`."
        )
    record = f"paddlepaddle-{version}.dist-info"
    files = {
        "paddle.py": _MODULE,
        f"{record}/METADATA": _METADATA.format(version=version),
        f"{record}/INSTALLER": _INSTALLER,
        f"{record}/REQUESTED": "",
        f"{record}/top_level.txt": "paddle\n",
    }
    rows = [_record_row(path, text.encode()) for path, text in files.items()]
    files[f"{record}/RECORD"] = "".join([*rows, f"{record}/RECORD,,\n"])
    with tempfile.TemporaryDirectory(dir=directory, prefix=".sampan-") as staging:
        Path(staging, record).mkdir()
        for path, text in files.items():
            Path(staging, path).write_bytes(text.encode())
        os.replace(Path(staging, "paddle.py"), directory / "paddle.py")
        for earlier in _own_records(directory):
            earlier.rename(Path(staging, f"{earlier.name}.old"))
        os.replace(Path(staging, record), directory / record)


def unlink(directory: Path) -> bool:
    """Remove what `link` wrote and nothing else, and tell whether there was anything."""
    records, is_linked = _own_records(directory), _is_own_module(directory / "paddle.py")
    if not records and not is_linked and (found := _real_paddle(directory)):
        raise LinkError(f"this environment has no link but {found}, which Sampan does not touch")
    for record in records:
        shutil.rmtree(record)
    if is_linked:
        for path in [directory / "paddle.py", *directory.glob("__pycache__/paddle.*.pyc")]:
            path.unlink()
    return is_linked or bool(records)


def _record_row(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"


def _is_own_module(path: Path) -> bool:
    first_line = _MODULE.partition("\n")[0].encode()
    return path.suffix == ".py" and path.is_file() and path.read_bytes().startswith(first_line)


def _is_own(distribution: importlib.metadata.Distribution) -> bool:
    return distribution.read_text("INSTALLER") == _INSTALLER


def _own_records(directory: Path) -> list[Path]:
    records = directory.glob("paddlepaddle-*.dist-info")
    return [path for path in records if _is_own(importlib.metadata.PathDistribution(path))]


def _real_paddle(directory: Path) -> str | None:
    """Describe a `paddle` or `paddlepaddle` within reach that is not a link."""
    # The working directory is on the path only because of how this command was started.
    folders = [str(directory), *(entry for entry in sys.path if entry not in ("", os.getcwd()))]
    importlib.invalidate_caches()
    for distribution in importlib.metadata.distributions(name="paddlepaddle", path=folders):
        if not _is_own(distribution):
            return f"paddlepaddle {distribution.version} in {distribution.locate_file('')}"
    for folder in folders:
        # The empty folders that an uninstalled Paddle leaves behind have no origin.
        spec = PathFinder.find_spec("paddle", [folder])
        if spec and spec.origin and not _is_own_module(Path(spec.origin)):
            return f"a `paddle` of its own, {spec.origin}"
    return None
