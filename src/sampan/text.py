"""Finding the best sequence of tags under a linear-chain model."""

from sampan import tensor
from sampan.nn import Layer
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor

__all__ = ["ViterbiDecoder", "viterbi_decode"]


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
    if potentials.ndim != 3 or transition_params.dims != potentials.dims[2:] * 2:
        given = f"{show_shape(potentials.dims)} and {show_shape(transition_params.dims)}"
        raise invalid(ValueError, f"expected [batch, length, tags] and [tags, tags], not {given}")
    potentials, moves = potentials.detach(), transition_params.detach()
    scores = potentials[:, 0] + moves[-1] if include_bos_eos_tag else potentials[:, 0]
    sources = []
    for time in range(1, potentials.dims[1]):
        candidates, live = scores[:, :, None] + moves, (lengths > time)[:, None]
        scores = ops.where(live, candidates.max(1) + potentials[:, time], scores)
        sources.append(ops.where(live, candidates.argmax(1), ops.iota(moves.dims[0])))
    scores = scores + moves[-2] if include_bos_eos_tag else scores
    path = [scores.argmax(1, keepdim=True)]
    for source in reversed(sources):
        path.append(tensor.take_along_axis(source, path[-1], 1))
    tags = tensor.concat(path[::-1], 1) * (ops.iota(len(path)) < lengths[:, None])
    return scores.max(1), ops.copy(tags[:, : ops.as_int(lengths.max())])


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
