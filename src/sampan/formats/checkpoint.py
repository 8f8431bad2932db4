"""`paddle.save` and `paddle.load`: tensors, alone or in containers, as Paddle pickles them."""

import contextlib
import os
import pickle
import warnings
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sampan.formats.unpickling import Builder, Parts, Placeholder, UnreadableError, read_records
from sampan.runtime import dtypes, generator, ops
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.files import write_atomically
from sampan.runtime.op import Array
from sampan.runtime.sizes import Size
from sampan.runtime.tensor import Tensor

NAME_TABLE = "StructuredToParameterName@@"
_SLICE_TABLE = "UnpackBigParamInfor@@"


def _stored(tensor: Tensor) -> Array:
    array = ops.elements(tensor, "paddle.save")
    array = array.view(np.uint16) if tensor.dtype is dtypes.bfloat16 else array
    return np.asarray(array, order="C")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return tuple, ((value.name, _stored(value)),)
        if isinstance(value, Size):
            return list, (tuple(value),)
        if isinstance(value, Placeholder):
            # As data, so that no reader of this file runs what the first file asked for.
            return dict, ({"placeholder": value.pickled_name, **value.pickled_parts._asdict()},)
        # Layers and optimizers, which Paddle does not save either.
        if all(hasattr(type(value), name) for name in ("set_state_dict", "clear_gradients")):
            kind = type(value).__name__
            raise ValueError(f"paddle.save: a {kind} cannot be saved; save its state_dict()")
        return NotImplemented


def _holds(value: Any, wanted: Callable[[Any], bool]) -> bool:
    stack, seen = [value], set()
    while stack:
        item = stack.pop()
        if wanted(item):
            return True
        if (isinstance(item, dict) or type(item) in (list, tuple)) and id(item) not in seen:
            seen.add(id(item))
            stack += item.values() if isinstance(item, dict) else item
    return False


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def _is_state_dict(value: Any) -> bool:
    """Whether every entry is a tensor, or a dict of plain data such as a scheduler's state."""
    return isinstance(value, Mapping) and all(
        _is_tensor(item) or (isinstance(item, dict) and not _holds(item, _is_tensor))
        for item in value.values()
    )


def _check_configs(api: str, configs: dict[str, Any], known: set[str], refused: set[str]) -> None:
    for key, value in configs.items():
        if key not in known | refused:
            raise ValueError(f"paddle.{api}: unknown option {key!r}; expected {sorted(known)}")
        if key in refused and value:
            raise NotImplementedError(f"paddle.{api}: the option {key} is not supported")


def _is_path(api: str, path: Any, method: str) -> bool:
    if not isinstance(path, (str, os.PathLike)) and not hasattr(path, method):
        given = type(path).__name__
        raise ValueError(f"paddle.{api}: expected a path or a binary file, but got a {given}")
    return isinstance(path, (str, os.PathLike))


def save(obj: Any, path: Any, protocol: int = 4, **configs: Any) -> None:
    """Write a state dict, a tensor, or containers of them to a path or a binary file.

    A path keeps its old content unless the whole write succeeds.
    """
    if program := static_program():
        return program.now(lambda: save(program.held(obj), path, protocol, **configs))
    eager_only("paddle.save")
    _check_configs("save", configs, {"pickle_protocol"}, {"use_binary_format", "safetensors"})
    protocol = configs.get("pickle_protocol") or protocol
    if protocol not in (2, 3, 4):
        raise ValueError(f"paddle.save: protocol must be 2, 3 or 4, but got {protocol!r}")
    named = _is_path("save", path, "write")
    if named and (not os.path.basename(path) or os.path.isdir(path)):
        raise ValueError(f"paddle.save: expected the name of a file, but got {os.fspath(path)!r}")
    if _is_state_dict(obj):
        names = {key: item.name for key, item in obj.items() if _is_tensor(item)}
        obj = {key: _stored(item) if key in names else item for key, item in obj.items()}
        obj[NAME_TABLE] = names
    with write_atomically(path) if named else contextlib.nullcontext(path) as file:
        _Pickler(file, protocol).dump(obj)


