"""Lowerings of convolution and its two gradients."""

import math
from typing import Any

from sampan.compiler.backends.onnx.emitter import Emitter, Wire, describe, is_static
from sampan.compiler.backends.onnx.layout import pad, transpose
from sampan.compiler.backends.onnx.table import SINGLE, lowers
from sampan.runtime import symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.windows import Pads, padded_size

UNPADDED = (0, 0), (0, 0)


def flat_pads(pads: Any) -> list[Any]:
    """Return (before, after) pairs in the order of ONNX's attribute."""
    return [before for before, _ in pads] + [after for _, after in pads]


@lowers("conv", only=SINGLE)
def _conv(
    g: Emitter, x: Wire, weight: Wire, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Wire:
    source, constant = g.node.inputs[0], g.node.inputs[1].node
    if constant and constant.op.name == "constant" and source not in g.model.finite:
        # The engine fills its blocks of channels with weights of 0, by which an infinity becomes a
        # NaN that the next convolution reads.
        g.leave_non_finite_to_numpy(x)
        g.model.finite.add(source)
    if not is_static(pads) or min(flat_pads(pads)) < 0:
        x, pads = pad(g, x, (*UNPADDED, *pads)), ((0, 0),) * len(pads)
    geometry = {"strides": strides, "pads": flat_pads(pads), "dilations": dilations}
    return g("Conv", x, weight, group=groups, **geometry)


@lowers("conv_each", only=SINGLE)
def _conv_each(g: Emitter, x: Wire, weights: Wire, **geometry: Any) -> Wire:
    body = Emitter(g.model, g)
    body.node = g.node
    image, weight = body.fresh(x.dtype, (1, *x.shape[1:])), body.fresh(x.dtype, weights.shape[1:])
    for wire in (image, weight):
        describe(body.proto.input, wire.name, wire.dtype, wire.shape)
    result = _conv(body, image, weight, **geometry)
    describe(body.proto.output, result.name, x.dtype, (1, *g.node.outputs[0].shape[1:]))
    images = g("Unsqueeze", x, [1])
    return g("Squeeze", g("Scan", images, weights, body=body, num_scan_inputs=2), [1])


@lowers("conv_transpose", only=SINGLE)
def _conv_transpose(
    g: Emitter,
    y: Wire,
    weight: Wire,
    size: Shape,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Wire:
    reaches = [dilation * (width - 1) for width, dilation in zip(weight.shape[2:], dilations)]
    spans = [
        (n - 1) * stride + reach + 1 for n, stride, reach in zip(y.shape[2:], strides, reaches)
    ]
    # What to add on each side of all that the windows cover, to get the wanted size.
    margins = [(-before, n + before - span) for n, (before, _), span in zip(size, pads, spans)]
    if set(strides) == {1} and not g.model.portable:
        # The engine's forward convolution is much the faster one.
        full = tuple(
            (reach + before, reach + after) for reach, (before, after) in zip(reaches, margins)
        )
        return _conv(g, y, _mirrored(g, weight, groups), strides, full, dilations, groups)
    geometry = {"strides": strides, "dilations": dilations, "group": groups}
    if is_static(margins) and all(after < stride for (_, after), stride in zip(margins, strides)):
        crops = flat_pads([(-before, max(-after, 0)) for before, after in margins])
        extra = [max(after, 0) for _, after in margins]
        return g("ConvTranspose", y, weight, pads=crops, output_padding=extra, **geometry)
    return pad(g, g("ConvTranspose", y, weight, **geometry), (*UNPADDED, *margins))


def _mirrored(g: Emitter, weight: Wire, groups: int) -> Wire:
    """Swap the input and output channels within each group, and reverse the spatial axes."""
    filters, width, *kernel = weight.shape
    taps = math.prod(kernel)
    grouped = g.reshape(weight, (groups, filters // groups, width, taps))
    swapped = transpose(g, grouped, (0, 2, 1, 3))
    if not symbolic.same(taps, 1):
        swapped = g("Slice", swapped, [-1], [-taps - 1], [3], [-1])
    return g.reshape(swapped, (groups * width, filters // groups, *kernel))


@lowers("conv_weight")
def _conv_weight(
    g: Emitter,
    x: Wire,
    y: Wire,
    kernel: Shape,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Wire:
    (batch, channels, *size), (_, filters, *counts) = x.shape, y.shape
    rows, taps, width = batch * math.prod(counts), math.prod(kernel), channels // groups
    # With channels last, each tap of each window is one block of memory.
    last = (0, *range(2, len(x.shape)), 1)
    columns = pad(g, transpose(g, x, last), ((0, 0), *pads, (0, 0)))
    whole = padded_size(tuple(size), pads)
    if not (symbolic.same(taps, 1) and symbolic.same_shape(whole, counts)):
        places = window_places(g, whole, tuple(counts), kernel, strides, dilations)
        columns = g(
            "Gather", g.reshape(columns, (batch, math.prod(whole), channels)), places, axis=1
        )
    y = transpose(g, y, last)
    if groups == 1:
        operands = g.reshape(y, (rows, filters)), g.reshape(columns, (rows, taps * channels))
        product = g("Gemm", *operands, transA=1)
    elif symbolic.same(filters, groups) and symbolic.same(channels, groups):
        terms = g("Mul", g.reshape(columns, (rows, taps, groups)), g.reshape(y, (rows, 1, groups)))
        product = g("Transpose", g("ReduceSum", terms, [0], keepdims=0))
    else:
        columns = transpose(g, g.reshape(columns, (rows, taps, groups, width)), (2, 0, 1, 3))
        y = transpose(g, g.reshape(y, (rows, groups, filters // groups)), (1, 2, 0))
        product = g("MatMul", y, g.reshape(columns, (groups, rows, taps * width)))
    result = transpose(g, g.reshape(product, (filters, taps, width)), (0, 2, 1))
    return g.reshape(result, (filters, width, *kernel))


def window_places(
    g: Emitter, size: Shape, counts: Shape, kernel: Shape, strides: Shape, dilations: Shape
) -> Wire:
    """Return the place in a flattened image of each tap of each window, as [*counts, *kernel]."""
    lengths, steps = (*counts, *kernel), (*strides, *dilations)
    places = g.scalar(0)
    for axis, (length, step) in enumerate(zip(lengths, steps)):
        offsets = g("Mul", g.range(length), step * math.prod(size[axis % len(size) + 1 :]))
        places = g("Add", g("Unsqueeze", places, [-1]), offsets)
    return places
