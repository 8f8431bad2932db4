"""Paddle's `utils`: nested structures, names, DLPack, and checks of the installation."""

from sampan.utils import dlpack, download, unique_name
from sampan.utils.installation import deprecated, require_version, run_check, try_import
from sampan.utils.structures import (
    assert_same_structure,
    flatten,
    is_sequence,
    map_structure,
    pack_sequence_as,
    to_sequence,
)

__all__ = [
    "assert_same_structure",
    "deprecated",
    "flatten",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
    "require_version",
    "run_check",
    "to_sequence",
    "try_import",
]
