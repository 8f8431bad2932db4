"""Tensors as text, in Paddle's layout."""

import dataclasses
from typing import Any

import numpy as np

from sampan.runtime import ops
from sampan.runtime.context import context, eager_only, static_program
from sampan.runtime.op import Array, show_shape
from sampan.runtime.tensor import Tensor

_INDENT = len("Tensor(")


@dataclasses.dataclass
class PrintOptions:
    """What `paddle.set_printoptions` sets."""

    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


OPTIONS = PrintOptions()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Change how tensors print. An option that is None stays as it is."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int) or value < 0:
            expected = "a bool" if name == "sci_mode" else "an integer of at least 0"
            raise TypeError(f"paddle.set_printoptions: {name} is {expected}, but got {value!r}")
    eager_only("set_printoptions()")
    vars(OPTIONS).update(given)


def describe(x: Tensor) -> str:
    """Return the text that `print` shows for a tensor."""
    header = f"Tensor(shape={show_shape(x.dims)}, dtype={x.dtype.label}, place={x.place}, "
    header += f"stop_gradient={x.stop_gradient}"
    if (context.recorder is None or static_program()) and not isinstance(
        (x._view or x._storage).data, np.ndarray
    ):
        return f"{header}, symbolic)"
    array = ops.elements(x, "turning a tensor into text")
    if x.dtype.is_floating_point and x.dtype.itemsize < 4:
        array = array.astype(np.float32)
    cells = _cells(array, array.size > OPTIONS.threshold)
    return f"{header},\n{' ' * _INDENT}{_layout(cells, _width(cells), array.ndim, _INDENT)})"


def _number(value: Any) -> str:
    style = f".{OPTIONS.precision}{'e' if OPTIONS.sci_mode else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{style}}{value.imag:+{style}}j)"
    if not isinstance(value, float):
        return str(value)
    whole = not OPTIONS.sci_mode and (value.is_integer() or np.isinf(value))
    return f"{value:.0f}." if whole else format(value, style)


def _cells(array: Array, abridge: bool) -> Any:
    """Return nested lists of texts, with `...` where rows are left out."""
    if array.ndim == 0:
        return _number(array.item())
    edge, rows = OPTIONS.edgeitems, range(len(array))
    shown = (
        [*rows[:edge], ..., *rows[len(rows) - edge :]] if abridge and len(rows) > 2 * edge else rows
    )
    return [... if row is ... else _cells(array[row, ...], abridge) for row in shown]


def _width(cells: Any) -> int:
    if isinstance(cells, list):
        return max(map(_width, cells), default=0)
    return 0 if cells is ... else len(cells)


def _has_sign(cells: Any) -> bool:
    if isinstance(cells, list):
        return any(map(_has_sign, cells))
    return str(cells).startswith(("-", "(-"))


def _layout(cells: Any, width: int, ndim: int, indent: int, signed: bool | None = None) -> str:
    signed = _has_sign(cells) if signed is None else signed
    if cells is ...:
        return "..."
    if ndim == 0:
        padded = f" {cells}" if signed and len(cells) < width and cells[0] != "-" else cells
        return str(padded).ljust(width)
    parts = [_layout(cell, width, ndim - 1, indent + 1, signed) for cell in cells]
    if ndim == 1:
        count = max(1, (OPTIONS.linewidth - indent) // (width + 2))
        parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
    return "[" + ("," + "\n" * max(ndim - 1, 1) + " " * (indent + 1)).join(parts) + "]"
