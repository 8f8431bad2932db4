"""A model of Paddle 1.8 that takes sequences, and has a file for each parameter."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sampan
from sampan.formats import schema
from sampan.formats.description import ModelError
from sampan.formats.model import load_model


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("sequences.zip"), tmp_path / "model")
    return tmp_path / "model"


def predictor_of(folder):
    return sampan.inference.create_predictor(sampan.inference.Config(str(folder)))


def test_results_and_their_offsets_are_paddles(folder):
    predictor = predictor_of(folder)
    assert predictor.get_input_names() == ["words"]
    words = predictor.get_input_handle("words")
    words.copy_from_cpu(np.int64([[1]]))
    with pytest.raises(RuntimeError, match="'words' takes sequences.*set_lod"):
        predictor.run()
    for ids, offsets, results in json.loads((folder / "results.json").read_text()):
        words.copy_from_cpu(np.int64(ids)[:, None])
        words.set_lod([offsets])
        predictor.run()
        for name, (values, lod) in zip(predictor.get_output_names(), results, strict=True):
            handle = predictor.get_output_handle(name)
            assert (handle.shape(), handle.lod()) == (list(np.shape(values)), lod), name
            np.testing.assert_allclose(handle.copy_to_cpu(), values, 1e-4, 1e-5, err_msg=name)
    words.set_lod([[0, 1]])
    with pytest.raises(ValueError, match="offsets .* must rise from 0 to the number of rows"):
        predictor.run()


def test_a_missing_parameter_is_named(folder):
    (folder / "moves").unlink()
    with pytest.raises(ModelError, match="moves: it cannot be read"):
        load_model(folder)


def test_no_parameter_is_read_from_outside_the_folder(folder):
    (folder / "moves").rename(folder.parent / "moves")
    program = schema.parse("Program", (folder / "__model__").read_bytes())
    (variable,) = (x for x in program.blocks[0].variables if x.name == "moves")
    variable.name = "../moves"
    (folder / "__model__").write_bytes(program.SerializeToString())
    with pytest.raises(ModelError, match="names no file in the model's folder"):
        load_model(folder)
