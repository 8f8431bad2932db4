"""`sampan explain`, run as users run it."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import sampan
from sampan.cli import explain as command

SCRIPT = """\
import sys
import paddle

def scale(x):
    if x.sum() > 0:
        return x * 2
    return x * 3

def main():
    f = paddle.jit.to_static(lambda x: scale(x + 1))  # \x1b[31m
    whole = paddle.jit.to_static(scale, full_graph=True)
    for size in (2, 3):
        print(sys.argv[1:], f(paddle.ones([size])).tolist())
    whole(paddle.ones([2]))

main()
if "--fail" in sys.argv:
    raise KeyError("late")
"""


@pytest.fixture
def explain(tmp_path):
    def run(options, args=(), script=SCRIPT):
        (tmp_path / "script.py").write_text(script)
        command = [sys.executable, "-m", "sampan", "explain", *options, "script.py", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_text_marks_lines_also_when_the_script_fails(explain):
    done = explain([], ["--fail"])
    assert done.returncode == 1 and "KeyError: 'late'" in done.stderr and "runpy" not in done.stderr
    lines = done.stdout.splitlines()
    assert lines[0] == "['--fail'] [4.0, 4.0]"
    assert {"  !    5     if x.sum() > 0:", "  +    6         return x * 2"} <= set(lines)
    assert "       7     return x * 3" in lines
    assert "break [tensor-data] at script.py:5" in done.stdout and "paddle.where" in done.stdout
    assert "\x1b" not in done.stdout


def test_json_is_alone_on_stdout(explain):
    done = explain(["--json"], ["--json"])
    assert done.returncode == 0 and "['--json'] [4.0, 4.0]" in done.stderr
    broken, whole = json.loads(done.stdout)["functions"]
    assert [(event["kind"], event["line"]) for event in broken["breaks"]] == [("tensor-data", 5)]
    assert "shape of x" in broken["recompiles"][0]["reason"]
    assert (whole["name"], whole["route"], whole["breaks"]) == ("scale", "source", [])
    assert [graph["calls"] for graph in whole["graphs"]] == [1] and whole["graphs"][0]["engine"]
    assert [line["line"] for line in whole["source"][0]["lines"] if line["captured"]] == [5, 6, 7]


def test_script_that_compiles_nothing(explain):
    done = explain([], script="raise SystemExit(3)")
    assert done.returncode == 3 and "compiled nothing" in done.stdout


def test_the_stages_of_a_model(tmp_path):
    spec = [sampan.static.InputSpec([None, 4], name="x")]
    sampan.jit.save(sampan.nn.Linear(4, 3), str(tmp_path / "m"), spec)
    words = [sys.executable, "-m", "sampan", "explain", "--json", "--stages", "--shape", "5x4"]
    (model,) = json.loads(subprocess.check_output([*words, tmp_path / "m"]))["functions"]
    stages = {stage["title"]: stage["text"] for stage in model["stages"]}
    assert "matmul" in stages["Graph 0"] and "constant" in stages["After the passes"]
    if model["graphs"][0]["engine"] == "native":
        assert stages["Launches"] == "contraction 0: matmul, add"
        assert "fma(" in stages["Loops of contraction 0"]


@pytest.mark.parametrize("name", ["absent.py", "absent", "m.onnx"])
def test_what_is_neither_a_script_nor_a_model_is_named(name, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"\x08\x07\x12\x00")
    result = CliRunner().invoke(command.explain, [str(tmp_path / name)])
    assert result.exit_code and name in result.output and "SyntaxError" not in result.output
