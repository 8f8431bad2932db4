"""The backward pass: walks the tape from the latest step to the earliest, applying gradients."""

import functools
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from sampan.runtime import held_gradient, ops, world
from sampan.runtime.context import call_user, context, eager_only
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.fusion import LARGE, Unread, hook
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.op import Op, TensorType, show_shape
from sampan.runtime.ops.layout import INDEX_UPDATE, Key, Piece
from sampan.runtime.pieces import VIEWS, Pieces
from sampan.runtime.tape import LEAF, Edge, Missing, Saved, Step
from sampan.runtime.tensor import Hook, Tensor, alias, current, edge_of, payload, type_of, wrap

_Key = tuple[int, int]
# The effort, as `fusion` counts it, of applying a gradient rule op by op.
_EFFORT = 30
_new_tuple = tuple.__new__


@keeps_modes
def backward(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], retain_graph: bool = False
) -> None:
    """Add the gradient of `outputs` to `.grad` of every leaf behind them."""
    if context.recorder is not None and world.size() > 1:
        eager_only("backward(), which exchanges gradients between ranks,")
    walk = _Walk(retain_graph, create_graph=False)
    enabled, context.grad_enabled = context.grad_enabled, False
    found = walk.run(outputs, seeds)
    if context.recorder is not None:
        context.recorder.before_accumulating(outputs, found)
    for leaf, gradient in found:
        held_gradient.add(leaf, gradient, walk.owns(leaf, gradient))
    if world.EXCHANGES:
        world.exchange_gradients(walk.leaves)
    context.grad_enabled = enabled


@keeps_modes
def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    blocked: Sequence[Tensor] = (),
) -> list[Tensor | None]:
    """Return the gradient for each input, or None where the outputs do not depend on it."""
    walk = _Walk(retain_graph, create_graph)
    found: list[Tensor | None] = [None] * len(inputs)
    for position, tensor in enumerate(inputs):
        if edge := edge_of(current(tensor)):
            observer = functools.partial(found.__setitem__, position)
            walk.observers.setdefault(_key(edge), []).append(observer)
    walk.blocked = {_key(edge) for tensor in blocked if (edge := edge_of(current(tensor)))}
    walk.useful = set()
    walk.find_useful(outputs)
    with set_grad_enabled(create_graph):
        walk.run(outputs, seeds)
    return found


def history(outputs: Iterable[Tensor], ends: Sequence[Op] = ()) -> dict[int, Step | Tensor]:
    """Return the steps and the leaves that gradients of `outputs` would reach, by id.

    The search does not go past the ops in `ends`.
    """
    found: dict[int, Step | Tensor] = {}
    stack = [edge_of(current(tensor)) for tensor in outputs]
    while stack:
        edge = stack.pop()
        if edge and id(edge[0]) not in found:
            found[id(edge[0])] = edge[0]
            stack += () if edge[1] == LEAF or edge[0].op in ends else edge[0].parents
    return found


def _key(edge: Edge) -> _Key:
    return id(edge[0]), edge[1]


