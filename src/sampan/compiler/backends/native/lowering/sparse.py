"""Decides which contractions may skip the zeros of their input, and lays out their memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.backends.native.code.loops import F32
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import TABLE_ROWS, Block, Form
from sampan.compiler.backends.native.kernels.sparse import (
    MAX_SPAN,
    OCTET,
    nonzeros,
    sparse_products,
)
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, PRIVATE, SCRATCH, parts_of
from sampan.compiler.backends.native.lowering.launches import Arguments, Work
from sampan.compiler.backends.native.lowering.views import View, elements_of
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.ir.program import Value
from sampan.compiler.passes.rewriting import number_of, producer
from sampan.runtime.op import Trait

# With less depth or fewer columns, finding the zeros takes longer than it saves.
_LEAST_DEPTH, _LEAST_COLUMNS = 64, 64
# The weights of a piece take this much of the first-level cache at most.
_PIECE_BYTES = 24 << 10
# How far back to look for what has made zeros.
_LOOKS = 6


def _starts_below_one(value: Value) -> bool:
    """Whether a value is a spelled-out clamp from 0 or a fraction, as before rounding to levels."""
    upper = producer(value, "where")
    lower = upper and producer(upper.inputs[2], "where")
    low = number_of(lower.inputs[1]) if lower else None
    return low is not None and 0 <= low < 1


def has_zeros(value: Value, looks: int = _LOOKS) -> bool:
    """Guess whether a good part of a value is zero."""
    if (node := value.node) is None or not looks:
        return False
    name = node.op.name
    if name in ("maximum", "minimum", "clip", "where"):
        numbers = list(map(number_of, node.inputs))
        # What is clipped from 0 to 1 is a gate, and seldom shut.
        if 1 in numbers:
            return False
        is_cut_off = name != "maximum" and any(n is not None and n > 0 for n in numbers)
        return 0 in numbers or (is_cut_off and any(has_zeros(x, looks - 1) for x in node.inputs))
    if name in ("round", "floor"):
        return _starts_below_one(node.inputs[0]) or has_zeros(node.inputs[0], looks - 1)
    if name == "concat":
        return 2 * sum(has_zeros(x, looks // 2) for x in node.inputs) > len(node.inputs)
    if name in ("multiply", "max_pool") or Trait.MOVES in node.op.traits:
        return any(has_zeros(x, looks - 1) for x in node.inputs)
    return name == "relu"


class Skipping(NamedTuple):
    """The panels that a row goes through at once, the elements of a piece, and a tile's rows."""

    panels: int
    span: int
    rows: int


def skipping_for(w: View, block: Block, taps: int, depth: Any, columns: Any) -> Skipping | None:
    """Choose how to skip zeros in a product with these weights, if that can pay."""
    processor, array = target(), elements_of(w)
    # Each product reads its weight from memory, for which other processors need an instruction.
    if array is None or w.element != F32 or processor.lanes < 8:
        return None
    if depth < _LEAST_DEPTH or depth % OCTET.lanes or columns < _LEAST_COLUMNS:
        return None
    line, count = block.width * F32.size, parts_of(columns, block.width)
    # Eight sums keep both units busy, and a row costs the time of one more.
    panels = min(
        range(1, 12 // block.vectors + 1),
        key=lambda n: parts_of(count, n) * (max(n * block.vectors, 8) + 1),
    )
    most = min(_PIECE_BYTES // (panels * line), MAX_SPAN) // OCTET.lanes
    octets = depth // OCTET.lanes
    span = parts_of(octets, parts_of(octets, most)) * OCTET.lanes
    row = (taps * (depth + span) * 9 // 8 + columns + panels * block.width) * F32.size
    rows = min(SCRATCH // 4 // row, (HANDED_ON - PRIVATE) // (panels * line), 16 * block.rows)
    if rows < 4 * block.rows or parts_of(count, panels) * panels > 1.2 * count:
        return None
    rows -= rows % block.rows
    return Skipping(panels, span, rows) if np.isfinite(array).all() else None


def add_stages(work: Work, form: Form, skipping: Skipping) -> None:
    """Put the two stages ahead of the contraction that a work ends in."""
    (panels, span, rows), own, block = skipping, work.arguments, form.block
    pieces = own["taps"] * parts_of(own["depth"], span)
    columns = parts_of(own["columns"], panels) * panels * block.width
    sizes = {"sparse": 8, "masks": pieces * rows * 8, "values": pieces * rows * span * F32.size}
    for name, size in (sizes | {"sums": rows * columns * F32.size}).items():
        own[name] = HANDED_ON + work.scratch
        work.scratch += parts_of(size, 64) * 64
    own["span"] = span
    # A chain puts its own memory in the place of operands, stage by stage.
    first, second = Arguments(own), Arguments(own)
    first.rows = second.rows = own.rows
    table_rows = TABLE_ROWS if form.source == "table" else 0
    work.stages[-1:-1] = [
        Stage(nonzeros(0 if table_rows else form.rank, table_rows, block.rows), first),
        Stage(sparse_products(block.type, block.vectors, panels), second),
    ]
    work.extent = work.extent._replace(column_step=panels, most_rows=rows)
