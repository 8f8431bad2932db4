"""Joins the pieces in which the legacy format spells one `if`.

Those are a block for when the condition holds, one for when its negation does, and a
`select_input` for each result. Pieces that do not fit the pattern stay, and still read correctly.
"""

from collections import Counter

from sampan.formats.description import Block, Operation, names_in


def join_branches(block: Block) -> None:
    """Join the branches among a block's own ops."""
    if not any(operation.kind == "if" for operation in block.operations):
        return
    uses = Counter(name for operation in block.walk() for name in names_in(operation.operands))
    uses.update(block.yields)
    # What each variable is a negation or a cast of, and the joined `if` of each condition.
    sources: dict[str, tuple[str, str]] = {}
    joined: dict[str, Operation] = {}
    kept: list[Operation] = []
    latest: Operation | None = None
    for operation in block.operations:
        if operation.kind in ("logical_not", "cast"):
            sources[operation.results[0]] = operation.kind, operation.operands[0]
        elif operation.kind == "select_input":
            kind, test = sources.get(operation.operands[1], ("", ""))
            if kind == "cast" and test in joined and _select(joined[test], operation, uses):
                continue
        elif operation.kind == "if":
            if latest and sources.get(operation.operands[0]) == ("logical_not", latest.operands[0]):
                latest.blocks[1] = operation.blocks[0]
                latest.exports += operation.exports
                joined[latest.operands[0]], latest = latest, None
                continue
            latest = operation
        else:
            latest = None
        kept.append(operation)
    block.operations = kept


def _select(branch: Operation, selection: Operation, uses: Counter[str]) -> bool:
    """Make a selection a result of the branch, if nothing else uses what it selects from."""
    options = selection.operands[0]
    if len(options) != 2 or not all(x in branch.exports and uses[x] == 1 for x in options):
        return False
    sides = list(zip(reversed(branch.blocks), options))
    if not all(name in side.assigned() for side, name in sides):
        return False
    for side, name in sides:
        side.yields.append(name)
    branch.exports = [name for name in branch.exports if name not in options]
    branch.results += selection.results
    return True
