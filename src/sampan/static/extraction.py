"""Takes from a static program the graph that some results need."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sampan.compiler import ir
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.markers import DETACH, REDIRECT
from sampan.compiler.ir.program import live_nodes
from sampan.runtime import ops, symbolic
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Op, TensorType
from sampan.runtime.tensor import Tensor
from sampan.static.host import CALL, WATCH
from sampan.static.markers import TRAIN_OR_TEST


class Extract(NamedTuple):
    """A graph, and what its inputs and outputs stand for in the static program."""

    program: ir.Program
    sources: list[ir.Value]
    # The inputs whose new values follow the outputs that were asked for.
    updated: list[ir.Value]


class MissingInputsError(Exception):
    """A result needs inputs that are absent, which are the argument."""


class _Chooser(ir.Builder):
    def __init__(self, trains: Callable[[int], bool], silent: bool) -> None:
        super().__init__()
        self._trains, self._silent = trains, silent

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[ir.Value]:
        if op is TRAIN_OR_TEST:
            return [self.value_of(inputs[not self._trains(attrs["step"])])]
        if op is WATCH or (op is CALL and self._silent and not attrs["types"]):
            return [self.value_of(inputs[0])]
        return super().record(op, inputs, attrs)


def extract(
    whole: ir.Program,
    trains: Callable[[int], bool],
    updates: Mapping[ir.Value, ir.Value],
    absent: Collection[ir.Value],
    kept: Sequence[ir.Value] = (),
    prune: bool = False,
    turn: ir.Value | None = None,
) -> Extract:
    """Return what computes the outputs and the updates. Its inputs start with `kept`.

    `trains(step)` chooses for each `TRAIN_OR_TEST`. A check that needs an `absent` input is left
    out, and with `prune` so is an update. A value in `kept` that ops compute becomes an input.
    Given the input that is `host.TURN`, calls of Python that have no results are left out.
    """
    count, ends = len(whole.outputs), [*whole.outputs, *updates.values()]
    nodes, inputs = live_nodes(whole.nodes, ends), {value: value for value in whole.inputs}
    for value in kept:
        if value.node is not None:
            inputs[value] = _cut(nodes, value)
    with _Chooser(trains, turn is not None) as builder, no_grad():
        tensors = [builder.add_input(value.type) for value in inputs.values()]
        tensors = [ops.zeros_like(x) if old is turn else x for old, x in zip(inputs, tensors)]
        program = builder.finish(ir.replay(ir.Program([*inputs.values()], nodes, ends), tensors))
    twins = dict(zip(inputs, program.inputs))
    lacks = _lacking(program, {twins[value]: value for value in absent})
    changed = {
        old: new
        for old, new in zip(updates, program.outputs[count:])
        if _origin(new) is not twins[old] and not (prune and new in lacks)
    }
    program.outputs[count:] = changed.values()
    if missing := {old for value in program.outputs for old in lacks.get(value, ())}:
        raise MissingInputsError([value for value in inputs if value in missing])
    program.nodes = live_nodes([n for n in program.nodes if n not in lacks], program.outputs)
    used = {value for node in program.nodes for value in node.inputs} | set(program.outputs)
    program.inputs = [new for new in twins.values() if new in used]
    free = {unknown.serial for unknown in program.free_symbols()}
    used.update(x for x in twins.values() if any(s.serial in free for _, s in x.binds))
    sources = [*kept, *(old for old, new in twins.items() if new in used and old not in kept)]
    program.inputs = [twins[old] for old in sources]
    return Extract(program, sources, list(changed))


def _cut(nodes: list[ir.Node], value: ir.Value) -> ir.Value:
    """Return an input, from which a replay of `nodes` takes `value` and its open sizes."""
    sizes = tuple(symbolic.open_size() if isinstance(n, symbolic.Sym) else n for n in value.shape)
    given = ir.Value(TensorType(sizes, value.dtype))
    declared: Any = enumerate(value.shape)
    given.binds = tuple((axis, n) for axis, n in declared if getattr(n, "op", "") == "symbol")
    place = next((i + 1 for i, node in enumerate(nodes) if node is value.node), 0)
    nodes.insert(place, ir.Node(ops.creation.COPY, [given], {}, [value]))
    return given


def _origin(value: ir.Value) -> ir.Value:
    """Return the earliest value that is certain to have the same elements."""
    while value.node is not None and (source := _passed_on(value.node, value)) is not None:
        value = source
    return value


def _passed_on(node: ir.Node, value: ir.Value) -> ir.Value | None:
    if node.op in (ops.creation.COPY, DETACH, REDIRECT):
        return node.inputs[0]
    place = node.outputs.index(value)
    if node.op is WHILE:
        body = node.attrs["body"]
        same = _origin(body.outputs[1 + place]) is body.inputs[place]
        return node.inputs[1 + place] if same else None
    if node.op is IF:
        then, otherwise = node.attrs["then"], node.attrs["otherwise"]
        outer = dict(zip([*then.inputs, *otherwise.inputs], node.inputs[1:]))
        a, b = (outer.get(_origin(block.outputs[place])) for block in (then, otherwise))
        return a if a is not None and b is not None and _origin(a) is _origin(b) else None
    return None


def _lacking(program: ir.Program, absent: Mapping[ir.Value, ir.Value]) -> dict[Any, set[ir.Value]]:
    """Return the absent inputs that each node, value and symbol (by serial number) depends on."""
    lacks: dict[Any, set[ir.Value]] = {}

    def spread(values: Sequence[ir.Value], causes: set[ir.Value]) -> None:
        for value in values:
            lacks.update(dict.fromkeys([value, *(s.serial for _, s in value.binds)], causes))

    for value, cause in absent.items():
        spread([value], {cause})
    for node in program.nodes if absent else ():
        reads = [*node.inputs, *(unknown.serial for unknown in node.symbols())]
        if causes := {cause for read in reads for cause in lacks.get(read, ())}:
            lacks[node] = causes
            spread(node.outputs, causes)
    return lacks
