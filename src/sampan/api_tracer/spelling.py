"""Spells a call's arguments as a trace line that `parsing` reads back."""

import json
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from sampan.api_tracer.parsing import MAX_LINE_LENGTH, MAX_NESTING, is_name

Spell = Callable[[Any, int], str]
_KEEPING_UNICODE = json.JSONEncoder(ensure_ascii=False)
_ESCAPING_UNICODE = json.JSONEncoder()
_INFINITIES = {math.inf: "math.inf", -math.inf: "-math.inf"}


class UnwritableError(Exception):
    """The format has no spelling for a value."""


class Speller:
    """Spells the values of one framework, Sampan or Paddle."""

    def __init__(self, paddle: ModuleType) -> None:
        # Order matters: a bool is an int, and NumPy's float64 is a float.
        self.by_base: list[tuple[Any, Spell]] = [
            (paddle.Tensor, _tensor),
            (type(paddle.float32) | np.dtype, lambda value, _: f"Dtype({_dtype_name(value)})"),
            (NoneType | EllipsisType | bool | np.bool_, lambda value, _: str(value)),
            (int | np.integer, lambda value, _: str(int(value))),
            (float | np.floating, lambda value, _: _float(value)),
            (complex | np.complexfloating, _complex),
            (str, _string),
            (list, lambda value, depth: f"list[{self.items(value, depth)}]"),
            (tuple, lambda value, depth: f"tuple({self.items(value, depth)})"),
            (slice, _slice),
            (np.ndarray, _array),
            (type, _type),
        ]
        self.for_type = lru_cache(maxsize=1024)(self.find)

    def find(self, kind: type) -> Spell:
        if kind.__name__ == "VarType":  # Paddle's older dtypes, which live in a private module
            return lambda value, _: f"VarType({_dtype_name(value)})"
        return next((spell for base, spell in self.by_base if issubclass(kind, base)), _unwritable)

    def items(self, values: Sequence[Any], depth: int) -> str:
        if depth >= MAX_NESTING or len(values) > MAX_LINE_LENGTH // 2:
            raise UnwritableError
        for_type: Any = self.for_type
        return "".join([for_type(type(value))(value, depth + 1) + "," for value in values])

    def line(self, api: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        """The line for one call, with its newline. Raises if the format cannot hold the call."""
        for_type: Any = self.for_type
        line = api + "("
        for value in args:
            line += for_type(type(value))(value, 0) + ", "
        for keyword, value in kwargs.items():
            line += f"{_checked_name(keyword)}={for_type(type(value))(value, 0)}, "
        if len(line) + 2 > MAX_LINE_LENGTH:
            raise UnwritableError
        return line + ")\n"

    def constructor_line(self, api: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        """The line for an `__init__`. Objects are the rule there, so each is written as None."""
        kwargs = {keyword: self.writable(value) for keyword, value in kwargs.items()}
        return self.line(api, [self.writable(value) for value in args[1:]], kwargs)

    def convolution_line(self, api: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        """The line of the function that a convolution layer's `forward` amounts to."""
        layer, *inputs = args
        names = ("stride", "padding", "dilation", "groups", "data_format")
        options = {name: getattr(layer, f"_{name}") for name in names}
        return self.line(api, [*inputs, *kwargs.values(), layer.weight, layer.bias], options)

    def writable(self, value: Any) -> Any:
        try:
            self.items([value], 0)
        except UnwritableError:
            return None
        return value


def _unwritable(value: Any, depth: int) -> str:
    raise UnwritableError


@lru_cache(maxsize=1024)
def _checked_name(name: str) -> str:
    if not is_name(name):
        raise UnwritableError
    return name


@lru_cache(maxsize=128, typed=True)
def _dtype_name(dtype: Any) -> str:
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).rpartition(".")[2]
    return _checked_name(name)


def _tensor(tensor: Any, depth: int) -> str:
    return _tensor_text(tensor.dtype, *tensor.shape)


@lru_cache(maxsize=4096)
def _tensor_text(dtype: Any, *shape: int) -> str:
    if not all(type(size) is int and size >= 0 for size in shape):
        raise UnwritableError
    return f'Tensor({list(shape)},"{_dtype_name(dtype)}")'


def _array(array: np.ndarray, depth: int) -> str:
    return f'ndarray({list(array.shape)},"{_dtype_name(array.dtype)}")'


def _float(value: Any) -> str:
    value = float(value)
    return _INFINITIES.get(value) or repr(value)


def _complex(value: Any, depth: int) -> str:
    return f"complex({_float(value.real)},{_float(value.imag)})"


def _string(text: str, depth: int) -> str:
    # The reader takes a bare replacement character for a file in the wrong encoding.
    is_plain = text.isprintable() and "\ufffd" not in text
    return (_KEEPING_UNICODE if is_plain else _ESCAPING_UNICODE).encode(text)


def _bound(bound: Any) -> str:
    return "None" if bound is None else str(operator.index(bound))


def _slice(value: slice, depth: int) -> str:
    return f"slice({_bound(value.start)},{_bound(value.stop)},{_bound(value.step)})"


def _type(kind: type, depth: int) -> str:
    name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
    return f"type({_checked_name(name)})"
