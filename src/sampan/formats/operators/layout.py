"""Ops that move elements: reshapes, joins, splits, repetitions and padding."""

import math
from typing import Any

from sampan import tensor
from sampan.formats.assumptions import assumed, note_squeeze
from sampan.formats.operators.table import add_rows, integer, integers
from sampan.nn import functional
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor

# A damaged count must not make millions of nodes.
_MAX_PIECES = 2**16


def _squeeze(x: Tensor, axes: Any) -> Tensor:
    named = list(map(int, integers(axes))) if x.ndim else []
    # Paddle's files declare the rank for when an open axis is 1 if it is named, and else is not.
    ones = [axis for axis in named or range(x.ndim) if assumed(x.dims[axis] == 1, bool(named))]
    y = ops.drop_dims(x, *ones)
    if not named:
        note_squeeze(y)
    return y


def _expand(x: Tensor, shape: Any) -> Tensor:
    sizes = integers(shape)
    old = (*[1] * (len(sizes) - x.ndim), *x.dims)
    return ops.broadcast_to(x, [symbolic.select(b == -1, a, b) for a, b in zip(old, sizes)])


def _pieces(count: int) -> int:
    if count > _MAX_PIECES:
        raise ValueError(f"{count:,} pieces are more than the limit of {_MAX_PIECES:,}")
    return count


def _split(x: Tensor, sections: Any, axis: Any, num: int = 0) -> list[Tensor]:
    axis, sizes = int(integer(axis)), integers(sections)
    rest = x.dims[axis] - sum(sizes) - 1
    sizes = [symbolic.select(size == -1, rest, size) for size in sizes]
    return list(tensor.split(x, _pieces(num) or sizes, axis))


def _unstack(x: Tensor, axis: int = 0, num: int = 0) -> list[Tensor]:
    rows = ops.move_axis(x, axis, 0)
    return [ops.index(rows, (i,)) for i in range(_pieces(num if num > 0 else rows.dims[0]))]


def _pad(x: Tensor, value: Any, paddings: Any) -> Tensor:
    sizes = integers(paddings)
    return ops.pad(x, list(zip(sizes[::2], sizes[1::2])), ops.as_number(value))


def _pad_images(
    x: Tensor, paddings: Any, mode: str, data_format: str, pad_value: float = 0.0
) -> Tensor:
    return functional.pad(x, integers(paddings), mode, pad_value, data_format)


def _pad2d(x: Tensor, paddings: Any, mode: str = "constant", **attrs: Any) -> Tensor:
    top, bottom, left, right = integers(paddings)
    mode = "replicate" if mode == "edge" else mode
    return _pad_images(x, [left, right, top, bottom], mode, **attrs)


def _roll(x: Tensor, shifts: Any, axis: Any = None) -> Tensor:
    return tensor.roll(x, integers(shifts), axis or None)


def _triangle(x: Tensor, diagonal: int = 0, lower: bool = True) -> Tensor:
    return (tensor.tril if lower else tensor.triu)(x, diagonal)


def _repeat(x: Tensor, counts: Tensor | None = None, repeats: int = 0, axis: int = 0) -> Tensor:
    return tensor.repeat_interleave(x, repeats if counts is None else counts, axis)


