"""The gradient of a loop as two loops: one runs it again and saves what each turn changes, and one
takes the turns back. `ir/unwinding.py` does the same on arrays.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends.native.spelling.stacks import Loader, Stacks
from sampan.compiler.ir.builder import Builder
from sampan.compiler.ir.control import branch, loop
from sampan.compiler.ir.edits import Change, Edit
from sampan.compiler.ir.program import Node, Program, Value
from sampan.compiler.ir.replay import replay
from sampan.compiler.keeping.stacks import apart, rows_of
from sampan.compiler.passes.rewriting import Rules, Sweep, binds_symbols
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.op import Shape
from sampan.runtime.ops.reinterpretation import bitcast
from sampan.runtime.tensor import Tensor

# Gives the tensor before a change from the one after it.
_Undo = Callable[[Tensor], Tensor]

# The ops whose result may be an earlier tensor with little changed.
_EDITING = ("if", "while", "concat", "pad", "index_update", "scatter")
# A smaller tensor is kept whole, and so is one of which more than one in so many elements changed.
_MIN_COMPARED_BYTES, _RARE = 4096, 8
_INTEGERS = {x.itemsize: x for x in (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)}


def _indices(key: Sequence[Any]) -> tuple[list[Tensor], int] | None:
    """Return the indices and the first axis of a key that has tensors."""
    if not any(isinstance(part, Tensor) for part in key):
        return None
    indices = [ops.as_tensor(part) for part in key if not isinstance(part, slice)]
    return indices, len(key) - len(indices)


def _changed(x: Tensor, change: Change) -> Tensor:
    kind, value, key, shape = change
    if kind == "replace":
        return value  # type: ignore[no-any-return]
    if kind in ("append", "trim"):
        return ops.concat([x, value]) if kind == "append" else ops.index(x, key)
    y = ops.with_shape(x, shape) if shape else x
    if found := _indices(key):
        y = ops.scatter(y, found[0], value, found[1], "add" if kind == "add" else "assign")
    elif kind == "write":
        y = ops.index_update(y, value, key)
    else:
        y = ops.index_update(y, ops.index(y, key) + value, key) if key else y + value
    return ops.with_shape(y, x.dims)


def _changes(edits: Sequence[Edit], outputs: Sequence[Tensor]) -> list[tuple[int, Change]]:
    """Return the changes, such that none reads a tensor after another has changed it in place."""
    remaining, sums, others = iter(outputs), [], []
    for edit in edits:
        change = edit.filled(remaining)
        if edit.kind == "add" and not edit.key:
            # It makes a new tensor, so it can fuse with what computes its value.
            sums.append((edit.slot, change))
        else:
            value = None if change.value is None else apart(change.value)
            others.append((edit.slot, change._replace(value=value)))
    return sums + others


def _box(x: Tensor, starts: Sequence[Any], shape: Shape) -> Tensor:
    if not symbolic.same_shape(x.dims, shape):
        x = ops.index(x, tuple(slice(start, start + n) for start, n in zip(starts, shape)))
    return ops.with_shape(x, (math.prod(shape),))


def _count(mask: Tensor) -> Any:
    return ops.item(ops.reduce_sum(ops.cast(mask, dtypes.int64)))


def _save_difference(stacks: Stacks, old: Tensor, new: Tensor) -> _Undo:
    """Save the elements in which `old` differs from the start or the end of `new`, if few."""
    common, starts = tuple(map(symbolic.minimum, old.dims, new.dims)), [0] * old.ndim
    before, after = (bitcast(x, _INTEGERS[x.dtype.itemsize]) for x in (old, new))
    before, size = _box(before, starts, common), math.prod(old.dims)
    if not symbolic.same_shape(old.dims, new.dims):
        ends = [n - part for n, part in zip(new.dims, common)]
        first, last = (_count(before != _box(after, at, common)) for at in (starts, ends))
        starts = [symbolic.select(last < first, end, 0) for end in ends]
    differs, flat = before != _box(after, starts, common), ops.with_shape(old, (size,))
    is_sparse = (math.prod(common) == size) & (_count(differs) * _RARE <= size)
    places = ops.index(ops.nonzero(differs & ops.scalar(is_sparse, dtypes.bool_)), (slice(None), 0))
    whole = ops.index(flat, (slice(0, symbolic.select(is_sparse, 0, size)),))
    load = stacks.save((old.dims, tuple(starts), whole, places, ops.gather(flat, [places])))

    def undo(x: Tensor) -> Tensor:
        shape, starts, whole, places, values = load()
        (result,) = branch(
            ops.scalar(whole.dims[0] == 0, dtypes.bool_),
            lambda: [ops.scatter(_box(x, starts, shape), [places], values)],
            lambda: [whole],
        )
        return ops.with_shape(result, shape)

    return undo


def _may_be_edited(value: Value) -> bool:
    size = math.prod(value.shape) * value.dtype.itemsize
    if (size < _MIN_COMPARED_BYTES) is True or value.dtype.itemsize not in _INTEGERS:
        return False
    while value.node and (value.node.op.restore or value.node.op.name in ("reshape", "copy")):
        value = value.node.inputs[0]
    return value.node is not None and value.node.op.name in _EDITING


def _save(stacks: Stacks, old: Tensor, change: Change, compares: bool) -> _Undo:
    """Save what a change of the loop's state destroys."""
    kind, value, key, _ = change
    load: Loader
    if kind == "append":
        load = stacks.save(old.dims)
        return lambda x: ops.with_shape(rows_of(x, 0, (dims := load())[0]), dims)
    if kind == "write":
        found = _indices(key)
        load = stacks.save((ops.gather(old, *found) if found else ops.index(old, key), key))
        return lambda x: _changed(x, Change("write", *load()))
    if compares:
        return _save_difference(stacks, old, value)
    load = stacks.save(old)
    return lambda x: load()


