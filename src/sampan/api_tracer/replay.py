"""Replays calls on Sampan, eager and compiled, and on the Paddle of another interpreter."""

import sys
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

from sampan.api_tracer import catalog
from sampan.api_tracer.comparison import Depth, difference, with_zeros_for_none
from sampan.api_tracer.inputs import NoInputsError, make_arguments
from sampan.api_tracer.parsing import Call, parse_line
from sampan.api_tracer.reading import REMEMBERED_LENGTH, Line
from sampan.api_tracer.remote import Remote
from sampan.api_tracer.support import sampan_api, what_is_missing

STATUSES = ("passed", "skipped", "mismatch", "failed", "missing", "refused")
GOOD_STATUSES = ("passed", "skipped")

# Results that no two runs share, and results whose signs or order each library picks for itself.
_UNINITIALISED = {"empty", "empty_like", "new_empty"}
_DEPTH_AGAINST_PADDLE: dict[str, Depth] = {
    **dict.fromkeys(("svd", "qr", "eigh"), "magnitudes"),
    **dict.fromkeys(("eig", "svd_lowrank", "pca_lowrank", *_UNINITIALISED), "shapes"),
}
_MEMORY_BYTES, _MEMORY_BYTES_AN_ELEMENT = 2 << 30, 256


@dataclass(frozen=True)
class Outcome:
    """What became of one call: a status of STATUSES, why, which checks held, and times."""

    status: str
    reason: str = ""
    checked: tuple[str, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)


class Replayer:
    """Owns the worker processes. Use it as a context manager."""

    def __init__(
        self, *, against: str | None, seed: int, max_elements: int, timeout: float, compiled: bool
    ) -> None:
        self.settings: dict[str, Any] = {
            "seed": seed,
            "max_elements": max_elements,
            "timeout": timeout,
        }
        self.compiled = compiled
        memory = _MEMORY_BYTES + _MEMORY_BYTES_AN_ELEMENT * max_elements
        self.paddle = Remote(against, "paddle", memory) if against else None
        self.sampan = Remote(sys.executable, "sampan", memory)
        self._remembered = lru_cache(maxsize=4096)(lambda text: self._replay(parse_line(text)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for remote in filter(None, (self.sampan, self.paddle)):
            remote.close()

    def replay(self, line: Line) -> Outcome:
        """The outcome of a line. One that was replayed recently is not run again."""
        is_short = len(line.text) <= REMEMBERED_LENGTH
        return self._remembered(line.text) if is_short else self._replay(line.call)

    def _replay(self, call: Call) -> Outcome:
        if objection := _objection(call):
            return objection
        try:
            args, kwargs = make_arguments(
                call, sampan_api(call.api), self.settings["seed"], self.settings["max_elements"]
            )
        except NoInputsError as error:
            return Outcome("skipped", str(error))
        request = {**self.settings, "api": call.api, "args": args, "kwargs": kwargs}
        legs = ["eager", "gradients", "timing"] if self.paddle else ["eager"]
        ours = self.sampan.ask({**request, "legs": legs + ["compiled"] * self.compiled})
        if ours["eager"].get("is_too_large"):
            return Outcome("skipped", ours["eager"]["error"])
        theirs = self.paddle.ask({**request, "legs": legs}) if self.paddle else None
        return judge(call, ours, theirs)


def _objection(call: Call) -> Outcome | None:
    """The outcome of a call that is not to be run."""
    if catalog.names_class(call.api):
        return Outcome("skipped", "constructors are not replayed")
    function = sampan_api(call.api) if catalog.names_tensor_api(call.api) else NotImplemented
    if function is not None and not catalog.is_tensor_api(call.api, function):
        return Outcome("refused", "replay calls only tensor APIs")
    missing = what_is_missing(call)
    return Outcome("missing", missing) if missing else None


def judge(call: Call, ours: dict[str, Any], theirs: dict[str, Any] | None) -> Outcome:
    """The outcome of a call, from Sampan's reply and Paddle's."""
    if error := ours["eager"].get("error"):
        if theirs and "error" in theirs["eager"]:
            return Outcome("skipped", f"Paddle rejects the made-up inputs too; Sampan: {error}")
        return Outcome("failed", error)
    outcome = Outcome("passed", checked=("eager",))
    if "compiled" in ours:
        outcome = _judge_compiled(call, ours, outcome)
    if theirs and outcome.status == "passed":
        outcome = _judge_against(call, ours, theirs, outcome)
    return outcome


def _held(outcome: Outcome, check: str) -> Outcome:
    return replace(outcome, checked=(*outcome.checked, check))


def _noted(outcome: Outcome, status: str, reason: str) -> Outcome:
    return replace(outcome, status=status, reason=reason)


def _judge_compiled(call: Call, ours: dict[str, Any], outcome: Outcome) -> Outcome:
    eager, compiled = ours["eager"]["values"], ours["compiled"]
    if "error" in compiled:
        # A graph cannot give Python values such as those of tolist(), and says so.
        if not any(isinstance(value, dict) and value["kind"] == "tensor" for value in eager):
            return _noted(outcome, "passed", "not compiled: the result is not a tensor")
        return _noted(outcome, "failed", f"compiled: {compiled['error']}")
    depth: Depth = "shapes" if call.api.rpartition(".")[2] in _UNINITIALISED else "values"
    dtypes = [tensor.dtype for tensor in call.tensors()]
    if problem := difference(compiled["values"], eager, dtypes, depth):
        return _noted(outcome, "mismatch", f"compiled against eager: {problem}")
    if not compiled["graph_ran"]:
        return _noted(outcome, "passed", "not compiled: no graph ran")
    return _held(outcome, "compiled")


def _judge_against(
    call: Call, ours: dict[str, Any], theirs: dict[str, Any], outcome: Outcome
) -> Outcome:
    if error := theirs["eager"].get("error"):
        return _noted(outcome, "skipped", f"it runs on Sampan, and Paddle rejects it: {error}")
    timed = {"eager": ours["timing"], "paddle": theirs["timing"]}
    if "compiled" in outcome.checked:
        timed["compiled"] = ours["compiled"]
    seconds = {name: leg["seconds"] for name, leg in timed.items() if "seconds" in leg}
    outcome = replace(outcome, seconds=seconds)

    depth = _DEPTH_AGAINST_PADDLE.get(call.api.rpartition(".")[2], "values")
    if theirs["timing"].get("varies"):  # random, and the two generators differ
        depth = "shapes"
    dtypes = [tensor.dtype for tensor in call.tensors()]
    if problem := difference(ours["eager"]["values"], theirs["eager"]["values"], dtypes, depth):
        return _noted(outcome, "mismatch", f"against Paddle: {problem}")
    outcome = _held(outcome, depth)
    if depth != "values" or not any(theirs["gradients"].get("values", ())):
        return outcome
    if error := ours["gradients"].get("error"):
        return _noted(outcome, "failed", f"gradients: {error}")
    actual, expected = ours["gradients"]["values"], theirs["gradients"]["values"]
    # Where Paddle gives none, the input is an option such as a bound, and there is no oracle.
    actual = [one if other else None for one, other in zip(actual, expected)]
    if problem := difference(with_zeros_for_none(actual, expected), expected, dtypes, depth):
        return _noted(outcome, "mismatch", f"gradients against Paddle: {problem}")
    return _held(outcome, "gradients")
