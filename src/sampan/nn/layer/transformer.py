"""The encoder and decoder of a transformer."""

from typing import Any

from sampan.nn.layer.arguments import activation_named, check_positive
from sampan.nn.layer.attention import (
    Cache,
    MultiHeadAttention,
    StaticCache,
    _convert_attention_mask,
)
from sampan.nn.layer.common import Linear
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.dropout import Dropout
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.norm import LayerNorm
from sampan.nn.parameter import ParamAttr
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """Return one ParamAttr, or False, for each of `n` parts, from one for all or one for each."""
    if isinstance(param_attr, (list, tuple)):
        if len(param_attr) != n:
            raise invalid(ValueError, f"expected {n} parameter attributes, not {len(param_attr)}")
        return ParamAttr._to_attr(param_attr)
    attr = ParamAttr._to_attr(param_attr)
    if attr is False or attr.name is None:
        return [attr] * n
    return [ParamAttr(**vars(attr) | {"name": f"{attr.name}_{part}"}) for part in range(n)]


def _for_parts(attr: Any) -> tuple[Any, Any]:
    """Divide a Transformer's one to three attributes between its encoder and its decoder."""
    if not isinstance(attr, (list, tuple)):
        return attr, attr
    if len(attr) not in (1, 2, 3):
        raise invalid(ValueError, f"expected 1 to 3 parameter attributes, but got {len(attr)}")
    cross = attr[1] if len(attr) == 3 else attr[0]
    return [attr[0], attr[-1]], [attr[0], cross, attr[-1]]


def _stack_of(layer: Layer, count: int) -> LayerList:
    return LayerList(type(layer)(**layer._config) if index else layer for index in range(count))


class _Block(Layer):
    """Attention steps and then a feed-forward step, each with a residual connection and a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {
            name: value for name, value in locals().items() if name not in ("self", "__class__")
        }
        super().__init__()
        check_positive(d_model=d_model, nhead=nhead, dim_feedforward=dim_feedforward)
        self._config, self.normalize_before = config, normalize_before
        steps = len(self._attentions) + 1
        attrs = list(
            zip(*(_convert_param_attr_to_list(a, steps) for a in (weight_attr, bias_attr)))
        )
        attn_dropout = dropout if attn_dropout is None else attn_dropout
        for name, (weight, bias) in zip(self._attentions, attrs):
            setattr(
                self,
                name,
                MultiHeadAttention(
                    d_model, nhead, attn_dropout, weight_attr=weight, bias_attr=bias
                ),
            )
        self.linear1 = Linear(d_model, dim_feedforward, *attrs[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, *attrs[-1])
        for step in range(1, steps + 1):
            setattr(self, f"norm{step}", LayerNorm(d_model, layer_norm_eps))
        for step in range(1, steps + 1):
            setattr(self, f"dropout{step}", Dropout(dropout))
        self.activation = activation_named(activation)

    def _attend(
        self,
        x: Tensor,
        memory: Tensor | None,
        mask: Any,
        cache: Any,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
    ) -> tuple[Tensor, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            found = attention(query, source, source, mask)
        else:
            found, cache = attention(query, source, source, mask, cache)
        x = x + dropout(found)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, x: Tensor, norm: Layer, dropout: Layer) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        x = x + dropout(self.linear2(self.dropout(hidden)))
        return x if self.normalize_before else norm(x)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network, on [batch, length, d_model]."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        mask = _convert_attention_mask(src_mask, src.dtype)
        x, cache = self._attend(src, None, mask, cache, self.self_attn, self.norm1, self.dropout1)
        x = self._feed_forward(x, self.norm2, self.dropout2)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Cache:
        """Make an empty cache for the batch of `src`."""
        return self.self_attn.gen_cache(src, type=Cache)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention over the encoder's `memory`, and a feed-forward network."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        own, static = (None, None) if cache is None else cache
        mask = _convert_attention_mask(tgt_mask, tgt.dtype)
        x, own = self._attend(tgt, None, mask, own, self.self_attn, self.norm1, self.dropout1)
        mask = _convert_attention_mask(memory_mask, tgt.dtype)
        x, static = self._attend(
            x, memory, mask, static, self.cross_attn, self.norm2, self.dropout2
        )
        x = self._feed_forward(x, self.norm3, self.dropout3)
        return x if cache is None else (x, (own, static))

    def gen_cache(self, memory: Tensor) -> tuple[Cache, StaticCache]:
        """Make an empty cache for self-attention, and the projected `memory`."""
        own = self.self_attn.gen_cache(memory, type=Cache)
        return own, self.cross_attn.gen_cache(memory, memory, type=StaticCache)


class TransformerEncoder(Layer):
    """`encoder_layer`, then fresh layers of its kind up to `num_layers`, then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__()
        self.layers = _stack_of(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, mask, caches = src, _convert_attention_mask(src_mask, src.dtype), []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, src_mask=mask)
            else:
                x, updated = layer(x, src_mask=mask, cache=cache[index])
                caches.append(updated)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """Make a cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(Layer):
    """`decoder_layer`, then fresh layers of its kind up to `num_layers`, then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__()
        self.layers = _stack_of(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        tgt_mask = _convert_attention_mask(tgt_mask, tgt.dtype)
        memory_mask = _convert_attention_mask(memory_mask, tgt.dtype)
        x, caches = tgt, []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, cache=None)
            else:
                x, updated = layer(
                    x, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, cache=cache[index]
                )
                caches.append(updated)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """Make a pair of caches for each layer, or with `do_zip` a pair of tuples of them."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


class Transformer(Layer):
    """An encoder, and a decoder that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation
        options = attn_dropout, act_dropout, normalize_before
        for_encoder, for_decoder = zip(_for_parts(weight_attr), _for_parts(bias_attr))
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*settings, *options, *for_encoder)
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*settings, *options, *for_decoder)
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead = d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=_convert_attention_mask(src_mask, src.dtype))
        tgt_mask = _convert_attention_mask(tgt_mask, tgt.dtype)
        memory_mask = _convert_attention_mask(memory_mask, memory.dtype)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """Make the additive mask that hides later positions from earlier ones."""
        positions, dtype = ops.iota(ops.as_int(length)), dtypes.default_dtype()
        hidden, shown = ops.scalar(float("-inf"), dtype), ops.scalar(0, dtype)
        return ops.where(positions > positions[:, None], hidden, shown)
