"""Makes seeded, valid arguments for a parsed call, in the plain form that a worker reads."""

import inspect
import itertools
import math
import zlib
from typing import Any

import ml_dtypes
import numpy as np

from sampan.api_tracer import domains
from sampan.api_tracer.parsing import Call, DtypeSpec, TensorSpec, TypeSpec, leaves
from sampan.api_tracer.support import declared_keyword
from sampan.api_tracer.worker import pack

_NUMPY_DTYPES = {
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"complex{bits}" for bits in (64, 128)),
}
_TYPES = {"bool", "int", "float", "complex", *(f"numpy.{name}" for name in _NUMPY_DTYPES)}
# These travel as float32, already rounded so that every framework's cast gives the same values.
_EXTENDED_DTYPES = {"bfloat16", "float8_e4m3fn", "float8_e5m2"}
_SIZE_PARAMETERS = ("shape", "size", "repeat_times")


class NoInputsError(Exception):
    """Inputs cannot be made for a call, and the message says why."""


def make_arguments(
    call: Call, function: Any, seed: int, max_elements: int
) -> tuple[list[Any], dict[str, Any]]:
    """Arguments for `function`. They depend on the seed and the call, and not on other lines."""
    names, arguments = _parameters(function)
    given: list[tuple[int | str, Any]] = [*enumerate(call.args)]
    given += [(declared_keyword(function, key), value) for key, value in call.kwargs.items()]
    for key, value in given:
        arguments.update(dict.fromkeys(_keys(key, names), value))
    _check_sizes(call, arguments, max_elements)

    random = np.random.default_rng([seed, zlib.crc32(ascii(call).encode())])
    own_domains = domains.BY_API.get(call.api.rpartition(".")[2].strip("_"), {})
    made = []
    for key, value in given:
        keys = _keys(key, names)
        choices = [own_domains.get(key) for key in keys]
        choices += [domains.BY_PARAMETER.get(str(key)) for key in keys if 0 not in keys]
        domain = next(filter(None, choices), domains.anything if 0 in keys else domains.operand)
        places = itertools.count()

        def fill(item: Any, value: Any = value, domain: Any = domain, places: Any = places) -> Any:
            if isinstance(item, list | tuple):
                return type(item)(map(fill, item))
            place = next(places)
            if isinstance(item, TensorSpec):
                return _tensor(domains.Slot(random, item, value, place, arguments), domain)
            return _constant(item)

        made.append(fill(value))
    count = len(call.args)
    return made[:count], dict(zip(call.kwargs, made[count:]))


def _parameters(function: Any) -> tuple[list[str], dict[int | str, Any]]:
    """The names of the positional parameters, and the defaults."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return [], {}
    names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return names, {one.name: one.default for one in parameters if one.default is not one.empty}


def _keys(key: int | str, names: list[str]) -> list[int | str]:
    """An argument's position and name, as far as they are known."""
    if isinstance(key, int):
        return [key, *names[key : key + 1]]
    return [names.index(key), key] if key in names else [key]


def _check_sizes(call: Call, arguments: dict[int | str, Any], max_elements: int) -> None:
    shapes = [tensor.shape for tensor in call.tensors()]
    for name in _SIZE_PARAMETERS:
        sizes = leaves(arguments.get(name))
        shapes.append(tuple(size for size in sizes if isinstance(size, int) and size > 0))
    for shape in shapes:
        if len(shape) > 32:
            raise NoInputsError(f"a tensor of {len(shape)} axes is past the limit of 32")
        if math.prod(size or 1 for size in shape) > max_elements:
            raise NoInputsError(
                f"a tensor of shape {list(shape)} is past the limit of {max_elements:,} elements"
            )
    if sum(tensor.size for tensor in call.tensors()) > 4 * max_elements:
        raise NoInputsError(f"its tensors together are past {4 * max_elements:,} elements")


def _constant(value: Any) -> Any:
    if isinstance(value, DtypeSpec):
        return {"kind": "dtype", "name": value.name}
    if isinstance(value, TypeSpec):
        if value.name not in _TYPES:
            raise NoInputsError(f"type({value.name}) is not a numeric type of Python or NumPy")
        return {"kind": "type", "name": value.name}
    return value


def _tensor(slot: domains.Slot, domain: domains.Domain) -> dict[str, Any]:
    dtype = slot.spec.dtype
    if dtype not in _NUMPY_DTYPES and (slot.spec.is_array or dtype not in _EXTENDED_DTYPES):
        raise NoInputsError(f"values of dtype {dtype} cannot be made")
    try:
        values = np.reshape((domains.anything if dtype == "bool" else domain)(slot), slot.shape)
    except (ValueError, LookupError, TypeError):
        # The line's shapes do not suit the API, which will say so better than a domain can.
        values = np.asarray(domains.operand(slot))
    if dtype in _EXTENDED_DTYPES:
        values = values.astype(getattr(ml_dtypes, dtype)).astype(np.float32)
    else:
        values = values.astype(dtype)
    return pack(values, "array" if slot.spec.is_array else "tensor", dtype)