def _unwind(
    outer: Sequence[symbolic.Sym],
    test: Tensor,
    *inputs: Tensor,
    body: Program,
    turn: Sequence[Edit],
    step: Program,
    back: Sequence[Edit],
    count: int,
    tracked: Sequence[bool],
    **_: object,
) -> list[Tensor]:
    fixed, seeds = inputs[count : len(tracked)], inputs[len(tracked) :]
    stacks, undos = Stacks([x.dtype for x in inputs[:count]], outer), list[tuple[int, _Undo]]()
    firsts = itertools.accumulate((edit.output_count for edit in turn), initial=1)
    compared = [_may_be_edited(body.outputs[first]) for _, first in zip(turn, firsts)]

    def forward(turns: Tensor, *carried: Tensor) -> list[Tensor]:
        state, stacks.tensors, undos[:] = list(carried[:count]), carried[count:], []
        again, *outputs = replay(body, [*state, *fixed])
        for (slot, change), compares in zip(_changes(turn, outputs), compared):
            undos.append((slot, _save(stacks, state[slot], change, compares)))
            state[slot] = _changed(state[slot], change)
        return [again, turns + 1, *state, *stacks.tensors]

    def backward(turns: Tensor, *carried: Tensor) -> list[Tensor]:
        state, stacks.tensors, grads = list(carried[:count]), carried[count:end], [*carried[end:]]
        for slot, undo in reversed(undos):
            state[slot] = undo(state[slot])
        for slot, change in _changes(back, replay(step, [*state, *fixed, *grads[: len(seeds)]])):
            grads[slot] = _changed(grads[slot], change)
        return [turns > 1, turns - 1, *state, *stacks.tensors, *grads]

    start, end = ops.full((), 0, dtypes.int64), count + len(stacks.tensors)
    turns, *saved = loop(test, [start, *inputs[:count], *stacks.tensors], forward)
    totals = [ops.full(x.dims, 0, x.dtype) for x, on in zip(fixed, tracked[count:]) if on]
    return loop(turns > 0, [turns, *saved, *seeds, *totals], backward)[1 + end :]


def _as_loops(node: Node, sweep: Sweep) -> Any:
    if binds_symbols(node):
        return None
    sizes = (size for value in node.inputs for size in value.shape)
    outer = [*node.symbols(), *(unknown for size in sizes for unknown in symbolic.symbols_in(size))]
    with Builder() as builder, set_grad_enabled(False):
        builder.assume_bound(outer)
        inputs = [builder.add_input(value.type) for value in node.inputs]
        program = builder.finish(_unwind(outer, *inputs, **node.attrs))
    return sweep.inline(program, node.inputs)


RULES: Rules = {"while_gradient": _as_loops}
