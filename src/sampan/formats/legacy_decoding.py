"""From the legacy format (`.pdmodel`) to a description."""

from typing import Any

from sampan.formats import schema
from sampan.formats.description import Block, Description, ModelError, Operation
from sampan.formats.gradient_stops import detach_flagged
from sampan.formats.legacy_branches import join_branches
from sampan.formats.operators import BY_LEGACY_NAME
from sampan.formats.signatures import Operand, Signature

# The version is that of the Paddle that wrote the file: 2006002 for 2.6.2.
_FIRST_WITH_SCALARS, _FIRST_UNKNOWN = 2_005_000, 4_000_000
_CONTROL = {"conditional_block": "Cond", "conditional_block_infer": "Cond", "while": "Condition"}


def decode(data: bytes) -> Description:
    """Decode the bytes of a `.pdmodel` file."""
    program = schema.parse("Program", data)
    number = program.version.version
    version = f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"
    if not program.blocks:
        raise ModelError("it holds no program, so it is damaged or no Paddle model file")
    if number >= _FIRST_UNKNOWN:
        raise ModelError(f"it is in the newer format of Paddle {version}; Sampan reads up to 3.x")
    description = Description(version=version, lacks_scalars=0 < number < _FIRST_WITH_SCALARS)
    for block in program.blocks:
        for variable in block.variables:
            _declare(description, variable)
    body = description.body = _block(dict(enumerate(program.blocks)), 0)
    ops = program.blocks[0].ops
    body.arguments, body.yields = _columns(ops, "feed"), _columns(ops, "fetch")
    description.input_names, description.output_names = body.arguments, body.yields
    for block in [body, *(inner for operation in body.walk() for inner in operation.blocks)]:
        join_branches(block)
    variables = (variable for block in program.blocks for variable in block.variables)
    detach_flagged(description, {variable.name for variable in variables if variable.stop_gradient})
    return description


def _declare(description: Description, variable: Any) -> None:
    name, tensor = variable.name, variable.type.dense.tensor
    if variable.type.kind != schema.DENSE or tensor.dtype not in schema.DTYPES:
        return
    description.types[name] = schema.declared(tensor)
    if variable.persistable:
        description.parameters[name] = name
        if not variable.stop_gradient and description.types[name].dtype.is_inexact:
            description.trainable.add(name)


def _columns(ops: Any, type: str) -> list[str]:
    chosen = [op for op in ops if op.type == type]
    chosen.sort(key=lambda op: _value(_attributes(op)["col"]))
    return [(op.outputs if type == "feed" else op.inputs)[0].variables[0] for op in chosen]


def _block(unused: dict[int, Any], index: int) -> Block:
    if index not in unused:
        raise ModelError(f"it is damaged: block {index} is missing or is used twice")
    ops = unused.pop(index).ops
    return Block([], [_operation(unused, op) for op in ops if op.type not in ("feed", "fetch")])


def _attributes(op: Any) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in op.attributes}


def _operation(unused: dict[int, Any], op: Any) -> Operation:
    inputs = {slot.name: slot.variables[:] for slot in op.inputs}
    outputs = {slot.name: slot.variables[:] for slot in op.outputs}
    attributes, type = _attributes(op), op.type
    if type in _CONTROL:
        test, block = inputs[_CONTROL[type]][:1], _block(unused, attributes["sub_block"].block)
        if type == "while":
            block.yields = test
        kind, blocks = ("while", [block]) if type == "while" else ("if", [block, Block()])
        return Operation(kind, [*test], {}, [], blocks, outputs.get("Out", []), type)
    signature = BY_LEGACY_NAME.get(type)
    if signature is None:
        return Operation("", [], {}, [], spelling=str(type))
    if type == "write_to_array":
        inputs["Out"] = outputs["Out"]
    operands = [_operand(operand, inputs, attributes) for operand in signature.operands]
    results = [
        outputs.get(name, []) if many else next(iter(outputs.get(name, ())), None)
        for name, many in signature.results
    ]
    attrs = _keywords(signature, attributes)
    return Operation(signature.name, operands, attrs, results, spelling=type)


def _operand(operand: Operand, inputs: dict[str, list[str]], attributes: dict[str, Any]) -> Any:
    for name, many in operand.slots:
        if names := inputs.get(name):
            return names if many else names[0]
    attribute = attributes.get(operand.attribute)
    if attribute is None:
        return None
    return float(attribute.string) if attribute.HasField("string") else _value(attribute)


def _keywords(signature: Signature, attributes: dict[str, Any]) -> dict[str, Any]:
    keywords = {}
    for row in signature.attributes:
        if row.legacy in attributes:
            value = _value(attributes[row.legacy])
            keywords[row.keyword] = schema.DTYPES.get(value) if "dtype" in row.keyword else value
    return keywords


def _value(attribute: Any) -> Any:
    field = schema.ATTRIBUTE_FIELDS[attribute.type]
    value = getattr(attribute, field)
    if field.startswith("scalar"):
        return _scalar(value) if field == "scalar" else [_scalar(item) for item in value]
    return value[:] if field.endswith("s") else value


def _scalar(scalar: Any) -> Any:
    return getattr(scalar, {1: "bool", 2: "long", 3: "double"}[scalar.type])
