"""The IR: functional SSA over tensors, with symbolic scalars in shapes and attributes.

A value *binds* a symbol to one of its sizes, or if it is 0-D to its element. After that the
symbol may appear in any shape or attribute, also inside nested programs. A nested program (a
block of `if` or `while`) sees the symbols around it but no values: those are passed as inputs.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from sampan.compiler.errors import Location
from sampan.compiler.ir.printer import show
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array, Op, Shape, TensorType
from sampan.runtime.symbolic import Sym, symbols_in

# The axis whose size a symbol stands for, or None for the element itself.
Binding = tuple[int | None, Sym]


class Value:
    """A tensor in a program: an input, or a result of `node`."""

    __slots__ = ("binds", "known", "name", "node", "scope", "tracked", "type")

    def __init__(self, type: TensorType, node: Node | None = None, name: str = "") -> None:
        self.type, self.node, self.name = type, node, name
        self.binds: tuple[Binding, ...] = ()
        # A gradient can pass from here to an input of the program.
        self.tracked = False
        # While building: the elements of a small tensor, as numbers or symbols, if they are known.
        self.known: Array | None = None
        # While building: the scope that the value belongs to.
        self.scope: Any = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("a symbolic tensor has no elements until its program runs")

    def __repr__(self) -> str:
        return f"<{self.type} from {self.node.op if self.node else self.name or 'an input'}>"


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Node:
    """One application of an op."""

    op: Op
    inputs: list[Value]
    attrs: dict[str, Any]
    outputs: list[Value] = dataclasses.field(default_factory=list)
    location: Location | None = None
    # While a call is captured: it stays although nothing uses its results.
    insists: bool = False

    @property
    def blocks(self) -> list[Program]:
        """The nested programs."""
        return [attr for attr in self.attrs.values() if isinstance(attr, Program)]

    @property
    def has_effect(self) -> bool:
        """Whether the node must run even if nothing uses its results."""
        return (
            self.op.name == "check"
            or self.insists
            or any(node.has_effect for block in self.blocks for node in block.nodes)
        )

    def symbols(self) -> list[Sym]:
        """The symbols from outside the node that its attributes use."""
        found = [unknown for scalar in scalars_in(self.attrs) for unknown in symbols_in(scalar)]
        return found + [unknown for block in self.blocks for unknown in block.free_symbols()]


@dataclasses.dataclass(eq=False, repr=False)
class Program:
    """Nodes in the order of execution."""

    inputs: list[Value] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Value] = dataclasses.field(default_factory=list)
    # Loops whose bodies have the same one give the same results, so a gradient can find its loop.
    origin: Hashable = dataclasses.field(default_factory=object)

    def copy(self) -> Program:
        """Return a program of the same origin, which can be edited without harm to this one."""
        twin = copied(self.inputs, self.nodes, self.outputs)
        twin.origin = self.origin
        return twin

    def walk(self) -> Iterator[Node]:
        """Yield every node, those of nested programs too."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def values(self) -> Iterator[Value]:
        """Yield the inputs, and the results of this program's own nodes."""
        yield from self.inputs
        for node in self.nodes:
            yield from node.outputs

    def free_symbols(self) -> list[Sym]:
        """The symbols that shapes or attributes use and that no value here binds."""
        seen = {unknown.serial for value in self.values() for _, unknown in value.binds}
        used: list[Any] = [size for value in self.values() for size in value.shape]
        used += [unknown for node in self.nodes for unknown in node.symbols()]
        return [unknown for scalar in used for unknown in symbols_in(scalar, seen)]

    def __repr__(self) -> str:
        return show(self)


def scalars_in(attr: Any) -> Iterator[Sym]:
    """Yield the symbolic scalars of an attribute, or of a dict of them."""
    if isinstance(attr, Sym):
        yield attr
    elif isinstance(attr, slice):
        yield from scalars_in((attr.start, attr.stop))
    elif isinstance(attr, (tuple, list, dict)):
        for item in attr.values() if isinstance(attr, dict) else attr:
            yield from scalars_in(item)


def map_scalars(attr: Any, function: Callable[[Sym], Any]) -> Any:
    """Replace each symbolic scalar of an attribute, or of a dict of them."""
    if isinstance(attr, Sym):
        return function(attr)
    if isinstance(attr, slice):
        start, stop = map_scalars((attr.start, attr.stop), function)
        return slice(start, stop, attr.step)
    if isinstance(attr, dict):
        return {name: map_scalars(item, function) for name, item in attr.items()}
    if type(attr) in (tuple, list):
        return type(attr)(map_scalars(item, function) for item in attr)
    return attr


def live_nodes(nodes: Sequence[Node], outputs: Iterable[Value]) -> list[Node]:
    """Return the nodes that have an effect or that `outputs` depend on, in their order."""
    needed, symbols, kept = set(outputs), set[int](), []
    for node in reversed(nodes):
        if node.has_effect or any(
            value in needed or any(unknown.serial in symbols for _, unknown in value.binds)
            for value in node.outputs
        ):
            kept.append(node)
            needed.update(node.inputs)
            symbols.update(unknown.serial for unknown in node.symbols())
    return kept[::-1]


def copied(inputs: Sequence[Value], nodes: Sequence[Node], outputs: Sequence[Value]) -> Program:
    """Return a program of new nodes and values, which can be edited without harm to these."""
    twins: dict[Value, Value] = {}

    def twin(value: Value, node: Node | None) -> Value:
        new = twins[value] = Value(value.type, node, value.name)
        new.binds, new.tracked = value.binds, value.tracked
        return new

    program = Program([twin(value, None) for value in inputs])
    for node in nodes:
        attrs = {
            name: attr.copy() if isinstance(attr, Program) else attr
            for name, attr in node.attrs.items()
        }
        new = Node(node.op, [twins[value] for value in node.inputs], attrs, [], node.location)
        new.outputs, new.insists = [twin(value, new) for value in node.outputs], node.insists
        program.nodes.append(new)
    program.outputs = [twins[value] for value in outputs]
    return program
