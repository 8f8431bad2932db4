"""From a Program to a description: first decompose what Paddle lacks, then name each op."""

from collections.abc import Mapping, Sequence

from sampan.compiler.ir import Program
from sampan.formats.description import Block, Description, names_in
from sampan.formats.writing.decomposition import decompose
from sampan.formats.writing.rules import RULES
from sampan.formats.writing.writer import Writer


def describe(
    program: Program,
    inputs: Mapping[int, str],
    parameters: Mapping[int, str],
    outputs: Sequence[str],
) -> Description:
    """Describe a program, given names for its inputs by position and for its leading outputs.

    An input without a name is the state of the random generator, which files do not hold. A
    primitive that Paddle lacks becomes an op without a kind.
    """
    names = {**inputs, **parameters}
    program = decompose(program, list(names), len(outputs))
    writer = Writer(RULES, {*names.values(), *outputs})
    description = writer.description
    variables = [writer.declare(v.type, name) for v, name in zip(program.inputs, names.values())]
    results = writer.run(program, variables)
    description.body.arguments = description.input_names = list(inputs.values())
    description.parameters = {name: name for name in parameters.values()}
    description.body.yields, description.output_names = results, list(outputs)
    _drop_unused(description.body, set())
    return description


def _drop_unused(block: Block, used: set[str]) -> None:
    """The predictor of Paddle 2 crashes on a constant that nothing uses."""
    used.update(block.yields)
    kept = []
    for operation in reversed(block.operations):
        if not used.isdisjoint(names_in(operation.results)):
            kept.append(operation)
            used.update(names_in(operation.operands))
            for inner in operation.blocks:
                _drop_unused(inner, used)
    block.operations = kept[::-1]
