"""The `sampan trace` commands, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sampan.cli import main

VECTOR = 'Tensor([9],"float32")'
TANH = f"paddle.tanh({VECTOR}, )"

# Stands in for real Paddle: Sampan's functions under another package's name, with planted faults.
OTHER_PADDLE = """
import os, time
import sampan
from sampan import Tensor, float32, grad, seed, to_tensor

__version__ = "9.9"
def in_dynamic_mode(): return True
def tanh(x): return sampan.tanh(x)
def rand(shape): return 1 + sampan.rand(shape)
def sin(x): return sampan.cos(x)
def exp(x): return sampan.exp(x.detach()) + 0 * x
def cos(x): os._exit(9)
def abs(x): time.sleep(600)
"""


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def other_paddle(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/paddle.py").write_text(OTHER_PADDLE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))


def trace(command, lines, *options):
    content = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
    Path("calls.txt").write_bytes(content)
    return CliRunner().invoke(
        main, ["trace", command, "calls.txt", *options], catch_exceptions=False
    )


def record(program, *options):
    Path("program.py").write_text(program)
    command = [sys.executable, "-m", "sampan", "trace", "record", *options, "program.py", "-o", "x"]
    return subprocess.run(command, capture_output=True, text=True)


def test_record_follows_spawned_children_and_gives_the_exit_code():
    program = """
import multiprocessing, sys
from paddle import ones
if __name__ == "__main__":
    print(sys.argv)
    ones([1])
    source = "import sampan; sampan.ones([2])"
    child = multiprocessing.get_context("spawn").Process(target=exec, args=(source,))
    child.start()
    child.join()
    sys.exit(3)
"""
    done = record(program, "--sampan")
    assert (done.returncode, done.stdout) == (3, "['program.py', '-o', 'x']\n")
    assert done.stderr == "Wrote 2 calls to trace.txt.\n"
    assert Path("trace.txt").read_text() == "paddle.ones(list[1,], )\npaddle.ones(list[2,], )\n"


def test_record_hooks_the_installed_paddle(other_paddle):
    program = "import paddle; print(paddle.__version__); paddle.tanh(paddle.rand([9]))"
    assert record(program, "-o", "out.txt").stdout == "9.9\n"
    assert Path("out.txt").read_text().splitlines() == ["paddle.rand(list[9,], )", TANH]


def test_stats_ranks_and_reads_a_windows_file_like_a_clean_one():
    lines = [f'paddle.add({VECTOR}, Tensor([],"int8"), )', TANH, TANH]
    result = trace("stats", lines, "--json")
    ranked = json.loads(result.stdout)
    assert list(ranked["apis"].items()) == [("paddle.tanh", 2), ("paddle.add", 1)]
    assert (ranked["shapes"], ranked["dtypes"]) == ({"[9]": 3, "[]": 1}, {"float32": 3, "int8": 1})
    windows = trace("stats", "\r\n \r\n".join(lines).encode("utf-8-sig"), "--json")
    assert (windows.exit_code, windows.stdout) == (0, result.stdout)
    assert "[9]" in trace("stats", lines).stdout


@pytest.mark.parametrize("command", ["stats", "check"])
def test_a_bad_line_is_numbered_and_the_rest_go_on(command):
    result = trace(command, f"{TANH}\n\n\x1b[2J\n\xff\n{TANH}".encode("latin-1"), "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["calls"]) == (1, 2)
    assert [bad["line"] for bad in summary["bad_lines"]] == [3, 4]
    assert "line 4: it is not UTF-8" in result.stderr and "\x1b" not in result.stderr


def test_a_trace_without_calls_does_not_pass():
    result = trace("check", ["", " "])
    assert result.exit_code == 2 and "holds no calls" in result.stderr


def test_check_names_what_is_missing():
    good = [TANH, "paddle.nn.Linear(2, 3, weight_attr=None, )"]
    spelled = [f"paddle.sum(input={VECTOR}, dim=0)", f"paddle.Tensor.reshape({VECTOR}, 3, 3, 1)"]
    assert trace("check", good + spelled).exit_code == 0
    bad = ["paddle.absent()", f"paddle.tanh({VECTOR}, odd=1)", 'paddle.tanh(Tensor([1],"int4"))']
    result = trace("check", [*good, *bad, bad[0]], "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["supported_calls"]) == (1, 2)
    absent, keyword, dtype = summary["missing"]
    assert (absent["api"], absent["calls"], absent["first_line"]) == ("paddle.absent", 2, 3)
    assert "'odd'" in keyword["reason"] and "int4" in dtype["reason"]


def test_replay_gives_each_line_a_status():
    statuses = {
        TANH: "passed",
        f'paddle.save({VECTOR}, "saved.pdparams", )': "refused",
        "paddle.absent()": "missing",
        f"paddle.reshape({VECTOR}, list[2,], )": "failed",
        'paddle.tanh(Tensor([100000, 100000],"float32"), )': "skipped",
        "paddle.arange(0, 100000000000, )": "skipped",
        "paddle.nn.Linear(2, 3, )": "skipped",
    }
    result = trace("replay", list(statuses), "--json", "--eager-only")
    assert [row["status"] for row in json.loads(result.stdout)["results"]] == [*statuses.values()]
    assert result.exit_code == 1 and not Path("saved.pdparams").exists()
    assert trace("replay", [TANH], "--eager-only").exit_code == 0


def test_replay_against_finds_wrong_values_and_gradients_and_outlives_crashes(other_paddle):
    names = ["sin", "exp", "cos", "abs", "tanh"]
    lines = [f"paddle.{name}({VECTOR}, )" for name in names] + ["paddle.rand(list[4,], )"]
    options = ["--json", "--eager-only", "--timeout", "2", "--against", sys.executable]
    summary = json.loads(trace("replay", lines, *options).stdout)
    values, gradients, crash, hang, right, random = summary["results"]
    assert values["status"] == "mismatch" and values["reason"].startswith("against Paddle")
    assert gradients["status"] == "mismatch" and gradients["reason"].startswith("gradients")
    assert "crashed" in crash["reason"] and "did not finish in 2 s" in hang["reason"]
    assert (right["status"], right["checked"]) == ("passed", ["eager", "values", "gradients"])
    assert set(right["seconds"]) == {"eager", "paddle"}
    assert (random["status"], random["checked"]) == ("passed", ["eager", "shapes"])
    assert summary["paddle_version"] == "9.9"


def test_replay_against_an_interpreter_that_is_not_there():
    result = trace("replay", [TANH], "--against", "./absent")
    assert result.exit_code == 2 and "./absent cannot run paddle" in result.stderr
