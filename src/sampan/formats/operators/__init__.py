"""Paddle's ops, each computed by Sampan's API. To read a new op, add a row to one of the files."""

from sampan.formats.operators import (
    activation,
    algebra,
    anchors,
    arithmetic,
    creation,
    detection,
    graphs,
    indexing,
    layout,
    lists,
    losses,
    normalization,
    quantization,
    recurrence,
    reduction,
    resampling,
    sequences,
    spectra,
    windows,
)
from sampan.formats.operators.table import BY_LEGACY_NAME, OPERATORS

__all__ = ["BY_LEGACY_NAME", "OPERATORS"]
