"""Adds Paddle's ops to a description, and computes symbolic numbers from shapes as it goes."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.ir import Node, Program, Value
from sampan.compiler.ir.builder import SCALAR_DTYPES
from sampan.formats.description import Block, Declared, Description, Operation
from sampan.formats.pir_decoding import ELEMENT_TYPES
from sampan.runtime import dtypes, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.expressions import in_order
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym

# `rule(writer, node, *variables, **attrs)` gives a variable for each result, or None if it cannot.
Rule = Callable[..., Any]

# Operations on symbolic numbers that are one op each. Any other has the same name in Paddle.
_SCALAR_OPS = {"power": "elementwise_pow", "less": "less_than", "not": "logical_not"}
_SCALAR_OPS |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_DTYPES = set(ELEMENT_TYPES.values())


def exact_in_doubles(integers: Any) -> tuple[Any, Any]:
    """Split int64 into two terms. Paddle reads each through a double, which rounds beyond 2**53."""
    return integers & -2048, integers & 2047


class Writer:
    """The state of one description while it is being written."""

    def __init__(self, rules: Mapping[str, Rule], reserved: set[str]) -> None:
        self.description, self._rules, self._reserved = Description(), rules, reserved
        self._block, self._serials = self.description.body, itertools.count()
        # Where each unknown can be read, and the [1] tensor of each number computed so far.
        self._sources: dict[int, tuple[str, int | None]] = {}
        self._numbers: ChainMap[Any, str] = ChainMap()
        # The one-element tensors whose value a float32 attribute can hold.
        self._factors: dict[str, float] = {}
        # The values that further ops take.
        self.operands: set[Value] = set()

    def declare(self, type: TensorType | Declared, name: str = "") -> str:
        """Add a variable."""
        if not name:
            names = (f"tmp_{serial}" for serial in self._serials)
            name = next(name for name in names if name not in self._reserved)
        self.description.types[name] = Declared.of(type) if isinstance(type, TensorType) else type
        return name

    def type(self, variable: str) -> Declared:
        """Return the type of a variable."""
        return self.description.types[variable]

    def emit(self, kind: str, types: Any, /, *operands: Any, **attrs: Any) -> Any:
        """Add an op. `types` is the type of its result, or a list with those of its results."""

        def declared(item: Any) -> Any:
            return list(map(declared, item)) if isinstance(item, list) else self.declare(item)

        results = declared(types if isinstance(types, list) else [types])
        self._block.operations.append(Operation(kind, list(operands), attrs, results))
        return results if isinstance(types, list) else results[0]

    def emit_control(self, kind: str, node: Node, operands: list[str], *blocks: Block) -> Any:
        """Add `if` or `while`."""
        results = self.emit(kind, [value.type for value in node.outputs], *operands)
        self._block.operations[-1].blocks = list(blocks)
        return results

    @contextlib.contextmanager
    def nested(self) -> Iterator[Block]:
        """Write into a new block for a while."""
        outer = self._block, self._numbers
        self._block, self._numbers = Block(), self._numbers.new_child()
        yield self._block
        self._block, self._numbers = outer

    def run(self, program: Program, inputs: Sequence[str]) -> list[str]:
        """Write the nodes of a program, and return the variables of its outputs."""
        variables: dict[Value, str] = {}

        def define(values: Sequence[Value], names: Sequence[str]) -> None:
            for value, name in zip(values, names, strict=True):
                variables[value] = name
                self._sources.update(
                    (unknown.serial, (name, axis)) for axis, unknown in value.binds
                )

        define(program.inputs, inputs)
        self.operands.update(value for node in program.nodes for value in node.inputs)
        for node in program.nodes:
            operands, rule = [variables[x] for x in node.inputs], self._rules.get(node.op.name)
            odd = {value.dtype for value in (*node.inputs, *node.outputs)} - _DTYPES
            results = None if odd else rule and rule(self, node, *operands, **node.attrs)
            if results is None:
                results = self.emit("", [value.type for value in node.outputs], *operands)
                self._block.operations[-1].spelling = " of ".join(
                    [node.op.name, *sorted(dtype.label for dtype in odd)[:1]]
                )
            define(node.outputs, [results] if isinstance(results, str) else results)
        return [variables[value] for value in program.outputs]

    def full(self, shape: Sequence[int], value: Any, dtype: DType) -> str:
        """Add a tensor filled with a plain number."""
        if dtype is dtypes.int64 and abs(int(value)) > 2**53 and int(value) & 2047:
            parts = (self.full(shape, part, dtype) for part in exact_in_doubles(int(value)))
            return self.emit("add", Declared(dtype, tuple(shape)), *parts)  # type: ignore[no-any-return]
        if value != value:
            # Paddle 3.3 cannot load a file that holds a NaN.
            endless = self.full(shape, math.inf, dtype)
            return self.emit("subtract", Declared(dtype, tuple(shape)), endless, endless)  # type: ignore[no-any-return]
        text = repr(float(value) if dtype.is_inexact else int(value))
        attrs = {"shape": list(shape), "value": float(value), "dtype": dtype, "str_value": text}
        variable: str = self.emit("full", Declared(dtype, tuple(shape)), **attrs)
        if (
            math.prod(shape) == 1
            and -(2**24) < value < 2**24
            and np.float32(value) == np.float64(value)
        ):
            self._factors[variable] = float(value)
        return variable

    def binary(self, kind: str, type: TensorType | Declared, x: str, y: str) -> str:
        """Add an op on two tensors, as `scale` where one is a constant.

        With oneDNN, the predictor of Paddle 2 cannot broadcast a 0-D tensor.
        """
        for term, other in ((x, y), (y, x)):
            number, whole = self._factors.get(other), len(self.type(term).shape) == len(type.shape)
            # A bias of 0 stands for none, and so would not turn -0.0 into 0.0.
            plain = number is not None and (kind == "multiply" or (kind == "add" and number != 0))
            if plain and whole:
                scale, bias = (1.0, number) if kind == "add" else (number, 0.0)
                return self.emit("scale", type, term, scale, bias=bias, bias_after_scale=True)
        return self.emit(kind, type, *(self._ranked(z) if type.shape else z for z in (x, y)))

    def absolute(self, x: str) -> str:
        """Add the magnitude of a tensor.

        With oneDNN, the predictor of Paddle 2 fails to fuse `abs` with arithmetic on integers.
        """
        type = self.type(x)
        if type.dtype not in (dtypes.int32, dtypes.int64):
            real = dtypes.real_of(type.dtype) if type.dtype.is_complex else type.dtype
            return self.emit("abs", type._replace(dtype=real), x)
        zero = self.full([1] if type.shape else [], 0, type.dtype)
        return self.emit("maximum", type, x, self.emit("subtract", type, zero, x))

    def _ranked(self, x: str) -> str:
        dtype, shape = self.type(x)
        if shape:
            return x
        if x in self._factors:
            return self.full([1], self._factors[x], dtype)
        return self.emit("reshape", Declared(dtype, (1,)), x, [1])

    def cast(self, x: str, dtype: DType) -> str:
        """Convert a variable, unless it has that dtype."""
        old, shape = self.type(x)
        if old is dtype:
            return x
        if old.is_complex and dtype is dtypes.real_of(old):
            return self.emit("real", Declared(dtype, shape), x)
        return self.emit("cast", Declared(dtype, shape), x, dtype=dtype, in_dtype=old)

    def vector(self, numbers: Sequence[Any]) -> Any:
        """Return a list of plain integers as it is, and otherwise an int32 tensor."""
        if not any(isinstance(number, Sym) for number in numbers):
            return list(numbers)
        parts = [self.number(number) for number in numbers]
        joined = self.emit("concat", Declared(dtypes.int64, (len(parts),)), parts, 0)
        return self.cast(joined, dtypes.int32)

    def number(self, value: Any) -> str:
        """Return a tensor of the shape [1] that holds a number, symbolic or not."""
        if not isinstance(value, Sym):
            if repr(value) not in self._numbers:
                dtype = SCALAR_DTYPES[symbolic.kind_of(value)]
                self._numbers[repr(value)] = self.full((1,), value, dtype)
            return self._numbers[repr(value)]
        for part in in_order([value], self._numbers):
            type = Declared(SCALAR_DTYPES[part.kind], (1,))
            if part.op == "symbol":
                result = self._unknown(*self._sources[part.serial], type.dtype)
            else:
                result = self._computed(part.op, type, *map(self.number, part.args))
            self._numbers[part.serial] = result
        return self._numbers[value.serial]

    def _unknown(self, x: str, axis: int | None, dtype: DType) -> str:
        if axis is None:
            element = self.emit("reshape", Declared(self.type(x).dtype, (1,)), x, [1])
        else:
            shape = self.emit("shape", Declared(dtypes.int32, (len(self.type(x).shape),)), x)
            attrs = {"axes": [0], "infer_flags": [1], "decrease_axis": []}
            type = Declared(dtypes.int32, (1,))
            element = self.emit("slice", type, shape, [axis], [axis + 1], **attrs)
        return self.cast(element, dtype)

    def _computed(self, name: str, type: Declared, *args: str) -> str:
        own = self.type(args[-1])
        if name in ("float", "int"):
            return self.cast(args[0], type.dtype)
        if name in ("floor", "ceil", "round") and not own.dtype.is_inexact:
            return self.cast(args[0], type.dtype)
        if name in ("floor", "ceil"):
            return self.cast(self.emit(name, own, *args), type.dtype)
        if name == "round":
            return self.cast(self._rounded(args[0]), type.dtype)
        if name == "multiply":
            return self.binary(name, type, *args)
        if name == "abs":
            return self.absolute(*args)
        if name == "broadcast":
            single = self.emit("equal", Declared(dtypes.bool_, (1,)), args[0], self.number(1))
            return self.emit("where", type, single, args[1], args[0])
        if name == "select":
            # Paddle has no `where` of bools.
            wide = type.dtype if type.dtype.is_inexact else dtypes.int64
            sides = [self.cast(x, wide) for x in args[1:]]
            return self.cast(self.emit("where", self.type(sides[0]), args[0], *sides), type.dtype)
        if name == "floor_divide":
            # Paddle 2 rounds integers towards zero, and has no such op for floats.
            left, right = (self.cast(x, type.dtype) for x in args)
            exact = self.emit("subtract", type, left, self.emit("remainder", type, left, right))
            if type.dtype.is_inexact:
                return self._rounded(self.emit("divide", type, exact, right))
            return self.emit(name, type, exact, right)
        return self.emit(_SCALAR_OPS.get(name, name), type, *args)

    def _rounded(self, x: str) -> str:
        """Round halves to even. Paddle 2 takes them away from zero."""
        type, half = self.type(x), self.number(0.5)
        nearest = self.emit("round", type, x, decimals=0)
        halved = self.emit("round", type, self.binary("multiply", type, x, half), decimals=0)
        gap = self.absolute(self.emit("subtract", type, x, nearest))
        tie = self.emit("equal", Declared(dtypes.bool_, (1,)), gap, half)
        return self.emit("where", type, tie, self.emit("add", type, halved, halved), nearest)
