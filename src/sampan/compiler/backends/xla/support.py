"""Which nodes XLA can run. It needs every size before it starts."""

from collections.abc import Iterator

from sampan.compiler.backends.xla.table import LOWERINGS
from sampan.compiler.ir.program import Node, Program, scalars_in
from sampan.runtime import symbolic
from sampan.runtime.symbolic import Sym

_DTYPES = {"bool", "int8", "uint8", "int16", "int32", "int64"}
_DTYPES |= {"float16", "bfloat16", "float32", "float64"}


def _shaping(node: Node) -> Iterator[Sym]:
    """Yield the symbols that must be numbers when a node is compiled, leaving its blocks aside."""
    attrs = node.attrs
    if node.op.name == "scalar":
        attrs = {}
    elif node.op.name in ("index", "index_update"):
        attrs = {"key": [(p.start, p.stop, p.step) for p in attrs["key"] if type(p) is slice]}
    shapes = [value.shape for value in (*node.inputs, *node.outputs)]
    for scalar in scalars_in([attrs, shapes]):
        yield from symbolic.symbols_in(scalar)


def shaping_symbols(program: Program) -> set[int]:
    """Return the serial numbers of the symbols for whose every value XLA compiles anew."""
    return {unknown.serial for node in program.walk() for unknown in _shaping(node)}


def refused_nodes(program: Program) -> dict[Node, str]:
    """Return the program's own nodes that XLA cannot run, each with the reason."""
    given = {unknown.serial for value in program.inputs for _, unknown in value.binds}

    def reason(node: Node) -> str | None:
        if node.op.name == "constant":
            return None
        if any(unknown.serial not in given for unknown in _shaping(node)):
            return "its sizes or attributes depend on the data"
        if node.op.name not in LOWERINGS:
            return "it has no lowering to XLA"
        for value in (*node.inputs, *node.outputs):
            if value.dtype.label not in _DTYPES:
                return f"it is not lowered to XLA in {value.dtype.label}"
        for inner in (inner for block in node.blocks for inner in block.nodes):
            if found := reason(inner):
                return f"its block has a node, {inner.op.name}, that XLA cannot run: {found}"
        return None

    return {node: found for node in program.nodes if (found := reason(node))}
