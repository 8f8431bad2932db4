"""`sampan run` against plain `python`, in real processes."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sampan_launcher import ALIAS_VARIABLE, prepare, startup_variables

SAMPAN = [str(Path(sysconfig.get_path("scripts"), "sampan"))]
PROBE = """
import sys
print(sys.argv, sys.path, __name__, globals().get("__file__"), __package__, sorted(globals()))
print("numpy" in sys.modules, "click" in sys.modules, sys.flags)
"""


def run(command, directory, **variables):
    done = subprocess.run(
        command, cwd=directory, env=os.environ | variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["app/probe.py", "--help", "-m", "--", "two words", "-E"],
        ["-m", "app.probe", "-h"],
        ["app"],
        ["-O", "-W", "ignore::ImportWarning", "-c", PROBE, "-S"],
        ["-c", "raise SystemExit(7)"],
        ["-c", "raise SystemExit('why')"],
        ["-c", "raise KeyboardInterrupt"],
        ["fails.py"],
        ["broken.py"],
        ["absent.py"],
    ],
    ids=lambda arguments: " ".join(arguments)[:24],
)
def test_a_program_sees_what_python_gives(tmp_path, arguments):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/probe.py").write_text(PROBE)
    (tmp_path / "app/__main__.py").write_text(PROBE)
    (tmp_path / "fails.py").write_text("def divide():\n    1 / 0\ndivide()\n")
    (tmp_path / "broken.py").write_text("def (:\n")
    expected = run([sys.executable, *arguments], tmp_path)
    assert expected[0] in (0, 1, 2, 7, -signal.SIGINT) and any(expected)
    assert run([*SAMPAN, "run", *arguments], tmp_path) == expected


def test_python_m_sampan_keeps_interpreter_options(tmp_path):
    program = "import paddle, sys; print(paddle.__name__, paddle.__version__, sys.flags.optimize)"
    command = [sys.executable, "-O", "-m", "sampan", "run", "-c", program]
    assert run(command, tmp_path) == (0, "sampan 3.3.1 1\n", "")


def test_options_that_disable_the_alias_are_refused(tmp_path):
    code, _, error = run([*SAMPAN, "run", "-uI", "-c", "pass"], tmp_path)
    assert code == 1 and "-uI" in error and "sampan.install()" in error


def test_the_alias_hides_an_installed_paddle_and_keeps_sitecustomize(tmp_path):
    (tmp_path / "paddle.py").write_text("raise SystemExit('the real one')")
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    program = """
import importlib.util
assert importlib.util.find_spec("paddle").origin.endswith("__init__.py")
import paddle
print(paddle.__name__)
"""
    result = run([*SAMPAN, "run", "-c", program], tmp_path, PYTHONPATH=str(tmp_path))
    assert result == (0, "customised\ncustomised\nsampan\n", "")


def test_another_environment_keeps_its_own_paddle(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    (tmp_path / "paddle.py").write_text("print('its own')")
    command = [tmp_path / "other/bin/python", "-c", "import paddle"]
    assert run(command, tmp_path, **startup_variables({ALIAS_VARIABLE: "1"})) == (
        0,
        "its own\n",
        "",
    )


def test_an_installed_command_runs_although_a_folder_has_its_name(tmp_path):
    (tmp_path / "pytest").mkdir()
    (tmp_path / "test_it.py").write_text("import paddle\ndef test_it(): assert paddle.ones([1])")
    code, output, _ = run([*SAMPAN, "run", "pytest", "-q", "test_it.py"], tmp_path, PATH="")
    assert code == 0 and "1 passed" in output


def test_a_command_that_is_absent_or_of_another_environment_is_refused(tmp_path, monkeypatch):
    (tmp_path / "tool").write_text("#!/elsewhere/bin/python3\n")
    (tmp_path / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="absent is neither a Python program nor an installed"):
        prepare(["absent"], {})
    with pytest.raises(SystemExit, match="runs on /elsewhere/bin/python3"):
        prepare(["tool"], {})


def test_a_paddle_module_runs_with_m(tmp_path):
    assert run([*SAMPAN, "run", "-m", "paddle.version"], tmp_path) == (0, "", "")
    code, _, error = run([*SAMPAN, "run", "-m", "paddle.absent"], tmp_path)
    assert code == 1 and "paddle.absent" in error
