"""Ops on sequences that lie end to end along the first axis (Paddle's LoD), and tag decoding.

Such an op takes the offsets at which the sequences start and end as its last operand, which
`formats/offsets.py` adds.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.ir.scanning import scan
from sampan.formats.operators.table import add_rows, late
from sampan.nn import functional
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.tensor import Tensor

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "relu": functional.relu,
    "identity": lambda x: x,
}


class _Rows:
    """Where each row of `x` lies among the sequences."""

    def __init__(self, x: Tensor, offsets: Tensor | None) -> None:
        if offsets is None:
            raise ValueError("it works on sequences, but its input has no offsets (LoD)")
        self.count, self.starts = x.dims[0], offsets[:-1]
        self.lengths = offsets[1:] - self.starts
        fits = (offsets[0] == 0) & (offsets[-1] == self.count) & ops.reduce_all(self.lengths >= 0)
        error = ValueError("the offsets (LoD) must rise from 0 to the number of rows")
        symbolic.require(ops.item(fits), error)
        rows = ops.iota(self.count)
        self.sequence = ops.ordering.search_sorted(offsets, rows, right=True) - 1
        self.time, self.length = rows - self.starts[self.sequence], self.lengths[self.sequence]

    def padded(self, x: Tensor, filler: Any = 0, steps: Any = None) -> Tensor:
        """Return the sequences as [batch, time, ...]."""
        steps = ops.item(ops.reduce_max(self.lengths)) if steps is None else steps
        whole = ops.broadcast_to(
            ops.as_tensor(filler, x.dtype), (self.lengths.dims[0], steps, *x.dims[1:])
        )
        return ops.scatter(whole, [self.sequence, self.time], x)

    def packed(self, x: Tensor) -> Tensor:
        """Undo `padded`."""
        return ops.gather(x, [self.sequence, self.time])

    def reversed(self, x: Tensor) -> Tensor:
        """Turn each sequence round."""
        return ops.gather(x, [ops.iota(self.count) + self.length - 1 - 2 * self.time])


def _recur(
    step: Callable[..., list[Tensor]],
    x: Tensor,
    given: Sequence[Tensor | None],
    size: int,
    offsets: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, ...]:
    rows = _Rows(x, offsets)
    turned = rows.reversed if reverse else lambda x: x
    fed = ops.move_axis(rows.padded(turned(x)), 0, 1)
    state = [ops.full((fed.dims[1], size), 0, x.dtype) if z is None else z for z in given]
    history = scan(lambda time, *old: step(fed[time], *old), state, fed.dims[0])
    return tuple(turned(ops.gather(part, [rows.time, rows.sequence])) for part in history)


def _gru(x: Tensor, first: Any, weight: Tensor, bias: Any, offsets: Any = None, **a: Any) -> Any:
    size = weight.dims[0]
    gate, squash = _ACTIVATIONS[a["gate_activation"]], _ACTIVATIONS[a["activation"]]
    # The weight is two matrices one after the other, and not side by side as its shape says.
    flat = ops.reshape(weight, (-1,))
    gating = ops.reshape(flat[: 2 * size * size], (size, 2 * size))
    mixing = ops.reshape(flat[2 * size * size :], (size, size))

    def step(fed: Tensor, old: Tensor) -> list[Tensor]:
        gates = gate(fed[:, : 2 * size] + old @ gating)
        update, new = gates[:, :size], squash(fed[:, 2 * size :] + (gates[:, size:] * old) @ mixing)
        return [new + update * (old - new) if a["origin_mode"] else old + update * (new - old)]

    return _recur(step, x if bias is None else x + bias, [first], size, offsets, a["is_reverse"])


def _lstm(
    x: Tensor, h: Any, c: Any, weight: Tensor, bias: Tensor, offsets: Any = None, **a: Any
) -> Any:
    size, bias = weight.dims[0], ops.reshape(bias, (-1,))
    gate, squash, propose = (
        _ACTIVATIONS[a[f"{n}_activation"]] for n in ("gate", "cell", "candidate")
    )
    peepholes = ops.reshape(bias[4 * size :], (3, size)) if a["use_peepholes"] else None

    def opened(total: Tensor, cell: Tensor, which: int) -> Tensor:
        return gate(total if peepholes is None else total + cell * peepholes[which])

    def step(fed: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        total = fed + hidden @ weight
        new, admit, keep, show = (total[:, i * size : (i + 1) * size] for i in range(4))
        cell = propose(new) * opened(admit, cell, 0) + cell * opened(keep, cell, 1)
        return [opened(show, cell, 2) * squash(cell), cell]

    return _recur(step, x + bias[: 4 * size], [h, c], size, offsets, a["is_reverse"])


def _decode(x: Tensor, moves: Tensor, label: Any, lengths: Any, offsets: Any = None) -> Tensor:
    """The first two rows of `moves` score the first and the last tag."""

    def best(x: Tensor, lengths: Tensor) -> Any:
        return late("text.best_paths")(x, moves[2:], lengths, moves[0], moves[1])[1]

    if lengths is None:
        rows = _Rows(x, offsets)
        tags, live = ops.expand_dims(rows.packed(best(rows.padded(x), rows.lengths)), 1), True
    else:
        tags = best(x, lengths := ops.reshape(lengths, (-1,)))
        live = ops.iota(x.dims[1]) < lengths[:, None]
    if label is None:
        return tags
    return ops.cast((tags == ops.reshape(label, tags.dims)) & live, dtypes.int64)


def _pool(x: Tensor, offsets: Any = None, *, pooltype: str, pad_value: float) -> Tensor:
    rows = _Rows(x, offsets)
    counts = ops.expand_dims(ops.cast(rows.lengths, x.dtype), *range(1, x.ndim))
    if pooltype in ("FIRST", "LAST"):
        places = rows.starts + (rows.lengths - 1 if pooltype == "LAST" else 0)
        y = ops.gather(x, [places.clip(0, rows.count - 1)])
    else:
        start, how = (-float("inf"), "maximum") if pooltype == "MAX" else (0, "add")
        whole = ops.full((counts.dims[0], *x.dims[1:]), start, x.dtype)
        divisor = {"MAX": 1, "SUM": 1, "AVERAGE": counts, "SQRT": ops.sqrt(counts)}[pooltype]
        y = ops.scatter(whole, [rows.sequence], x, 0, how) / divisor
    return ops.where(counts > 0, y, pad_value)


def _softmax(x: Tensor, offsets: Any = None) -> Tensor:
    rows = _Rows(x, offsets)
    return rows.packed(functional.softmax(rows.padded(x, -float("inf")), 1))


def _convolve(x: Tensor, weight: Tensor, offsets: Any = None, *, start: int, length: int) -> Tensor:
    rows, shifts = _Rows(x, offsets), ops.iota(length) + start
    times = rows.time[:, None] + shifts
    inside = (times >= 0) & (times < rows.length[:, None])
    around = ops.gather(x, [ops.where(inside, ops.iota(rows.count)[:, None] + shifts, 0)])
    windows = ops.where(inside[:, :, None], around, 0)
    return ops.reshape(windows, (rows.count, weight.dims[0])) @ weight


def _pad(x: Tensor, filler: Tensor, offsets: Any = None, *, padded_length: int) -> Any:
    rows = _Rows(x, offsets)
    filler = ops.reshape(filler, ()) if filler.dims == (1,) else filler
    return rows.padded(x, filler, None if padded_length < 0 else padded_length), rows.lengths


def _unpad(x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    lengths = ops.cast(ops.reshape(lengths, (-1,)), dtypes.int64)
    y = x[ops.iota(x.dims[1]) < lengths[:, None]]
    return ops.expand_dims(y, 1) if y.ndim == 1 else y, ops.pad(ops.cumsum(lengths, 0), [(1, 0)])


def _reset(x: Tensor, y: Any, offsets: Any = None, *, target_lod: Any = (), append: bool) -> Any:
    if append:
        raise ValueError("it nests sequences in sequences, which Sampan does not support")
    given = offsets if offsets is not None else y if y is not None else list(target_lod)
    return x, ops.reshape(ops.as_tensor(given, dtypes.int64), (-1,))


_CELL = "is_reverse gate_activation"
add_rows(
    {
        f"gru(Input H0 Weight Bias; {_CELL} activation origin_mode) -> Hidden": _gru,
        f"lstm(Input H0 C0 Weight Bias; {_CELL} cell_activation candidate_activation"
        " use_peepholes) -> Hidden Cell": _lstm,
        "crf_decoding(Emission Transition Label Length) -> ViterbiPath": _decode,
        "viterbi_decode(Input Transition Length; include_bos_eos_tag) -> Scores Path": (
            late("text.viterbi_decode")
        ),
        "sequence_pool(X; pooltype pad_value) -> Out": _pool,
        "sequence_softmax(X) -> Out": _softmax,
        "sequence_reverse(X) -> Y": lambda x, offsets=None: _Rows(x, offsets).reversed(x),
        "sequence_conv(X Filter; start=contextStart length=contextLength) -> Out": _convolve,
        "sequence_expand_as(X Y) -> Out": lambda x, y, offsets=None: ops.gather(
            x, [_Rows(y, offsets).sequence]
        ),
        "sequence_pad(X PadValue; padded_length) -> Out Length": _pad,
        "sequence_unpad(X Length) -> Out": _unpad,
        "lod_reset(X Y; target_lod append) -> Out": _reset,
    }
)
