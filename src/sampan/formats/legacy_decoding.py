"""From the legacy format (`.pdmodel`) to a description."""

from fractions import Fraction
from typing import Any

import numpy as np

from sampan.formats import schema
from sampan.formats.description import Block, Description, ModelError, Operation
from sampan.formats.gradient_stops import detach_flagged
from sampan.formats.legacy_branches import join_branches
from sampan.formats.legacy_defaults import defaults_of
from sampan.formats.offsets import add_offsets
from sampan.formats.operators import BY_LEGACY_NAME
from sampan.formats.releases import FOLLOWED, WITH_SCALARS, Release, mark_habits
from sampan.formats.signatures import Operand, Signature

Inputs = dict[str, list[str]]
# The version is that of the Paddle that wrote the file: 2006002 for 2.6.2.
_FIRST_UNKNOWN = 4_000_000
_CONTROL = {"conditional_block": "Cond", "conditional_block_infer": "Cond", "while": "Condition"}
# The later names of attributes that early releases call otherwise.
RENAMED = {
    "flip": {"dims": "axis"},
    "roll": {"dims": "axis"},
    "trace": {"dim1": "axis1", "dim2": "axis2"},
    "fill_any": {"value_float": "value"},
}
# Attributes by which a pass of Paddle's predictor has merged other work into an op.
FUSIONS = {
    *("fuse_activation", "fuse_relu", "fuse_brelu", "fuse_residual_connection", "fuse_with_relu"),
    *("fuse_relu_before_depthwise_conv", "fused_reshape_Out", "fused_transpose_Out"),
    *("fused_reshape_X", "fused_transpose_X", "fused_reshape_Y", "fused_transpose_Y"),
}


def decode(data: bytes) -> Description:
    """Decode the bytes of a `.pdmodel` file."""
    program = schema.parse("Program", data)
    number = program.version.version
    version = f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"
    if not program.blocks:
        raise ModelError("it holds no program, so it is damaged or no Paddle model file")
    if number >= _FIRST_UNKNOWN:
        raise ModelError(f"it is in the newer format of Paddle {version}; Sampan reads up to 3.x")
    own = _is_from_sampan(program)
    release = (
        FOLLOWED if own else tuple(map(int, version.split("."))) if number else _guess(program)
    )
    description = Description(
        version=version, lacks_scalars=release < WITH_SCALARS, from_sampan=own
    )
    for block in program.blocks:
        for variable in block.variables:
            _declare(description, variable)
    body = description.body = _block(dict(enumerate(program.blocks)), 0, release)
    ops = program.blocks[0].ops
    body.arguments, body.yields = _columns(ops, "feed"), _columns(ops, "fetch")
    description.input_names, description.output_names = body.arguments, body.yields
    for block in [body, *(inner for operation in body.walk() for inner in operation.blocks)]:
        join_branches(block)
    mark_habits(description, release)
    if own:
        _restore_factors(body)
    add_offsets(description, {x.name: x.type.dense.levels for x in program.blocks[0].variables})
    variables = (variable for block in program.blocks for variable in block.variables)
    detach_flagged(description, {variable.name for variable in variables if variable.stop_gradient})
    return description


def _is_from_sampan(program: Any) -> bool:
    """Sampan's files have the number of Paddle 2.6.2, but none of its bookkeeping."""
    block = program.blocks[0]
    checked = {variable.name for variable in block.variables if variable.check_feed}
    return (
        program.version.version == schema.WRITTEN_VERSION
        and not program.HasField("op_versions")
        and all(len(op.attributes) == 1 for op in block.ops if op.type == "feed")
        and checked.issuperset(_columns(block.ops, "feed"))
    )


def _guess(program: Any) -> Release:
    """A Paddle that was built between releases has the number 0."""
    slots = (slot for block in program.blocks for op in block.ops for slot in op.inputs)
    used = {name for slot in slots for name in slot.variables}
    types = (x.type for block in program.blocks for x in block.variables if x.name in used)
    if any(type.kind == schema.DENSE and not type.dense.tensor.dims for type in types):
        return 2, 6, 2
    return (2, 4) if program.HasField("op_versions") else (1, 8)


