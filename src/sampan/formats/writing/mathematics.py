"""Writing complex numbers, Fourier transforms, linear algebra and special functions.

As for detection, a primitive is first prepared, and what remains of it is one of Paddle's ops.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.ir import Node
from sampan.compiler.ir.control import loop
from sampan.formats.description import Declared
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, Op, TensorType
from sampan.runtime.ops.solving import identity_like
from sampan.runtime.ops.transcendental import imaginary_part, make_complex, real_part
from sampan.runtime.tensor import Tensor

# These are linear over the real numbers, and Paddle 2 has no complex kernel for some of them.
BY_PARTS = {"where", "gather", "scatter", "pad", "take_along_axis", "cumsum", "mean", "sum_to"}
# With a norm of at most 1/2, this many terms of the exponential series fill a double.
_TERMS = 16


def by_parts(op: Op, inputs: Any, attrs: dict[str, Any]) -> Tensor:
    """Apply an op to the real parts, and to the imaginary ones."""

    def of(part: Callable[[Tensor], Tensor], field: str) -> Any:
        numbers = {"value": getattr(attrs["value"], field)} if "value" in attrs else {}
        return apply(op, *(part(x) if x.dtype.is_complex else x for x in inputs), **attrs | numbers)

    return make_complex(of(real_part, "real"), of(imaginary_part, "imag"))


def _equal(x: Tensor, y: Tensor) -> Tensor | None:
    if not x.dtype.is_complex:
        return None
    return ops.equal(real_part(x), real_part(y)) & ops.equal(imaginary_part(x), imaginary_part(y))


def _cast(x: Tensor, dtype: dtypes.DType) -> Tensor | None:
    if x.dtype.is_complex and dtype is dtypes.bool_:
        return ops.not_equal(x, 0)
    if x.dtype.is_complex and not dtype.is_complex and dtype is not dtypes.real_of(x.dtype):
        return ops.cast(real_part(x), dtype)
    return None


def _solve(a: Tensor, b: Tensor) -> Any:
    """Paddle takes a right-hand side with one axis less for vectors."""
    if a.dtype.is_complex:
        # It has no kernel for these, so they become a real system of twice the size.
        real, imaginary, size = real_part(a), imaginary_part(a), b.dims[-2]
        rows = [ops.concat([real, -imaginary], -1), ops.concat([imaginary, real], -1)]
        both = _solve(ops.concat(rows, -2), ops.concat([real_part(b), imaginary_part(b)], -2))
        parts = both[..., :size, :], both[..., size:, :]
        return make_complex(*(ops.with_shape(x, (*x.dims[:-2], *b.dims[-2:])) for x in parts))
    batch = ops.broadcast_shapes(a.dims[:-2], b.dims[:-2])
    return apply(OPS["solve"], *(ops.broadcast_to(x, (*batch, *x.dims[-2:])) for x in (a, b)))


def _matrix_exp(x: Tensor) -> Tensor:
    """Halve the matrix until the series converges, and square the result as often."""
    wide = ops.cast(x, dtypes.complex128 if x.dtype.is_complex else dtypes.float64)
    norm = ops.reduce_max(ops.reduce_sum(abs(wide), -1, True), -2, True).detach()
    halvings = ops.where(norm < math.inf, ops.ceil(ops.log(norm + 0.5) / math.log(2)) + 1, 0)
    small, unit = wide / 2**halvings, identity_like(wide)
    total = unit + small / _TERMS
    for term in range(_TERMS - 1, 0, -1):
        total = unit + small @ total / term

    def square(left: Tensor, total: Tensor) -> list[Tensor]:
        return [ops.reduce_max(left) > 1, left - 1, ops.where(left > 0, total @ total, total)]

    squared = loop(ops.reduce_max(halvings) > 0, [halvings, total], square)[1]
    return ops.cast(ops.with_shape(squared, x.dims), x.dtype)


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    shape = ops.broadcast_shapes(x.dims, y.dims)

    def divide(a: Tensor, b: Tensor) -> list[Tensor]:
        rest = ops.remainder(a, ops.maximum(b, 1))
        return [ops.reduce_any(rest > 0), ops.where(b > 0, b, a), rest]

    a, b = (ops.broadcast_to(abs(ops.cast(z, dtypes.int64)), shape) for z in (x, y))
    return ops.cast(ops.with_shape(loop(ops.reduce_any(b > 0), [a, b], divide)[0], shape), x.dtype)


def _shift(left: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """Paddle 2 has no shifts. A count that is out of range shifts every bit out."""

    def rule(x: Tensor, y: Tensor) -> Tensor:
        wide, count, limit = ops.cast(x, dtypes.int64), ops.cast(y, dtypes.int64), 63 + left
        inside = (count >= 0) & (count < limit)
        power = ops.constant(np.left_shift(1, np.arange(limit)))[ops.where(inside, count, 0)]
        beyond = 0 if left else -ops.cast(wide < 0, dtypes.int64)
        return ops.cast(ops.where(inside, wide * power if left else wide // power, beyond), x.dtype)

    return rule


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return ops.where((y < 0) | (1 / y < 0), -abs(x), abs(x))


def _binary_exponent(x: Tensor) -> Tensor:
    size = abs(ops.cast(x, dtypes.float64))
    # The logarithm may round across a whole number, so it only finds the nearest power.
    nearest = ops.floor(ops.log(size) / math.log(2) + 0.5)
    exponent = nearest + ops.cast(size >= 2**nearest, dtypes.float64)
    return ops.cast(ops.where((size > 0) & (size < math.inf), exponent, 0), x.dtype)


def _as(kind: str, make: Callable[..., dict[str, Any]] = dict) -> Rule:
    """The rule of a primitive that is one op, whose attributes `make` gives."""
    return lambda writer, node, *inputs, **attrs: writer.emit(
        kind, [value.type for value in node.outputs], *inputs, **make(**attrs)
    )


def _spectrum(axis: int, inverse: bool) -> dict[str, Any]:
    unscaled = "forward" if inverse else "backward"
    return {"axes": [axis], "normalization": unscaled, "forward": not inverse}


def _slogdet(writer: Writer, node: Node, x: str) -> list[str] | None:
    type = node.outputs[0].type
    if type.dtype.is_complex:
        return None
    both = writer.emit("slogdet", TensorType((2, *type.shape), type.dtype), x)
    row = {"axes": [0], "infer_flags": [1], "decrease_axis": [0]}
    return [writer.emit("slice", type, both, [i], [i + 1], **row) for i in range(2)]


def _row_order(writer: Writer, node: Node, pivots: str, rows: Any) -> str:
    """Paddle only turns row swaps into a matrix, and that beside the factors of some matrix."""
    *batch, count = node.inputs[0].shape
    tall, square, small = (
        TensorType((*batch, *tail), dtypes.float32)
        for tail in ((rows, count), (rows, rows), (count, count))
    )
    zeros = writer.emit("expand", tall, writer.full([1], 0, tall.dtype), writer.vector(tall.shape))
    parts = {"unpack_ludata": True, "unpack_pivots": True}
    matrix = writer.emit("lu_unpack", [square, tall, small], zeros, pivots, **parts)[0]
    search = {"keepdims": False, "flatten": False, "dtype": dtypes.int64}
    return writer.emit("argmax", node.outputs[0].type, matrix, len(batch), **search)


def _polygamma(writer: Writer, node: Node, x: str, order: int) -> str:
    return writer.emit("polygamma" if order else "digamma", node.outputs[0].type, x, n=order)


def _cummax(writer: Writer, node: Node, x: str, axis: int) -> str:
    types = [node.outputs[0].type, Declared(dtypes.int64, writer.type(x).shape)]
    return writer.emit("cummax", types, x, axis=axis, dtype=dtypes.int64)[0]


def _row_ranks(writer: Writer, node: Node, x: str) -> str:
    vector, (dtype, shape) = Declared(dtypes.int64, (-1,)), writer.type(x)
    types = [Declared(dtype, (-1, shape[1])), vector, node.outputs[0].type, vector]
    wanted = dict.fromkeys(("return_index", "return_inverse", "return_counts", "is_sorted"), True)
    return writer.emit("unique", types, x, axis=[0], dtype=dtypes.int64, **wanted)[2]


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "equal": _equal,
    "not_equal": lambda x, y: ~ops.equal(x, y) if x.dtype.is_complex else None,
    "cast": _cast,
    "imaginary_part": lambda x: None if x.dtype.is_complex else ops.zeros_like(x),
    "solve": _solve,
    "matrix_exp": _matrix_exp,
    "gcd": _gcd,
    "left_shift": _shift(left=True),
    "right_shift": _shift(left=False),
    "copysign": _copysign,
    "binary_exponent": _binary_exponent,
}
RULES: dict[str, Rule] = {
    **{
        name: _as(name)
        for name in ["complex", "solve", "det", "eig", "i0e", "i1e", "nextafter", "gammaincc"]
    },
    "imaginary_part": _as("imag"),
    "conjugate": _as("conj"),
    "dft": _as("fft_c2c", _spectrum),
    "cholesky": _as("cholesky", lambda: {"upper": False}),
    "qr": _as("qr", lambda complete: {"mode": "complete" if complete else "reduced"}),
    "svd": _as("svd", lambda full: {"full_matrices": full}),
    "eigh": _as("eigh", lambda side: {"UPLO": side}),
    "lu": _as("lu", lambda: {"pivot": True}),
    "logcumsumexp": _as(
        "logcumsumexp",
        lambda axis: {"axis": axis, "flatten": False, "exclusive": False, "reverse": False},
    ),
    "slogdet": _slogdet,
    "row_order": _row_order,
    "polygamma": _polygamma,
    "cummax": _cummax,
    "row_ranks": _row_ranks,
}
