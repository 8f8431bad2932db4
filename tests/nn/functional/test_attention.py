"""The forms of attention that Paddle has only on GPUs, against attention with a written mask."""

import numpy as np
import pytest

import sampan
from oracles import assert_same, check_gradients, tensors
from sampan.nn import functional as F
from sampan.nn.functional import flash_attention as flash

RNG = np.random.default_rng(0)
Q, K, V = tensors(RNG.standard_normal((3, 5, 2, 4)))
BOUNDS = sampan.to_tensor([0, 2, 5], "int32")
ROW, COLUMN = np.ogrid[:5, :5]
TOGETHER = (ROW < 2) == (COLUMN < 2)


def attend(allowed, **options):
    return F.scaled_dot_product_attention(Q, K, V, sampan.to_tensor(allowed), **options)


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_see_only_themselves(causal):
    expected = attend(TOGETHER & ((ROW >= COLUMN) | (not causal)), scale=0.3)
    sizes = (BOUNDS, BOUNDS, 3, 3, 0.3)
    assert_same(flash.flash_attn_unpadded(Q, K, V, *sizes, causal=causal), expected)
    packed = sampan.stack([Q, K, V], 1)
    found = F.flash_attn_varlen_qkvpacked(packed, *sizes, causal=causal, varlen_padded=False)
    assert_same(found, expected)
    found, _ = F.flash_attn_varlen_qkvpacked(packed[[0, 1, 0, 2, 3, 4]], *sizes, causal=causal)
    assert_same(found[[0, 1, 3, 4, 5]], expected)
    assert not found[2].numpy().any()


def test_a_window_within_packed_sequences():
    found, totals = F.flash_attention_v3_varlen(Q, K, V, BOUNDS, BOUNDS, 3, 3, window_size=(1, 0))
    assert_same(found, attend(TOGETHER & (ROW >= COLUMN) & (ROW - COLUMN <= 1)))
    assert_same(totals[:, 0], (Q[0] * K[0]).sum(1) / 2)
    with pytest.raises(NotImplementedError, match="qv"):
        F.flash_attention_v3_varlen(Q, K, V, BOUNDS, BOUNDS, 3, 3, qv=Q)


@pytest.mark.parametrize(
    ("bounds", "causal", "allowed"),
    [
        ([[2], [2], [5], [5], [5]], True, TOGETHER & (ROW >= COLUMN)),
        ([[2, 0], [2, 0], [5, 2], [5, 2], [5, 2]], False, TOGETHER),
        ([[3, 4]] * 2 + [[5, 5]] * 3, True, (ROW >= COLUMN) & ((ROW != 3) | (COLUMN > 1))),
        ([[2, 5, 0, 0]] * 2 + [[5, 5, 0, 2]] * 3, False, TOGETHER),
    ],
)
def test_flashmask(bounds, causal, allowed):
    rows = sampan.to_tensor([[bounds]], "int32")
    found = F.flashmask_attention(Q[None], K[None], V[None], rows, causal=causal)
    assert_same(found[0], attend(allowed))


def test_sparse_attention():
    offsets = sampan.to_tensor([[[0, *np.cumsum(TOGETHER.sum(1))]] * 2], "int32")
    columns = sampan.to_tensor([[np.nonzero(TOGETHER)[1].tolist()] * 2], "int32")
    padding = sampan.to_tensor([[1.0, 1, 1, 0, 1]])
    heads_first = [x.transpose([1, 0, 2])[None] for x in (Q, K, V)]
    found = F.sparse_attention(*heads_first, offsets, columns, padding)
    assert_same(found[0].transpose([1, 0, 2]), attend(TOGETHER & (COLUMN != 3)))


def test_packed_queries_share_their_key_head():
    (qkv,) = tensors([RNG.standard_normal((1, 3, 4, 2, 4))])
    found, _ = F.flash_attn_qkvpacked(qkv)
    for part in range(2):
        with F.sdp_kernel(enable_math=True):
            expected, _ = flash.flash_attention(qkv[:, :, part], qkv[:, :, 2], qkv[:, :, 3])
        assert_same(found[:, :, part::2], expected)


def test_a_query_without_keys_has_finite_gradients():
    short = sampan.to_tensor([0, 2, 4], "int32")
    check_gradients(
        lambda q, k, v: flash.flash_attn_unpadded(q, k, v, short, short, 2, 2, 0.5)[0], Q, K, V
    )