def _restore_factors(body: Block) -> None:
    """Undo the format's rounding of factors to float32, which would make 0.7 of 10 pixels 6."""

    def restored(factor: float) -> float:
        simple = float(Fraction(factor).limit_denominator(1000))
        return simple if np.float32(simple) == factor else float(str(np.float32(factor)))

    for operation in body.walk():
        if operation.kind.endswith("_interp") and isinstance(operation.attrs.get("scale"), list):
            operation.attrs["scale"] = list(map(restored, operation.attrs["scale"]))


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


def _block(unused: dict[int, Any], index: int, release: Release) -> Block:
    if index not in unused:
        raise ModelError(f"it is damaged: block {index} is missing or is used twice")
    ops = (op for op in unused.pop(index).ops if op.type not in ("feed", "fetch"))
    return Block([], [_operation(unused, op, release) for op in ops])


def _attributes(op: Any) -> dict[str, Any]:
    renamed = RENAMED.get(op.type, {})
    return {renamed.get(attribute.name, attribute.name): attribute for attribute in op.attributes}


def _operation(unused: dict[int, Any], op: Any, release: Release) -> Operation:
    inputs = {slot.name: slot.variables[:] for slot in op.inputs}
    outputs = {slot.name: slot.variables[:] for slot in op.outputs}
    attributes, type = _attributes(op), op.type
    if type in _CONTROL:
        test = inputs[_CONTROL[type]][:1]
        block = _block(unused, attributes["sub_block"].block, release)
        if type == "while":
            block.yields = test
        kind, blocks = ("while", [block]) if type == "while" else ("if", [block, Block()])
        return Operation(kind, [*test], {}, [], blocks, outputs.get("Out", []), type)
    signature = BY_LEGACY_NAME.get(type)
    if signature is None:
        return Operation("", [], {}, [], spelling=str(type))
    if unread := _unread(signature, inputs, attributes):
        return Operation("", [], {}, [], spelling=f"{type} with {unread[0]}")
    if type == "write_to_array":
        inputs["Out"] = outputs["Out"]
    defaults = defaults_of(type, release)
    operands = [_operand(operand, inputs, attributes, defaults) for operand in signature.operands]
    results = [
        outputs.get(name, []) if many else next(iter(outputs.get(name, ())), None)
        for name, many in signature.results
    ]
    attrs = _keywords(signature, attributes, defaults)
    return Operation(signature.name, operands, attrs, results, spelling=type)


def _unread(signature: Signature, inputs: Inputs, attributes: dict[str, Any]) -> list[str]:
    """List what an op was given that bears on its results, and that its row cannot take."""
    # X_W only orders the writes of a list's gradient.
    slots = {"X_W", *(slot.name for operand in signature.operands for slot in operand.slots)}
    keywords = (attributes[row.legacy] for row in signature.attributes if row.legacy in attributes)
    return [
        *(slot for slot, names in inputs.items() if names and slot not in slots),
        *(name for name in sorted(FUSIONS & attributes.keys()) if _value(attributes[name])),
        *(
            f"a tensor as {x.name}"
            for x in keywords
            if "variable" in schema.ATTRIBUTE_FIELDS[x.type]
        ),
        *(name for name in {"head_number"} & attributes.keys() if _value(attributes[name]) != 1),
    ]


def _operand(
    operand: Operand, inputs: Inputs, attributes: dict[str, Any], defaults: dict[str, Any]
) -> Any:
    for name, many in operand.slots:
        if names := inputs.get(name):
            return names if many else names[0]
    attribute = attributes.get(operand.attribute)
    if attribute is None:
        default = defaults.get(operand.attribute)
        return float(default) if isinstance(default, str) else default
    return float(attribute.string) if attribute.HasField("string") else _value(attribute)


def _keywords(
    signature: Signature, attributes: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    keywords = {}
    for row in signature.attributes:
        name = row.legacy
        if name in attributes or name in defaults:
            value = _value(attributes[name]) if name in attributes else defaults[name]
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
