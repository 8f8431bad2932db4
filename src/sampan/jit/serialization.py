"""`jit.save` and `jit.load`."""

import os
from pathlib import Path

from sampan.formats.model import PathLike, load_model
from sampan.jit.translated_layer import TranslatedLayer


def load(
    path: PathLike, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """Load a model of either format, given the prefix of its files, one of them, or their folder.

    `model_filename` and `params_filename` name files of other names in the folder `path`.
    """
    program = Path(path, model_filename) if model_filename else path
    weights = os.path.join(path, params_filename) if params_filename else None
    return TranslatedLayer(load_model(program, weights))
