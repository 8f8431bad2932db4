"""Decides which eager calls run on the native engine, and keeps their plans.

Every choice counts calls and elements, never time, so a program rounds the same way on each run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from sampan.runtime.fusion import LARGE, Call, hook
from sampan.runtime.op import Shape
from sampan.runtime.overwriting import overwritten

# Loading LLVM pays after this many large calls with this many elements in all, or after fewer
# calls that are much larger. One pass of a deep classifier over one image is not enough.
WAKING_CALLS, WAKING_ELEMENTS = 400, 1 << 24
# The call with one signature that gets it a plan: a large one, and one that a plan for open sizes
# serves already, which costs some microseconds more. Small ones must have taken this much effort.
LARGE_PATIENCE, OPEN_PATIENCE, SMALL_EFFORT = 2, 200, 500
# How many new sizes a family meets before it gets a plan for all. Small calls with less than this
# effort would lose more than that by such a plan.
NEW_SIZES, OPEN_EFFORT = 4, 40
# Patience doubles after this many plans, lest an attribute that keeps changing cost one each step.
PLANS_TO_DOUBT = 1024
MAX_SIGNATURES, MAX_FAMILIES = 4096, 2048

# The second input of these is a weight.
_CONVOLUTIONS = ("conv", "conv_transpose")
_SIZE_ATTRIBUTES = ("size", "shape")

# For each operand and each attribute of sizes, the sizes. Open ones are numbered -1, -2 and so on.
Pattern = tuple[Shape, ...]


class _Entry:
    """The calls that one plan serves, or would."""

    __slots__ = ("calls", "due", "elements", "plan", "sizes")

    def __init__(self, due: float, elements: int = 0) -> None:
        self.calls, self.due, self.elements = 0, due, elements
        self.plan: Any = None
        # What the open sizes of the plan are in these calls.
        self.sizes: Sequence[int] = ()


class _Work:
    """The large calls that NumPy has answered before the engine woke, and the plans since."""

    calls = elements = plans = 0


_signatures: dict[Hashable, _Entry] = {}
_families: dict[Hashable, _Entry] = {}
# By signature and strides: the entry, its call, and the count up to which that is the answer.
_calls: dict[Hashable, tuple[_Entry, Call | None, float]] = {}


def find(
    function: Callable[..., Any],
    settings: tuple[Any, ...],
    arrays: Sequence[Any],
    attrs: Any,
    effort: int,
) -> Call | None:
    """Answer the runtime's hook."""
    parts = [function, settings]
    for name, value in attrs.items():
        if type(value) is float and not value and math.copysign(1, value) < 0:
            return None  # as a key, it would be the other zero
        parts += name, value
    try:
        for x in arrays:
            parts += x.shape, x.strides, x.dtype
        known = _calls.get(key := tuple(parts))
    except (TypeError, AttributeError):  # an attribute such as an array, or a value of a graph
        return None
    if known is not None:
        entry, call, due = known
        if entry.calls + 1 < due:
            entry.calls += 1
            return call
    entry = _entry_of(function, settings, arrays, attrs, effort)
    entry.calls += 1
    if not hook.is_awake:
        _count(entry)
        return None
    if entry.calls >= entry.due:
        # Other threads go on as before meanwhile, and so does this one if it is interrupted.
        entry.due = entry.calls + OPEN_PATIENCE
        entry.plan, entry.due = _planned(function, settings, arrays, attrs), np.inf
    due, call = entry.due, entry.plan and entry.plan.bound(arrays, entry.sizes)
    if len(_calls) >= 2 * MAX_SIGNATURES:
        _calls.clear()
    _calls[key] = entry, call, due
    return call


