"""Where a model's gradient stops. Files flag such variables, and all that come from them alone.

In a description that is to be written, the ops that compute them have the attribute STOPS.
"""

from collections.abc import Collection
from typing import Any

from sampan.formats.description import Block, Description, Operation, names_in

STOPS = "stop_gradient"


def stopped_in(description: Description) -> set[str]:
    """Return the variables that a file is to flag."""
    marked = (operation for operation in description.body.walk() if STOPS in operation.attrs)
    return {name for operation in marked for name in names_in(operation.results)}


def _carrying(description: Description, flagged: Collection[str]) -> tuple[set[str], set[str]]:
    """Return the variables that a gradient can reach, and the flagged ones that cut it off."""

    def floats(names: Any) -> list[str]:
        types = description.types
        return [x for x in names_in(names) if x not in types or types[x].dtype.is_inexact]

    carrying = set(floats([*description.body.arguments, *description.parameters.values()]))
    cuts: set[str] = set()
    for operation in description.body.walk():
        if operation.kind == "while":
            # A turn may hand a gradient to whatever the next one reads.
            (body,) = operation.blocks
            carrying.update(floats([*body.arguments, *operation.exports]))
        if operation.blocks or not carrying.isdisjoint(names_in(operation.operands)):
            for name in floats(operation.results):
                (cuts if name in flagged else carrying).add(name)
    return carrying, cuts


def detach_flagged(description: Description, flagged: Collection[str]) -> None:
    """Add an op that detaches each flagged variable through which a gradient would pass."""
    flagged = {name for name in flagged if name in description.types}
    for operation in description.body.walk():
        # Paddle flags these for what the loop or the list started with, whatever joins it later.
        if operation.kind == "while" or "array" in operation.kind:
            flagged -= {*names_in(operation.results), *operation.exports}
    _, cuts = _carrying(description, flagged)

    def insert(block: Block) -> None:
        operations, block.operations = block.operations, []
        for operation in operations:
            for inner in operation.blocks:
                insert(inner)
            names = [name for name in names_in(operation.results) if name in cuts]
            block.operations += [operation, *(Operation("share_data", [x], {}, [x]) for x in names)]

    if cuts:
        insert(description.body)


def flag_as_paddle_does(description: Description) -> None:
    """Flag each result that has no gradient, which makes most flagged copies needless.

    Such a copy of a weight would keep Paddle's predictor from fusing the op that takes it.
    """
    copies = (operation for operation in description.body.walk() if STOPS in operation.attrs)
    sources = {copy.results[0]: copy.operands[0] for copy in copies}
    carrying, _ = _carrying(description, sources)

    def bypassed(operand: Any) -> Any:
        if isinstance(operand, list):
            return list(map(bypassed, operand))
        return sources.get(operand, operand) if isinstance(operand, str) else operand

    for operation in description.body.walk() if sources else ():
        if not operation.blocks and carrying.isdisjoint(names_in(operation.results)):
            operation.attrs[STOPS], operation.operands = True, bypassed(operation.operands)
