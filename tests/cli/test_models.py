"""`sampan inspect`, `convert` and `bench`."""

import json

import pytest
from click.testing import CliRunner

from engines import DEFAULT
from sampan import jit, nn
from sampan.cli import main
from sampan.formats.writing import rules
from sampan.static import InputSpec
from saved_models import FOLDER, copied


def sampan(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.output) if "--json" in arguments else result.output


def test_inspect():
    facts = sampan("inspect", FOLDER / "legacy/conv_bn", "--json")
    assert (facts["format"], facts["version"], facts["ops"]["batch_norm"]) == ("legacy", "2.6.2", 2)
    assert facts["inputs"] == [{"name": "image", "dtype": "float32", "shape": [-1, 3, 16, 16]}]
    assert facts["parameters"]["tensors"] == 13
    assert "= while(" in sampan("inspect", FOLDER / "pir/while_decoder.json", "--ir")


def test_inspect_lists_unsupported_ops_as_text(tmp_path):
    file = copied("pir/conv_bn", tmp_path).with_suffix(".json")
    file.write_text(file.read_text().replace("1.relu", r"1.\u001b[2J"))
    assert r"\x1b[2J" in sampan("inspect", tmp_path, status=1).partition("Unsupported")[2]
    file.write_text("")
    assert sampan("inspect", tmp_path, status=2) == f"Error: {file}: the file is empty\n"


@pytest.mark.parametrize("suffix", ["json", "pdmodel", "onnx"])
def test_convert(suffix, tmp_path):
    file = tmp_path / f"识别 v1.2.{suffix}"
    facts = sampan("convert", FOLDER / "legacy/lstm", file, "--shape", "2x5x6", "--json")
    assert file.exists() and facts["difference"] < 1e-5


def test_convert_writes_nothing_if_the_results_differ(tmp_path, monkeypatch):
    monkeypatch.setitem(rules.RULES, "relu", rules.RULES["tanh"])
    assert "differ" in sampan("convert", FOLDER / "pir/conv_bn", tmp_path / "a.pdmodel", status=1)
    assert "suffix" in sampan("convert", FOLDER / "pir/conv_bn", tmp_path / "a.txt", status=2)
    assert not list(tmp_path.iterdir())


def test_convert_makes_up_lengths_and_reports_a_failure_of_onnx_runtime(tmp_path):
    class Reader(nn.GRU):
        def forward(self, x, lengths):
            return super().forward(x, sequence_length=lengths)[1]

    jit.save(Reader(2, 2), tmp_path / "a", [InputSpec([None, None, 2]), InputSpec([None], "int64")])
    command = ["convert", tmp_path / "a", tmp_path / "a.onnx", "--shape"]
    assert "nothing was written" in sampan(*command, "8x0x2", "--shape", "8", status=1)
    assert not (tmp_path / "a.onnx").exists()
    assert sampan(*command, "8x3x2", "--shape", "8", "--json")["difference"] < 1e-5


@pytest.mark.parametrize("suffix", ["json", "pdmodel", "onnx"])
def test_convert_names_the_path_that_it_cannot_write(suffix, tmp_path):
    (tmp_path / "file").touch()
    for stem in ("file/a", "a" * 300):
        target = tmp_path / f"{stem}.{suffix}"
        message = sampan("convert", FOLDER / "pir/conv_bn", target, "--no-check", status=2)
        assert f"{tmp_path / stem}." in message and ".tmp" not in message
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_bench():
    model = FOLDER / "pir/conv_bn"
    facts = sampan("bench", model, "--shape", "image=4,3,16,16", "--runs", 2, "--json")
    assert facts["shapes"] == {"image": [4, 3, 16, 16]} and facts["backend"] == DEFAULT
    assert sampan("bench", model, "--runs", 1, "--profile", "--json")["ms_by_op"]["conv"] > 0
    assert "no input" in sampan("bench", model, "--shape", "y=1", status=2)
    assert "expected sizes" in sampan("bench", model, "--shape", "-1x3", status=2)
