"""The tiny models that real Paddle wrote, with its results."""

import shutil
from pathlib import Path

import numpy as np

import sampan

FOLDER = Path(__file__).parent / "formats/models"
MODELS = [f"{file.parent.name}/{file.stem}" for file in sorted(FOLDER.glob("*/*.npz"))]


def recorded(model):
    """The (inputs, outputs) of each recorded call."""
    with np.load(FOLDER / f"{model}.npz") as data:
        cases = sorted({key.partition("_")[0] for key in data.files})
        return [
            [
                [data[key] for key in sorted(data.files) if key.startswith(f"{case}_{side}")]
                for side in ("in", "out")
            ]
            for case in cases
        ]


def call(layer, arrays):
    """Call a layer on arrays, and return a list of arrays."""
    with sampan.no_grad():
        outputs = layer(*map(sampan.to_tensor, arrays))
    return [y.numpy() for y in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]


def assert_arrays(got, expected):
    assert len(got) == len(expected)
    for one, other in zip(got, expected):
        np.testing.assert_allclose(one, other, 1e-4, 1e-5, strict=True)


def copied(model, folder):
    """Copy a model's files into a folder, and return their prefix."""
    for file in FOLDER.glob(f"{model}.*"):
        shutil.copy(file, folder)
    return folder / Path(model).name
