"""Finding the best sequence of tags under a linear-chain model."""

from itertools import starmap
from typing import Any

from sampan.compiler.ir.scanning import scan
from sampan.nn import Layer
from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor

__all__ = ["ViterbiDecoder", "viterbi_decode"]


def best_paths(
    potentials: Tensor, moves: Tensor, lengths: Tensor, first: Any, last: Any
) -> tuple[Tensor, Tensor]:
    """Return the best scores and tags, given what each tag scores as the `first` and the `last`."""
    steps, start = potentials.dims[1], potentials[:, 0] + first
    itself = ops.broadcast_to(ops.iota(moves.dims[0]), start.dims)

    def forward(time: Any, scores: Tensor, _: Tensor) -> list[Tensor]:
        candidates = scores[:, :, None] + moves
        live = ((lengths > time) & (ops.scalar(time, lengths.dtype) > 0))[:, None]
        best = ops.where(live, candidates.max(1) + potentials[:, time], scores)
        return [best, ops.where(live, candidates.argmax(1), itself)]

    def backward(turn: Any, _: Tensor, tag: Tensor) -> list[Tensor]:
        return [tag, ops.take_along_axis(sources[steps - 1 - turn], tag, 1)]

    history, sources = scan(forward, [start, itself], steps)
    scores = history[-1] + last
    path = scan(backward, [scores.argmax(1, keepdim=True)] * 2, steps)[0]
    tags = ops.matrix_transpose(path[::-1, :, 0])
    return scores.max(1), tags * (ops.iota(steps) < lengths[:, None])


def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the best score and its tags for each sample of [batch, length, tags].

    The tags are padded with 0 to the longest length. With `include_bos_eos_tag`, the last row of
    the transitions scores the first tag, and the row before it scores the final tag.
    """
    sizes = zip(transition_params.dims, potentials.dims[2:] * 2)
    if (potentials.ndim, transition_params.ndim) != (3, 2) or any(starmap(symbolic.differ, sizes)):
        given = f"{show_shape(potentials.dims)} and {show_shape(transition_params.dims)}"
        raise invalid(ValueError, f"expected [batch, length, tags] and [tags, tags], not {given}")
    potentials, moves = potentials.detach(), transition_params.detach()
    ends = (moves[-1], moves[-2]) if include_bos_eos_tag else (0, 0)
    scores, tags = best_paths(potentials, moves, lengths, *ends)
    return scores, ops.copy(tags[:, : ops.as_int(lengths.max())])


class ViterbiDecoder(Layer):
    """`viterbi_decode` with fixed transitions."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag = transitions, include_bos_eos_tag
        self.name = name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