class _Walk:
    def __init__(self, retain_graph: bool, create_graph: bool) -> None:
        self.retain_graph, self.create_graph = retain_graph, create_graph
        # Hooks of this walk alone, which see a gradient after the user's hooks.
        self.observers: dict[_Key, list[Hook]] = {}
        self.blocked: set[_Key] = set()
        # The ids of the steps that lead to an observer; None when every leaf is wanted.
        self.useful: set[int] | None = None
        self.pending: dict[int, dict[int, Tensor | Pieces]] = {}
        self.queue: list[tuple[int, Step]] = []
        self.leaves: list[Tensor] = []
        # The gradients on their way that nothing but this walk has seen, by where they go.
        self.private: dict[_Key, Tensor] = {}
        # The new tensors that went straight to a leaf, by its id.
        self.fresh: dict[int, Tensor] = {}

    def owns(self, leaf: Tensor, gradient: Tensor) -> bool:
        """Whether nothing else has seen the gradient of a leaf, or shares its memory."""
        return self.fresh.get(id(leaf)) is gradient and not leaf._hooks

    def find_useful(self, outputs: Iterable[Tensor]) -> None:
        assert self.useful is not None
        steps = [owner for owner in history(outputs).values() if isinstance(owner, Step)]
        for step in sorted(steps, key=lambda step: step.serial):
            if any(map(self.wanted, step.parents)) or self.observed_inside(step):
                self.useful.add(id(step))

    def wanted(self, edge: Edge | None) -> bool:
        if edge is None or (self.blocked and _key(edge) in self.blocked):
            return False
        return self.useful is None or id(edge[0]) in self.useful or _key(edge) in self.observers

    def observed_inside(self, step: Step) -> bool:
        """Whether someone looks at a result of a composite step, which its others may use."""
        results = range(len(step.outputs))
        return step.op.expand is not None and (
            bool(step.hooks) or any((id(step), index) in self.observers for index in results)
        )

    def run(
        self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None]
    ) -> list[tuple[Tensor, Tensor]]:
        if context.recorder is not None and not self.retain_graph:
            context.recorder.before_spending(outputs)
        for output, seed in zip(outputs, seeds, strict=True):
            if edge := edge_of(current(output)):
                self.send(edge, _seed(output, seed))
        while self.queue:
            step = heapq.heappop(self.queue)[1]
            arrived = self.pending.pop(id(step))
            if step.op.expand and (self.create_graph or self.observed_inside(step) or step.spent):
                self.expand(step, arrived)
            elif not (step.op in VIEWS and self.hand_on(step, arrived[0])):
                self.differentiate(step, arrived)
        return [
            (leaf, self.hooked((leaf, LEAF), self.pending[id(leaf)][LEAF])) for leaf in self.leaves
        ]

    def arrivals(self, edge: Edge) -> dict[int, Tensor | Pieces]:
        owner, index = edge
        arrived = self.pending.get(id(owner))
        if arrived is None:
            arrived = self.pending[id(owner)] = {}
            if index == LEAF:
                self.leaves.append(owner)
            else:
                heapq.heappush(self.queue, (-owner.serial, owner))
        return arrived

    def send(self, edge: Edge, gradient: Tensor) -> None:
        arrived, index = self.arrivals(edge), edge[1]
        if index not in arrived:
            arrived[index] = gradient
        elif isinstance(earlier := arrived[index], Pieces):
            earlier.add(gradient)
        else:
            total = arrived[index] = ops.add(earlier, gradient)
            if index == LEAF and context.recorder is None:
                self.fresh[id(edge[0])] = total

    def pieces(self, edge: Edge, saved: Saved) -> Pieces:
        arrived, index = self.arrivals(edge), edge[1]
        earlier = arrived.get(index)
        if not isinstance(earlier, Pieces):
            earlier = arrived[index] = Pieces(_saved_type(saved), earlier)
        return earlier

    def hand_on(self, step: Step, pieces: Tensor | Pieces) -> bool:
        """Leave the pieces of a view's gradient unjoined, with its parent, unless someone looks."""
        if not (isinstance(pieces, Pieces) and pieces.is_sparse) or step.hooks:
            return False
        if (
            (id(step), 0) in self.observers
            or not (edge := step.parents[0])
            or not self.wanted(edge)
        ):
            return False
        self.pieces(edge, step.inputs[0]).add_view(step.op, step.attrs, pieces)
        step.spent = not self.retain_graph
        return True

    def hooked(self, edge: Edge, arrived: Tensor | Pieces) -> Tensor:
        gradient = arrived.total() if isinstance(arrived, Pieces) else arrived
        if not (self.observers or (edge[0]._hooks if edge[1] == LEAF else edge[0].hooks)):
            return gradient
        for look in (*_user_hooks(edge), *self.observers.get(_key(edge), ())):
            changed = look(gradient)
            gradient = gradient if changed is None else changed
        return gradient

    def differentiate(self, step: Step, arrived: dict[int, Tensor | Pieces]) -> None:
        # Steps are many and their lists are short, so plain loops beat comprehensions here.
        grads: list[Tensor | None] = [None] * len(step.outputs)
        for index in sorted(arrived) if len(arrived) > 1 else arrived:
            grads[index] = self.hooked((step, index), arrived[index])
        if self.useful is None:
            needed = list(map(bool, step.parents))
        elif id(step) in self.useful:
            needed = list(map(self.wanted, step.parents))
        else:
            return
        op, is_plain = step.op, not (context.recorder or self.create_graph)
        fuses = is_plain and op.fuses and op.restore is None and op is not INDEX_UPDATE
        if fuses and op.name == "add" and step.inputs[0] == step.inputs[1] and not step.hooks:
            # Nothing was broadcast, so both operands get the gradient as it is.
            for edge in itertools.compress(step.parents, needed):
                self.send(edge, grads[0])  # type: ignore[arg-type]
        elif not (fuses and self.on_engine(step, grads, needed)):
            self.by_rule(step, grads, needed)
        step.spent = not self.retain_graph
        if step.spent:
            step.attrs.pop("residuals", None)
            # A compiled step keeps its inputs, in case a later pass starts from another result.
            if op.saves and not (op.expand and _has_unused_result(step, grads)):
                step.release()

    def on_engine(self, step: Step, grads: list[Tensor | None], needed: list[bool]) -> bool:
        """Have the compiler run the whole rule as fused kernels, if it will."""
        if not hook.is_awake and _is_small(step):
            hook.count(_EFFORT)
            return False
        op, operands, given, has_gradient = step.op, [], [], []
        for shape, dtype, storage, view, version in (*step.inputs, *step.outputs):
            if storage is None and view is not None:
                operands.append(payload(view.tensor()))
            elif storage is None or storage.version != version:
                operands.append(_new_tuple(Unread, (shape, dtype, 0, None)))
            else:
                operands.append(storage.data if view is None else payload(alias(storage, view)))
        for grad in grads:
            has_gradient.append(grad is not None)
            if grad is not None:
                given.append(grad)
                operands.append(payload(grad))
        settings = op, tuple(needed), tuple(has_gradient)
        run = hook.find(_gradients, settings, operands, step.attrs, _EFFORT)
        if run is None or (results := run(operands)) is None:
            return False
        for edge, result in zip(step.parents, results, strict=False):
            if edge is None or result is None:
                continue
            if type(result) is int:
                self.send(edge, given[result - len(operands)])
            else:
                result = wrap(result)
                if edge[1] == LEAF:
                    self.fresh[id(edge[0])] = result
                self.send(edge, result)
        return True

    def by_rule(self, step: Step, grads: list[Tensor | None], needed: list[bool]) -> None:
        inputs = _restored_inputs(step)
        outputs = [_restore(step, saved, (step, i)) for i, saved in enumerate(step.outputs)]
        assert step.op.gradient is not None
        results: Sequence[Tensor | Piece | None]
        if step.op is INDEX_UPDATE and needed[0] and not (context.recorder or self.create_graph):
            results = self.unwrite(step, grads[0], step.attrs["key"])
        else:
            results = step.op.gradient(grads, outputs, inputs, needed, **step.attrs)
        # What a compiled step gives is new, unless it hands a gradient on.
        seen = (*results, *grads, *grads) if step.op.expand and not context.recorder else ()
        owners = Counter(x._storage for x in seen if isinstance(x, Tensor)) if seen else None
        for edge, wanted, saved, result in zip(
            step.parents, needed, step.inputs, results, strict=False
        ):
            if not edge or not wanted or result is None:
                continue
            if isinstance(result, Piece):
                self.pieces(edge, saved).add(result)
            else:
                if context.recorder or (result.dims, result.dtype.numpy) != saved[:2]:
                    result = _fit(result, _saved_type(saved))
                if owners and edge[1] == LEAF and not result._view and owners[result._storage] == 1:
                    self.fresh[id(edge[0])] = result
                self.send(edge, result)

    def unwrite(self, step: Step, grad: Any, key: Key) -> list[Tensor]:
        """Take the gradient of a write in place, so that a run of writes copies the whole once."""
        seen = step.hooks or (id(step), 0) in self.observers
        if self.private.pop((id(step), 0), None) is not grad or seen:
            grad = wrap(payload(grad).copy())
        part = payload(grad)[(*key, ...)]
        written = wrap(part.copy())
        part[...] = 0
        if (edge := step.parents[0]) and edge[1] != LEAF and edge[0].op is INDEX_UPDATE:
            self.private[_key(edge)] = grad
        return [grad, written]

    def expand(self, step: Step, arrived: dict[int, Tensor | Pieces]) -> None:
        """Tape the ops of a composite step one by one, and walk those instead."""
        assert step.op.expand is not None
        with set_grad_enabled(True):
            outputs = step.op.expand(*_restored_inputs(step), **step.attrs)
        edges = [edge_of(current(output)) for output in outputs]
        for index, edge in enumerate(edges):
            hooks = [*_user_hooks((step, index)), *self.observers.get((id(step), index), ())]
            if edge and hooks:
                self.observers.setdefault(_key(edge), []).extend(hooks)
            if edge and index in arrived:
                self.send(edge, _joined(arrived[index]))
        if self.useful is not None:
            self.find_useful(outputs)


