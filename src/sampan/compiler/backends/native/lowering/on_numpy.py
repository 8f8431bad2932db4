"""Has Python run a node on NumPy, in the middle of a plan."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import GaveUp
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, dense_strides, product, times
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.runner import Workspace
from sampan.compiler.backends.numpy_source import Runner, numpy_runner
from sampan.compiler.ir.builder import SCALAR_DTYPES
from sampan.compiler.ir.program import Node, Value, copied
from sampan.runtime.op import Array, TensorType

# Stands for all memory from an address on.
_MEMORY = ctypes.c_char * (1 << 46)


def _array_in(workspace: Workspace, buffer: Buffer, shape: Any, dtype: Any, *layout: Any) -> Array:
    """Return an array over a buffer. `layout` is an offset and strides, in bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    memory: Any = _MEMORY.from_address(workspace.registers.item(buffer.register or 0))
    # A traceback may keep the array beyond the run.
    memory.owner = workspace
    return np.ndarray(shape, dtype, memory, *layout)


def _layout(view: View) -> list[Any]:
    return [*view.shape, *(times(n, view.dtype.itemsize) for n in (view.offset, *view.strides))]


class _Call:
    """One node, with the registers that describe its inputs and its results."""

    def __init__(self, g: Lowering, node: Node, views: Sequence[View]) -> None:
        plan, self.node, self._views = g.plan, node, views
        self._layouts = [list(map(plan.register, _layout(view))) for view in views]
        self._symbols = list({unknown.serial: unknown for unknown in node.symbols()}.values())
        self._scalars = list(map(plan.register, self._symbols))
        self._binds = [[(axis, plan.fresh()) for axis, _ in y.binds] for y in node.outputs]
        self._sizes = [[plan.fresh() for _ in y.shape] for y in node.outputs]
        sizes = (times(product(y.shape), y.dtype.itemsize) for y in node.outputs)
        self.buffers = [Buffer(size, moves=True) for size in sizes]
        g.launches.flush()
        for view in views:
            plan.reserve(view.buffer)
        for buffer in (*(view.buffer for view in views), *self.buffers):
            plan.touch(buffer)
        plan.call(self)
        for y, binds in zip(node.outputs, self._binds):
            for (_, unknown), (_, register) in zip(y.binds, binds):
                plan.bind(unknown, register)
        # Kernels trust the declared sizes.
        for y, registers in zip(node.outputs, self._sizes):
            for register, size in zip(registers, y.shape):
                plan.require_same(register, size)

    @functools.cached_property
    def _run(self) -> Runner:
        node = self.node
        inputs = [Value(x.type) for x in node.inputs]
        scalars = [Value(TensorType((), SCALAR_DTYPES[unknown.kind])) for unknown in self._symbols]
        for value, unknown in zip(scalars, self._symbols):
            value.binds = ((None, unknown),)
        alone = Node(node.op, inputs, node.attrs, node.outputs, node.location)
        return numpy_runner(
            copied([*inputs, *scalars], [alone], node.outputs), {"array": np.asarray}
        )

    def __call__(self, workspace: Workspace) -> None:
        registers, arrays = workspace.registers, []
        floats = registers.view(np.float64)
        for view, layout in zip(self._views, self._layouts):
            numbers, rank = workspace.numbers(layout), len(view.shape)
            where = numbers[rank], numbers[rank + 1 :]
            arrays.append(
                _array_in(workspace, view.buffer, numbers[:rank], view.dtype.numpy, *where)
            )
        for unknown, register in zip(self._symbols, self._scalars):
            number = (floats if unknown.kind is float else registers)[register]
            arrays.append(np.array(number, SCALAR_DTYPES[unknown.kind].numpy))
        results = zip(self._run(arrays), self.node.outputs, self.buffers, self._sizes, self._binds)
        for array, value, buffer, sizes, binds in results:
            if array.ndim != len(sizes) or buffer.register is None:
                raise GaveUp(f"{self.node.op.name} gave a result of another rank than it declares")
            workspace.reserve(buffer.register, array.size * value.dtype.itemsize)
            _array_in(workspace, buffer, array.shape, value.dtype.numpy)[...] = array
            registers[sizes] = array.shape
            for axis, register in binds:
                number = array.item() if axis is None else array.shape[axis]
                (floats if type(number) is float else registers)[register] = number


def call_numpy(g: Lowering, node: Node, views: Sequence[View]) -> list[View]:
    """Emit the call, and return its results."""
    buffers = _Call(g, node, views).buffers
    g.until.update(dict.fromkeys(buffers, g.now))
    pairs = zip(buffers, node.outputs)
    return [View(buffer, y.dtype, y.shape, dense_strides(y.shape)) for buffer, y in pairs]