def load(path: Any, **configs: Any) -> Any:
    """Read what `save` wrote, here or in Paddle. Nothing in the file is executed.

    `return_numpy=True` gives arrays in place of tensors; `keep_name_table=True` keeps the entry
    that maps a state dict's keys to the names of its tensors.
    """
    if program := static_program():
        return program.now(lambda: load(path, **configs))
    eager_only("paddle.load")
    refused = {"model_filename", "params_filename", "safetensors"}
    _check_configs("load", configs, {"return_numpy", "keep_name_table"}, refused)
    named = _is_path("load", path, "read")
    label = repr(os.fspath(path)) if named else "the buffer"
    if named and not Path(path).exists():
        exported = os.path.exists(f"{os.fspath(path)}.pdiparams")
        hint = "; for an exported model use paddle.jit.load(path).state_dict()" if exported else ""
        raise ValueError(f"paddle.load: the file {label} does not exist{hint}")
    if named and Path(path).is_dir():
        raise ValueError(
            f"paddle.load: {label} is a folder; expected a file such as model.pdparams"
        )
    with open(path, "rb") if named else contextlib.nullcontext(path) as file:
        try:
            options = {key: configs[key] for key in configs.keys() - refused}
            content, missing = _restored(read_records(file), **options)
        except UnreadableError as error:
            raise ValueError(f"paddle.load: {label} {error}") from None
    if missing:
        listed = f"{', '.join(sorted(missing)):.300}"
        warnings.warn(
            f"paddle.load: {label} holds objects that only their own code could rebuild, "
            f"which are loaded as placeholders: {listed}",
            stacklevel=2,
        )
    return content


def _is_named_array(value: Any) -> bool:
    pair = type(value) is tuple and len(value) == 2
    return pair and isinstance(value[0], str) and isinstance(value[1], np.ndarray)


def _generator_state(parts: Parts) -> Array:
    """Map a state of Paddle's generator to one of ours: its seed, and a place that is its own."""
    _, seed, offset, *engine = parts.state
    place = zlib.crc32(repr([offset, engine]).encode()) << 24 if offset or engine else 0
    return generator.state_for(seed).numpy() + np.array([0, place])


def _dense_tensor(parts: Parts) -> Any:
    # Paddle writes the tensors of static programs as `eval("data", {"data": array})`.
    text, variables = parts.args
    return {"data": variables["data"]}[text]


def _restored(
    records: Any, return_numpy: bool = False, keep_name_table: bool = False
) -> tuple[Any, set[str]]:
    """Return the content of a file, and the names of what became placeholders."""
    marked = False

    def tensor(name: Any, array: Array) -> Any:
        if return_numpy or type(array) is not np.ndarray or array.dtype not in dtypes.DTYPES:
            return array
        made = ops.as_tensor(array)
        if isinstance(name, str):
            made.name = name
        return made

    def pair(parts: Parts) -> Any:
        nonlocal marked
        (items,) = parts.args
        if not _is_named_array(items):
            return tuple(tuple.__iter__(items))
        marked = True
        return tensor(*items)

    builder = Builder(
        {
            "builtins.tuple": pair,
            "builtins.eval": _dense_tensor,
            "paddle.base.libpaddle.GeneratorState": lambda x: tensor(None, _generator_state(x)),
            "paddle.base.libpaddle.Size": lambda parts: list(tuple.__iter__(parts.args[0])),
            "sampan.runtime.dtypes.as_dtype": lambda parts: dtypes.DTYPES[parts.args[0]],
        }
    )
    content = builder.content(records)
    if isinstance(content, dict) and _SLICE_TABLE in content:
        _join_slices(content)
    if isinstance(content, dict) and isinstance(content.get(NAME_TABLE), dict):
        names = content[NAME_TABLE] if keep_name_table else content.pop(NAME_TABLE)
        for key, name in names.items():
            if isinstance(content.get(key), np.ndarray):
                content[key] = tensor(name, content[key])
    elif marked or _holds(content, _is_named_array):
        content = _replaced(content, _is_named_array, lambda pair: tensor(*pair))
    else:
        # The oldest files mark no tensors, so every array is one.
        content = _replaced(content, lambda x: type(x) is np.ndarray, lambda x: tensor(None, x))
    return content, builder.missing


def _replaced(value: Any, chosen: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Convert the chosen items in a nest of containers. What was shared stays shared."""
    # Each old item is kept too, so that no other takes its id.
    done: dict[int, tuple[Any, Any]] = {}

    def visit(item: Any) -> Any:
        if id(item) not in done:
            done[id(item)] = item, item
            if chosen(item):
                done[id(item)] = item, convert(item)
            elif type(item) is tuple:
                done[id(item)] = item, tuple(map(visit, item))
            elif isinstance(item, (list, dict)):
                for key in range(len(item)) if isinstance(item, list) else list(item):
                    item[key] = visit(item[key])
        return done[id(item)][1]

    try:
        return visit(value)
    except RecursionError:
        raise UnreadableError("is nested too deeply") from None
    finally:
        done.clear()  # the function is in a cycle, which would keep every array alive


def _join_slices(content: dict[Any, Any]) -> None:
    """Put together the arrays that Paddle cuts up for the protocols 2 and 3."""
    try:
        for key, entry in content.pop(_SLICE_TABLE).items():
            parts = [content.pop(part) for part in entry["slices"]]
            content[key] = np.concatenate(parts).reshape(entry["OriginShape"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UnreadableError(f"has a damaged table of slices: {error!r}") from None