def _is_small(step: Step) -> bool:
    for saved in (*step.inputs, *step.outputs):  # noqa: SIM110, since a generator is slower
        if math.prod(saved[0]) >= LARGE:
            return False
    return True


def _has_unused_result(step: Step, grads: list[Tensor | None]) -> bool:
    pairs = zip(grads, step.outputs, strict=True)
    return any(grad is None for grad, saved in pairs if DTYPES[saved[1]].is_inexact)


def _gradients(
    op: Op, needed: Sequence[bool], given: Sequence[bool], /, *operands: Tensor, **attrs: Any
) -> list[Tensor | None]:
    """Apply a rule to an op's inputs, then its results, then the gradients that those have."""
    count, rest = len(needed), iter(operands[len(needed) + len(given) :])
    inputs, outputs = list(operands[:count]), list(operands[count : count + len(given)])
    grads = [next(rest) if is_given else None for is_given in given]
    assert op.gradient is not None
    found: list[Tensor | None] = []
    for x, wanted, y in zip(inputs, needed, op.gradient(grads, outputs, inputs, needed, **attrs)):
        if isinstance(y, Piece):
            raise TypeError("pieces are joined by the walk")
        y = _fit(y, type_of(x)) if wanted and y is not None else None
        if y is not None and any(payload(y) is payload(saved) for saved in (*inputs, *outputs)):
            y = ops.copy(y)
        found.append(y)
    return found


