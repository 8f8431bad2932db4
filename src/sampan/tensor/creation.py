"""New tensors: from data, filled with a number, and evenly spaced."""

import builtins
import copy as copying
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import eager_only
from sampan.runtime.dtypes import DType, DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.parameter import Parameter
from sampan.runtime.protocols import from_dlpack
from sampan.runtime.residence import move, moved
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check, one_of
from sampan.tensor.spellings import Function, api, named, spelled, store

# Paddle widens these when they come from the items of a list.
_FROM_LISTS = {dtypes.int32: dtypes.int64, dtypes.float16: dtypes.float32}


def chosen_dtype(dtype: DTypeLike | None, otherwise: DType | None = None) -> DType:
    """Return `dtype` if it was given, else `otherwise`, else the default dtype."""
    return otherwise or dtypes.default_dtype() if dtype is None else dtypes.as_dtype(dtype)


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: Any = None, stop_gradient: bool = True
) -> Tensor:
    """Copy a number, nested lists, an array or a tensor into a new tensor with no history."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if type(data) in (np.ndarray, int, float, bool):
        result = ops.as_tensor(data, wanted)
    else:
        with no_grad():
            result = ops.copy(ops.as_tensor(data, wanted))
        if wanted is None and isinstance(data, (list, tuple)):
            result = ops.cast(result, _FROM_LISTS.get(result.dtype, result.dtype))
    if place is not None:
        result = moved(result, place)
    if not stop_gradient:
        result.stop_gradient = False
    return result


@api
def as_tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor` with PyTorch's keywords."""
    return to_tensor(data, dtype)


