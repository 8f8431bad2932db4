"""The table from op to lowering, and the walk that traces a program's nodes into JAX."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from sampan.compiler.ir.program import Node, Program, Value, map_scalars
from sampan.runtime import symbolic
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.expressions import attempt, in_order, settled
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym

F = TypeVar("F", bound=Callable[..., Any])
# A traced array, or a NumPy array whose elements are known while tracing.
Wire = Any

# `function(t, *wires, **attrs)` gives a wire, or a list of them for several results. The flag says
# whether narrow floats come as float32, as they do to NumPy's kernels.
LOWERINGS: dict[str, tuple[Callable[..., Any], bool]] = {}
# The same for the operations on symbolic scalars, when one of the operands is traced.
SCALAR_RULES: dict[str, Callable[..., Wire]] = {}
SCALAR_DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}


def lowers(*names: str, widens: bool = True) -> Callable[[F], F]:
    """Register a lowering. Its results are cast as needed."""

    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(names, (function, widens)))
        return function

    return register


def is_traced(x: Any) -> bool:
    """Whether a number or an array is known only when the graph runs."""
    return isinstance(x, jax.Array)


class Trace:
    """The state of tracing one block, at sizes that are all known."""

    def __init__(self, scalars: Mapping[int, Any], constants: Mapping[Node, Wire]) -> None:
        # What each symbol and expression stands for, by serial number.
        self._scalars, self._constants = dict(scalars), constants
        # XLA cannot raise. A run goes on with harmless values, and is then thrown away.
        self.failed: Wire = np.False_
        # Whether each expression has failed. That counts only once its value is used, since the
        # side that a `select` does not take may be one that cannot be computed.
        self._failures: dict[int, Wire] = {}

    def inner(self) -> Trace:
        """Return the trace for a nested block."""
        inner = Trace(self._scalars, self._constants)
        inner._failures = dict(self._failures)
        return inner

    def fail_if(self, condition: Wire) -> None:
        """Fail the run if any element is true. NumPy then repeats it, and raises or answers."""
        self.failed = self.failed | condition.any()

    def block(self, program: Program, inputs: Sequence[Wire]) -> list[Wire]:
        """Trace a program's nodes and return its outputs."""
        wires: dict[Value, Wire] = {}

        def define(values: Sequence[Value], results: Sequence[Wire]) -> None:
            for value, wire in zip(values, results, strict=True):
                wires[value] = wire
                for axis, unknown in value.binds:
                    if axis is not None:
                        self._scalars[unknown.serial] = wire.shape[axis]
                    elif is_traced(wire):
                        element = wire.astype(SCALAR_DTYPES[unknown.kind])
                        self._scalars.setdefault(unknown.serial, element)
                    else:
                        self._scalars.setdefault(unknown.serial, wire.item())

        define(program.inputs, inputs)
        for node in program.nodes:
            define(node.outputs, self._node(node, [wires[value] for value in node.inputs]))
        return [wires[value] for value in program.outputs]

    def _node(self, node: Node, inputs: list[Wire]) -> list[Wire]:
        if node.op.name == "constant":
            return [self._constants.get(node, node.attrs["value"])]
        function, widens = LOWERINGS[node.op.name]
        attrs = map_scalars(node.attrs, self.scalar)
        if not node.blocks and not any(map(is_traced, jax.tree.leaves(attrs))):
            # Open sizes may turn out not to fit, and JAX has other rules for what does.
            node.op.infer(*(TensorType(x.shape, DTYPES[x.dtype]) for x in inputs), **attrs)
        if widens:
            inputs = [x.astype(np.float32) if _is_narrow(x) else x for x in inputs]
        found = function(self, *inputs, **attrs)
        pairs = zip(found if node.op.multiple else [found], node.outputs, strict=True)
        return [x if x.dtype == y.dtype.numpy else x.astype(y.dtype.numpy) for x, y in pairs]

    def scalar(self, value: Any) -> Any:
        """Return a Python number where the scalar is known while tracing, and else a 0-D wire."""
        if not isinstance(value, Sym):
            return value
        for part in in_order([value], self._scalars):
            self._scalars[part.serial], self._failures[part.serial] = self._compute(part)
        if value.can_fail:
            self.fail_if(self._failures[value.serial])
        return settled(self._scalars[value.serial])

    def _compute(self, value: Sym) -> tuple[Any, Wire]:
        operands = [self._scalars[x.serial] if isinstance(x, Sym) else x for x in value.args]
        serials = (x.serial if isinstance(x, Sym) else -1 for x in value.args)
        failures = [self._failures.get(serial, np.False_) for serial in serials]
        dtype, test = SCALAR_DTYPES[value.kind], operands[0]
        if value.op == "select" and not is_traced(test):
            return attempt("select", *operands), failures[0] | failures[1 if test else 2]
        if value.op == "select":
            sides = (jnp.asarray(settled(side), dtype) for side in operands[1:])
            return jnp.where(test, *sides), failures[0] | jnp.where(test, *failures[1:])
        own = Trace({}, self._constants)
        own.failed = functools.reduce(operator.or_, failures)
        if not any(map(is_traced, operands)) or any(isinstance(x, Exception) for x in operands):
            return attempt(value.op, *operands), own.failed
        common = np.result_type(*(SCALAR_DTYPES[symbolic.kind_of(arg)] for arg in value.args))
        if value.kind is not bool:
            common = np.result_type(common, dtype)
        result = SCALAR_RULES[value.op](own, *(jnp.asarray(x, common) for x in operands))
        return result.astype(dtype), own.failed


def _is_narrow(x: Wire) -> bool:
    return DTYPES[x.dtype].is_floating_point and x.dtype.itemsize < 4
