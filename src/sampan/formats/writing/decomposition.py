"""Rewrites primitives until each has the form of one op that both Paddle releases can run.

A rule returns None to keep the node. Inside a rule, its own op is kept as it is applied.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.ir import Builder, Program, Value, replay
from sampan.compiler.ir.markers import DETACH
from sampan.compiler.ir.program import scalars_in
from sampan.compiler.passes.decompositions import DECOMPOSITIONS
from sampan.formats import resizing
from sampan.formats.squeezing import OTHER_RANK
from sampan.formats.substitutes.bits import BITS_OF_NAN
from sampan.formats.writing import alignment, detection, gradients, mathematics
from sampan.nn.functional.interpolation import scaled_size
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import OPS, Op, TensorType
from sampan.runtime.ops.layout import ALL, Key, is_whole
from sampan.runtime.ops.pooling import covering_pads, lowest
from sampan.runtime.ops.shapes import replaced, slice_range
from sampan.runtime.ops.transcendental import make_complex
from sampan.runtime.tensor import Tensor, payload, type_of

# Paddle has no kernels for these on bool tensors.
_NUMBERS_ONLY = {"add", "multiply", "maximum", "minimum", "where", "gather", "scatter", "pad"}
_NUMBERS_ONLY |= {"take_along_axis", "sum", "prod", "max", "min", "argmax", "argmin", "cumsum"}
_MAX_SLICED_RANK = 6
_STORED_AS = {dtypes.Kind.INTEGER: dtypes.int64, dtypes.Kind.FLOAT: dtypes.float32}


class _Decomposer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._active: set[str] = set()

    def locate(self) -> None:
        return None

    def require(self, condition: Any, error: Exception) -> None:
        """Drop the check, since Paddle's ops make their own, unless it is on the file's limits."""
        if str(error) in (OTHER_RANK, BITS_OF_NAN):
            super().require(condition, error)

    def item(self, tensor: Tensor) -> Any:
        # A number has no gradient, though the file computes it as a tensor.
        return super().item(apply(DETACH, tensor) if tensor.dtype.is_inexact else tensor)

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        first = op.name == "where"
        if op.name in _NUMBERS_ONLY and inputs[first].dtype is dtypes.bool_:
            wide = [ops.cast(x, dtypes.int32) if x.dtype is dtypes.bool_ else x for x in inputs]
            result = apply(op, *inputs[:first], *wide[first:], **attrs)
            result = result if op.name.startswith("arg") else ops.cast(result, dtypes.bool_)
        elif op.name in mathematics.BY_PARTS and inputs[first].dtype.is_complex:
            result = mathematics.by_parts(op, inputs, attrs)
        elif op.name in _RULES and op.name not in self._active:
            self._active.add(op.name)
            result = _RULES[op.name](*inputs, **attrs)
            self._active.remove(op.name)
        else:
            result = None
        if result is None:
            return super().record(op, inputs, attrs)
        return [self.value_of(x) for x in (result if op.multiple else [result])]


def decompose(program: Program, kept: Sequence[int], outputs: int) -> Program:
    """Return the program with the inputs `kept`, in that order, and zeros for the others."""
    with _Decomposer() as builder, no_grad():
        given = {position: builder.add_input(program.inputs[position].type) for position in kept}
        inputs = [
            given[position] if position in given else ops.full(value.shape, 0, value.dtype)
            for position, value in enumerate(program.inputs)
        ]
        return builder.finish(replay(program, inputs)[:outputs])


def is_open(attr: Any) -> bool:
    """Whether an attribute holds a symbolic number."""
    return next(scalars_in(attr), None) is not None


def _is_float32(number: float) -> bool:
    """Whether an attribute holds the number without rounding it."""
    return abs(number) < 2.0**128 and float(np.float32(number)) == number


def _constant(value: Any) -> Tensor | None:
    dtype = dtypes.DTYPES[value.dtype]
    if dtype.is_complex:
        return make_complex(*(ops.constant(np.array(part)) for part in (value.real, value.imag)))
    if dtype.itemsize >= 4 or dtype.kind not in _STORED_AS:
        return None
    return ops.cast(ops.constant(value.astype(_STORED_AS[dtype.kind].numpy)), dtype)


def _scalar(value: Any, dtype: dtypes.DType) -> Tensor | None:
    if not dtype.is_complex:
        return None
    parts = (value, 0) if is_open(value) else (value.real, value.imag)
    return make_complex(*(ops.scalar(part, dtypes.real_of(dtype)) for part in parts))


def _reshape(x: Tensor, shape: Any) -> Tensor | None:
    # To Paddle a size of 0 means "as before", unless the tensor is empty.
    if any(symbolic.same(size, 0) for size in (*shape, *x.dims)):
        return ops.full(shape, 0, x.dtype)
    return x if symbolic.same_shape(x.dims, shape) else None


def _index(x: Tensor, key: Key) -> Tensor | None:
    """Keep forward slices and reversals: the releases disagree on where a backward one ends."""
    parts = [part for part in key if not is_whole(part)]
    if x.ndim <= _MAX_SLICED_RANK and all(type(p) is slice and p.step is None for p in parts):
        return None if parts else x
    for axis, part in reversed(list(enumerate(key))):
        if not isinstance(part, slice):
            stop = None if symbolic.same(part, -1) else part + 1
            stop = symbolic.select(part == -1, x.dims[axis], stop) if is_open(part) else stop
            x = ops.drop_dims(_sliced(x, axis, slice(part, stop)), axis)
        elif (part.step or 1) < 0 and not is_reversal(part):
            x = ops.gather(x, [_positions(part, x.dims[axis])], axis)
        elif not is_whole(part):
            x = _sliced(x, axis, part)
    return x


def is_reversal(part: slice) -> bool:
    """Whether a slice is `::-1`."""
    return part.start is None and part.stop is None and part.step == -1


def _sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    if x.ndim <= _MAX_SLICED_RANK:
        return ops.index(x, (*[ALL] * axis, part))
    before, after = x.dims[:axis], x.dims[axis + 1 :]
    found = ops.reshape(x, (math.prod(before), x.dims[axis], math.prod(after)))[:, part]
    return ops.reshape(found, (*before, found.dims[1], *after))


def _positions(part: Any, size: Any) -> Tensor:
    if not isinstance(part, slice):
        return ops.as_tensor([part], dtypes.int64)
    start, step, count = slice_range(part, size)
    return ops.iota(count) * step + start


def _index_update(x: Tensor, value: Tensor, key: Key) -> Tensor:
    axes = [axis for axis, part in enumerate(key) if not is_whole(part)]
    value = ops.expand_dims(value, *(i for i in axes if not isinstance(key[i], slice)))
    if not axes:
        return value
    *outer, axis = axes
    if outer:
        window = [ALL if i == axis else part for i, part in enumerate(key)]
        part = ops.index(x, tuple(window))
        part = ops.expand_dims(part, *(i for i in outer if not isinstance(key[i], slice)))
        value = ops.scatter(part, [_positions(key[axis], x.dims[axis])], value, axis)
        dropped = (i for i in outer if not isinstance(key[i], slice))
        return _index_update(x, ops.drop_dims(value, *dropped), tuple(window))
    return ops.scatter(x, [_positions(key[axis], x.dims[axis])], value, axis)


def _pad(x: Tensor, widths: Any, value: Any) -> Tensor | None:
    """Keep the form of `pad3d`. With oneDNN, the predictor of Paddle 3.3 crashes on `pad`."""
    plain = not is_open((widths, value)) and value == value and x.dtype.is_floating_point
    image = plain and 3 <= x.ndim <= 5 and not any(map(any, widths[:2]))
    if image and (x.dtype is not dtypes.float64 or _is_float32(value)):
        added = range(2, 7 - x.ndim)
        widths = (*[(0, 0)] * len(added), *widths)
        volume = apply(OPS["pad"], ops.expand_dims(x, *added), widths=widths, value=value)
        return ops.drop_dims(volume, *added)
    for axis, (before, after) in enumerate(widths):
        if not (symbolic.same(before, 0) and symbolic.same(after, 0)):
            # One spare element on each side, since Paddle 2 cannot make empty tensors.
            left, right = (
                ops.full(replaced(x.dims, axis, n + 1), value, x.dtype) for n in (before, after)
            )
            x = ops.slice_axis(ops.concat([left, x, right], axis), axis, 1, -1)
    return x


def _from_start(index: Tensor, size: Any) -> Tensor:
    known = payload(index).known
    if known is not None and known.dtype != object and (known >= 0).all():
        return index
    return index + ops.cast(index < 0, index.dtype) * size


def _flattened(x: Tensor, indices: Sequence[Tensor], axis: int) -> tuple[Tensor, Tensor]:
    """Merge the indexed axes into one, and return the positions along that."""
    sizes = x.dims[axis : axis + len(indices)]
    position = _from_start(indices[0], sizes[0])
    for index, size in zip(indices[1:], sizes[1:]):
        position = position * size + _from_start(index, size)
    shape = (*x.dims[:axis], math.prod(sizes), *x.dims[axis + len(indices) :])
    return ops.reshape(x, shape), position


def _as_vector(x: Tensor) -> Tensor:
    return ops.reshape(x, (math.prod(x.dims),))


def is_lookup(table: TensorType, ids: TensorType, axis: int) -> bool:
    """Whether a gather is an embedding, which takes ids of any rank."""
    floats = table.dtype in (dtypes.float32, dtypes.float64)
    return floats and (len(table.shape), axis) == (2, 0) and len(ids.shape) > 0


def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    rows, position = _flattened(x, indices, axis)
    if is_lookup(type_of(rows), type_of(position), axis):
        return ops.gather(rows, [position])
    found = ops.gather(rows, [_as_vector(position)], axis)
    return ops.reshape(found, replaced(rows.dims, axis, *position.dims))


def _scatter(x: Tensor, values: Tensor, *indices: Tensor, axis: int, combine: str) -> Tensor:
    rows, position = _flattened(x, indices, axis)
    position = _as_vector(position)
    values = ops.reshape(values, replaced(rows.dims, axis, *position.dims))
    rows, values = ops.move_axis(rows, axis, 0), ops.move_axis(values, axis, 0)
    index = ops.expand_dims(position, 1) if combine == "add" else position
    if combine not in ("add", "assign"):
        index = ops.broadcast_to(ops.expand_dims(index, *range(1, values.ndim)), values.dims)
    if combine == "multiply":
        found = apply(OPS["scatter_product"], rows, values, index)
    else:
        found = apply(OPS["scatter"], rows, values, index, axis=0, combine=combine)
    return ops.reshape(ops.move_axis(found, 0, axis), x.dims)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Paddle 2 rounds towards zero, which is the same once nothing remains.

    What is taken off has the sign of `x`, so that the difference cannot overflow.
    """
    opposed = ops.not_equal(x < 0, y < 0)
    if x.dtype.is_integer:
        rest = ops.remainder(x, y)
        short = ops.cast(opposed & ops.not_equal(rest, 0), x.dtype)
        return ops.floor_divide(x - (rest - y * short), y) - short
    size, rest = abs(x), ops.remainder(abs(x), abs(y))
    whole = ops.round_even((size - rest) / abs(y))
    whole = ops.where(opposed, -whole - ops.cast(rest > 0, x.dtype), whole)
    # To Paddle 2, a tiny number equals 0.
    return ops.where((size > 0) & (abs(y) > 0), whole, x / y)


