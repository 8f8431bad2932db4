"""Branches on tensors over arbitrary Python code.

Both sides are followed for real from the same state. What they leave different, in variables,
containers, objects and tensors, becomes the results of an `if` node.
"""

from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.control import carrying, paths, templates
from sampan.compiler.capture.control.paths import Path, Thunk
from sampan.compiler.capture.control.templates import Boundary, Template
from sampan.compiler.capture.control.uncertain import Either
from sampan.compiler.capture.outside.places import Journal
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.control import emit_if
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


def branch(condition: Any, then: Thunk, otherwise: Thunk) -> Any:
    """Return `then() if condition else otherwise()`, for a bool that may be symbolic."""
    condition = paths.settled(condition)
    if not isinstance(condition, Sym):
        return then() if condition else otherwise()
    capture = active()
    earlier, journal = paths.survey([then, otherwise])
    boundary, sides = Boundary(earlier), {True: then, False: otherwise}
    followed = []
    for holds, function in sides.items():
        followed.append(path := Path(capture))
        path.run(function, condition, holds, earlier, journal)
        if path.error is None:
            continue
        if condition.hint is holds and not capture.regions:
            # This very call takes the side that raises, perhaps because a size is symbolic.
            capture.decide(condition)
            return function()
        # A run that takes this side fails, and eager code then raises the real error.
        avoided = symbolic.negate(condition) if holds else condition
        symbolic.require(avoided, paths.failure(path.error))
        return sides[not holds]()
    return _join(condition, followed, journal, boundary)


def fork(either: Either, function: Callable[[Any], Any]) -> Any:
    """Return `function(value)` for whichever value a choice turns out to be."""

    def chain(position: int) -> Any:
        option = either.options[position]
        if position == len(either.options) - 1:
            return function(option)
        return branch(
            either.choice == position, lambda: function(option), lambda: chain(position + 1)
        )

    return chain(0)


def _join(condition: Any, sides: list[Path], journal: Journal, boundary: Boundary) -> Any:
    """Merge the places, results and effects of two paths, and return the result."""
    capture = active()
    changed = [
        journal[key] for key in dict.fromkeys(k for side in sides for k in side.changed(journal))
    ]
    columns = [
        paths.aligned(place, [side.states.get(place.key, before) for side in sides])
        for place, before in changed
    ]
    columns += [side.result for side in sides], [side.effects for side in sides]
    rows = list(zip(*columns))

    forms: list[Template] = [None] * len(columns)
    for side, values in zip(sides, rows):
        with side.resumed(journal):
            forms = [templates.widen(*pair, boundary) for pair in zip(forms, values)]
    leaves, sources = [], []
    for side, values in zip(sides, rows):
        with side.resumed(journal):
            own = paths.flatten_all(forms, values, boundary)
            sources.append(paths.storages_of(own))
            leaves.append([paths.as_tensor(x) if isinstance(x, Tensor) else x for x in own])
    merged = _emit(condition, sides, leaves, boundary)

    remaining, labels = iter(merged), [*(place.label for place, _ in changed), "the result", ""]
    *states, result, effects = (
        carrying.build(form, remaining, boundary, label) for form, label in zip(forms, labels)
    )
    for (place, _), state in zip(changed, states):
        paths.settle(capture, place, state)
    paths.relate(capture, boundary, merged, sources)
    if type(effects) is not tuple or effects:
        capture.effects.append(effects)
    return result


def _emit(
    condition: Any, sides: list[Path], leaves: list[list[Any]], boundary: Boundary
) -> list[Any]:
    """Add the `if`, and return the merged leaves. Numbers known outside it need no result."""
    capture, pairs = active(), list(zip(*leaves))
    inner = [isinstance(a, Tensor) or not all(map(boundary.older, (a, b))) for a, b in pairs]
    scopes, outputs, results = [side.scope for side in sides], [], []
    with enable_grad():
        for scope, own in zip(scopes, leaves):
            with capture.inside(scope):
                outputs.append([paths.as_tensor(x) for x, needed in zip(own, inner) if needed])
        if any(inner) or any(node.has_effect for scope in scopes for node in scope.nodes):
            results = emit_if(ops.scalar(condition, dtypes.bool_), scopes, outputs)[::-1]

    def merged(a: Any, b: Any, is_result: bool) -> Any:
        if not is_result:
            return symbolic.select(condition, a, b)
        return results.pop() if isinstance(a, Tensor) else ops.item(results.pop())

    return [merged(a, b, is_result) for (a, b), is_result in zip(pairs, inner)]
