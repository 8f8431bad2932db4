"""`save_state_dict` and `load_state_dict`: weights in a folder, as pickles or safetensors."""

import contextlib
import functools
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sampan.distributed.checkpoint.arrows import Config, Conversion
from sampan.distributed.checkpoint.metadata import (
    LocalTensorIndex,
    Metadata,
    described,
    read_metadata,
    write_metadata,
)
from sampan.distributed.checkpoint.weights import ShardedWeight, whole
from sampan.distributed.collectives import barrier
from sampan.distributed.groups import get_rank, get_world_size
from sampan.formats import checkpoint
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.files import write_atomically
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor

_GENERATED = "flex-ckpt.auto_generated.metadata"
_DTYPES = {"BF16": "bfloat16", "BOOL": "bool", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
_KINDS = {"C": "complex", "F": "float", "I": "int", "U": "uint"}


def _leaves(state: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _latest(folder: Path) -> int:
    stems = (path.stem for path in folder.glob("*.metadata"))
    return max(map(int, filter(str.isdecimal, stems)), default=-1)


def _write_safetensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    arrays = {
        key: np.asarray(ops.elements(x, "save_state_dict"), order="C") for key, x in tensors.items()
    }
    with write_atomically(path) as file:
        file.write(safetensors.numpy.save(arrays))


def save_state_dict(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    process_group: Any = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> None:
    """Add a checkpoint to a folder, under `unique_id` or the next free number.

    All processes hold the same weights, so one writes them. It is done when the call returns.
    """
    leaves = {".".join(place): (place, value) for place, value in _leaves(state_dict)}
    tensors = {key: whole(key, value) for key, (_, value) in leaves.items()}
    if get_rank() == coordinator_rank:
        folder = Path(path)
        number = _latest(folder) + 1 if unique_id is None else unique_id
        name = f"{coordinator_rank}_{number}.{'safetensors' if safetensors else 'distcp'}"
        (_write_safetensors if safetensors else checkpoint.save)(tensors, folder / name)
        metadata = described((key, x.dims, x.dtype.label, name) for key, x in tensors.items())
        metadata.flat_mapping = {key: place for key, (place, _) in leaves.items()}
        write_metadata(metadata, folder / f"{number}.metadata")
    if get_world_size() > 1:
        barrier(process_group)


def _opened(path: Path) -> Any:
    try:
        return safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a safetensors file: {error}") from None


def _listed(path: Path) -> Iterator[tuple[str, tuple[int, ...], str, str]]:
    with _opened(path) as file:
        for key in file.keys():  # noqa: SIM118
            part = file.get_slice(key)
            code = part.get_dtype()
            dtype = _DTYPES.get(code) or _KINDS[code[0]] + code[1:]
            yield key, tuple(part.get_shape()), dtype, path.name


def _metadata(folder: Path, unique_id: int | None, scans: bool) -> Metadata:
    number = _latest(folder) if unique_id is None else unique_id
    if (path := folder / f"{number}.metadata").exists():
        return read_metadata(path)
    files = sorted(folder.glob("*.safetensors")) if scans and unique_id is None else []
    if not files:
        raise invalid(FileNotFoundError, f"{folder} holds no checkpoint")
    metadata = described(entry for file in files for entry in _listed(file))
    # Paddle leaves this list beside the weights, and programs read it. A folder may be read-only.
    with contextlib.suppress(OSError):
        write_metadata(metadata, folder / _GENERATED)
    return metadata


def _readers(folder: Path, metadata: Metadata) -> dict[str, Callable[[], Tensor]]:
    unpickled = functools.cache(checkpoint.load)
    files: dict[str, dict[tuple[int, ...], Path]] = {}
    index: LocalTensorIndex
    for index, name in metadata.storage_metadata.items():
        parts = files.setdefault(index.tensor_key, {})
        parts[tuple(index.global_offset)] = folder / Path(name).name

    def part(key: str, path: Path) -> Tensor:
        if path.suffix != ".safetensors":
            return unpickled(path)[key]  # type: ignore[no-any-return]
        with _opened(path) as file:
            return ops.as_tensor(file.get_tensor(key))

    def joined(key: str) -> Tensor:
        places = metadata.state_dict_metadata[key]
        if any(place.is_flattened for place in places):
            raise invalid(NotImplementedError, f"{key} was saved in flattened parts")
        parts = {start: part(key, path) for start, path in files[key].items()}
        ends = [np.add(start, x.dims, dtype=int, casting="unsafe") for start, x in parts.items()]
        shape = places[0].global_shape or np.max(ends, 0).tolist()
        if sum(math.prod(x.dims) for x in parts.values()) != math.prod(shape):
            raise invalid(ValueError, f"the parts of {key} in {folder} do not make up the whole")
        first = next(iter(parts.values()))
        if len(parts) == 1:
            return first
        result = ops.full(tuple(shape), 0, first.dtype)
        for (start, x), end in zip(parts.items(), ends):
            result[tuple(map(slice, start, end.tolist()))] = x
        return result

    return {key: functools.partial(joined, key) for key in files}


def load_state_dict(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    process_group: Any = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,
    mw_name_compatibility: bool = True,
    aoa_config: Config = None,
    safetensors: bool = False,
    worker_groups: Any = None,
    comm_method: str = "broadcast",
) -> None:
    """Fill the tensors of `state_dict` from a folder's checkpoint, by default the latest.

    With `safetensors`, any folder of such files will do. Each process reads all that it needs
    on the host, so the arguments that steer the exchange of parts have nothing to act on.
    """
    leaves = {".".join(place): value for place, value in _leaves(state_dict)}
    targets = {key: whole(key, value) for key, value in leaves.items()}
    metadata = _metadata(Path(path), unique_id, safetensors)
    conversion = Conversion(_readers(Path(path), metadata), aoa_config, targets)
    wanted = [key for key in targets if key not in conversion.kept]
    if absent := [key for key in wanted if key not in conversion.readers]:
        problem = f"the checkpoint in {os.fspath(path)} lacks {', '.join(absent):.300}"
        if any(isinstance(leaves[key], ShardedWeight) for key in absent):
            raise KeyError(problem)
        warnings.warn(problem, stacklevel=2)
    for key in filter(conversion.readers.__contains__, wanted):
        value, target = conversion.readers[key](), targets[key]
        if value.dims != target.dims:
            shapes = f"{show_shape(target.dims)}, but the checkpoint gives {show_shape(value.dims)}"
            raise invalid(ValueError, f"{key} has the shape {shapes}")
        target.set_value(value.astype(target.dtype))
