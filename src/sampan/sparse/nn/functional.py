"""Activations, convolutions, pooling and attention that visit only the entries of a tensor."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.nn import functional as F
from sampan.nn.functional.arguments import per_axis, read_padding
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape
from sampan.runtime.tensor import Tensor
from sampan.sparse.products import masked_matmul, matmul
from sampan.sparse.shaping import reshape
from sampan.sparse.tensor import SparseTensor, distinct, flat_places, group_sums, rows_of, sparse
from sampan.tensor.checks import one_of

__all__ = [
    "attention",
    "conv2d",
    "conv3d",
    "leaky_relu",
    "max_pool3d",
    "relu",
    "relu6",
    "softmax",
    "subm_conv2d",
    "subm_conv2d_igemm",
    "subm_conv3d",
    "subm_conv3d_igemm",
]


def relu(x: Tensor, name: str | None = None) -> SparseTensor:
    """Apply `relu` to the entries."""
    return sparse(x)._with(F.relu(x.values()))


def relu6(x: Tensor, name: str | None = None) -> SparseTensor:
    """Apply `relu6` to the entries."""
    return sparse(x)._with(F.relu6(x.values()))


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> SparseTensor:
    """Apply `leaky_relu` to the entries."""
    return sparse(x)._with(F.leaky_relu(x.values(), negative_slope))


def _group_maxima(values: Tensor, groups: Array, count: int) -> Tensor:
    lowest = ops.full((count, *values.dims[1:]), -math.inf, values.dtype)
    return ops.scatter(lowest, [ops.as_tensor(groups)], values, 0, "maximum")


def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> SparseTensor:
    """Take the softmax along an axis, as if the elements without an entry were -inf."""
    x = sparse(x)
    axis, values = ops.normalize_axis(axis, x.ndim), x.values()
    if axis >= len(x._places):
        return x._with(F.softmax(values, axis - len(x._places) + 1))
    lines, groups = distinct(np.delete(x._places, axis, 0))
    count = lines.shape[1]
    powers = ops.exp(values - rows_of(_group_maxima(values.detach(), groups, count), groups))
    return x._with(powers / rows_of(group_sums(powers, groups, count), groups))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attend over [batch, heads, length, size] at the entries of [batch * heads, length, length].

    A zero in `key_padding_mask` [batch, length] or `attn_mask` [length, length] leaves a key out.
    """
    pattern = reshape(sparse(sparse_mask).to_sparse_coo(), (*query.dims[:-1], key.dims[-2]))
    batch, _, row, column = pattern._places
    kept = np.ones(pattern.nnz(), bool)
    for mask, lines in ((key_padding_mask, batch), (attn_mask, row)):
        if mask is not None:
            kept &= ops.elements(mask, "a mask")[lines, column] != 0
    values = rows_of(pattern.values(), np.flatnonzero(kept))
    pattern = SparseTensor(pattern._places[:, kept], values, pattern.dims, False, False)
    return matmul(softmax(masked_matmul(query * query.dims[-1] ** -0.5, key.mT, pattern)), value)


def _points(x: Tensor, rank: int, data_format: str) -> SparseTensor:
    one_of(data_format, ("NDHWC" if rank == 3 else "NHWC",), "data_format")
    x = sparse(x)
    if x.ndim != rank + 2 or x.dense_dim() != 1:
        found = f"{list(x.dims)} with {x.dense_dim()} dense axes"
        raise invalid(ValueError, f"expected {data_format} with only C dense, but got {found}")
    return x


