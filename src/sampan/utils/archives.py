"""Unpacking tar and zip files, with no member outside the archive's folder."""

import os
import tarfile
import tempfile
import zipfile
from pathlib import Path, PurePosixPath


def unpack(archive: Path) -> Path:
    """Unpack beside the archive, and return the path of its content. Other files are left alone.

    Several members at the top go into a folder of the archive's name, less its last suffix.
    """
    is_tar = tarfile.is_tarfile(archive)
    if not is_tar and not zipfile.is_zipfile(archive):
        return archive
    with tempfile.TemporaryDirectory(prefix=".sampan-", dir=archive.parent) as scratch:
        # A folder of our own making has the usual mode, where the scratch folder is private.
        content = Path(scratch, "content")
        content.mkdir()
        try:
            (_unpack_tar if is_tar else _unpack_zip)(archive, content)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"{archive} cannot be unpacked: {error}") from None
        tops = list(content.iterdir())
        if not tops:
            return archive
        source, name = (tops[0], tops[0].name) if len(tops) == 1 else (content, archive.stem)
        if name == archive.name:
            source, name = content, f"{name}.content"
        _merge(source, archive.with_name(name))
        return archive.with_name(name)


def _check_name(name: str) -> None:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise tarfile.TarError(f"its member {name!r} lies outside its folder")


def _unpack_tar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as file:
        for member in file:
            _check_name(member.name)
            file.extract(member, folder, filter="data")


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as file:
        for name in file.namelist():
            _check_name(name)
        file.extractall(folder)


def _merge(source: Path, target: Path) -> None:
    """Move a tree into place, keeping the files there that it does not have."""
    try:
        os.replace(source, target)
    except OSError:
        # Through a link that an earlier archive made, members could leave the folder.
        if not (source.is_dir() and target.is_dir()) or source.is_symlink() or target.is_symlink():
            raise
        for child in list(source.iterdir()):
            _merge(child, target / child.name)
