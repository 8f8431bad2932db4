"""Paddle's ops, each computed by Sampan's API. To read a new op, add a row to one of the files."""

from sampan.formats.operators import (
    activation,
    arithmetic,
    creation,
    detection,
    indexing,
    layout,
    lists,
    losses,
    normalization,
    recurrence,
    reduction,
    resampling,
    windows,
)
from sampan.formats.operators.table import BY_LEGACY_NAME, OPERATORS

__all__ = ["BY_LEGACY_NAME", "OPERATORS"]