class _Windows:
    """Which windows see each entry of [N, ..., C]."""

    def __init__(
        self, x: SparseTensor, kernel: Shape, stride: Any, padding: Any, dilation: Any, ceil: bool
    ) -> None:
        rank, size = len(kernel), x.dims[1:-1]
        self.places, self.kernel = x._places, kernel
        self.strides = np.array(per_axis(stride, rank, "stride"))
        self.dilations = np.array(per_axis(dilation, rank, "dilation"))
        spans = (np.array(kernel) - 1) * self.dilations + 1
        self.pads = np.array(
            read_padding(padding, size, tuple(spans.tolist()), tuple(self.strides.tolist()), True)
        )
        spare = size + self.pads.sum(1) - spans
        if (spare < 0).any():
            raise invalid(ValueError, f"a window of {spans.tolist()} does not fit {list(size)}")
        self.counts = (spare + (self.strides - 1) * ceil) // self.strides + 1
        self.shape = (x.dims[0], *self.counts.tolist())

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Give for each element of the kernel the entries that it meets, and in which windows."""
        padded = self.places[1:].T + self.pads[:, 0]
        for offset in itertools.product(*map(range, self.kernel)):
            windows, rest = np.divmod(padded - self.dilations * offset, self.strides)
            met = np.flatnonzero(((rest == 0) & (windows >= 0) & (windows < self.counts)).all(1))
            yield met, np.vstack([self.places[0, met], windows[met].T]).astype(self.places.dtype)


def _convolve(
    x: SparseTensor, weight: Tensor, bias: Tensor | None, windows: _Windows, submanifold: bool
) -> SparseTensor:
    entries, seen = map(list, zip(*windows))
    if submanifold:
        places = x._places
        known = flat_places(places, windows.shape)
        for tap, each in enumerate(seen):
            wanted = flat_places(each, windows.shape)
            found = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            hit = known[found] == wanted
            entries[tap], seen[tap] = entries[tap][hit], found[hit]
        groups = np.concatenate(seen)
    else:
        places, groups = distinct(np.concatenate(seen, 1))
    taps = ops.reshape(weight, (-1, *weight.dims[-2:]))
    terms = ops.concat([rows_of(x.values(), met) @ taps[tap] for tap, met in enumerate(entries)])
    values = group_sums(terms, groups, places.shape[1])
    values = values if bias is None else values + bias
    return SparseTensor(places, values, (*windows.shape, weight.dims[-1]), False, True)


def _convolution(
    x: Tensor, weight: Tensor, bias: Any, *options: Any, rank: int, submanifold: bool
) -> SparseTensor:
    stride, padding, dilation, groups, data_format = options
    x, kernel = _points(x, rank, data_format).coalesce(), weight.dims[:-2]
    one_of(groups, (1,), "groups")
    if len(kernel) != rank or weight.dims[-2] != x.dims[-1]:
        expected = f"[*kernel, {x.dims[-1]}, out_channels], but got {list(weight.dims)}"
        raise invalid(ValueError, f"expected a weight of {rank + 2} axes, {expected}")
    if submanifold:
        if set(per_axis(stride, rank, "stride")) != {1}:
            raise invalid(ValueError, "the result has the input's positions, so stride must be 1")
        steps = zip(kernel, per_axis(dilation, rank, "dilation"))
        padding = [side * step for size, step in steps for side in (size // 2, (size - 1) // 2)]
    windows = _Windows(x, kernel, stride, padding, dilation, False)
    return _convolve(x, weight, bias, windows, submanifold)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    name: str | None = None,
) -> SparseTensor:
    """Convolve NHWC with [*kernel, in, out]. Each window that meets an entry gives one."""
    options = stride, padding, dilation, groups, data_format
    return _convolution(x, weight, bias, *options, rank=2, submanifold=False)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> SparseTensor:
    """Convolve NDHWC with [*kernel, in, out]. Each window that meets an entry gives one."""
    options = stride, padding, dilation, groups, data_format
    return _convolution(x, weight, bias, *options, rank=3, submanifold=False)


def subm_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    key: str | None = None,
    name: str | None = None,
) -> SparseTensor:
    """`conv2d` at the input's own positions, each in the middle of its window."""
    options = stride, padding, dilation, groups, data_format
    return _convolution(x, weight, bias, *options, rank=2, submanifold=True)


def subm_conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    key: str | None = None,
    name: str | None = None,
) -> SparseTensor:
    """`conv3d` at the input's own positions, each in the middle of its window."""
    options = stride, padding, dilation, groups, data_format
    return _convolution(x, weight, bias, *options, rank=3, submanifold=True)


# In Paddle these choose another GPU kernel for the same result.
subm_conv2d_igemm, subm_conv3d_igemm = subm_conv2d, subm_conv3d


def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> SparseTensor:
    """Take the largest entry of each window that has one."""
    x, kernel = _points(x, 3, data_format), per_axis(kernel_size, 3, "kernel_size")
    windows = _Windows(x, kernel, kernel if stride is None else stride, padding, 1, ceil_mode)
    entries, seen = zip(*windows)
    places, groups = distinct(np.concatenate(seen, 1))
    values = _group_maxima(rows_of(x.values(), np.concatenate(entries)), groups, places.shape[1])
    return SparseTensor(places, values, (*windows.shape, x.dims[-1]), False, True)
