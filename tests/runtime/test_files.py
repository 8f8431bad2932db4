"""What a save does to its target and to the folder."""

import os
import stat
import tempfile

import pytest

from sampan.runtime import files


def write(path, data=b"new"):
    with files.write_atomically(path) as file:
        file.write(data)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_mode_and_the_owner_stay(tmp_path, mode):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    path.chmod(mode)
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    with files.write_atomically(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    found = path.stat()
    assert (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid) == (mode, *owner)
    assert path.read_bytes() == b"new"


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


def test_an_empty_open_file_is_filled_or_stays_empty(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as held:
        with pytest.raises(KeyError), files.write_atomically(held.name) as file:
            file.write(b"half")
            raise KeyError
        assert held.read() == b""
        write(held.name)
        assert held.read() == b"new"


def test_dead_drafts_are_cleared_and_live_ones_kept(tmp_path):
    (tmp_path / f".sampan-{'0' * 32}.tmp").write_bytes(b"left by a kill")
    (tmp_path / ".notes.tmp").write_bytes(b"not ours")
    with files.write_atomically(tmp_path / "slow") as file:
        write(tmp_path / "fast")
        file.write(b"slow")
    assert sorted(os.listdir(tmp_path)) == [".notes.tmp", "fast", "slow"]
