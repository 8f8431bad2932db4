"""Ops that make tensors, and those that only pass a value on."""

import math
from typing import Any

import numpy as np

from sampan import tensor
from sampan.compiler.ir.markers import DETACH
from sampan.formats.operators.table import add_rows, integer, integers, plain
from sampan.runtime import dtypes, generator, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor, payload


def _full(value: Any, shape: Any, dtype: DType, str_value: str = "", **_: Any) -> Tensor:
    # The legacy `value` is a float32, so the exact number comes as text.
    if str_value and not isinstance(value, Tensor):
        value = int(str_value) if str_value.lstrip("-").isdigit() else float(str_value)
    filler, shape = ops.as_tensor(plain(value), dtype), integers(shape)
    return ops.broadcast_to(filler, shape) if shape else filler


def _full_like(x: Tensor, value: Any, dtype: DType | None = None) -> Tensor:
    return _full(value, x.dims, dtype or x.dtype)


def _full_by_batch(
    x: Tensor, shape: Any, input_dim_idx: int = 0, output_dim_idx: int = 0, **attrs: Any
) -> Tensor:
    return _full(shape=replaced(shape, output_dim_idx, x.dims[input_dim_idx]), **attrs)


def _values(*_: Tensor, shape: Any, dtype: DType, place: Any = None, **lists: Any) -> Tensor:
    values: list[Any] = next(filter(None, lists.values()), [])
    array = np.array(values)
    if dtype.is_complex and array.size == 2 * math.prod(shape):
        array = array.astype(np.float64).view(np.complex128)
    return ops.constant(array.astype(dtype.numpy).reshape(shape))


def _arange(start: Tensor, end: Tensor, step: Tensor, dtype: Any = None, **_: Any) -> Tensor:
    return tensor.arange(ops.item(start), ops.item(end), ops.item(step), dtype or start.dtype)


def _eye(rows: Any, columns: Any, dtype: DType) -> Tensor:
    rows, columns = integer(rows), integer(columns, -1)
    return tensor.eye(rows, rows if symbolic.same(columns, -1) else columns, dtype)


def _shape(x: Tensor, dtype: DType) -> Tensor:
    return ops.as_tensor(list(x.dims), dtype)


def _linspace(start: Tensor, stop: Tensor, count: Tensor, dtype: DType | None = None) -> Tensor:
    return tensor.linspace(plain(start), plain(stop), integer(count), dtype or start.dtype)


def _logspace(start: Tensor, stop: Tensor, count: Tensor, base: Tensor, dtype: DType) -> Tensor:
    return tensor.logspace(plain(start), plain(stop), integer(count), plain(base), dtype)


def _uniform(shape: Any, low: Any, high: Any, dtype: DType, seed: int = 0, **attrs: Any) -> Tensor:
    low, high = plain(low), plain(high)
    y = generator.draw("uniform", integers(shape), dtype, seed=seed) * (high - low) + low
    if not attrs.get("diag_num"):
        return y
    places, step = ops.reshape(ops.iota(math.prod(y.dims)), y.dims), attrs["diag_step"] + 1
    diagonal = ops.equal(places % step, 0) & (places < attrs["diag_num"] * step)
    return ops.where(diagonal, attrs["diag_val"], y)


def _randint(shape: Any, low: int, high: int, dtype: DType, seed: int = 0) -> Tensor:
    if not seed:
        return tensor.randint(low, high, integers(shape), dtype)
    limits = (ops.scalar(limit, dtypes.int64) for limit in (low, high))
    drawn = generator.draw("integers", integers(shape), dtypes.int64, *limits, seed=seed)
    return ops.cast(drawn, dtype)


def _detached(x: Tensor) -> Tensor:
    """A model is read with no tape, so the program must say where a later one ends."""
    return apply(DETACH, x) if x.dtype.is_inexact and payload(x).known is None else x


def _assert(condition: Tensor, *_: Any, message: str = "", summarize: int = 0) -> tuple[()]:
    error = ValueError(message or "an assert statement of the exported model failed")
    symbolic.require(symbolic.truth(ops.item(condition)), error)
    return ()


