"""Multi-head attention, with caches for step-by-step decoding."""

from typing import Any, NamedTuple

from sampan.nn import functional as F
from sampan.nn.layer.arguments import check_positive
from sampan.nn.layer.common import Linear
from sampan.nn.layer.layers import Layer
from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


class Cache(NamedTuple):
    """The keys and values of earlier steps, each [batch, heads, length, head_dim]."""

    k: Tensor
    v: Tensor


class StaticCache(NamedTuple):
    """Keys and values that are projected once, and used at every step."""

    k: Tensor
    v: Tensor


def _convert_attention_mask(attn_mask: Tensor | None, dtype: dtypes.DTypeLike) -> Any:
    """Turn a bool or integer mask, which is 0 where attention is barred, into one to add."""
    if attn_mask is None:
        return None
    converted = attn_mask.astype(dtype)
    return converted if attn_mask.dtype.is_inexact else (converted - 1.0) * 1e9


def _weights(q: Tensor, k: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    scores = (q * scale) @ k.mT
    return F.softmax(
        scores if mask is None else scores + _convert_attention_mask(mask, scores.dtype)
    )


def _mixed(weights: Tensor, v: Tensor) -> Tensor:
    heads = (weights @ v).transpose([0, 2, 1, 3])
    return heads.reshape([0, 0, heads.dims[2] * heads.dims[3]])


@fusible(50)
def _attended(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    return _mixed(_weights(q, k, mask, scale), v)


class MultiHeadAttention(Layer):
    """softmax(q @ k.T / sqrt(head_dim) + mask) @ v for each head, on [batch, length, embed_dim]."""

    Cache = Cache
    StaticCache = StaticCache

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        check_positive(embed_dim=embed_dim, num_heads=num_heads)
        if embed_dim % num_heads:
            raise invalid(ValueError, f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _split_heads(self, x: Tensor) -> Tensor:
        if x.ndim != 3:
            raise ValueError(
                f"MultiHeadAttention needs [batch, length, features], not {x.ndim} axes"
            )
        return x.reshape([0, 0, self.num_heads, self.head_dim]).transpose([0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Project keys and values to [batch, heads, length, head_dim]."""
        return self._split_heads(self.k_proj(key)), self._split_heads(self.v_proj(value))

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> Any:
        q = self._split_heads(self.q_proj(query))
        k, v = cache if isinstance(cache, StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, Cache):
            k, v = ops.concat([cache.k, k], 2), ops.concat([cache.v, v], 2)
            cache = Cache(k, v)
        return (q, k, v) if cache is None else (q, k, v, cache)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """Make a StaticCache by projecting, or a Cache: empty without `value`, else of the two."""
        if type is StaticCache:
            return StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is not None:
            return Cache(key, value)
        shape = (key.dims[0], self.num_heads, 0, self.head_dim)
        return Cache(ops.full(shape, 0, key.dtype), ops.full(shape, 0, key.dtype))

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """Return the output, followed by the weights if needed and the new cache if given one."""
        key, value = query if key is None else key, query if value is None else value
        q, k, v, *extras = self._prepare_qkv(query, key, value, cache)
        if self.need_weights or (self.dropout and self.training):
            weights = _weights(q, k, attn_mask, self.head_dim**-0.5)
            if self.dropout:
                weights = F.dropout(weights, self.dropout, training=self.training)
            output = self.out_proj(_mixed(weights, v))
        else:
            output = self.out_proj(_attended(q, k, v, attn_mask, self.head_dim**-0.5))
        if self.need_weights:
            return (output, weights, *extras)
        return (output, *extras) if extras else output
