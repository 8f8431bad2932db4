"""The further methods of a saved layer, which lie beside it as `PREFIX.METHOD.json` and so on."""

import os
from pathlib import Path

import numpy as np

from sampan.formats.description import ModelError
from sampan.formats.model import SUFFIXES, Model, PathLike, load_model


def method_prefix(prefix: PathLike, method: str) -> str:
    """Return the path, without a suffix, of a method's files."""
    return os.fspath(prefix) if method == "forward" else f"{os.fspath(prefix)}.{method}"


def methods_at(prefix: PathLike) -> list[str]:
    """Return the names of the files beside `prefix` that may hold methods."""
    folder, stem = os.path.split(prefix)
    try:
        files = [Path(folder, name) for name in os.listdir(folder or os.curdir)]
    except OSError:
        return []
    parts = (file.stem.rpartition(".") for file in files if file.suffix in SUFFIXES.values())
    found = {name for owner, _, name in parts if owner == stem and name.isidentifier()}
    return sorted(found - {"forward"})


def load_method(prefix: PathLike, name: str, weights: dict[str, np.ndarray]) -> Model:
    """Load a method, whose weights must agree with those of the same names in `weights`."""
    model = load_model(method_prefix(prefix, name))
    for key, array in model.weights.items():
        other = weights.get(key, array)
        if other is not array and (other.shape, other.tobytes()) != (array.shape, array.tobytes()):
            cause = f"its {key!r} is not that of {os.fspath(prefix)}, so it is from another save"
            raise ModelError(cause, model.source)
    return model
