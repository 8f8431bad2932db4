"""Tensors as text, in Paddle's layout."""

import dataclasses
from typing import Any

import numpy as np

from sampan.runtime import ops
from sampan.runtime.context import context
from sampan.runtime.op import Array, show_shape
from sampan.runtime.tensor import Tensor, payload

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


def describe(x: Tensor) -> str:
    """Return the text that `print` shows for a tensor."""
    header = f"Tensor(shape={show_shape(x.dims)}, dtype={x.dtype.label}, place={x.place}, "
    header += f"stop_gradient={x.stop_gradient}"
    if context.recorder is None and not isinstance(payload(x), np.ndarray):
        return f"{header}, symbolic)"
    array = ops.elements(x, "turning a tensor into text")
    if x.dtype.is_floating_point and x.dtype.itemsize < 4:
        array = array.astype(np.float32)
    cells = _cells(array, array.size > OPTIONS.threshold)
    return f"{header},\n{' ' * _INDENT}{_layout(cells, _width(cells), array.ndim, _INDENT)})"


def _number(value: Any) -> str:
    if isinstance(value, complex):
        return f"({value.real:.{OPTIONS.precision}f}{value.imag:+.{OPTIONS.precision}f}j)"
    if not isinstance(value, float):
        return str(value)
    if OPTIONS.sci_mode:
        return f"{value:.{OPTIONS.precision}e}"
    whole = value.is_integer() or np.isinf(value)
    return f"{value:.0f}." if whole else f"{value:.{OPTIONS.precision}f}"


def _cells(array: Array, abridge: bool) -> Any:
    """Return nested lists of texts, with `...` where rows are left out."""
    if array.ndim == 0:
        return _number(array.item())
    edge, rows = OPTIONS.edgeitems, range(len(array))
    shown = [*rows[:edge], ..., *rows[-edge:]] if abridge and len(rows) > 2 * edge else rows
    return [... if row is ... else _cells(array[row, ...], abridge) for row in shown]


def _width(cells: Any) -> int:
    if isinstance(cells, list):
        return max(map(_width, cells), default=0)
    return 0 if cells is ... else len(cells)


def _has_sign(cells: Any) -> bool:
    return any(map(_has_sign, cells)) if isinstance(cells, list) else str(cells).startswith("-")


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
