"""Scaled dot-product attention, on which the other forms of attention are built."""

import math
from typing import Any

from sampan.nn.functional.arguments import expect_axes
from sampan.nn.functional.dropping import dropout
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import activation
from sampan.runtime.tensor import Tensor


def heads_first(query: Tensor, *others: Tensor, grouped: bool = True) -> list[Tensor]:
    """From [..., length, head, width] to [..., head, length, width], with the heads of `query`."""
    heads, results = query.dims[-2], []
    for x in (query, *others):
        expect_axes(x, query.ndim, what="query, key and value")
        own, x = x.dims[-2], ops.move_axis(x, -2, -3)
        if not symbolic.same(own, heads):
            if symbolic.differ(heads % own if grouped else heads - own, 0):
                counts = f"{show_shape([heads])} query heads cannot share {show_shape([own])}"
                raise invalid(ValueError, f"{counts} key or value heads")
            x = ops.gather(x, [ops.iota(heads) // (heads // own)], -3)
        results.append(x)
    return results


def attention_scores(query: Tensor, key: Tensor, scale: float | None) -> Tensor:
    """Return the scaled products of queries and keys, which have their heads first."""
    scale = query.dims[-1] ** -0.5 if scale is None else scale
    return ops.matmul(query * scale, ops.matrix_transpose(key))


def distances(scores: Tensor) -> Tensor:
    """Return how far each key lies after each query, as [query, key]."""
    return ops.iota(scores.dims[-1]) - ops.expand_dims(ops.iota(scores.dims[-2]), 1)


def masked(scores: Tensor, allowed: Tensor) -> Tensor:
    """Rule out the scores that are not `allowed`."""
    return scores + ops.where(allowed, ops.scalar(0, scores.dtype), -math.inf)


def weights_where(scores: Tensor, allowed: Tensor) -> Tensor:
    """Return the softmax of the `allowed` scores, and zeros for a query that has none."""
    attends = ops.reduce_any(allowed, -1, keepdim=True)
    weights = activation.softmax(masked(scores, allowed | ~attends), -1)
    return weights * ops.cast(attends, scores.dtype)


def mix_values(weights: Tensor, value: Tensor) -> Tensor:
    """Apply attention weights, and put the heads back after the length."""
    return ops.copy(ops.move_axis(ops.matmul(weights, value), -3, -2))


@fusible(80)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return `softmax(query @ key.T * scale + attn_mask) @ value` for [batch, length, head, width].

    A boolean mask says which keys may be seen. As in Paddle, `is_causal` takes the place of the
    mask. `backend` is a tuning hint.
    """
    expect_axes(query, 3, 4, what="a query")
    query, key, value = heads_first(query, key, value, grouped=enable_gqa)
    scores = attention_scores(query, key, scale)
    if is_causal:
        attn_mask = distances(scores) <= 0
    if attn_mask is not None and attn_mask.dtype is dtypes.bool_:
        scores = masked(scores, attn_mask)
    elif attn_mask is not None:
        scores = scores + ops.cast(attn_mask, scores.dtype)
    weights = activation.softmax(scores, -1)
    return mix_values(dropout(weights, dropout_p) if training else weights, value)


def sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attend within a CSR pattern, for [batch, head, length, width]. A 0 in a mask hides a key."""
    expect_axes(query, 4, what="a query")
    scores = attention_scores(query, key, None)
    batch, heads, length, _ = scores.dims
    entries = ops.expand_dims(ops.iota(sparse_csr_columns.dims[2]), 1)
    passed = entries >= ops.expand_dims(sparse_csr_offset[:, :, 1:], 2)
    # Entries past the last offset fall in a spare row.
    rows = ops.reduce_sum(ops.cast(passed, dtypes.int64), 3)
    places = [*ops.along_axis(rows, 2), sparse_csr_columns]
    pattern = ops.full((batch, heads, length + 1, scores.dims[3]), False, dtypes.bool_)
    allowed = ops.scatter(pattern, places, ops.scalar(True, dtypes.bool_))[:, :, :length]
    if key_padding_mask is not None:
        allowed = allowed & ops.expand_dims(ops.not_equal(key_padding_mask, 0), 1, 2)
    if attn_mask is not None:
        allowed = allowed & ops.not_equal(attn_mask, 0)
    return ops.matmul(weights_where(scores, allowed), value)
