"""Writing complex numbers, Fourier transforms, linear algebra and special functions.

As for detection, a primitive is first prepared, and what remains of it is one of Paddle's ops.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.ir import Node
from sampan.formats.description import Declared
from sampan.formats.substitutes import SUBSTITUTES
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, Op, TensorType
from sampan.runtime.ops.transcendental import imaginary_part, make_complex, real_part
from sampan.runtime.tensor import Tensor

# These are linear over the real numbers, and Paddle 2 has no complex kernel for some of them.
BY_PARTS = {"where", "gather", "scatter", "pad", "take_along_axis", "cumsum", "mean", "sum_to"}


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


def _shift(left: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """Paddle 2 has no shifts. A count that is out of range shifts every bit out."""

    def rule(x: Tensor, y: Tensor) -> Tensor:
        wide, count, limit = ops.cast(x, dtypes.int64), ops.cast(y, dtypes.int64), 63 + left
        inside = (count >= 0) & (count < limit)
        power = ops.constant(np.left_shift(1, np.arange(limit)))[ops.where(inside, count, 0)]
        beyond = 0 if left else -ops.cast(wide < 0, dtypes.int64)
        return ops.cast(ops.where(inside, wide * power if left else wide // power, beyond), x.dtype)

    return rule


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
    "left_shift": _shift(left=True),
    "right_shift": _shift(left=False),
    **{
        name: SUBSTITUTES[name]
        for name in ("matrix_exp", "gcd", "copysign", "binary_exponent", "bitcast")
    },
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