def _round(x: Tensor) -> Tensor:
    # Paddle 2 rounds halves away from zero.
    below = ops.floor(x)
    odd = ops.not_equal(ops.floor(below * 0.5) * 2, below)
    return ops.where((x - below > 0.5) | (ops.equal(x - below, 0.5) & odd), ops.ceil(x), below)


def _sign(x: Tensor) -> Tensor:
    # Paddle's own gives 0 for NaN.
    result = ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype)
    return ops.where(ops.equal(x, x), result, apply(DETACH, x)) if x.dtype.is_inexact else result


def _unbroadcast(name: str) -> Callable[..., Tensor]:
    def rule(*inputs: Tensor) -> Tensor:
        shape = ops.broadcast_shapes(*(x.dims for x in inputs))
        return apply(OPS[name], *(ops.broadcast_to(x, shape) for x in inputs))

    return rule


def _where(test: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # Arithmetic broadcasts by itself, so that ids may have another rank than the file declares.
    if x.dtype in (dtypes.int32, dtypes.int64) and not (x.ndim and y.ndim):
        return y + ops.cast(test, x.dtype) * (x - y)
    return _unbroadcast("where")(test, x, y)


def _sum_to(x: Tensor, shape: Any) -> Tensor:
    """The shared decomposition adds axes, and Paddle's kernels take only a few."""
    for axis, size in enumerate(shape):
        if not symbolic.same(size, x.dims[axis]):
            zeros = ops.full(replaced(x.dims, axis, size), 0, x.dtype)
            x = ops.scatter(zeros, [ops.iota(x.dims[axis]) % size], x, axis, "add")
    return x


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor, **attrs: Any) -> Tensor | None:
    if scale.ndim == 1:
        return None
    rows = ops.reshape(x, (*x.dims[: attrs["axis"]], math.prod(scale.dims)))
    found = apply(OPS["layer_norm"], rows, _as_vector(scale), _as_vector(bias), **attrs)
    return ops.reshape(found, x.dims)


