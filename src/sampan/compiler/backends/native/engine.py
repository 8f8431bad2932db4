"""The native engine, as the rest of the compiler sees it."""

import json
from collections.abc import Sequence

import numpy as np

from sampan.compiler.backends.engine import Compiled, Listings, Options, Stored, Timing
from sampan.compiler.backends.native.code import compiling
from sampan.compiler.backends.native.running.memory import aligned
from sampan.compiler.backends.native.running.plan import Output, Plan
from sampan.compiler.backends.native.running.runner import Runner
from sampan.compiler.ir.program import Node, Program
from sampan.runtime.op import Array
from sampan.runtime.processors import thread_count

# The passes and the lowering are imported where they are used: a stored plan needs neither.


def passes(program: Program) -> None:
    from sampan.compiler.backends.native.rewrites import save_work

    save_work(program)


def claims(node: Node) -> bool:
    from sampan.compiler.backends.native.lowering import refusal
    from sampan.compiler.backends.native.rewrites import is_spelled

    return is_spelled(node) or not refusal(node)


def compile(program: Program, options: Options) -> Compiled:
    from sampan.compiler.backends.native.lowering import lower, refusal
    from sampan.compiler.backends.native.rewrites import decomposed

    if options.any_layout:
        from sampan.compiler.backends.native.layouts import ByLayout

        simple = decomposed(program)[0]
        left = {node.op.name: why for node in simple.walk() if (why := refusal(node))}
        return Compiled("native+numpy" if left else "native", ByLayout(simple, options).run, left)
    plan, fallbacks = lower(decomposed(program)[0], options)
    run = Runner(plan, thread_count(options.threads)).run
    if fallbacks:
        return Compiled("native+numpy", run, fallbacks)
    return Compiled("native", run, {}, lambda: _stored(plan))


def identity(options: Options) -> str:
    return f"native {compiling.identity()} {options.bfloat16}"


def _stored(plan: Plan) -> Stored:
    fields = list(plan.constants), list(plan.codes), plan.record, plan.inputs, plan.outputs
    return {
        "fields": np.frombuffer(json.dumps([*fields, plan.ahead]).encode(), np.uint8),
        "instructions": plan.instructions,
        "registers": plan.registers,
        **{f"constant{n}": array.ravel().view(np.uint8) for n, array in plan.constants.items()},
        **{f"code{register}": code.stored() for register, code in plan.codes.items()},
    }


def restore(stored: Stored, options: Options) -> Compiled:
    places, kernels, record, inputs, outputs, ahead = json.loads(stored["fields"].tobytes())
    constants = {register: aligned(stored.pop(f"constant{register}")) for register in places}
    codes = {register: compiling.Code.restored(stored[f"code{register}"]) for register in kernels}
    outputs = [Output(*fields) for fields in outputs]
    program = stored["instructions"], stored["registers"], record
    plan = Plan(*program, constants, codes, inputs, outputs, ahead, [])
    return Compiled("native", Runner(plan, thread_count(options.threads)).run, {})


def profile(program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
    from sampan.compiler.backends.native.profiling import time_launches

    return time_launches(program, options, arrays)


def listings(program: Program, options: Options) -> Listings:
    from sampan.compiler.backends.native.listing import list_kernels

    return list_kernels(program, options)
