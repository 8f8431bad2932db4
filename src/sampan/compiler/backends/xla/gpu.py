"""Runs programs on a GPU. They take and give mirrors, so elements stay where they are."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.numpy_source import IDENTITIES, Runner, numpy_runner
from sampan.compiler.backends.xla.computation import Engine
from sampan.compiler.backends.xla.partition import XLA_SEGMENT, XlaPartitioner
from sampan.compiler.ir.program import Program
from sampan.runtime import gpus
from sampan.runtime.mirror import Mirror, mirrored, on_host


class GpuEngine(Engine):
    """An engine on one GPU. JAX's pool reuses the memory of dropped results, so none is donated."""

    _recycles = False

    def __init__(self, program: Program, gpu: int) -> None:
        super().__init__(program)
        self._gpu = gpu

    def _device(self) -> Any:
        return gpus.device(self._gpu)

    def _arguments(self, arrays: Sequence[Any]) -> list[Any]:
        return [mirrored(x).on_gpu(self._gpu) for x in arrays]

    def _result(self, x: Any, position: int, recycled: bool) -> Any:
        return Mirror(x, self._gpu)


class GpuPartitioner(XlaPartitioner):
    """Gives a GPU the stretches that XLA can run."""

    # A reshape on the host would bring its input there.
    either = XlaPartitioner.either - {"reshape"}

    def __init__(self, gpu: int) -> None:
        super().__init__()
        self._gpu = gpu

    def engine(self, part: Program) -> Engine:
        return GpuEngine(part, self._gpu)

    def runner(self, host: Program) -> Runner:
        """Return the function for a split program. Only what the host reads is brought there."""
        for node in host.walk():
            if node.op is not XLA_SEGMENT and node.op.name not in {"if", "while", *IDENTITIES}:
                kernel = functools.partial(_on_host, node.op.kernel)
                node.op = dataclasses.replace(node.op, kernel=kernel)
        return numpy_runner(host, {"asarray": _asarray, "array": _array})


def _on_host(kernel: Callable[..., Any], /, *inputs: Any, **attrs: Any) -> Any:
    return kernel(*map(on_host, inputs), **attrs)


def _asarray(x: Any, *options: Any) -> Any:
    return x if isinstance(x, Mirror) else np.asarray(x, *options)


def _array(x: Any, **options: Any) -> Any:
    return x.copy() if isinstance(x, Mirror) else np.array(x, **options)