# The value of each attribute for an added axis of size 1.
_UNIT = {"strides": 1, "dilations": 1, "kernel": 1, "size": 1, "pads": (0, 0), "scales": 1.0}


def _spatial(name: str, x: Tensor, *others: Tensor, **attrs: Any) -> Tensor:
    """Apply a spatial op, as its 2-D form where it has one axis."""
    if x.ndim != 3:
        return apply(OPS[name], x, *others, **attrs)
    attrs = {k: (_UNIT[k], *v) if k in _UNIT and v else v for k, v in attrs.items()}
    inputs = (ops.expand_dims(item, 2) for item in (x, *others))
    return ops.drop_dims(apply(OPS[name], *inputs, **attrs), 2)


def _windowed(name: str) -> Callable[..., Tensor]:
    def rule(x: Tensor, *weight: Tensor, pads: Any, **attrs: Any) -> Tensor:
        # An average that counts the padding takes, in Paddle, both sides to be like the first.
        counted = not attrs.get("exclusive", True)
        if not is_open(pads) and not (counted and any(a != b for a, b in pads)):
            return _spatial(name, x, *weight, pads=pads, **attrs)
        filler = np.asarray(lowest(np.empty(0, x.dtype.numpy))).item() if name == "max_pool" else 0

        def padded(x: Tensor) -> Tensor:
            x = ops.pad(x, [(0, 0), (0, 0), *pads], filler)
            return _spatial(name, x, *weight, pads=((0, 0),) * len(pads), **attrs)

        if attrs.get("exclusive"):
            return padded(x) / padded(ops.full((1, 1, *x.dims[2:]), 1, x.dtype))
        return padded(x)

    return rule


