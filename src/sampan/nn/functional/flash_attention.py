"""The FlashAttention interfaces, computed as ordinary attention."""

import contextlib
import math
from typing import Any

from sampan.nn.functional.arguments import expect_axes
from sampan.nn.functional.dropping import dropout as drop
from sampan.nn.functional.sdpa import (
    attention_scores,
    distances,
    heads_first,
    masked,
    mix_values,
    scaled_dot_product_attention,
    weights_where,
)
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.ops import activation
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.reduction import logsumexp

__all__ = [
    "flash_attention",
    "flash_attention_v3_varlen",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_func",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
    "sdp_kernel",
]

Attended = tuple[Tensor, Tensor | None]


def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> contextlib.nullcontext[None]:
    """Accept a choice of GPU kernels, which is a tuning hint."""
    return contextlib.nullcontext()


def _refuse(**options: Any) -> None:
    for option, value in options.items():
        if value is not None:
            raise invalid(NotImplementedError, f"{option} needs a GPU kernel, and is not supported")


def _finish(
    weights: Tensor, value: Tensor, dropout: float, training: bool, keep: bool, seed: Any
) -> Attended:
    if training and dropout:
        _refuse(fixed_seed_offset=seed)
        weights = drop(weights, dropout)
    return mix_values(weights, value), weights if keep else None


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> Attended:
    """Attend over [batch, length, head, width]. Return the result, and the weights or None."""
    expect_axes(query, 4, what="a query")
    query, key, value = heads_first(query, key, value)
    scores = attention_scores(query, key, softmax_scale)
    weights = activation.softmax(masked(scores, distances(scores) <= 0) if causal else scores, -1)
    return _finish(weights, value, dropout, training, return_softmax, fixed_seed_offset)


