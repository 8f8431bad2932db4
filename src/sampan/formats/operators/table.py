"""The table of Paddle's ops: how each is spelled, and the function that computes it."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sampan.formats.signatures import Signature, parse
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor, payload


class Operator(NamedTuple):
    """`compute(*operands, **attrs)` gives a result, or a tuple of the leading results.

    An operand that is an attribute in the legacy format may be a tensor or plain numbers.
    """

    signature: Signature
    compute: Callable[..., Any]


OPERATORS: dict[str, Operator] = {}
BY_LEGACY_NAME: dict[str, Signature] = {}


def add_rows(rows: Mapping[str, Callable[..., Any]]) -> None:
    """Add ops to the table. Of rows with one legacy name, files are decoded by the last."""
    for line, compute in rows.items():
        signature = parse(line)
        assert signature.name not in OPERATORS, line
        OPERATORS[signature.name] = Operator(signature, compute)
        BY_LEGACY_NAME.update(dict.fromkeys(signature.legacy_names, signature))


def late(name: str) -> Callable[..., Any]:
    """Stand for a function of a package that few models need, since importing it takes time."""
    return lambda *operands, **attrs: pkgutil.resolve_name(f"sampan.{name}")(*operands, **attrs)


def plain(operand: Any) -> Any:
    """Return a one-element operand as a number if the file fixes it, or else as a 0-D tensor."""
    if not isinstance(operand, Tensor):
        return operand
    if payload(operand).known is not None:
        return ops.item(operand)
    return ops.reshape(operand, ())


def integer(operand: Any, default: int = 0) -> Any:
    """Return an axis or a count, which a file may hold in a float tensor."""
    return default if operand is None else symbolic.build("int", ops.as_number(operand))


def integers(operand: Any) -> list[Any]:
    """Return a shape or a list of axes."""
    if isinstance(operand, list):
        # An item is one number, but for a program that Paddle translated from the legacy format.
        return [number for item in operand for number in ops.as_ints(item)]
    return [] if operand is None else list(ops.as_ints(operand))


def format_name(data_format: str, rank: int) -> str:
    """Files say NCHW or NHWC whatever the rank, and old ones AnyLayout for the first."""
    axes = "DHW"[-rank:] if rank > 1 else "L"
    return f"N{axes}C" if data_format.endswith("C") else f"NC{axes}"
