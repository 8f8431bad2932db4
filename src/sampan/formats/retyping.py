"""What an op must be able to take where an input has another dtype or rank than is declared."""

from collections.abc import Callable, Mapping
from typing import Any

from sampan.formats.description import Declared, Description, Operation, names_in
from sampan.formats.operators import OPERATORS
from sampan.runtime.dtypes import DType
from sampan.runtime.tensor import Tensor, payload

# The position and the type of each input that is not as the file declares it.
Retyped = tuple[tuple[int, Declared], ...]
Types = Mapping[str, Declared]
Check = Callable[[Operation, Mapping[str, Any], Types], None]
_AXES = ("axis", "axes", "dim", "perm", "begin_norm_axis")
_FROM_THE_END = ("sum", "mean", "max", "min", "prod", "argmax", "argmin")


def checks_for(description: Description, retyped: Retyped) -> list[Check]:
    """Return the checks to make before each op."""
    pairs = [(description.types[description.body.arguments[i]], given) for i, given in retyped]
    checks: list[Check] = []
    if any(old.dtype is not new.dtype for old, new in pairs):
        checks.append(_unmixed)
    if description.from_sampan and any(len(old.shape) != len(new.shape) for old, new in pairs):
        checks.append(_free_of_rank)
    return checks


def _tensors(
    operation: Operation, variables: Mapping[str, Any], types: Types
) -> list[tuple[Tensor, Declared]]:
    """PIR holds an op's numbers in constants, which are left out."""
    found = [(variables.get(x), types[x]) for x in names_in(operation.operands) if x in types]
    return [(x, type) for x, type in found if isinstance(x, Tensor) and payload(x).known is None]


def _unmixed(operation: Operation, variables: Mapping[str, Any], types: Types) -> None:
    """As in Paddle, bytes or doubles must not meet weights that were meant for other floats."""
    found: dict[DType, DType] = {}
    for x, declared in _tensors(operation, variables, types):
        other = found.setdefault(declared.dtype, x.dtype)
        if declared.dtype.is_inexact and other is not x.dtype:
            raise TypeError(f"it gets both {other.label} and {x.dtype.label}")


def _free_of_rank(operation: Operation, variables: Mapping[str, Any], types: Types) -> None:
    if all(x.ndim == len(type.shape) for x, type in _tensors(operation, variables, types)):
        return
    if operation.kind in _FROM_THE_END:
        axes = operation.operands[1]
        fixed = (
            payload(variables[axes]).known.tolist() if isinstance(axes, str) else axes
        ) not in (-1, [-1])
    else:
        rows = () if operation.blocks else OPERATORS[operation.kind].signature.operands
        fixed = operation.kind != "scale" and any(row.attribute for row in rows)
        fixed |= any(operation.attrs.get(name, -1) != -1 for name in _AXES)
    if fixed or operation.kind in ("shape", "builtin.combine"):
        raise ValueError("it was saved for the declared number of axes")