def _unpacked(qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Split [..., queries per key + 2, key head, width] into query, key and value."""
    *leading, parts, heads, width = qkv.dims
    query = ops.reshape(
        ops.move_axis(qkv[..., :-2, :, :], -3, -2), (*leading, heads * (parts - 2), width)
    )
    return query, qkv[..., -2, :, :], qkv[..., -1, :, :]


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """`flash_attention` for one tensor of [batch, length, queries per key + 2, head, width]."""
    expect_axes(qkv, 5)
    options: dict[str, Any] = {"fixed_seed_offset": fixed_seed_offset, "training": training}
    return flash_attention(*_unpacked(qkv), dropout, causal, return_softmax, **options)


def _positions(total: int, bounds: Tensor, stride: int | None = None) -> tuple[Tensor, Tensor]:
    """Give each token its sequence and its place counted back from that sequence's end.

    Sequences follow each other at `bounds`, or with a `stride` are padded to that length. The
    place of a token that belongs to none is not negative.
    """
    tokens, bounds = ops.iota(total), ops.cast(bounds, dtypes.int64)
    if stride is not None:
        sequence = tokens // stride
        return sequence, tokens % stride - ops.gather(bounds[1:] - bounds[:-1], [sequence])
    begun = ops.expand_dims(tokens, 1) >= bounds[1:-1]
    sequence = ops.reduce_sum(ops.cast(begun, dtypes.int64), 1)
    return sequence, tokens - ops.gather(bounds[1:], [sequence])


def _within(distance: Tensor, left: int, right: int) -> Tensor:
    """Whether a key is at most so far before and after its query; -1 sets no limit."""
    low, high = (math.inf if limit < 0 else limit for limit in (left, right))
    return (distance >= -low) & (distance <= high)


def _packed_pattern(
    scores: Tensor, bounds: tuple[Tensor, Tensor], window: Any, stride: int | None = None
) -> Tensor:
    """Say which keys a query sees among packed sequences, which are aligned at their ends."""
    row, back = (ops.expand_dims(t, 1) for t in _positions(scores.dims[-2], bounds[0], stride))
    column, key_back = _positions(scores.dims[-1], bounds[1], stride)
    return ops.equal(row, column) & (back < 0) & (key_back < 0) & _within(key_back - back, *window)


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """Attend within sequences packed as [token, head, width], which start at `cu_seqlens`."""
    expect_axes(query, 3, what="a query")
    query, key, value = heads_first(query, key, value)
    scores = attention_scores(query, key, scale)
    allowed = _packed_pattern(scores, (cu_seqlens_q, cu_seqlens_k), (-1, 0 if causal else -1))
    weights = weights_where(scores, allowed)
    return _finish(weights, value, dropout, training, return_softmax, fixed_seed_offset)


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """`flash_attn_unpadded` for one tensor; with `varlen_padded`, sequences take equal room."""
    expect_axes(qkv, 4)
    query, key, value = heads_first(*_unpacked(qkv))
    scores = attention_scores(query, key, scale)
    stride = qkv.dims[0] // (cu_seqlens_q.dims[0] - 1) if varlen_padded else None
    allowed = _packed_pattern(
        scores, (cu_seqlens_q, cu_seqlens_k), (-1, 0 if causal else -1), stride
    )
    weights = weights_where(scores, allowed)
    return _finish(weights, value, dropout, training, return_softmax, fixed_seed_offset)


def flash_attention_v3_varlen(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> tuple[Tensor, Tensor]:
    """Attend within packed sequences and a window. Also return the scores' log-sum-exp."""
    _refuse(seqused_q=seqused_q, seqused_k=seqused_k, qv=qv)
    _refuse(q_descale=q_descale, k_descale=k_descale, v_descale=v_descale)
    expect_axes(query, 3, what="a query")
    query, key, value = heads_first(query, key, value)
    scores = attention_scores(query, key, softmax_scale)
    scores = ops.tanh(scores / softcap) * softcap if softcap else scores
    window = (window_size[0], 0 if causal else window_size[1])
    allowed = _packed_pattern(scores, (cu_seqlens_q, cu_seqlens_k), window)
    return mix_values(weights_where(scores, allowed), value), logsumexp(masked(scores, allowed), -1)


flash_attn_varlen_func = flash_attention_v3_varlen


def _hidden_rows(bounds: Tensor, scores: Tensor, causal: bool) -> Tensor:
    """Read [batch, head, key, 1 | 2 | 4] row bounds as which queries cannot see each key."""
    expect_axes(bounds, 4, what="startend_row_indices")
    count, heads = bounds.dims[3], scores.dims[1]
    one_of(count, (1, 2) if causal else (2, 4), "the last size of startend_row_indices")
    bounds = ops.gather(bounds, [ops.iota(heads) // (heads // bounds.dims[1])], 1)
    rows = ops.expand_dims(ops.iota(scores.dims[2]), 1)
    past = [rows >= ops.expand_dims(bounds[..., part], 2) for part in range(count)]
    if count == 4:
        return (past[0] & ~past[1]) | (past[2] & ~past[3])
    if count == 2:
        return past[0] & ~past[1] if causal else past[0] | ~past[1]
    return past[0]


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: Any = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:
    """Attend with FlashMask's mask, which gives for each key the ranges of queries that skip it."""
    _refuse(return_seed_offset=return_seed_offset or None, block_mask=block_mask)
    expect_axes(query, 4, what="a query")
    query, key, value = heads_first(query, key, value)
    scores = attention_scores(query, key, softmax_scale)
    window = (-1,) if window_size is None else ops.as_ints(window_size)
    distance = distances(scores) - (scores.dims[3] - scores.dims[2])
    allowed = _within(distance, window[0], 0 if causal else window[-1])
    if startend_row_indices is not None:
        allowed = allowed & ~_hidden_rows(startend_row_indices, scores, causal)
    weights = weights_where(scores, allowed)
    result, _ = _finish(weights, value, dropout, training, False, fixed_seed_offset)
    return [result, logsumexp(masked(scores, allowed), -1)] if return_softmax_lse else result
