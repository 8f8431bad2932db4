"""Applies one op that code spells as the legacy format does, by writing it down and reading it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan.formats import legacy_decoding, legacy_encoding, schema
from sampan.formats.description import names_in
from sampan.formats.operators import OPERATORS
from sampan.formats.signatures import natural_type
from sampan.runtime import symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.tensor import Tensor

Slots = Mapping[str, Sequence[Tensor]]


def apply_legacy_op(
    type: str, inputs: Slots, outputs: Slots, attrs: Mapping[str, Any], for_inference: bool
) -> list[tuple[Tensor, Tensor]]:
    """Return each tensor of `outputs` that the op computes, with its value."""
    tensors = {str(id(x)): x for side in (inputs, outputs) for slot in side.values() for x in slot}
    slots = [
        [{"name": name, "variables": [str(id(x)) for x in slot]} for name, slot in side.items()]
        for side in (inputs, outputs)
    ]
    attributes = [_attribute(type, *pair) for pair in attrs.items() if pair[1] is not None]
    op = {"type": type, "inputs": slots[0], "outputs": slots[1], "attributes": attributes}
    program = schema.new(
        "Program", version={"version": schema.WRITTEN_VERSION}, blocks=[{"ops": [op]}]
    )
    found: list[tuple[Tensor, Any]] = []
    for operation in legacy_decoding.decode(program.SerializeToString()).body.operations:
        if not operation.kind:
            raise NotImplementedError(f"append_op: Sampan does not support the op {type!r}")
        if for_inference and "is_test" in operation.attrs:
            operation.attrs["is_test"] = True
        operands = _fetched(operation.operands, tensors)
        results = OPERATORS[operation.kind].compute(*operands, **operation.attrs)
        for names, result in zip(operation.results, _several(results)):
            values = result if isinstance(names, list) else [result]
            found += zip(map(tensors.__getitem__, names_in(names)), values)
    return [(tensor, value) for tensor, value in found if value is not None]


def _several(results: Any) -> Any:
    return results if isinstance(results, tuple) else [results]


def _fetched(operand: Any, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(operand, list):
        return [_fetched(item, tensors) for item in operand]
    return tensors[operand] if isinstance(operand, str) else operand


def _attribute(op: str, name: str, value: Any) -> Any:
    many = isinstance(value, (list, tuple, np.ndarray))
    items = [x.item() if isinstance(x, np.generic) else x for x in (value if many else [value])]
    items = [symbolic.concrete(item) for item in items]
    if not all(isinstance(item, (int, float, str, DType)) for item in items):
        raise TypeError(f"append_op: the attribute {name!r} of {op!r} cannot be {value!r}")
    kind = natural_type(items).removesuffix("s")
    if any(isinstance(item, float) for item in items):
        kind = "double"
    elif kind == "int":
        kind = "long"
    if many:
        items = [item.encode() for item in items] if kind == "string" else items
        return legacy_encoding.attribute(name, f"{kind}s", items)
    return legacy_encoding.attribute(name, kind, items[0])
