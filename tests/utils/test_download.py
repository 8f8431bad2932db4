import io
import zipfile

import pytest

from file_server import md5, serving, tar_of
from sampan.utils import download


def zip_of(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_file_is_fetched_until_it_is_whole_and_then_cached(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "cache"))
    with serving({"net.pdparams": b"weights"}, cuts=2) as server:
        for md5sum in None, md5(b"weights"):
            path = download.get_weights_path_from_url(f"{server.url}/net.pdparams?v=1", md5sum)
    assert path == str(tmp_path / "cache/net.pdparams") and len(server.requests) == 3
    assert (tmp_path / "cache/net.pdparams").read_bytes() == b"weights"
    assert "7/7 bytes" in capsys.readouterr().err


def test_a_failed_download_leaves_the_old_copy(tmp_path):
    (old := tmp_path / "a").write_bytes(b"old")
    with serving({"a": b"new"}) as server:
        with pytest.raises(RuntimeError, match="MD5 sum"):
            download.get_path_from_url(f"{server.url}/a", tmp_path, md5(b"other"))
        with pytest.raises(RuntimeError, match="404"):
            download.get_path_from_url(f"{server.url}/b", tmp_path)
        for url in f"{server.url}/..", old.as_uri():
            with pytest.raises(ValueError, match="address of a file"):
                download.get_path_from_url(url, tmp_path)
        assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == b"old"
        download.get_path_from_url(f"{server.url}/a", tmp_path, md5(b"new"))
    assert old.read_bytes() == b"new" and len(server.requests) == 5


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    ("names", "result", "member"),
    [(["a"], "a", "a"), (["d/a", "d/b"], "d", "d/b"), (["a", "b"], "pack", "pack/b")],
)
def test_an_archive_is_unpacked(tmp_path, pack, names, result, member):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/own").touch()
    with serving({"pack.x": pack(dict.fromkeys(names, b"x"))}) as server:
        for _ in range(2):
            path = download.get_path_from_url(f"{server.url}/pack.x", tmp_path)
    assert path == str(tmp_path / result) and (tmp_path / member).read_bytes() == b"x"
    assert (tmp_path / "d/own").exists()


@pytest.mark.parametrize(
    "archive",
    [
        tar_of({"fine": b"x", "../../../out": b"x"}),
        zip_of({"fine": b"x", "../../../out": b"x"}),
        tar_of({"link": "../../..", "link/out": b"x"}),
    ],
    ids=["tar", "zip", "link"],
)
def test_no_member_leaves_its_folder(tmp_path, archive):
    with serving({"pack": archive}) as server, pytest.raises(ValueError, match="outside"):
        download.get_path_from_url(f"{server.url}/pack", tmp_path / "cache")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["cache", "pack"]