def _space_to_depth(x: Tensor, blocksize: int) -> Tensor:
    """Darknet's reorg, which spreads channels over the image and then renames the axes."""
    batch, channels, height, width = x.dims
    blocks = ops.reshape(x, (batch, blocksize, blocksize, channels // blocksize**2, height, width))
    shape = batch, channels * blocksize**2, height // blocksize, width // blocksize
    return ops.reshape(ops.transpose(blocks, (0, 3, 4, 1, 5, 2)), shape)


add_rows(
    {
        "reshape=reshape2|reshape(X shape<ShapeTensor*|Shape) -> Out": lambda x, shape: (
            tensor.reshape(x, integers(shape))
        ),
        "view_shape=-(X; dims) -> Out": lambda x, dims: tensor.reshape(x, dims),
        "flatten=flatten_contiguous_range(X; start_axis stop_axis) -> Out": tensor.flatten,
        "flatten2=flatten2|flatten(X; axis) -> Out": lambda x, axis=1: ops.reshape(
            x, (math.prod(x.dims[:axis]), math.prod(x.dims[axis:]))
        ),
        "squeeze=squeeze2|squeeze(X axes<) -> Out": _squeeze,
        "unsqueeze=unsqueeze2|unsqueeze(X axes<AxesTensorList*|AxesTensor) -> Out": (
            lambda x, axes: tensor.unsqueeze(x, integers(axes))
        ),
        "transpose=transpose2|transpose(X; perm=axis) -> Out": ops.transpose,
        "concat(X* axis<AxisTensor) -> Out": lambda xs, axis: tensor.concat(xs, integer(axis)),
        "stack(X*; axis) -> Y": lambda xs, axis=0: tensor.stack(xs, axis),
        "split(X sections<SectionsTensorList* axis<AxisTensor; -=num) -> Out*": _split,
        "split_with_num=-(X axis<; num) -> Out*": lambda x, axis, num: _split(x, None, axis, num),
        "unstack(X; axis num) -> Y*": _unstack,
        "unbind(X; axis) -> Out*": _unstack,
        "expand=expand_v2(X shape<Shape|expand_shapes_tensor*) -> Out": _expand,
        "expand_as=expand_as_v2(X Y|target_tensor; target_shape) -> Out": (
            lambda x, y, target_shape=None: _expand(x, target_shape if y is None else y.dims)
        ),
        "broadcast_tensors(X*) -> Out*": lambda xs: list(tensor.broadcast_tensors(xs)),
        "meshgrid(X*) -> Out*": lambda xs: list(tensor.meshgrid(xs)),
        "tile(X repeat_times<RepeatTimes|repeat_times_tensor*) -> Out": lambda x, times: (
            tensor.tile(x, integers(times))
        ),
        "legacy_expand=expand(X expand_times<ExpandTimes|expand_times_tensor*) -> Out": (
            lambda x, times: tensor.tile(x, integers(times))
        ),
        "repeat_interleave(X RepeatsTensor; repeats=Repeats axis=dim) -> Out": _repeat,
        "repeat_interleave_with_tensor_index=-(X RepeatsTensor; axis) -> Out": _repeat,
        "flip=flip|reverse(X; axis) -> Out": tensor.flip,
        "roll(X shifts<ShiftsTensor; axis) -> Out": _roll,
        "tril_triu(X; diagonal lower) -> Out": _triangle,
        "tril=-(X; diagonal) -> Out": tensor.tril,
        "triu=-(X; diagonal) -> Out": tensor.triu,
        "diag=diag_v2(X; offset padding_value) -> Out": tensor.diag,
        "diag_embed(Input; offset dim1 dim2) -> Out": tensor.diag_embed,
        "diagonal(Input; offset axis1 axis2) -> Out": tensor.diagonal,
        "pad(X pad_value:float<; paddings) -> Out": _pad,
        "pad2d(X paddings<Paddings; mode pad_value data_format) -> Out": _pad2d,
        "pad3d(X paddings<Paddings; mode pad_value=value:double/float data_format) -> Out": (
            _pad_images
        ),
        "pixel_shuffle(X; upscale_factor data_format) -> Out": functional.pixel_shuffle,
        "pixel_unshuffle(X; downscale_factor data_format) -> Out": functional.pixel_unshuffle,
        "space_to_depth(X; blocksize) -> Out": _space_to_depth,
        "channel_shuffle(X; groups data_format) -> Out": functional.channel_shuffle,
        "shuffle_channel(X; group) -> Out": lambda x, group: functional.channel_shuffle(x, group),
        "temporal_shift(X; seg_num shift_ratio data_format) -> Out": functional.temporal_shift,
        "unfold(X; kernel_sizes strides paddings dilations) -> Y": functional.unfold,
        "fold(X; output_sizes kernel_sizes strides paddings dilations) -> Y": functional.fold,
    }
)
