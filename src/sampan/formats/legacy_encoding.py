"""From a description to the legacy format (`.pdmodel`), as Paddle 2.6 writes it."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from sampan.formats import schema
from sampan.formats.description import Block, Declared, Description, ModelError, Operation, names_in
from sampan.formats.gradient_stops import stopped_in
from sampan.formats.operators import OPERATORS
from sampan.formats.signatures import Operand, natural_type
from sampan.runtime import dtypes

# Paddle's `jit.load` finds an output of such a name only if a `scale` op computes it.
SCALED_OUTPUT = "save_infer_model/scale_"
Slots = Mapping[str, Sequence[str]]


def encode(description: Description) -> bytes:
    """Return the bytes of a `.pdmodel` file."""
    return bytes(_Encoder(description).model().SerializeToString())


def attribute(name: str, type: str, value: Any) -> Any:
    """Return the message of an attribute, given the field that holds its value."""
    if type == "dtype":
        type, value = "int", schema.DTYPE_NUMBERS[value]
    number = schema.ATTRIBUTE_FIELDS.index(type)
    return schema.new("Attribute", name=name, type=number, **{type: value})


class _Encoder:
    def __init__(self, description: Description) -> None:
        self.description, self.types = description, dict(description.types)
        self.program = schema.new("Program", version={"version": schema.WRITTEN_VERSION})
        self.block = self.program.blocks.add(index=0, parent=-1)
        self.declared: set[str] = set()
        self.stopped = stopped_in(description)
        self.serials = itertools.count()

    def model(self) -> Any:
        description = self.description
        for name, kind in (("feed", schema.FEED), ("fetch", schema.FETCH)):
            self.block.variables.add(name=name, type={"kind": kind}, persistable=True)
        self.declared |= {"feed", "fetch"}
        for name in description.parameters:
            stop = name not in description.trainable
            self.declare(name, persistable=True, is_parameter=True, stop_gradient=stop)
        # Paddle's `jit.load` takes the inputs in the reverse order of these ops.
        for column, name in reversed(list(enumerate(description.input_names))):
            self.declare(name, check_feed=True, stop_gradient=True)
            self.add("feed", {"X": ["feed"]}, {"Out": [name]}, attribute("col", "int", column))
        self.operations(description.body)
        for column, (name, x) in enumerate(zip(description.output_names, description.body.yields)):
            self.types[name] = self.types[x]
            if name.startswith(SCALED_OUTPUT):
                self.plain(
                    Operation("scale", [x, 1.0], {"bias": 0.0, "bias_after_scale": True}, [name])
                )
            elif name != x:
                self.assign([x], [name])
            self.add("fetch", {"X": [name]}, {"Out": ["fetch"]}, attribute("col", "int", column))
        return self.program

    def declare(self, name: str, **flags: bool) -> None:
        if name not in self.declared:
            self.declared.add(name)
            type = {
                "kind": schema.DENSE,
                "dense": {"tensor": schema.tensor_message(self.types[name])},
            }
            stopped = name in self.stopped or not self.types[name].dtype.is_inexact
            flags.setdefault("stop_gradient", stopped)
            self.block.variables.add(name=name, type=type, **flags)

    def temporary(self, type: Declared | None = None) -> str:
        """Declare a variable for control flow: a tensor, or else the scopes of a block."""
        name = f"control/{next(self.serials)}"
        if type is None:
            self.declared.add(name)
            self.block.variables.add(name=name, type={"kind": schema.SCOPES})
        else:
            self.types[name] = type
            self.declare(name)
        return name

    def add(self, type: str, inputs: Slots, outputs: Slots, *attributes: Any) -> None:
        for names in outputs.values():
            for name in names:
                self.declare(name)
        slots = [
            [{"name": slot, "variables": names} for slot, names in side.items()]
            for side in (inputs, outputs)
        ]
        self.block.ops.add(type=type, inputs=slots[0], outputs=slots[1], attributes=attributes)

    def assign(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self.add("assign", {"X": [source]}, {"Out": [target]})

    def operations(self, block: Block) -> None:
        for operation in block.operations:
            {"if": self.branch, "while": self.loop}.get(operation.kind, self.plain)(operation)

    def plain(self, operation: Operation) -> None:
        signature, given = OPERATORS[operation.kind].signature, operation.attrs
        if not signature.legacy_names:
            raise ModelError(f"the legacy format has no op {signature.name}; save it as .json")
        inputs: dict[str, list[str]] = {}
        attributes = [
            attribute(row.legacy, row.legacy_type or natural_type(value), value)
            for row in signature.attributes
            if row.legacy and (value := given.get(row.keyword)) is not None
        ]
        for operand, value in zip(signature.operands, operation.operands):
            if names := list(names_in(value)):
                many = isinstance(value, list)
                inputs.update((slot.name, names) for slot in operand.slots if slot.many == many)
                value = self.placeholder(operand, names[0])
            if value is not None and operand.attribute:
                type = operand.type or natural_type(value)
                attributes.append(attribute(operand.attribute, type, value))
        results = zip(signature.results, operation.results)
        outputs = {slot.name: list(names_in(result)) for slot, result in results}
        # MeanOut and the like must be the very variables that they update.
        outputs |= {
            f"{slot}Out": names for slot, names in inputs.items() if f"{slot}Out" in outputs
        }
        self.add(signature.legacy_names[0], inputs, outputs, *attributes)

    def placeholder(self, operand: Operand, variable: str) -> list[int] | None:
        """Return the attribute that Paddle 2 looks at even where a tensor takes its place."""
        if operand.type == "ints":
            return [-1] * self.types[variable].shape[0]
        return [] if operand.attribute == "shape" else None

    def nested(self, block: Block, targets: Sequence[str]) -> tuple[Any, list[str]]:
        """Add a block that assigns its yields. Return its attribute and the variables it reads."""
        outer, index = self.block, len(self.program.blocks)
        self.block = self.program.blocks.add(index=index, parent=outer.index)
        self.operations(block)
        self.assign(block.yields, targets)
        inner, self.block = self.block, outer
        local = {variable.name for variable in inner.variables}
        used = (name for op in inner.ops for slot in op.inputs for name in slot.variables)
        read = [name for name in dict.fromkeys(used) if name not in local]
        return attribute("sub_block", "block", index), read

    def branch(self, operation: Operation) -> None:
        (test,), sides = operation.operands, []
        opposite, mask = (
            self.temporary(self.types[test]),
            self.temporary(Declared(dtypes.int32, ())),
        )
        self.add("logical_not", {"X": [test]}, {"Out": [opposite]})
        for condition, block in zip((test, opposite), operation.blocks):
            sides.append([self.temporary(self.types[name]) for name in operation.results])
            inner, read = self.nested(block, sides[-1])
            inputs = {"Cond": [condition], "Input": read}
            outputs = {"Out": sides[-1], "Scope": [self.temporary()]}
            scalar = attribute("is_scalar_condition", "bool", True)
            self.add("conditional_block", inputs, outputs, inner, scalar)
        self.plain(
            Operation("cast", [test], {"dtype": dtypes.int32, "in_dtype": dtypes.bool_}, [mask])
        )
        for result, then, otherwise in zip(operation.results, *sides):
            self.add("select_input", {"X": [otherwise, then], "Mask": [mask]}, {"Out": [result]})

    def loop(self, operation: Operation) -> None:
        (test, *initial), (body,) = operation.operands, operation.blocks
        self.assign(initial, body.arguments)
        carried = [test, *body.arguments]
        inner, read = self.nested(body, carried)
        inputs = {"Condition": [test], "X": list(dict.fromkeys([*read, *body.arguments]))}
        outputs = {"Out": carried, "StepScopes": [self.temporary()]}
        self.add("while", inputs, outputs, inner, attribute("is_test", "bool", True))
        self.assign(body.arguments, operation.results)
