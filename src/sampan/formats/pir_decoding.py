"""From PIR's JSON format to a description."""

import json
import math
from typing import Any

from sampan.formats.description import Block, Declared, Description, ModelError, Operation
from sampan.formats.gradient_stops import detach_flagged
from sampan.formats.operators import OPERATORS
from sampan.formats.releases import FOLLOWED, mark_habits
from sampan.runtime.dtypes import DTYPES, bfloat16

VERSION = 4
# The release that brought each earlier version of the format.
_RELEASES = {0: (3, 0), 1: (3, 0), 2: (3, 1), 3: (3, 2)}
_TAGS = {
    "bool": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "ui8": "uint8",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
ELEMENT_TYPES = {f"0.t_{tag}": DTYPES[label] for tag, label in _TAGS.items()}
NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}

# Which operand an op overwrites. Without a row, one whose name ends in "_" overwrites its first.
_OVERWRITTEN = {"batch_norm_": None, "sync_batch_norm_": None, "assign_out_": 1, "array_pop": 0}
_OVERWRITTEN["share_data_"] = None


def decode(data: bytes) -> Description:
    """Decode the bytes of a `.json` model file."""
    try:
        document = json.loads(data)
    except ValueError as error:
        raise ModelError(f"it is cut short or damaged: it is not valid JSON ({error})") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise ModelError("it is JSON, but no Paddle model file")
    if header["version"] > VERSION:
        newer = f"it has the newer format version {header['version']}"
        raise ModelError(f"{newer}; Sampan reads up to version {VERSION}, that of Paddle 3.3")
    decoder = _Decoder(
        Description(version=str(header["version"]), from_sampan="sampan" in document)
    )
    description = decoder.description
    body = description.body = decoder.block(document["program"]["regions"][0])
    body.arguments = decoder.inputs
    for _, name, variable in sorted(decoder.outputs):
        description.output_names.append(name)
        body.yields.append(variable)
    mark_habits(description, _RELEASES.get(header["version"], FOLLOWED))
    detach_flagged(description, decoder.flagged())
    return description


class _Decoder:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.inputs: list[str] = []
        self.outputs: list[tuple[int, str, str]] = []
        self.stops: dict[str, bool] = {}

    def flagged(self) -> set[str]:
        """Return the results that have `stop_gradient` set."""
        types, found = self.description.types, {x for x, stop in self.stops.items() if stop}
        halves = {x for x in self.stops if x in types and types[x].dtype is bfloat16}
        # Sampan 0.1 sets it on every bfloat16 result, where it means nothing.
        return found - halves if halves <= found else found

    def define(self, value: dict[str, Any], key: str = "%") -> str:
        name, type = f"%{value[key]}", value.get("TT") or {}
        if type.get("#") == "0.t_dtensor" and type["D"][0]["#"] in ELEMENT_TYPES:
            dtype = ELEMENT_TYPES[type["D"][0]["#"]]
            self.description.types[name] = Declared(dtype, tuple(map(int, type["D"][1])))
        return name

    def block(self, region: dict[str, Any]) -> Block:
        (source,) = region["blocks"]
        block = Block([self.define(argument, "#") for argument in source["args"]])
        for op in source["ops"]:
            if op["#"] == "p":
                self.parameter(op, block)
            else:
                self.operation(op, block)
        return block

    def parameter(self, op: dict[str, Any], block: Block) -> None:
        name, variable = str(op["A"][3]), self.define(op["O"])
        stored, stop_gradient, trainable = op.get("OA", (1, 1, 0))
        first = self.description.parameters.setdefault(name, variable) if stored else None
        if first != variable:
            block.operations.append(Operation("assign", [first], {}, [variable]))
        if stored and trainable and not stop_gradient:
            self.description.trainable.add(name)

    def operation(self, op: dict[str, Any], block: Block) -> None:
        dialect, _, name = op["#"].partition(".")
        name = f"builtin.{name}" if dialect == "0" else name
        operands: list[Any] = [f"%{value['%']}" if value["%"] else None for value in op["I"]]
        results = [self.define(value) for value in op["O"]]
        attributes = {entry["N"]: entry["AT"] for entry in op.get("A", ())}
        for entry in op.get("OA", ()):
            if entry["N"] == "stop_gradient":
                self.stops.update(zip(results, _value(entry["AT"])))
        if name in ("data", "feed"):
            self.inputs.append(results[0])
            self.description.input_names.append(str(_value(attributes["name"])))
        elif name == "fetch":
            column, label = int(_value(attributes["col"])), str(_value(attributes["name"]))
            self.outputs.append((column, label, operands[0]))
        elif name == "yield":
            block.yields = operands
        elif name in ("if", "while"):
            blocks = [self.block(region) for region in op["regions"]]
            block.operations.append(Operation(name, operands, {}, results, blocks, spelling=name))
        else:
            block.operations += _plain(name, operands, attributes, results)


def _plain(name: str, operands: Any, attributes: dict[str, Any], results: Any) -> list[Operation]:
    kind = name if name in OPERATORS else name.removesuffix("_")
    if kind not in OPERATORS:
        return [Operation("", [], {}, [], spelling=name)]
    rows = OPERATORS[kind].signature.attributes
    attrs = {row.pir: _value(attributes[row.pir]) for row in rows if row.pir in attributes}
    found = [Operation(kind, operands, attrs, results, spelling=name)]
    if (position := _OVERWRITTEN.get(name, 0 if name.endswith("_") else None)) is not None:
        found.append(Operation("assign", results[:1], {}, [operands[position]]))
    return found


def _value(attribute: dict[str, Any]) -> Any:
    if "VD" in attribute:
        return NOT_FINITE[attribute["VD"]]
    tag, data = attribute["#"], attribute["D"]
    if tag == "0.a_array":
        return [_value(item) for item in data]
    if tag == "1.a_scalar":
        return data[1]
    return DTYPES.get(data) if tag == "1.a_dtype" else data
