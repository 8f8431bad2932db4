"""Lowerings of branches, loops and checks. A block hands its failure on as one more result."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from sampan.compiler.backends.xla.table import Trace, Wire, lowers
from sampan.compiler.ir.program import Program


@lowers("check")
def _check(t: Trace, condition: Wire, **error: Any) -> list[Wire]:
    t.fail_if(~condition)
    return []


def _run(t: Trace, block: Program, inputs: Any) -> list[Wire]:
    inner = t.inner()
    inner.failed = t.failed
    outputs = inner.block(block, inputs)
    return [jnp.asarray(x) for x in (inner.failed, *outputs)]


@lowers("if", widens=False)
def _if(
    t: Trace, test: Wire, *inputs: Wire, then: Program, otherwise: Program, split: int
) -> list[Wire]:
    failed, *results = lax.cond(
        test, lambda: _run(t, then, inputs[:split]), lambda: _run(t, otherwise, inputs[split:])
    )
    t.fail_if(failed)
    return results


@lowers("while", widens=False)
def _while(t: Trace, test: Wire, *inputs: Wire, body: Program, count: int) -> list[Wire]:
    # A failure ends the loop, which might never end on the values that it leaves.
    failed, _, *results = lax.while_loop(
        lambda state: ~state[0] & state[1],
        lambda state: _run(t, body, [*state[2:], *inputs[count:]]),
        [jnp.asarray(x) for x in (t.failed, test, *inputs[:count])],
    )
    t.fail_if(failed)
    return results