_SHAPE = "shape:longs<ShapeTensor|ShapeTensorList*"
_LISTS = "-=fp32_values:floats -=fp64_values:doubles -=int32_values -=int64_values:longs"
add_rows(
    {
        "full=fill_constant(; shape:array/longs value:double/float dtype place=-:place"
        " -=str_value) -> Out": lambda **attrs: _full(**attrs),
        f"full_with_tensor=fill_constant(value<ValueTensor {_SHAPE}; dtype -=str_value) -> Out": (
            _full
        ),
        "full_int_array=-(; value:longs dtype place:place) -> Out": lambda value, dtype, **_: (
            ops.as_tensor(value, dtype)
        ),
        "full_like=fill_any_like(X value<; dtype) -> Out": _full_like,
        "fill_zeros_like(X) -> Out": ops.zeros_like,
        "fill=fill_any(X value<) -> Out": _full_like,
        "full_batch_size_like=fill_constant_batch_size_like(Input; shape dtype value"
        " input_dim_idx output_dim_idx -=str_value) -> Out": _full_by_batch,
        f"empty({_SHAPE}; dtype) -> Out": lambda shape, dtype: _full(0, shape, dtype),
        "empty_like=-(X; dtype) -> Out": lambda x, dtype=None: _full_like(x, 0, dtype),
        f"assign_value(; shape dtype values=-:doubles place=-:place {_LISTS}"
        " -=bool_values scalars=values) -> Out": _values,
        "arange=range(Start End Step; dtype=- place=-:place) -> Out": _arange,
        "linspace(Start Stop Num; dtype) -> Out": _linspace,
        "logspace(Start Stop Num Base; dtype) -> Out": _logspace,
        "range_v2=-(Start End Step; dtype) -> Out": lambda start, end, step, dtype: tensor.range(
            ops.item(start), ops.item(end), ops.item(step), dtype
        ),
        "tril_indices(; rows cols offset dtype) -> out": lambda rows, cols, **attrs: (
            tensor.tril_indices(rows, cols, **attrs)
        ),
        "triu_indices(; row col offset dtype) -> out": tensor.triu_indices,
        "randperm(; n dtype) -> Out": tensor.randperm,
        "poisson(X) -> Out": tensor.poisson,
        "binomial=-(Count Prob) -> Out": tensor.binomial,
        "standard_gamma=-(X) -> Out": tensor.standard_gamma,
        "eye(num_rows< num_columns<; dtype) -> Out": _eye,
        "shape(Input) -> Out": lambda x: _shape(x, dtypes.int32),
        "shape64=-(Input) -> Out": lambda x: _shape(x, dtypes.int64),
        "numel=size(Input) -> Out": lambda x: ops.scalar(math.prod(x.dims), dtypes.int64),
        "is_empty(X) -> Out": lambda x: ops.scalar(math.prod(x.dims) == 0, dtypes.bool_),
        f"uniform=uniform_random({_SHAPE} min:float< max:float<; dtype seed place=-:place"
        " -=diag_num -=diag_step -=diag_val) -> Out": _uniform,
        f"gaussian=gaussian_random({_SHAPE}; mean std seed dtype place=-:place) -> Out": (
            lambda shape, mean, std, dtype, seed=0, place=None: (
                generator.draw("normal", integers(shape), dtype, seed=seed) * std + mean
            )
        ),
        f"randint({_SHAPE}; low high dtype -=seed) -> Out": _randint,
        "bernoulli(X) -> Out": tensor.bernoulli,
        "multinomial(X num_samples<; replacement) -> Out": lambda x, count, replacement=False: (
            tensor.multinomial(x, integer(count), replacement)
        ),
        "assign(X) -> Out": lambda x: x,
        "assign_out_=-(X Out) -> Out": lambda x, _: x,
        "share_data(X) -> Out": _detached,
        "memcpy(X) -> Out": lambda x: x,
        "assert=assert|Assert(Cond Data*; summarize:long message) ->": _assert,
    }
)