def _entry_of(
    function: Any, settings: tuple[Any, ...], arrays: Sequence[Any], attrs: Any, effort: int
) -> _Entry:
    # Strides are left out, since they change down a whole model when its first layer gets a plan.
    key = function, settings, *attrs.items(), *[(x.shape, x.dtype, type(x)) for x in arrays]
    if (entry := _signatures.get(key)) is not None:
        return entry
    sizes = [x.size for x in arrays if type(x) is np.ndarray]
    if not sizes or any(0 in x.shape for x in arrays):
        return _keep(_signatures, key, _Entry(np.inf), MAX_SIGNATURES)
    is_large = max(sizes) >= LARGE
    patience = LARGE_PATIENCE if is_large else max(SMALL_EFFORT // effort, 2 * LARGE_PATIENCE)
    if function is overwritten:
        patience = 1  # it is an optimizer's update, which is sure to come again
    entry = _Entry(patience << min(_Work.plans // PLANS_TO_DOUBT, 6), sum(sizes))
    _keep(_signatures, key, entry, MAX_SIGNATURES)
    if hook.is_awake and (is_large or effort >= OPEN_EFFORT):
        # The second axis mostly has channels, and is opened only where it keeps changing.
        for opens_channels in (False, True):
            if entry.plan is None:
                _join_family(entry, function, settings, arrays, attrs, opens_channels)
    return entry


def forget() -> None:
    """Drop all plans, and leave eager calls to NumPy until there has been enough work again."""
    hook.sleep()
    _Work.calls = _Work.elements = _Work.plans = 0
    _signatures.clear()
    _families.clear()
    _calls.clear()


def _keep(table: dict[Hashable, _Entry], key: Hashable, entry: _Entry, limit: int) -> _Entry:
    if len(table) >= limit:
        # Sizes that came once go first, and not the plans that every step uses.
        ranked = sorted(table.copy().items(), key=lambda item: item[1].calls)
        for old, _ in ranked[: limit // 2]:
            table.pop(old, None)
        for _, kept in ranked[limit // 2 :]:
            kept.calls //= 2
        _calls.clear()
    table[key] = entry
    return entry


def _count(entry: _Entry) -> None:
    _Work.calls, _Work.elements = _Work.calls + 1, _Work.elements + entry.elements
    enough = _Work.calls >= WAKING_CALLS or _Work.calls**2 * _Work.elements >= 1 << 44
    if enough and _Work.elements >= WAKING_ELEMENTS:
        hook.wake()
        _Work.calls = _Work.elements = 0


def _join_family(
    entry: _Entry,
    function: Any,
    settings: tuple[Any, ...],
    arrays: Sequence[Any],
    attrs: Any,
    opens_channels: bool,
) -> None:
    """Give a new signature the plan of those that differ from it only in sizes that may vary."""
    named = [name for name in _SIZE_ATTRIBUTES if type(attrs.get(name)) is tuple]
    pattern, sizes = _pattern(settings, arrays, [attrs[name] for name in named], opens_channels)
    if not sizes:
        return
    others = [item for item in attrs.items() if item[0] not in named]
    key = (
        opens_channels,
        function,
        settings,
        *others,
        pattern,
        *[(x.dtype, type(x)) for x in arrays],
    )
    due = NEW_SIZES * (8 if opens_channels else 1)
    family = _families.get(key) or _keep(_families, key, _Entry(due), MAX_FAMILIES)
    family.calls += 1
    if family.calls >= family.due:
        family.due = np.inf
        shapes, opened = pattern[: len(arrays)], dict(zip(named, pattern[len(arrays) :]))
        family.plan = _planned(function, settings, arrays, attrs, shapes, opened, sizes)
    if family.plan is not None:
        entry.plan, entry.sizes, entry.due = family.plan, sizes, OPEN_PATIENCE


def _pattern(
    settings: tuple[Any, ...], arrays: Sequence[Any], others: list[Shape], opens_channels: bool
) -> tuple[Pattern, list[int]]:
    """Open all sizes but 1, those of weights and vectors, and channels. Equal ones stay equal."""
    name, shapes = getattr(settings[0], "name", ""), [x.shape for x in arrays]
    ranks = (1,) if opens_channels else (1, 4, 5)
    fixed = {1, *(shape[len(shape) > 1] for shape in shapes if len(shape) in ranks)}
    if name in _CONVOLUTIONS:
        fixed.update(shapes[1], shapes[0][1:2])
    elif name == "matmul" and len(shapes[1]) == 2:
        fixed.update(shapes[1])
    numbers: dict[int, int] = {}
    pattern = tuple(
        tuple([n if n in fixed or n < 2 else numbers.setdefault(n, ~len(numbers)) for n in shape])
        for shape in (*shapes, *others)
    )
    return pattern, list(numbers)


def _planned(*call: Any) -> Any:
    from sampan.compiler.eager_plans import plan_for

    _Work.plans += 1
    return plan_for(*call)