def _max_pool_indices(x: Tensor, **window: Any) -> Tensor:
    """Paddle's op pads both sides alike, and has no `ceil_mode` in every release."""
    pads = window["pads"]
    if not (window["ceil_mode"] or is_open(pads) or any(a != b for a, b in pads)):
        return _spatial("max_pool_indices", x, **window)
    size = x.dims[2:]
    widths = [(0, 0), (0, 0), *covering_pads(size, **window)]
    plain = window | {"pads": ((0, 0),) * len(size), "ceil_mode": False}
    found = _spatial("max_pool_indices", ops.pad(x, widths, -math.inf), **plain)
    places = ops.pad(ops.reshape(ops.iota(math.prod(size)), size), widths[2:], -1)
    return ops.where(found < 0, -1, _as_vector(places)[ops.maximum(found, 0)])


def spare_rows(y: Any, weight: Any, size: Any, strides: Any, pads: Any, dilations: Any) -> Any:
    """Return by how much a transposed convolution's `size` exceeds what its windows cover."""
    axes = zip(y[2:], weight[2:], size, strides, pads, dilations)
    return [new + sum(pad) - (n - 1) * s - d * (k - 1) - 1 for n, k, new, s, pad, d in axes]


def _conv_transpose(y: Tensor, weight: Tensor, groups: int, **attrs: Any) -> Tensor:
    spare = spare_rows(y.dims, weight.dims, **attrs)
    if not is_open((spare, attrs["pads"])) and all(
        0 <= rows < stride for rows, stride in zip(spare, attrs["strides"])
    ):
        return _spatial("conv_transpose", y, weight, groups=groups, **attrs)
    size, pads = attrs.pop("size"), attrs.pop("pads")
    whole = tuple(new + sum(pad) - rows for new, pad, rows in zip(size, pads, spare))
    none = ((0, 0),) * len(size)
    x = _spatial("conv_transpose", y, weight, size=whole, pads=none, groups=groups, **attrs)
    x = ops.pad(x, [(0, 0), (0, 0), *((0, symbolic.maximum(rows, 0)) for rows in spare)])
    return ops.index(x, (ALL, ALL, *(slice(a, a + new) for (a, _), new in zip(pads, size))))


