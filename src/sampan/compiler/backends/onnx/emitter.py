"""Writes the nodes of one ONNX graph. Lowerings are written against this."""

from __future__ import annotations

import dataclasses
import itertools
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES, messages
from sampan.compiler.ir.program import Node, Value
from sampan.runtime import dtypes, symbolic
from sampan.runtime.dtypes import DTYPES, DType
from sampan.runtime.expressions import in_order
from sampan.runtime.op import Array, Shape
from sampan.runtime.ops.creation import SCALAR
from sampan.runtime.symbolic import Sym

# Larger constants stay out of the protobuf: that saves copies, and it cannot hold over 2 GB.
_INLINE_BYTES = 1024
_PREDICATES = frozenset({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"})
_POSITIONS = frozenset({"Shape", "ArgMax", "ArgMin", "NonZero"})
SCALAR_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}


class Unsupported(Exception):
    """A node cannot be lowered. The message says why."""


@dataclasses.dataclass(eq=False, slots=True)
class Wire:
    """A tensor in an ONNX graph."""

    name: str
    dtype: DType
    # Known for the inputs of a lowering, and not for what it makes of them.
    shape: Shape = ()
    # The elements of a constant, which gets a name in each graph that reads it.
    array: Array | None = None


@dataclasses.dataclass(eq=False)
class Model:
    """What the graphs of one model share."""

    # The model is for other people's engines too, and has no NumPy to turn to.
    portable: bool = False
    serials: itertools.count[int] = dataclasses.field(default_factory=itertools.count)
    # The large constants, by name.
    weights: dict[str, Array] = dataclasses.field(default_factory=dict)
    # The symbols that no value binds, by the name of the input that was added for each.
    symbols: dict[str, Sym] = dataclasses.field(default_factory=dict)
    refused: dict[Node, str] = dataclasses.field(default_factory=dict)
    users: dict[Value, list[Node]] = dataclasses.field(default_factory=dict)
    # The IR's node behind each ONNX node, by the name of the latter's first result.
    origins: dict[str, Node] = dataclasses.field(default_factory=dict)
    # The values that are finite, unless they overflow, in any run that does not fail.
    finite: set[Value] = dataclasses.field(default_factory=set)
    weight_names: dict[int, str] = dataclasses.field(default_factory=dict)


# How each operation on symbolic scalars is computed from 0-D wires.
SCALAR_RULES: dict[str, Callable[..., Wire]] = {}


def constant(array: Array) -> Wire:
    """Return a wire for an array that nothing will change."""
    return Wire("", DTYPES[array.dtype], array.shape, array)


def is_static(*items: Any) -> bool:
    """Whether no symbol occurs in these numbers or nested sequences of them."""
    return all(
        is_static(*item) if isinstance(item, (tuple, list)) else not isinstance(item, Sym)
        for item in items
    )


class Emitter:
    """`g("Add", x, 1)` adds a node and returns its result.

    An operand is a wire, None for one left out, a number in the dtype of the first wire, or a
    sequence of ints for an int64 vector. Numbers may be symbolic.
    """

    node: Any = None  # the IR's node that is being lowered

    def __init__(self, model: Model, parent: Emitter | None = None) -> None:
        self.model, self.proto = model, messages().GraphProto(name=f"graph_{next(model.serials)}")
        self._small: dict[tuple[Any, ...], str] = {}
        # What has been emitted for symbolic scalars, here and in the graphs around this one.
        self._known: ChainMap[Any, Any] = parent._known.new_child() if parent else ChainMap()

    def __call__(self, op: str, *operands: Any, **attrs: Any) -> Wire:
        like = next((x.dtype for x in operands[op == "Where" :] if isinstance(x, Wire)), None)
        like = like or dtypes.int64
        result = dtypes.bool_ if op in _PREDICATES else dtypes.int64 if op in _POSITIONS else like
        return self.emit(op, [self.wire(x, like) for x in operands], [result], **attrs)[0]

    def emit(
        self, op: str, inputs: Sequence[Wire | None], results: Sequence[DType], **attrs: Any
    ) -> list[Wire]:
        """Add a node that has a result of each of these dtypes."""
        outputs = [self.fresh(dtype) for dtype in results]
        self.model.origins[outputs[0].name] = self.node
        node = self.proto.node.add(
            op_type=op,
            # It shows in the engine's errors and profiles.
            name=f"{self.node.op.name if self.node else 'result'}.{outputs[0].name}",
            input=[self.name(x) if x else "" for x in inputs],
            output=[y.name for y in outputs],
        )
        for name, attr in attrs.items():
            node.attribute.add(name=name, **_attribute_fields(attr))
        return outputs

    def fresh(self, dtype: DType, shape: Shape = ()) -> Wire:
        """Return a wire with a name of its own."""
        return Wire(f"t{next(self.model.serials)}", dtype, shape)

    def name(self, x: Wire) -> str:
        """Return the name under which this graph reads `x`."""
        if x.array is None:
            return x.name
        if x.array.nbytes > _INLINE_BYTES:
            names = self.model.weight_names
            if id(x.array) not in names:
                names[id(x.array)] = self.fresh(x.dtype).name
                self.model.weights[names[id(x.array)]] = x.array
            return names[id(x.array)]
        key = code, dims, data = ELEMENT_TYPES[x.dtype], x.array.shape, x.array.tobytes()
        if key not in self._small:
            name = self._small[key] = self.fresh(x.dtype).name
            self.proto.initializer.add(name=name, data_type=code, dims=dims, raw_data=data)
        return self._small[key]

    def wire(self, operand: Any, dtype: DType) -> Any:
        """Return an operand as a wire."""
        if operand is None or isinstance(operand, Wire):
            return operand
        if isinstance(operand, (tuple, list)):
            return self.vector(operand)
        if isinstance(operand, Sym):
            return self.cast(self.scalar(operand), dtype)
        if isinstance(operand, int) and not -(2**63) <= operand < 2**63:
            raise Unsupported("an integer needs more than 64 bits")
        return constant(np.asarray(SCALAR.kernel(operand, dtype)))

    def cast(self, x: Wire, dtype: DType) -> Wire:
        """Convert to `dtype`, keeping what is known of the shape."""
        if x.dtype is dtype:
            return x
        if x.array is not None and x.array.size == 1:
            return constant(np.asarray(SCALAR.kernel(x.array, dtype)))
        (result,) = self.emit("Cast", [x], [dtype], to=ELEMENT_TYPES[dtype])
        result.shape = x.shape
        return result

    def reshape(self, x: Wire, shape: Sequence[Any]) -> Wire:
        """Give `x` a shape in which 0 means 0."""
        literal = not all(type(size) is int and size for size in shape)
        result = self("Reshape", x, shape, allowzero=int(literal))
        result.shape = tuple(shape)
        return result

    def range(self, size: Any, dtype: DType = dtypes.int64) -> Wire:
        """Return 0, 1, ..., size - 1."""
        return self.cast(self("Range", 0, size, 1), dtype)

    def bind(self, unknown: Sym, x: Wire, axis: int | None) -> None:
        """Note that `unknown` is a size of `x`, or with no axis its element."""
        self._known["source", unknown.serial] = x, axis

    def is_bound(self, unknown: Sym) -> bool:
        """Whether this graph can read `unknown` from a tensor."""
        return ("source", unknown.serial) in self._known

    def scalar(self, value: Any) -> Wire:
        """Return a number as a 0-D bool, int64 or float64."""
        dtype = SCALAR_DTYPES[symbolic.kind_of(value)]
        if not isinstance(value, Sym):
            return self.wire(value, dtype)  # type: ignore[no-any-return]
        for part in in_order([value], self._known):
            dtype = SCALAR_DTYPES[part.kind]
            if part.op == "symbol":
                result = self._read(part, dtype)
            else:
                result = SCALAR_RULES[part.op](self, *map(self.scalar, part.args))
            self._known[part.serial] = self.cast(result, dtype)
        return self._known[value.serial]  # type: ignore[no-any-return]

    def _read(self, unknown: Sym, dtype: DType) -> Wire:
        if not self.is_bound(unknown):
            self.model.symbols[f"s{unknown.serial}"] = unknown
            return Wire(f"s{unknown.serial}", dtype)
        x, axis = self._known["source", unknown.serial]
        return x if axis is None else self("Gather", self("Shape", x), axis)  # type: ignore[no-any-return]

    def vector(self, items: Sequence[Any]) -> Wire:
        """Return ints as an int64 vector."""
        if is_static(items):
            return constant(np.array(items, np.int64))
        parts = [self._single(item) for item in items]
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=0)

    def _single(self, item: Any) -> Wire:
        if not isinstance(item, Sym):
            return self.vector([item])
        if ("vector", item.serial) not in self._known:
            x, axis = self._known.get(("source", item.serial), (None, None))
            if axis is None:
                result = self("Unsqueeze", self.wire(item, dtypes.int64), [0])
            else:
                result = self("Shape", x, start=axis, end=axis + 1)
            self._known["vector", item.serial] = result
        return self._known["vector", item.serial]  # type: ignore[no-any-return]

    def fail_if(self, failed: Wire) -> None:
        """Fail the run if any of these bools is true, by reading past the end of a vector."""
        self("Gather", [0], self.cast(failed, dtypes.int64))

    def require(self, condition: Any) -> None:
        """Fail the run unless a bool holds, which may be symbolic."""
        if not isinstance(condition, Sym):
            if not condition:
                raise Unsupported("ONNX's op has other rules for these sizes")
        elif ("required", condition.serial) not in self._known:
            self._known["required", condition.serial] = True
            self.fail_if(self.scalar(symbolic.negate(condition)))

    def leave_nan_to_numpy(self, x: Wire) -> None:
        """Fail the run if `x` may hold a NaN, which ONNX Runtime orders at random."""
        if x.dtype.is_floating_point and not self.model.portable:
            self.fail_if(self("IsNaN", self("ReduceSum", x, keepdims=0)))

    def nan_marks(self, x: Wire) -> Wire | None:
        """For an exported model, which has to order NaN itself, return 1 at each NaN and else 0."""
        needed = x.dtype.is_floating_point and self.model.portable
        return self.cast(self("IsNaN", x), x.dtype) if needed else None

    def nan_where(self, marks: Wire, x: Wire) -> Wire:
        """Return `x`, with NaN where `marks` is above 0."""
        return self("Where", self("Greater", marks, 0), np.nan, x)

    def leave_non_finite_to_numpy(self, x: Wire) -> None:
        """Fail the run if `x` may hold a NaN or an infinity."""
        if not self.model.portable and (x.array is None or not np.isfinite(x.array).all()):
            total = self("ReduceSum", x, keepdims=0)
            self.fail_if(self("IsNaN", self("Sub", total, total)))

    def negate(self, condition: Wire) -> Wire:
        """`Not`, for which ONNX Runtime would swap the operands of a `select`."""
        return self("Xor", condition, True)

    def select(self, condition: Wire, x: Any, y: Any) -> Wire:
        """`Where`, but for -0.0 too, which ONNX Runtime loses if it comes from `x`."""
        dtype = next(z.dtype for z in (x, y) if isinstance(z, Wire))
        x, y = self.wire(x, dtype), self.wire(y, dtype)
        if not dtype.is_floating_point or _is_plain_number(x):
            return self("Where", condition, x, y)
        otherwise = self.negate(condition)
        if _is_plain_number(y):
            return self("Where", otherwise, y, x)
        return self("Mul", self("Where", otherwise, 1, x), self("Where", condition, 1, y))


