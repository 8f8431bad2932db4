"""A model as a list of Paddle's ops, which both file formats decode to and encode from.

Ops have the names, operand order and attribute names of PIR. Variables are named by strings and,
as in the legacy format, may be assigned more than once.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from sampan.runtime.dtypes import DType
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym


class ModelError(ValueError):
    """A model file that cannot be read, or a model that cannot be written."""

    def __init__(self, cause: str, path: str | os.PathLike[str] | None = None) -> None:
        super().__init__(cause if path is None else f"{os.fspath(path)}: {cause}")


class Declared(NamedTuple):
    """The type that a file gives a variable. An open size is -1."""

    dtype: DType
    shape: tuple[int, ...]

    @classmethod
    def of(cls, type: TensorType) -> Declared:
        """Return what a file can say of a type."""
        return cls(type.dtype, tuple(-1 if isinstance(n, Sym) else n for n in type.shape))

    def __str__(self) -> str:
        return f"{self.dtype.label}{list(self.shape)}"


@dataclasses.dataclass(slots=True)
class Operation:
    """One op. An operand is a variable's name, a number, None, or a list of names and numbers."""

    # The key of its row in the table of operators; empty if it has none.
    kind: str
    operands: list[Any]
    attrs: dict[str, Any]
    # A name, a list of names, or None for each result.
    results: list[Any]
    blocks: list[Block] = dataclasses.field(default_factory=list)
    # Variables that the blocks are the first to assign, and that live on after the op.
    exports: list[str] = dataclasses.field(default_factory=list)
    # What the file calls the op; empty for one that decoding added.
    spelling: str = ""


@dataclasses.dataclass(slots=True)
class Block:
    """The ops of a model, a branch or a loop body. It can use the variables around it."""

    arguments: list[str] = dataclasses.field(default_factory=list)
    operations: list[Operation] = dataclasses.field(default_factory=list)
    yields: list[str] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Operation]:
        """Yield every op, those of nested blocks too."""
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()

    def assigned(self) -> list[str]:
        """Return the variables that any op inside assigns, each once."""
        names = (name for operation in self.walk() for name in names_in(operation.results))
        return list(dict.fromkeys(names))


@dataclasses.dataclass(slots=True)
class Description:
    """A model without its weights. The arguments and yields of `body` are inputs and outputs."""

    body: Block = dataclasses.field(default_factory=Block)
    # What users call the inputs and outputs.
    input_names: list[str] = dataclasses.field(default_factory=list)
    output_names: list[str] = dataclasses.field(default_factory=list)
    # The variable of each stored tensor, by the name that orders the file of weights.
    parameters: dict[str, str] = dataclasses.field(default_factory=dict)
    trainable: set[str] = dataclasses.field(default_factory=set)
    types: dict[str, Declared] = dataclasses.field(default_factory=dict)
    version: str = ""
    # Before Paddle 2.5 there were no 0-D tensors, and ops gave the shape [1] instead.
    lacks_scalars: bool = False
    # Sampan counts axes from the front and spells sizes out, whatever the saved code did.
    from_sampan: bool = False


def names_in(items: Any) -> Iterator[str]:
    """Yield the variables that operands or results name."""
    if isinstance(items, str):
        yield items
    elif isinstance(items, list):
        for item in items:
            yield from names_in(item)
