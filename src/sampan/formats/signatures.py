"""How an op is spelled in each format. One line of text states both spellings:

    reshape=reshape2(X shape<ShapeTensor*|Shape) -> Out
    matmul=matmul_v2(X Y; transpose_x=trans_x transpose_y=trans_y) -> Out

`a=b` is `a` in PIR and `b` in the legacy format, `b|c` are alternatives, and `-` is nothing.
Operands and results stand in PIR's order under their legacy slots; `*` marks a list.
`name<Slots` is an operand that the legacy format holds as an attribute unless a slot is filled,
and without a name it is one that it lacks.
Attributes follow the semicolon. `:type` or `:pir/legacy` gives the type to write where the Python
value does not tell it.
"""

import re
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """A named input or output of a legacy op."""

    name: str
    many: bool


class Operand(NamedTuple):
    """The legacy slots that can hold an operand, best first, and the attribute behind them."""

    slots: tuple[Slot, ...]
    attribute: str
    type: str


class Attribute(NamedTuple):
    """An attribute's name and type in each format. A format that lacks it has an empty name."""

    pir: str
    legacy: str
    pir_type: str
    legacy_type: str

    @property
    def keyword(self) -> str:
        """The name by which a description knows it."""
        return self.pir or self.legacy


class Signature(NamedTuple):
    """One op in both formats."""

    name: str
    legacy_names: tuple[str, ...]
    operands: tuple[Operand, ...]
    attributes: tuple[Attribute, ...]
    results: tuple[Slot, ...]


_LINE = re.compile(r"([\w.=|-]+)\(([^;]*);?(.*)\) ->(.*)", re.DOTALL)


def parse(line: str) -> Signature:
    """Read one line of the table of operators."""
    match = _LINE.fullmatch(line)
    assert match is not None, line
    names, operands, attributes, results = match.groups()
    name, legacy = _pair(names, "=")
    return Signature(
        name,
        tuple(legacy.split("|")) if legacy else (),
        tuple(map(_operand, operands.split())),
        tuple(map(_attribute, attributes.split())),
        tuple(map(_slot, results.split())),
    )


def _pair(text: str, separator: str) -> tuple[str, str]:
    first, _, second = text.partition(separator)
    return first.replace("-", ""), (second or first).replace("-", "")


def _slot(text: str) -> Slot:
    return Slot(text.removesuffix("*"), text.endswith("*"))


def _operand(text: str) -> Operand:
    attribute, _, slots = text.rpartition("<")
    name, _, type = attribute.partition(":")
    return Operand(tuple(_slot(slot) for slot in slots.split("|") if slot), name, type)


def _attribute(text: str) -> Attribute:
    names, _, types = text.partition(":")
    return Attribute(*_pair(names, "="), *_pair(types, "/"))


def natural_type(value: Any) -> str:
    """Return the type in which a value is written when the table names none."""
    if isinstance(value, (list, tuple)):
        return f"{natural_type(value[0]) if value else 'int'}s"
    return {bool: "bool", int: "int", float: "float", str: "string"}.get(type(value), "dtype")
