"""Compiles a program with XLA for each set of sizes that it meets, and runs it on host arrays."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sampan.compiler.backends.xla.support import shaping_symbols
from sampan.compiler.backends.xla.table import SCALAR_DTYPES, Trace
from sampan.compiler.ir.program import Program
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array

# How many compilations of one program are kept. The one that has been unused for longest goes.
MAX_SHAPES = 16
# Constants of more elements are passed as arguments, since XLA is slow to compile them in.
_MAX_INLINE = 64
# Fresh memory for a result of this many bytes comes from the system, a page fault at a time.
_MIN_RECYCLED = 1 << 17
_OPTIONS: dict[str, Any] = {
    # Otherwise XLA may skip the rounding of a cast to float16 and back.
    "xla_allow_excess_precision": False,
    # By default it uses half of each AVX-512 register.
    "xla_cpu_prefer_vector_width": 512,
}
_PROCESS = os.getpid()


@contextlib.contextmanager
def _settings(device: Any) -> Iterator[None]:
    """Set what the lowerings assume, for this thread alone and only for now."""
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.disable_jit(False),
    ):
        yield


class _Compiled(NamedTuple):
    function: Any
    # The results that are written over donated buffers, by position.
    recycled: dict[int, Any]


class _Result:
    """Lends NumPy the memory of a result, and offers it for donation once no array uses it."""

    def __init__(self, array: Any, spares: dict[int, Any], position: int) -> None:
        self._array, self._spares, self._position = array, spares, position
        self.__array_interface__ = {
            "version": 3,
            "shape": (array.nbytes,),
            "typestr": "|u1",
            "data": (array.unsafe_buffer_pointer(), False),
        }

    def __del__(self) -> None:
        self._spares[self._position] = self._array


class Engine:
    """Runs a program that XLA supports. Any number of threads may run it at once.

    Inputs are never donated: a failed run is repeated on them, and other tensors may hold them.
    """

    # Whether large results are written over the buffers of dropped ones.
    _recycles = True

    def __init__(self, program: Program) -> None:
        self._program, self._shaping = program, shaping_symbols(program)
        bound = {unknown.serial for value in program.values() for _, unknown in value.binds}
        used = {unknown.serial: unknown for node in program.nodes for unknown in node.symbols()}
        # The symbols from around the program, whose values `run` takes.
        self.symbols = tuple(unknown for serial, unknown in used.items() if serial not in bound)
        self._fixed_inputs = {
            unknown.serial: position
            for position, value in enumerate(program.inputs)
            for axis, unknown in value.binds
            if axis is None and unknown.serial in self._shaping
        }
        self._large = [
            node
            for node in program.walk()
            if node.op.name == "constant" and node.attrs["value"].size > _MAX_INLINE
        ]
        self._constants: list[Any] = []
        # For each set of sizes: the compilation, or why there is none.
        self.compiled: dict[Any, _Compiled | str] = {}
        self._spares: dict[int, Any] = {}
        self._lock = Lock()

    def run(self, arrays: Sequence[Array], scalars: Sequence[Any] = ()) -> list[Array]:
        """Return the outputs, given the inputs and the values of `symbols`."""
        if os.getpid() != _PROCESS:
            raise RuntimeError("XLA's threads do not survive a fork")
        fixed = {serial: arrays[at].item() for serial, at in self._fixed_inputs.items()}
        arrays = self._arguments(arrays)
        numbers: dict[int, Array] = {}
        for unknown, value in zip(self.symbols, scalars):
            if unknown.serial in self._shaping:
                fixed[unknown.serial] = value
            else:
                numbers[unknown.serial] = np.array(value, SCALAR_DTYPES[unknown.kind])
        key = (*[x.shape for x in arrays], *fixed.values())
        with self._lock:
            compiled = self.compiled.pop(key, None) or self._compile(arrays, numbers, fixed)
            self.compiled[key] = compiled
            if len(self.compiled) > MAX_SHAPES:
                del self.compiled[next(iter(self.compiled))]
        if isinstance(compiled, str):
            raise RuntimeError(compiled)
        with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
            donated = [self._spare(*entry) for entry in compiled.recycled.items()]
            results, failed = compiled.function(donated, arrays, numbers, self._constants)
        if np.asarray(failed):
            raise RuntimeError("a check failed, or an operand was out of range")
        return [self._result(x, at, at in compiled.recycled) for at, x in enumerate(results)]

    def _device(self) -> Any:
        return jax.devices("cpu")[0]

    def _arguments(self, arrays: Sequence[Array]) -> list[Any]:
        return list(arrays)

    def _spare(self, position: int, type: Any) -> Any:
        spare = self._spares.pop(position, None)
        if spare is not None and spare.shape == type.shape:
            return spare
        return jnp.zeros(type.shape, type.dtype, device=self._device())

    def _result(self, x: Any, position: int, recycled: bool) -> Array:
        if not recycled:
            return np.array(x)
        memory = np.asarray(_Result(x.block_until_ready(), self._spares, position))
        return memory.view(x.dtype).reshape(x.shape)

    def _compile(
        self, arrays: list[Any], numbers: dict[int, Array], fixed: dict[int, Any]
    ) -> _Compiled | str:
        @jax.jit
        def graph(inputs: Any, numbers: Any, constants: Any) -> Any:
            trace = Trace(numbers | fixed, dict(zip(self._large, constants)))
            return trace.block(self._program, inputs), trace.failed

        def into(donated: Any, *arguments: Any) -> Any:
            results, failed = graph(*arguments)
            # A copy that XLA elides keeps JAX from handing back an input as a result.
            return [jnp.copy(x) for x in results], failed

        device = self._device()
        with _settings(device):
            if not self._constants:
                self._constants = [
                    jax.device_put(node.attrs["value"], device) for node in self._large
                ]
            arguments = arrays, numbers, self._constants
            try:
                types = enumerate(graph.eval_shape(*arguments)[0])
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                return f"it cannot be traced at these sizes: {error}"
            recycled = {
                at: x
                for at, x in types
                if self._recycles and x.size * x.dtype.itemsize >= _MIN_RECYCLED
            }
            donated = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in recycled.values()]
            there = jax.sharding.SingleDeviceSharding(device)
            function = jax.jit(into, donate_argnums=0, keep_unused=True, out_shardings=there)
            return _Compiled(function.lower(donated, *arguments).compile(_OPTIONS), recycled)
