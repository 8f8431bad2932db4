"""Custom gradients under capture: a graph holds what `backward` did at the time of the call.

Eager code runs it later. So the capture notes the outside state that it reads, and how to make the
rule again from a run's tensors. If that state changes, or the rule has effects, Python runs it.
"""

from __future__ import annotations

import collections
import dataclasses
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.control import paths
from sampan.compiler.capture.control.uncertain import Uncertain
from sampan.compiler.capture.numbers import carried
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.outside.places import CELL, Contents, Elements, Entry, Place, Slot
from sampan.compiler.capture.recorder import Capture, Restart
from sampan.compiler.ir.builder import frozen, scalar_tensor
from sampan.compiler.ir.control import emit_custom_gradient
from sampan.compiler.ir.replay import REPLAYERS
from sampan.runtime import ops
from sampan.runtime.anatomy import storage_of, version_of
from sampan.runtime.context import GradientRule, context
from sampan.runtime.custom_gradient import tape_rule
from sampan.runtime.numpy_scalars import sample
from sampan.runtime.op import Op
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, current

# Makes a value again from the tensors of a run and the outside objects of its call.
_Maker = Callable[[Sequence[Tensor], Callable[[int], Any]], Any]


class _Member(Entry):
    """A key of a dict, or of the attributes of a class."""

    def get(self) -> Any:
        is_class = type(self.owner) is types.MappingProxyType
        return self.owner.get(self.part, ABSENT) if is_class else super().get()


class _Writes(Place):
    """How often a tensor has been written."""

    def get(self) -> Any:
        return version_of(self.owner)

    def same(self, a: Any, b: Any) -> bool:
        return bool(a == b)


@dataclasses.dataclass
class Rules:
    """The custom gradients of one capture."""

    # The guard's expressions for the outside objects that they use, with their positions.
    owners: dict[str, int] = dataclasses.field(default_factory=dict)
    # What they read: the position of the owner, the place, and its state at that time.
    reads: list[tuple[int, Place, Any]] = dataclasses.field(default_factory=list)
    # One of them has effects or raises, and is not in the graph at all.
    unrecorded: bool = False
    # One of them is inside a tensor branch or loop.
    nested: bool = False

    def position(self, expression: str) -> int:
        return self.owners.setdefault(expression, len(self.owners))

    def outdated(self) -> bool:
        """Whether the graph's gradients are not what the rules would give at this point."""
        return self.unrecorded or not all(x.same(x.get(), state) for _, x, state in self.reads)


def attach(
    capture: Capture,
    rules: Rules,
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    rule: GradientRule[Tensor],
) -> list[Tensor]:
    """Return `outputs` with the gradient of `rule`."""
    site, history = capture.locate(), capture.outside.history
    rules.nested |= bool(capture.regions)

    def recorded(grads: Any) -> Any:
        if site in history.effectful_rules or getattr(rule, "sees_unused", False):
            rules.unrecorded = True
            return [None if x.stop_gradient else ops.zeros_like(x) for x in inputs]
        earlier, journal = paths.survey([rule])
        path = paths.Path(capture)
        path.scope = capture.scope
        with capture.outside.watching() as read:
            path.run(lambda: rule(grads), True, True, earlier, journal)
        if path.error is not None or path.effects or any(path.changed(journal)):
            history.effectful_rules.add(site)
            raise Restart
        _note_reads(capture, rules, read)
        return path.result

    results = emit_custom_gradient(outputs, inputs, recorded)
    operands = [*results, *inputs]
    make = _maker(capture, rules, rule, operands)
    attrs = {"make": make, "counts": (len(results), len(inputs)), "owners": None}
    capture.note(RULE, operands, attrs)
    # A backward pass inside the function then follows the rule at its own time.
    tape_rule(rule, inputs, results)
    return results


def _note_reads(capture: Capture, rules: Rules, read: list[Any]) -> None:
    outside, places = capture.outside, {}
    for item in read:
        for place in _places(item):
            places[place.key] = place
            if isinstance(held := place.get(), Tensor):
                places[_Writes(held).key] = _Writes(held)
    for place in places.values():
        if source := outside.source_of(place.owner):
            if id(place.owner) in outside.cells:
                # The captured code sets the cell's stand-in.
                place = Slot(outside.cells[id(place.owner)][0], CELL)
            rules.reads.append((rules.position(source.name), place, place.get()))


def _places(item: Any) -> list[Place]:
    """Return the places that a read of an outside object, or of a place, may depend on."""
    if isinstance(item, Place):
        return [_Member(item.owner, item.part) if type(item) is Entry else item]
    if isinstance(item, (list, set, collections.deque)):
        return [Contents(item)]
    if isinstance(item, (np.ndarray, Tensor)):
        return [_Writes(item) if isinstance(item, Tensor) else Elements(item)]
    return [Slot(item, slot) for slot in objects.slots_of(type(item))]


def _maker(capture: Capture, rules: Rules, rule: Any, operands: list[Tensor]) -> _Maker:
    """Return how to make a rule again. The tensors and numbers that it holds join `operands`."""
    holders: set[int] = set()

    def operand(tensor: Tensor) -> int:
        if not any(tensor is other for other in operands):
            operands.append(tensor)
        return next(i for i, other in enumerate(operands) if other is tensor)

    def describe(value: Any) -> _Maker:
        if isinstance(value, Tensor):
            position, version = operand(value), version_of(current(value))
            return lambda tensors, _: _at_version(tensors, position, version)
        if isinstance(value, Sym):
            position, cls = operand(scalar_tensor(carried(value))), type(sample(value))
            return lambda tensors, _: cls(tensors[position].item())
        if source := capture.outside.source_of(value):
            position = rules.position(source.name)
            return lambda _, owners: owners(position)
        if objects.is_constant(value) or type(value) is np.ndarray:
            return lambda *_: value
        apart = None if isinstance(value, Uncertain) else objects.take_apart(value)
        if apart is None or id(value) in holders:
            lost = _Lost(type(value).__name__)
            return lambda *_: lost
        holders.add(id(value))
        form, parts = apart[0], list(map(describe, apart[1]))
        holders.remove(id(value))
        return lambda *run: objects.put_together(form, [part(*run) for part in parts])

    return describe(rule)


def _at_version(tensors: Any, position: int, version: int) -> Tensor:
    """Return a tensor with the count of writes that the rule has noted for it."""
    if version_of(tensors[position]) != version:
        tensors[position] = frozen(tensors[position])
        storage_of(tensors[position]).version = version
    return tensors[position]  # type: ignore[no-any-return]


class _Lost:
    """Takes the place of an object that the compiled call made and that cannot be made again."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            f"a PyLayer's backward has to run as Python, and uses a {self._kind} that the compiled "
            "function made; keep tensors, numbers and containers in ctx"
        )

    __getattr__ = __call__ = __bool__ = __iter__ = __eq__ = __hash__ = _refuse


def _replay_rule(*operands: Tensor, make: _Maker, counts: Any, owners: Any) -> list[Tensor]:
    if context.recorder is None:
        results, inputs = operands[: counts[0]], operands[counts[0] : sum(counts)]
        tape_rule(make(list(operands), owners), inputs, results)
    return []


# A note on the results of a custom gradient, its inputs, and all that its rule holds.
RULE = Op("rule", lambda *inputs, **attrs: [], NotImplemented, multiple=True)
REPLAYERS[RULE] = _replay_rule
