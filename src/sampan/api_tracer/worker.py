"""The process that runs replayed calls: `python worker.py sampan`, or `... paddle`.

It also runs in interpreters that have Paddle and no Sampan, so it imports nothing of Sampan's, and
its pickled messages hold only Python's own types. A call that crashes or hangs ends only this
process.
"""

from __future__ import annotations

import faulthandler
import importlib
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_PYTHON_TYPES = {"bool": bool, "int": int, "float": float, "complex": complex}
_TIMING_SECONDS = 0.02
_TIMING_RUNS = (3, 30)


def pack(array: np.ndarray, kind: str, dtype: str) -> dict[str, Any]:
    """An array as plain values, which any version of NumPy can unpack."""
    layout = {"shape": array.shape, "stored": array.dtype.name, "bytes": array.tobytes()}
    return {"kind": kind, "dtype": dtype, **layout}


def unpack(packed: dict[str, Any]) -> np.ndarray:
    return np.frombuffer(packed["bytes"], packed["stored"]).reshape(packed["shape"]).copy()


class TooLargeError(MemoryError):
    """A result is past the limit on elements."""


class Runner:
    """Runs one request's call in several ways, each time on fresh arguments."""

    def __init__(self, paddle: Any, request: dict[str, Any]) -> None:
        self.paddle = paddle
        self.request = request
        self.function = paddle
        for part in request["api"].split(".")[1:]:
            self.function = getattr(self.function, part)
        name = request["api"].rpartition(".")[2]
        self.is_in_place = name == "__setitem__" or (name.endswith("_") and name[:2] != "__")

    def build(self, value: Any, leaves: list[Any] | None = None) -> Any:
        """Real arguments from plain ones. With `leaves`, floats need gradients and go there."""
        if isinstance(value, (list, tuple)):
            return type(value)(self.build(item, leaves) for item in value)
        if not isinstance(value, dict):
            return value
        if value["kind"] == "dtype":
            return getattr(self.paddle, value["name"])
        if value["kind"] == "type":
            name = value["name"]
            return _PYTHON_TYPES.get(name) or np.dtype(name.rpartition(".")[2]).type
        if value["kind"] == "array":
            return unpack(value)
        tensor = self.paddle.to_tensor(unpack(value))
        if value["dtype"] != value["stored"]:
            tensor = tensor.astype(value["dtype"])
        if leaves is None or not _is_inexact(tensor):
            return tensor
        tensor.stop_gradient = False
        leaves.append(tensor)
        return tensor.clone()  # an API may write in place, which a leaf does not allow

    def arguments(self, leaves: list[Any] | None = None) -> tuple[list[Any], dict[str, Any]]:
        args = self.build(self.request["args"], leaves)
        return args, {key: self.build(one, leaves) for key, one in self.request["kwargs"].items()}

    def outputs(self, result: Any, args: list[Any]) -> list[Any]:
        return list(_flatten(args[0] if result is None and self.is_in_place and args else result))

    def describe(self, outputs: list[Any]) -> list[Any]:
        return [self.describe_one(output) for output in outputs]

    def describe_one(self, output: Any) -> Any:
        if isinstance(output, self.paddle.Tensor):
            if np.prod(output.shape, dtype=float) > self.request["max_elements"]:
                raise TooLargeError(f"a result of shape {list(output.shape)} is past the limit")
            dtype = str(output.dtype).rpartition(".")[2]
            if dtype.startswith(("bfloat", "float8")):
                output = output.astype("float32")
            return pack(np.asarray(output.numpy()), "tensor", dtype)
        if isinstance(output, (bool, int, float, complex, np.ndarray, np.generic)):
            array = np.asarray(output)
            return pack(array, "number", array.dtype.name)
        return None if output is None else str(output)

    def run(self, call: Callable[..., Any], leaves: list[Any] | None = None) -> list[Any]:
        args, kwargs = self.arguments(leaves)
        self.paddle.seed(self.request["seed"])
        return self.outputs(call(args, kwargs), args)

    def make_call(self) -> Callable[..., Any]:
        function = self.function

        def call(args: list[Any], kwargs: dict[str, Any]) -> Any:
            return function(*args, **kwargs)

        return call

    def eager(self) -> dict[str, Any]:
        return {"values": self.describe(self.run(self.make_call()))}

    def compiled(self) -> dict[str, Any]:
        call = self.paddle.jit.to_static(self.make_call(), full_graph=True)
        self.run(call)  # the first call may be the one that is only recorded
        values = self.describe(self.run(call))
        graphs = self.paddle.jit.report(call).graphs
        reply = {"values": values, "graph_ran": any(graph.calls for graph in graphs)}
        return {**reply, **self.timing(call)} if "timing" in self.request["legs"] else reply

    def gradients(self) -> dict[str, Any]:
        leaves: list[Any] = []
        outputs = [
            output
            for output in self.run(self.make_call(), leaves)
            if isinstance(output, self.paddle.Tensor) and _is_inexact(output)
        ]
        # Weights that differ by element show a misplaced gradient; eighths are exact in any dtype.
        weights = [np.arange(np.prod(one.shape, dtype=int)) % 7 / 8 + 0.5 for one in outputs]
        pairs = [
            (one, self.paddle.to_tensor(weight.reshape(one.shape)).astype(one.dtype))
            for one, weight in zip(outputs, weights)
            if not one.stop_gradient
        ]
        if not (pairs and leaves):
            return {"values": [None] * len(leaves)}
        sources, seeds = map(list, zip(*pairs))
        return {
            "values": self.describe(self.paddle.grad(sources, leaves, seeds, allow_unused=True))
        }

    def timing(self, call: Callable[..., Any] | None = None) -> dict[str, Any]:
        """The best time of a few unseeded runs, and whether their results vary."""
        call = call or self.make_call()
        times: list[float] = []
        first, varies = None, False
        fewest, most = _TIMING_RUNS
        while len(times) < fewest or (len(times) < most and sum(times) < _TIMING_SECONDS):
            args, kwargs = self.arguments()
            start = time.perf_counter()
            result = call(args, kwargs)
            times.append(time.perf_counter() - start)
            values = self.describe(self.outputs(result, args))
            first = first or values
            varies = varies or values != first
        return {"seconds": min(times), "varies": varies}


