"""Lowers branches, loops and checks. Their results change hands by an exchange of memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends.native.lowering.blocks import lower_block
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.numbers import element
from sampan.compiler.backends.native.lowering.state import Lowering, lowers, too_wide
from sampan.compiler.backends.native.lowering.views import View, dense_strides, product, times
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.ir.program import Program, Value
from sampan.runtime import symbolic


def _condition(g: Lowering, x: View) -> Any:
    """Return the first input of the current node as a number."""
    source = g.nodes[0].inputs[0].node
    if source is not None and source.op.name == "scalar":
        return symbolic.truth(source.attrs["value"])
    return g.plan.symbol_for(element(g, x), bool)


@lowers("check")
def _check(g: Lowering, condition: View, **error: Any) -> list[View]:
    g.plan.require(_condition(g, condition))
    return []


def _exclusive(
    g: Lowering, views: Sequence[View], is_free: Callable[[Buffer], bool], own: Sequence[Any] = ()
) -> list[View]:
    """Return dense views that each have a buffer to themselves, copying those that have not.

    The view at a position may stay in the buffer that `own` has there.
    """
    taken, results = set(own), []
    for view, home in zip(views, [*own, *[None] * len(views)]):
        stays = view.buffer is home or (view.buffer not in taken and is_free(view.buffer))
        results.append(view if stays and view.is_dense else copied(g, view))
        taken.add(results[-1].buffer)
    g.launches.flush()
    for view in results:
        g.plan.reserve(view.buffer)
    return results


class _State:
    """The buffers and the sizes through which a branch or a loop gives its results."""

    def __init__(self, g: Lowering, values: Sequence[Value]) -> None:
        self._plan, self._values = g.plan, values
        self.buffers = [
            Buffer(times(product(x.shape), x.dtype.itemsize), moves=True) for x in values
        ]
        g.until.update(dict.fromkeys(self.buffers, g.now))
        # A size that is not known yet differs from path to path, and so has a register.
        self._registers = [
            {axis: g.plan.fresh() for axis, size in enumerate(x.shape) if not g.plan.knows(size)}
            for x in values
        ]

    def views(self) -> list[View]:
        """Return the tensors as they are at this point."""
        views = []
        for buffer, value, registers in zip(self.buffers, self._values, self._registers):
            sizes = enumerate(value.shape)
            shape = tuple(
                self._plan.symbol_for(registers[a]) if a in registers else n for a, n in sizes
            )
            views.append(View(buffer, value.dtype, shape, dense_strides(shape)))
        return views

    def take(self, views: Sequence[View]) -> None:
        """Take over the memory of views that have buffers to themselves."""
        plan, moves = self._plan, []
        for view, value, registers in zip(views, self._values, self._registers, strict=True):
            for axis, size in enumerate(view.shape):
                if axis in registers:
                    plan.move(spare := plan.fresh(), size)
                    moves.append((registers[axis], spare))
                else:
                    plan.require_equal([size], [value.shape[axis]])
        for register, spare in moves:
            plan.emit("int", register, spare)
        for buffer, view in zip(self.buffers, views):
            if view.buffer is not buffer:
                view.buffer.moves = True
                plan.emit("exchange", buffer, view.buffer)


@lowers("if", refuses=too_wide)
def _if(
    g: Lowering, test: View, *inputs: View, then: Program, otherwise: Program, split: int
) -> list[View]:
    condition, state = _condition(g, test), _State(g, g.nodes[0].outputs)
    g.launches.flush()

    def side(block: Program, views: Sequence[View]) -> Callable[[], None]:
        inner = g.inner()
        inner.until = {view.buffer: -1 for view in views if g.is_last_use(view.buffer)}
        return lambda: state.take(
            _exclusive(inner, lower_block(inner, block, views), inner.until.__contains__)
        )

    g.plan.branch(condition, side(then, inputs[:split]), side(otherwise, inputs[split:]))
    return state.views()


@lowers("while", refuses=too_wide)
def _while(g: Lowering, test: View, *inputs: View, body: Program, count: int) -> list[View]:
    plan, state = g.plan, _State(g, body.inputs[:count])
    plan.move(again := plan.fresh(), _condition(g, test))
    read = {view.buffer for view in inputs[count:]}
    state.take(_exclusive(g, inputs[:count], lambda x: g.is_last_use(x) and x not in read))
    with plan.loop(again):
        inner, current = g.inner(), state.views()
        inner.until = dict.fromkeys(state.buffers, -1)
        more, *results = lower_block(inner, body, [*current, *inputs[count:]], count)
        plan.emit("int", again, element(inner, more))
        state.take(_exclusive(inner, results, inner.until.__contains__, state.buffers))
        for buffer in state.buffers:
            plan.touch(buffer)
    return state.views()
