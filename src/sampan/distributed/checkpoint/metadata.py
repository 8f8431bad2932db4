"""The `.metadata` file, which says where in a checkpoint's folder each part of each weight is."""

import dataclasses
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sampan.formats.unpickling import Builder, UnreadableError, read_records
from sampan.runtime.files import write_atomically

# Paddle writes the first, and wrote the second before 3.2.
_MODULES = (
    "paddle.distributed.flex_checkpoint.dcp.metadata",
    "paddle.distributed.checkpoint.metadata",
)


@dataclasses.dataclass
class LocalTensorMetadata:
    """The place of a part in its weight."""

    global_offset: tuple[int, ...]
    local_shape: tuple[int, ...]
    dtype: str = ""
    global_shape: tuple[int, ...] | None = None
    is_flattened: bool = False
    flattened_range: tuple[int, ...] | None = None


@dataclasses.dataclass(frozen=True)
class LocalTensorIndex:
    """The name of a part."""

    tensor_key: str
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: tuple[int, ...] | None = None
    replica_id: int | None = None
    local_shape: tuple[int, ...] | None = None


@dataclasses.dataclass
class Metadata:
    """The parts of each weight, the file of each part, and each weight's path in nested dicts."""

    state_dict_metadata: Any = None
    storage_metadata: Any = None
    flat_mapping: Any = None


def described(weights: Iterable[tuple[str, tuple[int, ...], str, str]]) -> Metadata:
    """Return the metadata of whole weights, each given by its key, shape, dtype and file."""
    metadata = Metadata({}, {})
    for key, shape, dtype, file in weights:
        start = (0,) * len(shape)
        metadata.state_dict_metadata[key] = [LocalTensorMetadata(start, shape, dtype, shape)]
        metadata.storage_metadata[LocalTensorIndex(key, start, local_shape=shape)] = file
    return metadata


def write_metadata(metadata: Metadata, path: Path) -> None:
    """Write the file with Paddle's names for the classes."""
    # Protocol 2 ends a module's name with a newline, and records no length that would change.
    ours, theirs = (f"c{module}\n".encode() for module in (__name__, _MODULES[0]))
    with write_atomically(path) as file:
        file.write(pickle.dumps(metadata, 2).replace(ours, theirs))


def read_metadata(path: Path) -> Metadata:
    """Read the file without running anything that it names."""
    makers: dict[str, Any] = {
        f"{module}.{kind.__name__}": lambda parts, kind=kind: kind(**parts.state)
        for module in _MODULES
        for kind in (LocalTensorIndex, LocalTensorMetadata, Metadata)
    }
    try:
        with path.open("rb") as file:
            metadata = Builder(makers).content(read_records(file))
    except UnreadableError as error:
        raise ValueError(f"{path} {error}") from None
    if not isinstance(metadata, Metadata):
        raise ValueError(f"{path} is not the metadata of a checkpoint")
    return metadata