def _resize(x: Tensor, **attrs: Any) -> Tensor:
    old, size, scales = x.dims[2:], attrs["size"], attrs["scales"]
    # Files of earlier releases can give such coordinates, and sizes that the factors do not.
    to_first = attrs["coordinates"] == "pytorch_half_pixel" and x.ndim != 4
    if to_first and not all(symbolic.differ(length, 1) for length in size):
        attrs["scales"] = scales or [after / before for before, after in zip(old, size)]
        return resizing.gathered(x, **attrs)
    if scales and not (
        all(map(_is_float32, scales))
        and symbolic.same_shape(size, [*map(scaled_size, old, scales)])
    ):
        if not resizing.follows_from_sizes(old, **attrs):
            return resizing.gathered(x, **attrs)
        attrs["scales"] = None
    if attrs["mode"] == "linear":
        return apply(OPS["resize"], x, **attrs)  # type: ignore[no-any-return]
    return _spatial("resize", x, **attrs)


def _recurrent(x: Tensor, *inputs: Tensor, cell: str, reverse: bool) -> list[Tensor] | None:
    if not reverse:
        return None

    def backwards(x: Tensor, lengths: Tensor = inputs[-1]) -> Tensor:
        if not lengths.dtype.is_integer:
            return x[::-1]
        steps = ops.expand_dims(ops.iota(x.dims[0]), 1)
        order = ops.where(steps < lengths, lengths - 1 - steps, steps)
        return ops.gather(x, [order, ops.iota(x.dims[1])])

    y, *last = apply(OPS["recurrent"], backwards(x), *inputs, cell=cell, reverse=False)
    return [backwards(y), *last]


def _random(state: Tensor, *given: Tensor, distribution: str, shape: Any, dtype: Any) -> Any:
    if distribution != "integers":
        return None
    low, high = (ops.cast(limit, dtypes.float64) for limit in given)
    attrs = {"distribution": "uniform", "shape": shape, "dtype": dtypes.float64}
    drawn = apply(OPS["random"], state, **attrs)[0]
    return [ops.cast(ops.floor(drawn * (high - low) + low), dtype), state]


def _redirect(x: Tensor, history: Tensor) -> Tensor:
    """Subtract a zero that has the gradient of `history`. Adding one would turn -0 into 0."""
    fixed = apply(DETACH, history)
    zero = ops.where(ops.equal(fixed - fixed, 0), fixed - history, 0)
    return apply(DETACH, x) - zero  # type: ignore[no-any-return]


def _exact_itself(x: Tensor) -> Tensor | None:
    return None if x.dtype.is_inexact else x


_RULES: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "detach": lambda x: x if payload(x).known is not None or not x.dtype.is_inexact else None,
    "redirect": _redirect,
    **dict.fromkeys(("floor", "ceil"), _exact_itself),
    "custom_gradient": lambda *inputs, backward, count: inputs[:count],
    "constant": _constant,
    "broadcast_to": lambda x, shape: x if symbolic.same_shape(x.dims, shape) else None,
    "transpose": lambda x, perm: x if list(perm) == sorted(perm) else None,
    "reshape": _reshape,
    "index": _index,
    "index_update": _index_update,
    "pad": _pad,
    "gather": _gather,
    "scatter": _scatter,
    "take_along_axis": lambda x, index, axis: ops.take_along_axis(
        x, _from_start(index, x.dims[axis]), axis
    ),
    "floor_divide": _floor_divide,
    "round": _round,
    "negative": lambda x: x * -1,
    "sign": _sign,
    "clip": lambda x, low, high: ops.minimum(ops.maximum(x, low), high),
    "relu": lambda x: None if x.dtype.is_inexact else ops.maximum(x, 0),
    "where": _where,
    "atan2": _unbroadcast("atan2"),
    "moments": DECOMPOSITIONS["moments"],
    "sum_to": _sum_to,
    "layer_norm": _layer_norm,
    "conv": _windowed("conv"),
    "max_pool": _windowed("max_pool"),
    "max_pool_indices": _max_pool_indices,
    "avg_pool": _windowed("avg_pool"),
    "conv_transpose": _conv_transpose,
    "resize": _resize,
    "recurrent": _recurrent,
    "random": _random,
    "scalar": _scalar,
    "complex": _unbroadcast("complex"),
    "nextafter": _unbroadcast("nextafter"),
    "gammaincc": _unbroadcast("gammaincc"),
    "scatter_product": lambda *inputs: _scatter(*inputs, axis=0, combine="multiply"),
    **alignment.DECOMPOSITIONS,
    **detection.DECOMPOSITIONS,
    **gradients.DECOMPOSITIONS,
    **mathematics.DECOMPOSITIONS,
}
