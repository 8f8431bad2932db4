"""From a Program to a description: first decompose what Paddle lacks, then name each op."""

from collections.abc import Mapping, Sequence

from sampan.compiler.ir import Program
from sampan.formats.description import Block, Description, names_in
from sampan.formats.gradient_stops import flag_as_paddle_does
from sampan.formats.writing.decomposition import decompose
from sampan.formats.writing.rules import RULES
from sampan.formats.writing.writer import Writer


def describe(
    program: Program,
    inputs: Mapping[int, str],
    parameters: Mapping[int, str],
    outputs: Sequence[str],
    squeezed: Mapping[int, Sequence[int]] | None = None,
) -> Description:
    """Describe a program, given names for its inputs by position and for its leading outputs.

    An input without a name is the state of the random generator, which files do not hold. A
    primitive that Paddle lacks becomes an op without a kind. `squeezed` has the open axes
    that outputs lack when their size is 1.
    """
    names = {**inputs, **parameters}
    program = decompose(program, list(names), len(outputs))
    writer = Writer(RULES, {*names.values(), *outputs})
    description = writer.description
    variables = [writer.declare(v.type, name) for v, name in zip(program.inputs, names.values())]
    results = writer.run(program, variables)
    for position, axes in (squeezed or {}).items():
        results[position] = _squeezed(writer, results[position], axes)
    description.body.arguments = description.input_names = list(inputs.values())
    description.parameters = {name: name for name in parameters.values()}
    description.body.yields, description.output_names = results, list(outputs)
    flag_as_paddle_does(description)
    _drop_unused(description.body, set())
    return description


def _squeezed(writer: Writer, x: str, axes: Sequence[int]) -> str:
    """Readers take a named axis for 1 until they see otherwise, so none is named without need."""
    type = writer.type(x)
    candidates = [axis for axis, size in enumerate(type.shape) if size in (-1, 1)]
    if candidates == list(axes):
        return writer.emit("squeeze", type, x, [])  # type: ignore[no-any-return]
    shape = tuple(size for axis, size in enumerate(type.shape) if axis not in axes)
    return writer.emit("squeeze", type._replace(shape=shape), x, list(axes))  # type: ignore[no-any-return]


def _drop_unused(block: Block, used: set[str]) -> None:
    """The predictor of Paddle 2 crashes on a constant that nothing uses."""
    used.update(block.yields)
    kept = []
    for operation in reversed(block.operations):
        if operation.kind == "assert" or not used.isdisjoint(names_in(operation.results)):
            kept.append(operation)
            used.update(names_in(operation.operands))
            for inner in operation.blocks:
                _drop_unused(inner, used)
    block.operations = kept[::-1]