def _joined(arrived: Tensor | Pieces) -> Tensor:
    return arrived.total() if isinstance(arrived, Pieces) else arrived


def _saved_type(saved: Saved) -> TensorType:
    return TensorType(saved[0], DTYPES[saved[1]])


def _user_hooks(edge: Edge) -> list[Hook]:
    owner, index = edge
    hooks = owner._hooks if index == LEAF else owner.hooks and owner.hooks.get(index)
    return [functools.partial(call_user, hook) for hook in hooks.values()] if hooks else []


def _seed(output: Tensor, seed: Tensor | None) -> Tensor:
    if seed is None:
        return ops.full(output.dims, 1, output.dtype)
    if context.recorder is None and seed.dims != output.dims:
        shapes = f"{show_shape(seed.dims)} was given for an output of {show_shape(output.dims)}"
        raise ValueError(f"a starting gradient of shape {shapes}")
    return _fit(seed, type_of(output))


def _fit(gradient: Tensor, wanted: TensorType) -> Tensor:
    """Undo the broadcasting and promotion that an input went through."""
    return ops.cast(ops.sum_to(gradient, wanted.shape), wanted.dtype)


def _restored_inputs(step: Step) -> list[Tensor]:
    return [_restore(step, *pair) for pair in zip(step.inputs, step.parents, strict=True)]


def _restore(step: Step, saved: Saved, edge: Edge | None) -> Tensor:
    shape, dtype, storage, view, version = saved
    if storage is None and view is not None:
        unpacked = current(view.tensor())
        storage, view, version = unpacked._storage, unpacked._view, unpacked._storage.version
    if storage is not None and storage.version == version:
        return alias(storage, view, edge if DTYPES[dtype].is_inexact else None)
    error = functools.partial(_unreadable, step.op.name, shape, storage is None)
    missing = wrap(Missing(shape, dtype, error))
    missing._edge, missing._stop_gradient = edge, edge is None
    return missing


def _unreadable(op: str, shape: tuple[int, ...], released: bool) -> Exception:
    subject = f"the gradient of {op} needs a tensor of shape {show_shape(shape)}"
    if released:
        return RuntimeError(
            f"{subject}, which an earlier backward pass freed; pass retain_graph=True to that one"
        )
    return RuntimeError(
        f"{subject}, which was overwritten in place after {op} used it; "
        "change a clone() of it, or write to it after the backward pass"
    )
