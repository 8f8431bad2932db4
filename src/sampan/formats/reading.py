"""From a description to a Program, by applying each op's function while a builder records."""

from collections import ChainMap, Counter
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple

from sampan.compiler.ir import Program
from sampan.compiler.ir.builder import scalar_tensor
from sampan.formats import reading_control
from sampan.formats.assumptions import Answers, AssumingBuilder, Assumptions, Question, Unanswered
from sampan.formats.description import Block, Declared, Description, ModelError, Operation
from sampan.formats.operators import OPERATORS
from sampan.formats.retyping import Check, Retyped, checks_for
from sampan.formats.squeezing import Axes
from sampan.runtime import ops, symbolic
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor, payload

Variables = MutableMapping[str, Any]


class Reading(NamedTuple):
    """A program whose inputs are the model's inputs, its parameters, and then `outside`."""

    program: Program
    # Tensors that belong to no model: the state of the random generator.
    outside: list[Tensor]
    # The positions of the inputs whose new values follow the model's outputs.
    updated: list[int]
    assumptions: Assumptions
    # If set, the program computes only the answer to this, which the rest of the model needs.
    question: Question | None
    # Without answers: the open axes that outputs lack when their size is 1, by their positions.
    squeezed: dict[int, Axes]


def unsupported_ops(description: Description) -> Counter[str]:
    """Count the ops that have no row in the table."""
    return Counter(op.spelling for op in description.body.walk() if not op.kind)


def read(
    description: Description,
    parameters: dict[str, Declared],
    training: bool = False,
    retyped: Retyped = (),
    answers: Answers | None = None,
) -> Reading:
    """Build the program of a model."""
    if missing := unsupported_ops(description):
        listed = ", ".join(f"{name!r} ({count}x)" for name, count in sorted(missing.items()))
        raise ModelError(f"the model has ops that Sampan does not support: {listed}")
    if not description.body.yields:
        raise ModelError("the program has no outputs: it is cut short, or is not for inference")
    variables: Variables = {}
    with AssumingBuilder(answers) as builder, no_grad():
        for position, name in enumerate(description.body.arguments):
            dtype, shape = dict(retyped).get(position, description.types[name])
            sizes = [symbolic.open_size() if size < 0 else size for size in shape]
            builder.assumptions.sizes.update(
                (size.serial, (position, axis))
                for axis, size in enumerate(sizes)
                if isinstance(size, symbolic.Sym)
            )
            label = description.input_names[position]
            variables[name] = builder.add_input(TensorType(tuple(sizes), dtype), name=label)
        for name, (dtype, shape) in parameters.items():
            tensor = builder.add_input(TensorType(shape, dtype), name=name)
            variables[description.parameters[name]] = tensor
        inputs = list(variables.values())
        reader, question = _Reader(description, training, builder), None
        reader.checks = checks_for(description, retyped)
        try:
            outputs = reader.run(description.body, variables)
        except Unanswered as unanswered:
            outputs, question = [scalar_tensor(unanswered.number)], unanswered.question
        if not all(isinstance(output, Tensor) for output in outputs):
            raise ModelError("an output of the model is a list of tensors, which is not supported")
        squeezed = builder.squeezes.settle(outputs)
        inputs += [lifted.stand_in for lifted in builder.lifted.values()]
        pairs = enumerate(zip(inputs, builder.top.inputs, strict=True))
        updated = [position for position, (x, value) in pairs if payload(x) is not value]
        program = builder.finish([*outputs, *(inputs[position] for position in updated)])
    outside = [lifted.tensor for lifted in builder.lifted.values()]
    return Reading(program, outside, updated, builder.assumptions, question, squeezed)


class _Reader:
    checks: Sequence[Check] = ()

    def __init__(self, description: Description, training: bool, builder: AssumingBuilder) -> None:
        self.description, self.training, self.builder = description, training, builder

    def run(self, block: Block, variables: Variables) -> list[Any]:
        """Apply the ops of a block and return what it yields."""
        for operation in block.operations:
            self.builder.begin(operation)
            try:
                self.apply(operation, variables)
            except (ModelError, Unanswered):
                raise
            except Exception as error:
                name = next(filter(None, operation.results), "")
                where = f"the op {operation.spelling or operation.kind!r} that computes {name!r}"
                raise ModelError(f"{where} cannot be applied: {error}") from error
        return [self.fetch(name, variables) for name in block.yields]

    def fetch(self, operand: Any, variables: Variables) -> Any:
        if isinstance(operand, list):
            return [self.fetch(item, variables) for item in operand]
        if not isinstance(operand, str):
            return operand
        if operand not in variables and operand in self.description.types:
            raise ModelError(f"the variable {operand!r} is used, but nothing computes it")
        # What has no tensor type is a list, which the legacy format starts empty without an op.
        return variables.get(operand, [])

    def apply(self, operation: Operation, variables: Variables) -> None:
        kind, attrs = operation.kind, operation.attrs
        added = kind == "share_data" and not operation.spelling
        if added and variables.get(operation.operands[0]) is None:
            # Rows leave out the results that only Paddle's gradients read, which files flag too.
            return
        if kind == "select_input":
            # Where the condition is known, only one of the two branches has assigned anything.
            options, mask = operation.operands
            operands = [list(map(variables.get, options)), self.fetch(mask, variables)]
        else:
            operands = self.fetch(operation.operands, variables)
        for check in self.checks:
            check(operation, variables, self.description.types)
        if operation.blocks:
            results = self.control(operation, operands, variables)
        else:
            if "is_test" in attrs or "_quantize_dequantize_" in kind:
                attrs = {**attrs, "is_test": not self.training}
            results = OPERATORS[kind].compute(*operands, **attrs)
        for name, result in zip(
            operation.results, results if type(results) is tuple else [results]
        ):
            if isinstance(name, list):
                variables.update(zip(name, result, strict=True))
            elif name is not None:
                variables[name] = self.ranked(result)

    def ranked(self, result: Any) -> Any:
        if self.description.lacks_scalars and isinstance(result, Tensor) and not result.ndim:
            return ops.reshape(result, (1,))
        return result

    def control(self, operation: Operation, operands: list[Any], variables: Variables) -> Any:
        """Apply `if` or `while`. The outer variables that its blocks assign are results too."""
        assigned = dict.fromkeys(name for block in operation.blocks for name in block.assigned())
        shared = [name for name in assigned if name in variables or name in operation.exports]
        test, *initial = operands

        def enter(block: Block, values: Sequence[Any] = ()) -> list[Any]:
            given = zip([*block.arguments, *shared], values)
            inner = ChainMap({name: x for name, x in given if x is not None}, variables)
            return [*self.run(block, inner), *map(inner.get, shared)]

        if operation.kind == "if":
            then, otherwise = operation.blocks
            found = reading_control.choose(test, lambda: enter(then), lambda: enter(otherwise))
        else:
            (body,) = operation.blocks
            initial += map(variables.get, shared)
            found = reading_control.repeat(test, initial, lambda values: enter(body, values))
        count = len(found) - len(shared)
        variables.update((name, x) for name, x in zip(shared, found[count:]) if x is not None)
        return tuple(found[:count])