@api
def asarray(
    obj: Any,
    *,
    dtype: DTypeLike | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Convert to a tensor, which is a copy unless `copy` is False."""
    if copy is False and isinstance(obj, Tensor) and chosen_dtype(dtype, obj.dtype) is obj.dtype:
        return obj
    if copy is False:
        raise invalid(ValueError, f"a {type(obj).__name__} cannot be converted without a copy")
    return to_tensor(obj, dtype)


def from_numpy(ndarray: Any) -> Tensor:
    """Return a tensor over the memory of an array, or a copy if that is read-only."""
    eager_only("from_numpy()")
    if not isinstance(ndarray, np.ndarray):
        raise invalid(TypeError, f"expected a NumPy array, but got a {type(ndarray).__name__}")
    return to_tensor(ndarray) if ndarray.dtype == np.uint16 else from_dlpack(ndarray)


def _typed_constructor(name: str, dtype: DType) -> Function:
    def construct(*args: Any, **kwargs: Any) -> Tensor:
        if all(isinstance(size, int) for size in args) and "data" not in kwargs:
            return zeros(args or [0], dtype, **kwargs)
        return as_tensor(*args, **kwargs, dtype=dtype)  # type: ignore[misc]

    return named(construct, name, __name__, f"Make a {dtype.label} tensor from data or from sizes.")


BFloat16Tensor = _typed_constructor("BFloat16Tensor", dtypes.bfloat16)
BoolTensor = _typed_constructor("BoolTensor", dtypes.bool_)
ByteTensor = _typed_constructor("ByteTensor", dtypes.uint8)
CharTensor = _typed_constructor("CharTensor", dtypes.int8)
DoubleTensor = _typed_constructor("DoubleTensor", dtypes.float64)
FloatTensor = _typed_constructor("FloatTensor", dtypes.float32)
HalfTensor = _typed_constructor("HalfTensor", dtypes.float16)
IntTensor = _typed_constructor("IntTensor", dtypes.int32)
LongTensor = _typed_constructor("LongTensor", dtypes.int64)
ShortTensor = _typed_constructor("ShortTensor", dtypes.int16)


def _filled(shape: Any, value: Any, dtype: DType) -> Tensor:
    sizes = ops.as_ints(shape)
    if isinstance(value, Tensor):
        return ops.broadcast_to(ops.cast(ops.reshape(value.detach(), ()), dtype), sizes)
    return ops.full(sizes, float(value) if isinstance(value, str) else ops.as_number(value), dtype)


@api
def full(
    shape: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Make a tensor filled with one number. An int gives the default float dtype too."""
    kind = dtypes.scalar_kind(fill_value)
    natural = {dtypes.Kind.BOOL: dtypes.bool_, dtypes.Kind.COMPLEX: dtypes.complex128, None: None}
    return _filled(shape, fill_value, chosen_dtype(dtype, natural.get(kind)))


def fill_constant(
    shape: Any,
    dtype: DTypeLike,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    place: Any = None,
    name: str | None = None,
) -> Tensor:
    """The older spelling of `full`."""
    return full(shape, value, dtype, out=out, device=place)


@api
def full_like(
    x: Tensor,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Make a tensor of the shape and dtype of `x`, filled with one number."""
    return _filled(x.dims, fill_value, chosen_dtype(dtype, x.dtype))


def _fillers(name: str, value: int, what: str) -> tuple[Function, Function]:
    def shaped(
        shape: Any,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        *,
        out: Tensor | None = None,
        device: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return ops.full(ops.as_ints(shape), value, chosen_dtype(dtype))

    def like(
        x: Tensor,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        *,
        device: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return ops.full(x.dims, value, chosen_dtype(dtype, x.dtype))

    named(shaped, name, __name__, f"Make a tensor of {what}.")
    named(like, f"{name}_like", __name__, f"Make a tensor of {what} with the shape of `x`.")
    return api(shaped, "shape"), api(like)


zeros, zeros_like = _fillers("zeros", 0, "zeros")
ones, ones_like = _fillers("ones", 1, "ones")
empty, empty_like = _fillers("empty", 0, "unspecified elements")


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Tensor:
    """Make an empty tensor for `assign` to fill."""
    result = zeros([0], dtype)
    result.persistable = persistable
    return result


def _bounds(start: Any, end: Any, step: Any, dtype: DTypeLike | None) -> list[Any]:
    bounds = [
        ops.as_number(bound) for bound in ((0, start, step) if end is None else (start, end, step))
    ]
    if chosen_dtype(dtype).is_integer:
        bounds = [symbolic.build("int", bound) for bound in bounds]
    check(bounds[2] != 0, "the step cannot be 0")
    return bounds


def _progression(start: Any, step: Any, count: Any, dtype: DType) -> Tensor:
    values = ops.iota(symbolic.maximum(count, 0))
    if isinstance(start, float) or isinstance(step, float):
        values = ops.cast(values, dtypes.float64)
    values = values if symbolic.same(step, 1) else values * step
    return ops.cast(values if symbolic.same(start, 0) else values + start, dtype)


@api
def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """Make the vector from `start` up to but without `end`; int64 unless a bound is a float."""
    start, end, step = _bounds(start, end, step, dtype)
    if all(isinstance(bound, int) for bound in (start, end, step)):
        return _progression(
            start, step, -((start - end) // step), chosen_dtype(dtype, dtypes.int64)
        )
    count = symbolic.build("ceil", (end - start) / step)
    return _progression(start, step, count, chosen_dtype(dtype))


@api
def range(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Make the vector from `start` up to and with `end`, in the default float dtype."""
    start, end, step = _bounds(start, end, step, dtype)
    count = symbolic.build("floor", (end - start) / step) + 1
    return _progression(start, step, count, chosen_dtype(dtype))


def _spaced(start: Any, stop: Any, num: Any) -> Tensor:
    count = symbolic.build("int", ops.as_number(num))
    check(count >= 0, "the number of points cannot be negative")
    start, stop = ops.as_number(start), ops.as_number(stop)
    places, last = ops.cast(ops.iota(count), dtypes.float64), symbolic.maximum(count - 1, 1)
    return ops.where(places == last, stop, places * ((stop - start) / last) + start)


@spelled(end="stop", steps="num")
def linspace(
    start: Any,
    stop: Any,
    num: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Make `num` evenly spaced numbers from `start` to `stop`."""
    wanted = chosen_dtype(dtype)
    if wanted.is_integer:
        start, stop = (symbolic.build("int", ops.as_number(bound)) for bound in (start, stop))
    return ops.cast(_spaced(start, stop, num), wanted)


def logspace(
    start: Any,
    stop: Any,
    num: Any,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Make `base` to the power of `linspace(start, stop, num)`."""
    return ops.cast(ops.power(ops.as_number(base), _spaced(start, stop, num)), chosen_dtype(dtype))


@spelled(n="num_rows", m="num_columns")
def eye(
    num_rows: Any,
    num_columns: Any = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Make a matrix with ones on the diagonal."""
    rows = ops.as_int(num_rows)
    columns = rows if num_columns is None else ops.as_int(num_columns)
    check((rows >= 0) & (columns >= 0), "a size cannot be negative")
    return ops.cast(ops.expand_dims(ops.iota(rows), 1) == ops.iota(columns), chosen_dtype(dtype))


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Spread each vector over the grid of all; `indexing="xy"` swaps the first two axes."""
    indexing = kwargs.pop("indexing", None) or "ij"
    one_of(indexing, ("ij", "xy"), "indexing")
    for keyword in kwargs:
        one_of(keyword, ("name",), "a further keyword")
    vectors = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if any(vector.ndim > 1 for vector in vectors):
        raise invalid(ValueError, "expected vectors, but got a tensor of more than one axis")
    axes = list(builtins.range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis].dims[0] if vectors[axis].ndim else 1 for axis in axes]
    return [
        ops.broadcast_to(ops.reshape(vector, replaced([1] * len(axes), axis, shape[axis])), shape)
        for axis, vector in zip(axes, vectors, strict=True)
    ]


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """Copy a tensor or data, into `output` if that is given."""
    value = ops.as_tensor([x] if isinstance(x, (int, float)) else x)
    holds_tensors = isinstance(x, (list, tuple)) and any(isinstance(item, Tensor) for item in x)
    if isinstance(x, (float, list, tuple)) and value.dtype.is_floating_point and not holds_tensors:
        # Here alone, Paddle keeps the precision of Python's floats.
        value = ops.as_tensor([x] if isinstance(x, float) else x, dtypes.float64)
    return ops.copy(value) if output is None else store(output, value)


@api
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """Return a copy through which gradients pass."""
    return ops.copy(x)


def copied_to(x: Tensor, place: Any, blocking: builtins.bool = True) -> Tensor:
    """Return a copy on a device, with no history. That of a parameter is a parameter."""
    twin = copying.deepcopy(x) if isinstance(x, Parameter) else ops.copy(x.detach())
    move(twin, place)
    return twin
