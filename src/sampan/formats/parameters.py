"""The `.pdiparams` file: a model's tensors back to back, in the order of their sorted names."""

import io
import math
import struct
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from sampan.formats import schema
from sampan.formats.description import Declared, ModelError
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.op import Array

# Two versions around the count of nesting levels, all of them 0, and the length of the type.
_HEADER = struct.Struct("<IQIi")
_MAX_TYPE_BYTES = 1024
_OTHER_MODEL = "these are the weights of another model"


def read_parameters(file: BinaryIO, expected: Mapping[str, Declared]) -> dict[str, Array]:
    """Read the tensors that a model declares, checking each before any memory is taken for it."""
    end, arrays = file.seek(0, io.SEEK_END), {}
    file.seek(0)
    for position, name in enumerate(sorted(expected), 1):
        which = f"tensor {position} of {len(expected)} ({name!r})"
        found, wanted = _read_type(file, which), expected[name]
        size, left = math.prod(found.shape) * found.dtype.itemsize, end - file.tell()
        if size > left or min(found.shape, default=0) < 0:
            claim = f"{which} claims to be {found}, which is {size:,} bytes"
            raise ModelError(f"the file is cut short or damaged: {claim}, but {left:,} are left")
        if not _fits(found, wanted):
            raise ModelError(f"{_OTHER_MODEL}: {which} is {found}, but the model needs {wanted}")
        raw = np.empty(size, np.uint8)
        file.readinto(raw)  # type: ignore[attr-defined]
        arrays[name] = raw.view(found.dtype.numpy).reshape(found.shape)
    if file.tell() != end:
        raise ModelError(f"{_OTHER_MODEL}: it holds more than the {len(expected)} tensors needed")
    return arrays


def _fits(found: Declared, wanted: Declared) -> bool:
    if found.dtype is not wanted.dtype:
        return False
    # Models from before there were 0-D tensors mix up the shapes [] and [1].
    shapes = found.shape or (1,), wanted.shape or (1,)
    return len(shapes[0]) == len(shapes[1]) and all(b in (a, -1) for a, b in zip(*shapes))


def _read_type(file: BinaryIO, which: str) -> Declared:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise ModelError(f"the file ends before {which}: it is cut short, or {_OTHER_MODEL}")
    version, levels, tensor_version, length = _HEADER.unpack(header)
    if version or levels or tensor_version or not 0 < length <= _MAX_TYPE_BYTES:
        raise ModelError(f"{which} has a header that is damaged or of a newer format version")
    data = file.read(length)
    if len(data) < length:
        raise ModelError(f"the file is cut short inside the header of {which}")
    return schema.declared(schema.parse("Tensor", data))


def write_parameters(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write tensors in the order in which a reader looks for them."""
    for name in sorted(arrays):
        array = arrays[name]
        type = schema.tensor_message(Declared(DTYPES[array.dtype], array.shape)).SerializeToString()
        file.write(_HEADER.pack(0, 0, 0, len(type)) + type)
        file.write(np.ravel(array).view(np.uint8).data)