def _is_inexact(tensor: Any) -> bool:
    return "float" in str(tensor.dtype) or "complex" in str(tensor.dtype)


def _flatten(result: Any) -> Iterator[Any]:
    if isinstance(result, (list, tuple)):
        for item in result:
            yield from _flatten(item)
    else:
        yield result


def _answer(paddle: Any, request: dict[str, Any]) -> dict[str, Any]:
    """For each leg asked for, its results or its error. Nothing follows a failed eager leg."""
    reply: dict[str, Any] = {}
    for leg in request["legs"]:
        try:
            reply[leg] = getattr(Runner(paddle, request), leg)()
        except Exception as error:
            message = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            reply[leg] = {"error": message, "is_too_large": isinstance(error, MemoryError)}
            if leg == "eager":
                break
    return reply


def _limit_memory(extra_bytes: int) -> None:
    """Make a call whose small arguments ask for a vast result fail at once."""
    if sys.platform == "linux":
        import resource

        with open("/proc/self/statm") as status:
            in_use = int(status.read().split()[5]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (in_use + extra_bytes, hard))


def main(package: str, extra_bytes: str) -> None:
    # Frameworks print, so the replies get the real stdout to themselves.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    paddle = importlib.import_module(package)
    _limit_memory(int(extra_bytes))
    reply: dict[str, Any] = {"package": paddle.__name__, "version": str(paddle.__version__)}
    while True:
        pickle.dump(reply, replies, protocol=4)
        replies.flush()
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        faulthandler.dump_traceback_later(request["timeout"], exit=True)
        reply = _answer(paddle, request)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(*sys.argv[1:])
