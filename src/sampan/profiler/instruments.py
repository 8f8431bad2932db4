"""Clocks that watch the runtime while a profiler runs, and cost nothing at other times.

Calls are seen through Python's profile hook. Wrappers around the functions would fail the guards
of compiled code, so that the recorded steps would show a recompilation.
"""

import math
import sys
import threading
import time
from types import FrameType
from typing import Any

from sampan import nn, optimizer
from sampan.compiler.graph import Graph
from sampan.io import loader
from sampan.profiler.events import RECORDINGS, Event, ended_now, publish
from sampan.profiler.events import TracerEventType as Kind
from sampan.runtime import backward, composites, dispatch
from sampan.runtime.context import context

# The nanoseconds that each running profiler's step has waited for batches.
WAITS: dict[object, list[int]] = {}

_fusible = composites.fusible(0)(dispatch.apply)
_WATCHED = {
    id(function.__code__): described
    for function, described in (
        (dispatch.apply, (Kind.Operator, None)),
        # All functions that one of these decorators returns share their code.
        (composites.fused("", None)(dispatch.apply), (Kind.Operator, None)),
        (_fusible, (Kind.Operator, None)),
        (backward._Walk.on_engine, (Kind.Operator, None)),
        (Graph.__call__, (Kind.Operator, "compiled graph")),
        (nn.Layer.__call__, (Kind.Forward, None)),
        (backward._Walk.run, (Kind.Backward, "Gradient Backward")),
        (optimizer.Optimizer.apply_gradients, (Kind.Optimization, "Optimization Step")),
    )
}
_starts: dict[FrameType, int] = {}
_next_batch = loader._Pass.__next__


def begin_recording(owner: object) -> None:
    """Time this thread and those that start later, until no profiler records."""
    if sys.getprofile() not in (None, _on_event):
        raise RuntimeError("paddle.profiler cannot record while another Python profiler runs")
    RECORDINGS[owner] = []
    threading.setprofile(_on_event)
    sys.setprofile(_on_event)


def _on_event(frame: FrameType, event: str, result: Any) -> None:
    if not RECORDINGS:
        threading.setprofile(None)
        sys.setprofile(None)
        _starts.clear()
    elif event == "call":
        if id(frame.f_code) in _WATCHED and context.recorder is None:
            _starts[frame] = time.perf_counter_ns()
    elif event == "return" and (start := _starts.pop(frame, None)) is not None:
        kind, name = _WATCHED[id(frame.f_code)]
        ended = ended_now(name or "", kind, start)
        if name:
            publish(ended)
        elif frame.f_code is _fusible.__code__ and "outputs" not in frame.f_locals:
            return  # the call went op by op, and those have been published
        elif frame.f_code is not backward._Walk.on_engine.__code__:
            publish(_described(ended, frame.f_locals, result))
        elif result:
            publish(ended._replace(name=f"{frame.f_locals['op'].name}_grad"))


def _described(event: Event, variables: Any, result: Any) -> Event:
    if event.kind is Kind.Forward:
        return event._replace(name=type(variables["self"]).__name__)
    name = variables["op"].name or variables["op"].kernel.__name__.lstrip("_")
    inputs = tuple((x.dtype.label, tuple(x.dims)) for x in variables["inputs"])
    # A call that has raised gives None.
    flops = 0 if result is None else _flops(name, [shape for _, shape in inputs], result)
    return event._replace(name=name, inputs=inputs, flops=flops)


def _flops(name: str, shapes: list[tuple[int, ...]], result: Any) -> int:
    """Count the multiplications and additions of a product or a convolution."""
    if name == "matmul":
        return 2 * math.prod(result.dims) * shapes[0][-1]
    if name in ("conv", "conv_transpose"):
        return (
            2 * math.prod(result.dims if name == "conv" else shapes[0]) * math.prod(shapes[1][1:])
        )
    return 0


def _timed_next_batch(self: Any) -> Any:
    start = time.perf_counter_ns()
    batch = _next_batch(self)
    publish(event := ended_now("Dataloader", Kind.Dataloader, start))
    for waits in list(WAITS.values()):
        waits.append(event.end - start)
    return batch


def watch_loaders() -> None:
    """Time every DataLoader if a profiler runs, or else stop. This needs no profile hook."""
    for name in "__next__", "next":
        setattr(loader._Pass, name, _timed_next_batch if WAITS else _next_batch)
