"""The reference as an engine. It takes each node as it is, and leaves it to NumPy."""

import collections
import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends.engine import Compiled, Listings, Options, Stored, Timing
from sampan.compiler.backends.numpy_source import IDENTITIES, numpy_runner
from sampan.compiler.ir.program import Node, Program, copied
from sampan.runtime.op import Array

RUNS = 5
_UNTIMED = {"constant", "if", "while", *IDENTITIES}
# The seconds of each kernel and node, in each run.
Runs = list[collections.Counter[Any]]


def passes(program: Program) -> None:
    pass


def claims(node: Node) -> bool:
    return True


def compile(program: Program, options: Options) -> Compiled:
    return Compiled("numpy", None, {})


def identity(options: Options) -> None:
    return None


def restore(stored: Stored, options: Options) -> None:
    return None


def profile(program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
    runs: Runs = []
    run = numpy_runner(timed(copied(program.inputs, program.nodes, program.outputs), runs))
    for _ in range(RUNS):
        runs.append(collections.Counter())
        run(arrays)
    return medians(runs)


def listings(program: Program, options: Options) -> Listings:
    return []


def timed(program: Program, runs: Runs) -> Program:
    """Make the primitives of a program add their time to the last of `runs`."""
    for node in program.walk():
        is_primitive = node.op.infer is not NotImplemented
        if is_primitive and node.op.name not in _UNTIMED and not node.blocks:
            node.op = dataclasses.replace(node.op, kernel=_timed(node, runs))
    return program


def medians(runs: Runs) -> list[Timing]:
    """Return each kernel's median time."""
    kernels = dict.fromkeys(key for times in runs for key in times)
    return [Timing(key[0], key[1], statistics.median(x[key] for x in runs)) for key in kernels]


def _timed(node: Node, runs: Runs) -> Callable[..., Any]:
    kernel = node.op.kernel

    def run(*arrays: Array, **attrs: Any) -> Any:
        began = time.perf_counter()
        result = kernel(*arrays, **attrs)
        runs[-1]["numpy", node] += time.perf_counter() - began  # type: ignore[assignment]
        return result

    return run