def _is_plain_number(x: Wire) -> bool:
    """Whether a wire is a constant of one element other than -0.0."""
    return x.array is not None and x.array.size == 1 and not (x.array == 0) & np.signbit(x.array)


def _attribute_fields(attr: Any) -> dict[str, Any]:
    if not is_static(attr):
        raise Unsupported("a setting is known only when the graph runs")
    if isinstance(attr, Emitter):
        return {"type": "GRAPH", "g": attr.proto}
    if isinstance(attr, (tuple, list)):
        if attr and isinstance(attr[0], str):
            return {"type": "STRINGS", "strings": [item.encode() for item in attr]}
        return {"type": "INTS", "ints": attr}
    if isinstance(attr, str):
        return {"type": "STRING", "s": attr.encode()}
    return (
        {"type": "FLOAT", "f": attr} if isinstance(attr, float) else {"type": "INT", "i": int(attr)}
    )


def describe(entries: Any, name: str, dtype: DType, shape: Shape) -> None:
    """Add a tensor's name and type to a graph's inputs, outputs or notes on values."""
    dims = [
        {"dim_param": f"size_{size.serial}"} if isinstance(size, Sym) else {"dim_value": size}
        for size in shape
    ]
    tensor = {"elem_type": ELEMENT_TYPES[dtype], "shape": {"dim": dims}}
    entries.add(name=name, type={"tensor_type": tensor})
