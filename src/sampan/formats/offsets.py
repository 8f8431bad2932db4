"""Makes the offsets of sequences (Paddle's LoD) ordinary variables of a description.

In Paddle they travel with a tensor from op to op. Here `words` gets a further input `words.lod`,
each op on sequences takes the offsets as an operand, and each output that has them gives them too.
"""

from collections.abc import Mapping

from sampan.formats.description import Declared, Description, ModelError, Operation, names_in
from sampan.runtime import dtypes

SUFFIX = ".lod"
_TYPE = Declared(dtypes.int64, (-1,))
# The operand whose offsets an op takes.
_TAKEN = dict.fromkeys(("gru", "lstm", "crf_decoding"), 0)
_TAKEN |= {f"sequence_{name}": 0 for name in ("pool", "softmax", "reverse", "conv", "pad")}
_TAKEN |= {"sequence_expand_as": 1, "lod_reset": 1}
# Ops whose last result is new offsets, and those whose results have none.
_MAKERS, _ENDS = ("sequence_unpad", "lod_reset"), ("sequence_pool", "sequence_pad", "shape")


def add_offsets(description: Description, levels: Mapping[str, int]) -> None:
    """Add the variables, given how deeply each input nests sequences, if any op needs them."""
    body = description.body
    if not any(operation.kind in (*_TAKEN, *_MAKERS) for operation in body.walk()):
        return
    if deep := [name for name in body.arguments if levels.get(name, 0) > 1]:
        raise ModelError(f"the input {deep[0]!r} nests sequences; Sampan reads one level of them")
    offsets = {name: name + SUFFIX for name in body.arguments if levels.get(name)}
    body.arguments = description.input_names = [*body.arguments, *offsets.values()]
    description.types.update(dict.fromkeys(offsets.values(), _TYPE))
    for serial, operation in enumerate(body.walk()):
        results, inherited = list(names_in(operation.results)), _inherited(operation, offsets)
        if operation.kind in _TAKEN:
            operation.operands.append(inherited)
        if operation.kind in _MAKERS:
            operation.results.append(inherited := f"{results[0]}{SUFFIX}.{serial}")
            description.types[inherited] = _TYPE
        for name in results:
            offsets.pop(name, None)
        if inherited and operation.kind not in _ENDS:
            offsets.update(dict.fromkeys(results, inherited))
    given = {name + SUFFIX: offsets[name] for name in body.yields if name in offsets}
    body.operations += [Operation("assign", [x], {}, [name]) for name, x in given.items()]
    description.types.update(dict.fromkeys(given, _TYPE))
    body.yields = description.output_names = [*body.yields, *given]


def _inherited(operation: Operation, offsets: Mapping[str, str]) -> str | None:
    operands = operation.operands
    sources = operands[_TAKEN[operation.kind]] if operation.kind in _TAKEN else operands
    return next((offsets[name] for name in names_in(sources) if name in offsets), None)


def owner_of(name: str, names: list[str]) -> str | None:
    """Return the input or output whose offsets `name` is, if it is any."""
    owner = name.removesuffix(SUFFIX)
    return owner if owner != name and owner in names else None
