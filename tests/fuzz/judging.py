"""Runs a case eagerly and compiled, and says whether all that a user could see is the same."""

import contextlib
import io
import re
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sampan as paddle
from fuzz.cases import COMPILING
from sampan import jit, pir_utils
from sampan.compiler.ir import verify
from sampan.formats.trials import onnx_runner

# As a share of the largest finite element of a result, or of 1.
TOLERANCES = {"float32": 2e-4, "float64": 1e-6}
# What a nudge multiplies the inputs by, to see whether rounding alone can explain a difference.
NUDGES = [1 + sign * step * 2e-7 for step in (1, 2, 3, 5, 8, 13) for sign in (1, -1)]
# The refusals that these programs may meet. Any other is a failure.
REFUSALS = {"uncertain-alias", "loop-gradient"}
# The same for the reasons, listed in the manual, for which Python takes a call over.
TAKEOVERS = (
    "a view that cannot be taken again",
    "may have left a gradient None",
    "too little between them to gain anything",
)
_FORMATS = {"pir": pir_utils.DygraphPirGuard, "legacy": pir_utils.DygraphOldIrGuard}


class Verdict(NamedTuple):
    """`outcome` has no particulars, so that like failures have the same."""

    failed: bool
    outcome: str
    details: str = ""


AGREED = Verdict(False, "agreed")


class _Decided(Exception):
    """Ends a comparison early, with a Verdict."""


def check(case):
    """Assert that a case does not fail, and return its outcome."""
    verdict = judge(case)
    assert not verdict.failed, f"{verdict.outcome}\n{verdict.details}\n\n{case.as_test()}"
    return verdict.outcome


def judge(case, expected=None):
    """Return the Verdict on a case. `expected` is what `eager` gives, if that is at hand."""
    expected = expected or eager(case)
    if case.route not in COMPILING and any("error" in call for call in expected):
        return Verdict(False, "not saved, as eager code raises")
    try:
        with warnings.catch_warnings(action="ignore"):
            found, report = _compiled(case) if case.route in COMPILING else _saved(case)
    except _Decided as decided:
        return decided.args[0]
    if case.route not in COMPILING and _results(found) > _results(expected):
        # Two results are one tensor on this path alone, so the file has both.
        expected = eager(case, merges=False)
    if case.route == "onnx" and any(map(_is_refused_as_empty, found, expected)):
        return Verdict(False, "ONNX Runtime refuses an empty tensor")
    if difference := _difference(case, found, expected):
        if not difference.rounding or not _is_unstable(case, expected):
            return Verdict(True, difference.outcome, difference.details)
        return Verdict(False, "too sensitive to rounding to compare")
    return AGREED if report is None else _how_it_ran(case, report, expected)


def _is_refused_as_empty(own, wanted):
    is_empty = any(isinstance(y, np.ndarray) and not y.size for y in wanted.values())
    return is_empty and "ONNXRuntimeError" in str(own.get("error"))


def _results(calls):
    return sum(key.startswith("result") for call in calls for key in call)


def eager(case, nudge=1, merges=True):
    """Return what each eager call shows."""
    space = case.define()
    return _observe(case, space["f"], space, nudge, merges)


def _compiled(case):
    space, specs = case.define(), case.specs() if case.declared else None
    function = jit.to_static(
        space["f"], specs, None, case.engine, full_graph=case.route == "source"
    )
    return _observe(case, function, space), jit.report(function)


def _saved(case):
    with tempfile.TemporaryDirectory() as folder:
        path, function = f"{folder}/model", case.define()["f"]
        try:
            if case.route == "onnx":
                paddle.onnx.export(function, path, case.specs())
                run = onnx_runner(Path(f"{path}.onnx"))
                wrapped = lambda *xs: list(map(paddle.to_tensor, run([x.numpy() for x in xs])))
                return _observe(case, wrapped, {}), None
            with _FORMATS[case.route]():
                jit.save(function, path, case.specs())
            loaded = jit.load(path)
        except Exception as error:
            _stop_if_refused(error)
            raise _Decided(Verdict(True, f"saving raises {_gist(error)}", str(error))) from error
    function = jit.to_static(loaded, case.specs(), backend=case.engine)
    return _observe(case, function, {}), jit.report(function)


def _stop_if_refused(error):
    if isinstance(error, jit.CaptureError):
        raise _Decided(Verdict(error.kind not in REFUSALS, f"refused: {error.kind}", str(error)))


def _gist(error):
    words = re.findall("[A-Za-z_]+", re.sub(r"\S*/\S*|\n[^$]*", "", str(error)))
    return f"{type(error).__name__}: {' '.join(words[:8])}"


def _observe(case, function, space, nudge=1, merges=True):
    weights = {name: x for name, x in space.items() if isinstance(x, paddle.Tensor)}
    calls = []
    for call in range(len(case.shapes)):
        arrays = (np.asarray(array * nudge) for array in case.arrays(call))
        x, w = (paddle.to_tensor(array, stop_gradient=not case.gradients) for array in arrays)
        seen = {}
        with paddle.set_grad_enabled(case.gradients):
            try:
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    results = function(x, w)
            except Exception as error:
                _stop_if_refused(error)
                results, seen["error"] = (), error
            results = list(results) if isinstance(results, (tuple, list)) else [results]
            if merges and case.route not in COMPILING:
                # A file has each tensor as an output once.
                results = list({id(y): y for y in results}.values())
            seen |= {f"result {at}": _plain(y) for at, y in enumerate(results)}
            if case.route in COMPILING:
                seen |= _effects(results, {"x": x, "w": w}, space, printed.getvalue())
            if case.gradients:
                leaves = {"x": x, "w": w} | (weights if case.route in COMPILING else {})
                seen |= _gradients(results, leaves, case.route in COMPILING)
        calls.append(seen)
    return calls


