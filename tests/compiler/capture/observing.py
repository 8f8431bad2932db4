"""Runs a case eagerly and compiled, and compares all that it yields and prints.

A case is a generator function that takes `jit`, passes its functions or layers through that, and
yields what a user could observe.
"""

import contextlib
import dataclasses
import enum
import io
import itertools
import os
import random

import numpy as np

import sampan as paddle
from sampan.compiler.capture.variants.switches import SWITCHES


class Close:
    """An array that equals one of its dtype and shape with nearly its values."""

    def __init__(self, array):
        self.array = np.array(array)

    def __eq__(self, other):
        if not isinstance(other, Close):
            return False
        a, b = self.array, other.array
        alike = (a.dtype, a.shape) == (b.dtype, b.shape)
        return alike and np.allclose(a, b, 1e-5, 1e-6, equal_nan=True)

    def __repr__(self):
        return f"{self.array.dtype} {self.array.tolist()}"


def snapshot(value):
    """A copy of a value, with its type, that later changes do not reach."""
    name = type(value).__name__
    if isinstance(value, paddle.Tensor):
        return "Tensor", Close(value.numpy()), value.stop_gradient
    if isinstance(value, (np.ndarray, np.generic, float)):
        return name, Close(value)
    if isinstance(value, dict):
        return name, [(repr(key), snapshot(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return name, list(map(snapshot, value))
    if isinstance(value, BaseException):
        return name, str(value), snapshot(value.__cause__), snapshot(value.__context__)
    if dataclasses.is_dataclass(value):
        return name, snapshot(vars(value))
    plain = isinstance(value, (int, str, bytes, set, range, enum.Enum))
    return name, repr(value) if plain else None


def observe(case, **options):
    """Return the steps of a case and its reports. Without `to_static` options, it runs eagerly."""
    steps, compiled, printed = [], [], io.StringIO()

    def jit(target, **more):
        if not options:
            return target
        compiled.append(paddle.jit.to_static(target, **options, **more))
        return compiled[-1]

    random.seed(0)
    np.random.seed(0)
    paddle.seed(0)
    with contextlib.redirect_stdout(printed):
        for value in case(jit):
            steps.append((snapshot(value), printed.getvalue(), paddle.is_grad_enabled()))
    return steps, list(map(paddle.jit.report, compiled))


def graphs_run(reports):
    return sum(bool(graph.calls) for report in reports for graph in report.graphs)


def kinds(reports, events):
    """The kinds of the "breaks", "recompiles" or "fallbacks" in reports."""
    return [event.kind for report in reports for event in getattr(report, events)]


def check_forced_breaks(case, intervals=None):
    """Break after every n instructions for each n of `intervals`, by default at each in turn.

    With SAMPAN_EXHAUSTIVE=1, which takes minutes, all cases get the default.
    """
    if intervals is None or os.environ.get("SAMPAN_EXHAUSTIVE") == "1":
        intervals = itertools.count(1)
    expected, _ = observe(case)
    try:
        for SWITCHES.segment_steps in intervals:
            steps, reports = observe(case, backend="numpy")
            assert steps == expected, f"with a break every {SWITCHES.segment_steps} instructions"
            assert not {"capture-failed", "unstable-state"} & {*kinds(reports, "fallbacks")}
            if "forced" not in kinds(reports, "breaks"):
                break
    finally:
        SWITCHES.segment_steps = None
