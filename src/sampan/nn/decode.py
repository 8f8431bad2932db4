"""Decoding one step at a time, and beam search."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sampan import tensor
from sampan.nn import functional as F
from sampan.nn.layer.rnn import choose_rows, stack_steps
from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.tensor import Tensor
from sampan.utils import flatten, map_structure

_IMPOSSIBLE = -1e9


class Decoder:
    """What `dynamic_decode` drives."""

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` reports all that have finished, and not only those that just did."""
        return False

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """Return the first inputs, the first states, and which sequences have finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize()")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> Any:
        """Return the outputs, the next states, the next inputs and which have finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> Any:
        """Return the outputs and states to hand out, given those of all steps, time first."""
        return outputs, final_states


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest continuations of each sample under a recurrent cell."""

    class OutputWrapper(NamedTuple):
        """What one step chose, each [batch, beam]."""

        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        """The state of the search, each [batch, beam, ...]."""

        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Repeat each sample of [batch, ...] to give [batch * beam_size, ...]."""
        return tensor.repeat_interleave(x, beam_size, 0)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (x.dims[0] // self.beam_size, self.beam_size, *x.dims[1:]))

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return ops.broadcast_to(x[:, None], (x.dims[0], self.beam_size, *x.dims[1:]))

    def _gather(self, x: Tensor, indices: Tensor, batch_size: Any = None) -> Tensor:
        return x[ops.iota(x.dims[0])[:, None], indices]

    def _mask_probs(self, probs: Tensor, finished: Tensor) -> Tensor:
        """Let a finished beam continue only with the end token, and at no cost."""
        only_end = (ops.iota(probs.dims[-1]) != self.end_token).astype(probs.dtype) * _IMPOSSIBLE
        return ops.where(finished[..., None], only_end, probs)

    def _embed(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        shape = (flatten(initial_cell_states)[0].dims[0], self.beam_size)
        # The beams start out equal, so only the first may be continued.
        log_probs = (ops.iota(self.beam_size) > 0).astype(dtypes.default_dtype()) * _IMPOSSIBLE
        state = self.StateWrapper(
            map_structure(self._expand_to_beam_size, initial_cell_states),
            ops.broadcast_to(log_probs, shape),
            ops.full(shape, False, dtypes.bool_),
            ops.full(shape, 0, dtypes.int64),
        )
        return self._embed(ops.full(shape, self.start_token, dtypes.int64)), state, state.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any
    ) -> tuple[Any, Any]:
        vocabulary = logits.dims[-1]
        step = self._mask_probs(F.log_softmax(logits), beam_state.finished)
        scores, best = (step + beam_state.log_probs[..., None]).flatten(1).topk(self.beam_size)
        parents, tokens = best // vocabulary, best % vocabulary
        cell_states, finished, lengths = map_structure(
            lambda x: self._gather(x, parents),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        lengths = lengths + (~finished).astype(lengths.dtype)
        state = self.StateWrapper(
            cell_states, scores, finished | (tokens == self.end_token), lengths
        )
        return self.OutputWrapper(scores, tokens, parents), state

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> Any:
        merged = map_structure(self._merge_batch_beams, (inputs, states.cell_states))
        logits, cell_states = map_structure(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = logits if self.output_fn is None else self.output_fn(logits)
        output, state = self._beam_search_step(time, logits, cell_states, states)
        return output, state, self._embed(output.predicted_ids), state.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> Any:
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step until all sequences finish, or the step numbered `max_step_num` has run.

    Returns the stacked outputs, the last states and, if asked for, the lengths.
    """
    eager_only("dynamic_decode()")
    inputs, states, finished = decoder.initialize(inits)
    lengths = ops.full(finished.dims, 0, dtypes.int64)
    steps: list[Any] = []
    while not steps or not (
        finished.all() or (max_step_num is not None and len(steps) > max_step_num)
    ):
        time = ops.full((1,), len(steps), dtypes.int64)
        output, updated, inputs, ended = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            lengths = getattr(updated, "lengths", lengths)
        else:
            lengths, ended = lengths + (~finished).astype(dtypes.int64), ended | finished
            updated = choose_rows(finished, states, updated) if impute_finished else updated
        states, finished = updated, ended
        steps.append(output)
    outputs, states = decoder.finalize(stack_steps(steps, 0), states, lengths)
    if not output_time_major:
        outputs = map_structure(lambda x: ops.move_axis(x, 0, 1), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
