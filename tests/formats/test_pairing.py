"""A program never meets the weights of another save."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan.compiler.backends import disk_cache
from sampan.formats import model
from sampan.formats.description import ModelError

OLD, NEW = (paddle.abs, 1.0), (paddle.square, 2.0)


class Scaled(paddle.nn.Layer):
    def __init__(self, activation, value):
        super().__init__()
        self.activation = activation
        attr = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(value))
        self.linear = paddle.nn.Linear(2, 1, attr, attr)

    def forward(self, x):
        return self.activation(self.linear(x))


def save(prefix, version, legacy=False):
    with paddle.utils.unique_name.guard():
        arguments = Scaled(*version), str(prefix), [paddle.static.InputSpec([1, 2], name="x")]
    if not legacy:
        return paddle.jit.save(*arguments)
    with paddle.pir_utils.DygraphOldIrGuard():
        return paddle.jit.save(*arguments)


def result(path):
    return paddle.jit.load(str(path))(paddle.ones([1, 2])).item()


@pytest.mark.parametrize("formats", [(False, False), (True, True), (True, False)])
def test_every_moment_of_a_save_is_the_old_model_or_the_new_or_none(tmp_path, monkeypatch, formats):
    save(tmp_path / "m", OLD, formats[0])
    found, replace = [], Path.replace

    def look_and_replace(self, target):
        try:
            found.append(result(tmp_path / "m"))
        except ModelError as error:
            assert ".stale" in str(error)
        return replace(self, target)

    monkeypatch.setattr(model, "_PAUSE", 0)
    monkeypatch.setattr(Path, "replace", look_and_replace)
    save(tmp_path / "m", NEW, formats[1])
    assert (found, result(tmp_path / "m")) == ([3], 36)
    assert len(list(tmp_path.glob("*.stale"))) == (formats[0] != formats[1])


def test_a_save_between_the_two_reads_of_a_load(tmp_path, monkeypatch):
    save(tmp_path / "m", OLD)
    opened = Path.open

    def save_and_open(self, *args):
        if self.suffix == ".pdiparams":
            monkeypatch.undo()
            save(tmp_path / "m", NEW)
        return opened(self, *args)

    monkeypatch.setattr(Path, "open", save_and_open)
    assert result(tmp_path / "m") == 36


@pytest.mark.parametrize("legacy", [False, True])
def test_file_times_do_not_choose_the_program(tmp_path, legacy):
    save(tmp_path / "copied" / "m", OLD, not legacy)
    save(tmp_path / "built" / "m", NEW, legacy)
    shutil.copytree(tmp_path / "built", tmp_path / "copied", dirs_exist_ok=True)
    save(tmp_path / "both" / "m", (paddle.abs, 2.0), not legacy)
    save(tmp_path / "both" / "m", NEW, legacy)
    for folder in ("copied", "both"):
        os.utime(tmp_path / folder / ("m.pdmodel" if legacy else "m.json"), (0, 0))
        assert result(tmp_path / folder / "m") == 36
    assert not list(tmp_path.rglob("*.stale"))


def test_a_model_from_memory_stays_off_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.SETTING, str(tmp_path / "cache"))
    monkeypatch.setattr(disk_cache, "MIN_NODES", 0)
    save(tmp_path / "m", NEW)
    program, weights = ((tmp_path / name).read_bytes() for name in ("m.json", "m.pdiparams"))
    config = paddle.inference.Config()
    config.set_model_buffer(program, len(program), weights, len(weights))
    (y,) = paddle.inference.create_predictor(config).clone().run([np.ones([1, 2], "float32")])
    assert y.item() == 36
    # Kernels serve all models, and hold nothing of this one.
    assert {folder.name for folder in tmp_path.glob("cache/*")} <= {"kernels"}


def test_a_leftover_program_is_refused_but_swapped_weights_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "_PAUSE", 0)
    save(tmp_path / "old" / "m", OLD)
    save(tmp_path / "new" / "m", NEW, legacy=True)
    shutil.copy(tmp_path / "new" / "m.pdiparams", tmp_path / "old")
    assert result(tmp_path / "old" / "m") == 6
    for source, name in (("old/m.json", "m.json.stale"), ("new/m.pdmodel", "m.pdmodel")):
        sign = Path(shutil.copy(tmp_path / source, tmp_path / "old" / name))
        with pytest.raises(ModelError, match="from an earlier save"):
            result(tmp_path / "old" / "m.json")
        sign.unlink()
