"""`sampan link` and `sampan unlink`."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig

import pytest
from click.testing import CliRunner

from sampan import cli
from sampan.compat import link


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "site_directory", lambda: tmp_path)
    return tmp_path


def sampan(*arguments):
    result = CliRunner().invoke(cli.main, arguments, catch_exceptions=False)
    return result.exit_code, result.output


def installed(site):
    return list(importlib.metadata.distributions(path=[str(site)]))


def contents(site):
    return {path: path.is_file() and path.read_bytes() for path in site.rglob("*")}


def write(site, files):
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)


def test_a_link_is_one_distribution_that_lists_its_files_and_goes_without_trace(site):
    assert sampan("link")[0] == 0
    assert [found.version for found in installed(site)] == ["3.3.1"]
    assert sampan("link", "--version", "2.6.2")[0] == sampan("link", "--version", "2.6.2")[0] == 0
    (found,) = installed(site)
    assert (found.name, found.version) == ("paddlepaddle", "2.6.2")
    assert "Sampan" in found.metadata["Summary"]
    assert {file.locate() for file in found.files} == set(filter(os.path.isfile, contents(site)))
    assert sampan("unlink") == (0, f"Unlinked {site}\n")
    assert not contents(site)
    assert sampan("unlink") == (0, f"There is no link in {site}\n")


@pytest.mark.parametrize(
    "files",
    [
        {"paddle/__init__.py": ""},
        {"paddle.py": "mine = 1"},
        {"paddlepaddle-3.3.1.dist-info/METADATA": "Name: paddlepaddle\nVersion: 3.3.1\n"},
    ],
)
@pytest.mark.parametrize("command", ["link", "unlink"])
def test_a_real_paddle_is_left_alone(site, files, command):
    write(site, files)
    before = contents(site)
    code, output = sampan(command)
    assert code == 1 and "does not touch" in output and contents(site) == before


def test_unlinking_spares_a_paddle_that_was_installed_later(site):
    sampan("link")
    write(site, {"paddle/__init__.py": "real = 1"})
    assert sampan("unlink")[0] == 0
    assert contents(site) == {site / "paddle": False, site / "paddle/__init__.py": b"real = 1"}


@pytest.mark.parametrize("version", ["", "three", "../3", "3.0\nName: other"])
def test_a_bad_version_is_refused(site, version):
    code, output = sampan("link", "--version", version)
    assert code == 1 and "is no version" in output and not contents(site)


def test_a_folder_that_cannot_be_written_is_named(site):
    site.rmdir()
    code, output = sampan("link")
    assert code == 1 and f"cannot change {site}" in output


def test_plain_python_imports_paddle_from_any_thread(site):
    (site / "paddle/libs").mkdir(parents=True)  # as an uninstalled Paddle leaves it
    assert sampan("link")[0] == 0
    program = """
from concurrent.futures import ThreadPoolExecutor
def work(_):
    import paddle.nn
    return paddle.nn.Linear.__module__.split(".")[0], paddle.__version__
print(set(ThreadPoolExecutor(3).map(work, range(3))))
import paddle, sampan
sampan.install()
print(paddle is sampan)
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True)
    assert output == "{('sampan', '3.3.1')}\nTrue\n"


@pytest.mark.slow
def test_pip_and_the_tracer_in_a_linked_environment(tmp_path):
    def python(*arguments):
        command = [tmp_path / "env/bin/python", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    borrowed = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (site / "borrowed.pth").write_text(borrowed)
    python("-m", "sampan", "link", "--version", "2.6.2")
    assert "already" in python("-m", "pip", "install", "--no-index", "paddlepaddle==2.6.2")
    program = "import paddle; paddle.ones([2])"
    python("-m", "sampan", "trace", "record", "-o", "calls.txt", "-c", program)
    assert "paddle.ones(" in (tmp_path / "calls.txt").read_text()
    python("-m", "pip", "uninstall", "-y", "paddlepaddle")
    assert not list(site.glob("paddle*"))
