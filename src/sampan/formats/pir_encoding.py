"""From a description to PIR's JSON format."""

import itertools
import json
import math
import re
from typing import Any

from sampan.formats.description import Block, Declared, Description, Operation
from sampan.formats.gradient_stops import stopped_in
from sampan.formats.operators import OPERATORS
from sampan.formats.pir_decoding import ELEMENT_TYPES, VERSION
from sampan.formats.signatures import Operand, natural_type
from sampan.runtime import dtypes

_ELEMENT_TAGS = {dtype: tag for tag, dtype in ELEMENT_TYPES.items()}
_TAGS = {"bool": "0.a_bool", "int": "0.a_i32", "long": "0.a_i64", "float": "0.a_f32"}
_TAGS |= {"double": "0.a_f64", "string": "0.a_str", "array": "1.a_intarray"}
_NUMBER_DTYPES = {"int": dtypes.int32, "long": dtypes.int64, "float": dtypes.float32}
_NUMBER_DTYPES["byte"] = dtypes.uint8
_ANY_PLACE, _CPU = [0, 0, ""], [1, 0, ""]
_FLOAT = re.compile(r'"0\.t_b?f\d')
Json = dict[str, Any]


def encode(description: Description) -> bytes:
    """Return the bytes of a `.json` model file."""
    header = {"magic": "pir", "trainable": True, "version": VERSION}
    document = {"base_code": header, "program": {"regions": [_Encoder(description).model()]}}
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def _attribute(type: str, value: Any) -> Json:
    if type == "dtype":
        return {"#": "1.a_dtype", "D": value.label}
    if type == "place":
        return {"#": "1.a_place", "D": value}
    if type.endswith("s"):
        return {"#": "0.a_array", "D": [_attribute(type[:-1], item) for item in value]}
    if type in ("float", "double") and not math.isfinite(value := float(value)):
        return {"#": _TAGS[type], "VD": {"inf": "INF", "-inf": "-INF", "nan": "NaN"}[str(value)]}
    return {"#": _TAGS[type], "D": value}


def _named(name: str, type: str, value: Any) -> Json:
    return {"AT": _attribute(type, value), "N": name}


def _type(type: Declared | list[Declared]) -> Json:
    if isinstance(type, list):
        return {"#": "0.t_vec", "D": [_type(item) for item in type]}
    return {"#": "0.t_dtensor", "D": [{"#": _ELEMENT_TAGS[type.dtype]}, type.shape, "NCHW", [], 0]}


class _Encoder:
    def __init__(self, description: Description) -> None:
        self.description, self.types = description, description.types
        self.ids: dict[str, int] = {}
        self.flagged = stopped_in(description)
        self.stopped: set[int] = set()
        self.ops: list[Json] = []
        self.values, self.arguments = itertools.count(1), itertools.count(-1, -1)
        self.regions = itertools.count()

    def model(self) -> Json:
        description, number = self.description, next(self.regions)
        for name, variable in description.parameters.items():
            trainable = int(name in description.trainable)
            result = self.result(self.types[variable], variable)
            flags = {"DA": [], "O": result, "OA": [1, 1 - trainable, trainable], "QA": []}
            self.ops.append({"#": "p", "A": [0, 1, 1, name], **flags})
        for name, variable in zip(description.input_names, description.body.arguments):
            type = self.types[variable]
            attrs = [_named("name", "string", name), _named("shape", "array", type.shape)]
            attrs += [_named("dtype", "dtype", type.dtype), _named("place", "place", _ANY_PLACE)]
            self.add("1.data", attrs, [], [self.result(type, variable)])
        for operation in description.body.operations:
            self.operation(operation)
        for column, (name, x) in enumerate(zip(description.output_names, description.body.yields)):
            attrs = [_named("name", "string", name), _named("col", "int", column)]
            fetch = self.add("1.fetch", attrs, [self.ids[x]], [self.result(self.types[x])])
            fetch["OA"].insert(0, _named("persistable", "bools", [True]))
        return _region(number, [], self.ops)

    def result(self, type: Any, variable: str | None = None) -> Json:
        number = next(self.values)
        if variable is not None:
            self.ids[variable] = number
        if variable in self.flagged:
            self.stopped.add(number)
        return {"%": number, "TT": _type(type)}

    def add(self, name: str, attrs: list[Json], operands: list[int], results: list[Json]) -> Json:
        # A gradient can pass every other float, so that Paddle can fine-tune the model.
        stops = [
            not operands
            or result["%"] in self.stopped
            or not _FLOAT.search(json.dumps(result["TT"]))
            for result in results
        ]
        flags = [_named("stop_gradient", "bools", stops)] if results else []
        inputs = [{"%": number} for number in operands]
        self.ops.append({"#": name, "A": attrs, "I": inputs, "O": results, "OA": flags})
        return self.ops[-1]

    def operation(self, operation: Operation) -> None:
        if operation.blocks:
            operands = [self.ids[name] for name in operation.operands]
            results = [self.result(self.types[name], name) for name in operation.results]
            regions = [self.block(block) for block in operation.blocks]
            self.add(f"1.{operation.kind}", [], operands, results)["regions"] = regions
            return
        signature, given = OPERATORS[operation.kind].signature, operation.attrs
        given = {"place": _ANY_PLACE, **given}
        operands = list(map(self.operand, signature.operands, operation.operands))
        attrs = [
            _named(row.pir, row.pir_type or natural_type(given[row.pir]), given[row.pir])
            for row in signature.attributes
            if row.pir in given
        ]
        results = [
            self.result([self.types[name] for name in result])
            if isinstance(result, list)
            else self.result(self.types[result], result)
            for result in operation.results
        ]
        self.add(f"1.{operation.kind}", attrs, operands, results)
        for names, packed in zip(operation.results, results):
            if isinstance(names, list):
                items = [self.result(self.types[name], name) for name in names]
                self.add("0.split", [], [packed["%"]], items)

    def operand(self, row: Operand, value: Any) -> int:
        """Return the number of an operand's value, adding the op that makes a plain one."""
        if value is None or isinstance(value, str):
            return 0 if value is None else self.ids[value]
        if isinstance(value, list) and value and isinstance(value[0], str):
            result = self.result([self.types[name] for name in value])
            self.add("0.combine", [], [self.ids[name] for name in value], [result])
            return int(result["%"])
        if isinstance(value, list):
            name, type = "1.full_int_array", Declared(dtypes.int64, (len(value),))
            attrs = [_named("value", "longs", value)]
        else:
            name, type = "1.full", Declared(_NUMBER_DTYPES[row.type or natural_type(value)], (1,))
            attrs = [_named("shape", "array", [1]), _named("value", "double", value)]
        attrs += [_named("dtype", "dtype", type.dtype), _named("place", "place", _CPU)]
        return int(self.add(name, attrs, [], [self.result(type)])["O"][0]["%"])

    def block(self, block: Block) -> Json:
        outer, self.ops, number = self.ops, [], next(self.regions)
        self.ids.update(zip(block.arguments, self.arguments))
        arguments = [{"#": self.ids[x], "TT": _type(self.types[x])} for x in block.arguments]
        for operation in block.operations:
            self.operation(operation)
        self.add("2.yield", [], [self.ids[name] for name in block.yields], [])
        ops, self.ops = self.ops, outer
        return _region(number, arguments, ops)


def _region(number: int, arguments: list[Json], ops: list[Json]) -> Json:
    block = {"#": f"block_{number}", "args": arguments, "ops": ops}
    return {"#": f"region_{number}", "blocks": [block]}