def _plain(value):
    return value.numpy() if isinstance(value, paddle.Tensor) else value


def _effects(results, inputs, space, printed):
    tensors = [y for y in results if isinstance(y, paddle.Tensor)]
    state = vars(space["state"]) if "state" in space else {}
    filled = [x for x in (*inputs.values(), *tensors) if x.size]
    return {
        **{f"input {name}": x.numpy() for name, x in inputs.items()},
        **{f"state {name}": _plain(value) for name, value in state.items()},
        "text": printed,
        "stop_gradient": [y.stop_gradient for y in tensors],
        # No write can show what an empty tensor shares.
        "sharing": [[y._storage is x._storage for x in filled] for y in tensors if y.size],
    }


def _gradients(results, leaves, tells_none):
    ends = [y for y in results if isinstance(y, paddle.Tensor) and not y.stop_gradient]
    seeds = [np.cos(np.arange(y.size, dtype=y.numpy().dtype)).reshape(y.shape) for y in ends]
    try:
        if ends:
            paddle.autograd.backward(ends, list(map(paddle.to_tensor, seeds)))
    except Exception as error:
        return {"backward error": error}
    finally:
        grads = {name: leaf.grad for name, leaf in leaves.items()}
        for leaf in leaves.values():
            leaf.clear_gradient(False)
    zeros = {name: None if tells_none else paddle.zeros_like(x) for name, x in leaves.items()}
    return {f"gradient {k}": _plain(zeros[k] if g is None else g) for k, g in grads.items()}


class _Difference(NamedTuple):
    outcome: str
    details: str
    rounding: bool = True


def _difference(case, found, expected):
    for call, (own, wanted) in enumerate(zip(found, expected, strict=True)):
        for key in ("error", "backward error"):
            ours, theirs = own.get(key), wanted.get(key)
            # A graph overwrites nothing, so it has the gradient where eager code must refuse.
            if "overwritten in place" in str(theirs):
                if key == "error":
                    return None
            elif type(ours) is not type(theirs):
                what = f"raises {_gist(ours)}" if ours else f"does not raise {_gist(theirs)}"
                details = f"call {call}: {key} {ours!r}, but eagerly {theirs!r}"
                return _Difference(what, details, rounding=False)
        for key, value in wanted.items():
            if "error" not in key and (how := _mismatch(case, key, own.get(key), value)):
                details = f"call {call}, {key}:\n{own.get(key)!r}\nbut eagerly\n{value!r}"
                return _Difference(f"{key.split()[0]} differs in {how}", details)
    return None


def _mismatch(case, key, own, wanted):
    if type(own) is not type(wanted):
        return "type"
    if not isinstance(wanted, np.ndarray):
        return own != wanted and "value"
    if (own.dtype, own.shape) != (wanted.dtype, wanted.shape):
        return "dtype or shape"
    if wanted.dtype.kind != "f":
        return (own != wanted).any() and "value"
    finite = np.isfinite(wanted)
    if not np.array_equal(np.where(np.isfinite(own), 0, own), np.where(finite, 0, wanted), True):
        return "NaN or infinity"
    own, wanted = own[finite], wanted[finite]
    limit = TOLERANCES[case.dtype] * np.abs(wanted).max(initial=1)
    if (np.abs(own - wanted) > limit).any():
        return "value"
    zeros = (own == 0) & (wanted == 0)
    return case.signs and (np.signbit(own) != np.signbit(wanted))[zeros].any() and "the sign of 0"


def _is_unstable(case, expected):
    """Whether eager code's own results jump when its inputs change in their last digits.

    So do sums that are about to overflow, as after a pooling window that has only padding.
    """
    arrays = (x for call in expected for x in call.values() if isinstance(x, np.ndarray))
    if any((np.isfinite(x) & (np.abs(x) > 1e35)).any() for x in arrays):
        return True
    scale = 1 if case.dtype == "float32" else 2e-9
    nudged = (eager(case, 1 + (nudge - 1) * scale) for nudge in NUDGES)
    return any(_difference(case, found, expected) for found in nudged)


def _how_it_ran(case, report, expected):
    raises = any("error" in call for call in expected)
    for event in report.fallbacks:
        if any(reason in event.reason for reason in TAKEOVERS):
            return Verdict(False, "agreed, but Python took a call over")
        if not (raises and event.kind == "graph-failed"):
            return Verdict(True, f"ran as Python: {event.kind}", str(report))
    graphs = [graph for graph in report.graphs if graph.calls]
    for graph in graphs:
        verify(graph.program)
        if case.engine not in graph.backend.split("+") and not graph.executable.fallbacks:
            return Verdict(True, "ran on another engine without a reason", str(report))
    if raises:
        return Verdict(False, "agreed, and raised what eager code raises")
    if not any(case.engine in graph.backend.split("+") for graph in graphs):
        return Verdict(False, "agreed, but the engine ran nothing")
    if any(graph.executable.reruns for graph in graphs):
        return Verdict(False, "agreed, but NumPy ran a call again")
    return AGREED
