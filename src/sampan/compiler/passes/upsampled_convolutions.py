"""Does the products of a convolution before the upsampling that feeds it, as in feature pyramids.

Nearest-neighbour upsampling only repeats pixels. Along an axis, the taps at an even distance from
the output pixel are one convolution of the image at half the size, and those at an odd distance
another, whose upsampled result is off by one pixel. That is a quarter of the products. The
convolution is linear, so its input may be a concatenation or a sum of which only parts are such.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.ir.markers import CHECK
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep, constant, constant_of, producer
from sampan.compiler.passes.weight_folding import has_constant_weights
from sampan.compiler.passes.widened_convolutions import convolved, cost_of
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array
from sampan.runtime.ops.convolution import conv
from sampan.runtime.ops.resize import exact_factor, resize
from sampan.runtime.tensor import Tensor, payload, wrap

Pads = tuple[int, int]

# One node becomes a dozen, which a small image does not repay.
MIN_PIXELS = 1024
# The shifts and sums take about as long as this many more input channels would.
SHIFTING_COST = 24
# The rewrite has to promise this share of the time, or less.
MAX_COST = 0.75


class _Term(NamedTuple):
    """`x`, upsampled by `factor`, meets the weight's input channels from `start` on."""

    x: Value
    start: int
    factor: int

    def part(self, weight: Array) -> Array:
        return weight[:, self.start : self.start + self.x.shape[1]]

    @property
    def cost(self) -> float:
        return self.x.shape[1] / 4 if self.factor > 1 else cost_of(self.x)


def _term(x: Value, start: int = 0) -> _Term:
    node = producer(x, "resize")
    if node and (node.attrs["mode"], node.attrs["coordinates"]) == ("nearest", "asymmetric"):
        old, scales = node.inputs[0].shape[2:], node.attrs["scales"] or (None, None)
        down, across = map(exact_factor, old, x.shape[2:], scales)
        if down and down == across and symbolic.same_shape([n * down for n in old], x.shape[2:]):
            return _Term(node.inputs[0], start, down)
    return _Term(x, start, 1)


def _terms(x: Value) -> list[_Term]:
    """Return the terms whose convolutions add up to that of `x`."""
    node = producer(x, "concat", "add")
    parts = node.inputs if node else []
    if node is None or not all(len(y.shape) == 4 and type(y.shape[1]) is int for y in parts):
        return [_term(x)]
    if node.op.name == "concat" and node.attrs["axis"] == 1:
        starts = itertools.accumulate((y.shape[1] for y in parts), initial=0)
        return list(map(_term, parts, starts))
    terms = list(map(_term, parts))
    fits = all(
        y.type.same(x.type) if term.factor > 1 else symbolic.same_shape(y.shape[:2], x.shape[:2])
        for y, term in zip(parts, terms)
    )
    return terms if node.op.name == "add" and fits else [_term(x)]


def _check_sizes(joined: Node) -> None:
    """Fail where a concatenation would have: the sum that takes its place broadcasts."""
    shape = joined.outputs[0].shape
    equal = (x.shape[axis] == shape[axis] for x in joined.inputs for axis in (0, 2, 3))
    if (fits := functools.reduce(lambda a, b: a & b, equal)) is not True:
        message = "the shapes of the tensors cannot be joined along axis 1"
        apply(CHECK, ops.scalar(fits, dtypes.bool_), error=ValueError, message=message)


def _repeated(x: Tensor, down: int, across: int) -> Tensor:
    size = x.dims[2] * down, x.dims[3] * across
    return x if down == across == 1 else resize(x, size, None, "nearest", "asymmetric")


def _doubled(node: Node, axis: int, convolve: Callable[[slice, Pads], Tensor]) -> Tensor:
    """Return the sum over the taps of one axis, given a convolution with some at half the size."""

    def only(this: Any, other: Any) -> Any:
        return (other, this) if axis else (this, other)

    before, after = node.attrs["pads"][axis]
    even = convolve(slice(before % 2, None, 2), (before // 2, after // 2))
    total = _repeated(even, *only(2, 1))
    if not before + after:
        return total
    odd = convolve(slice(1 - before % 2, None, 2), ((before + 1) // 2, (after + 1) // 2))
    return ops.slice_axis(_repeated(odd, *only(2, 1)), 2 + axis, 1, -1) + total


def pays(node: Node) -> bool:
    """Whether a node is a convolution of enough upsampled channels to be faster so."""
    if node.op.name != "conv" or len(node.inputs[0].shape) != 4:
        return False
    (x, weight), attrs = node.inputs, node.attrs
    if any(
        type(n) is not int for n in (x.shape[1], *weight.shape, *itertools.chain(*attrs["pads"]))
    ):
        return False
    keeps_size = [sum(pads) + 1 for pads in attrs["pads"]] == list(weight.shape[2:])
    if {attrs["groups"], *attrs["strides"], *attrs["dilations"]} != {1} or not keeps_size:
        return False
    if (math.prod(x.shape[2:]) < MIN_PIXELS) is True:
        return False
    terms = _terms(x)
    cost = SHIFTING_COST + sum(term.cost for term in terms)
    upsampled = any(term.factor > 1 for term in terms)
    return upsampled and has_constant_weights(node) and cost <= MAX_COST * weight.shape[1]


def _conv(node: Node, sweep: Sweep) -> Any:
    x, weight = node.inputs[0], constant_of(node.inputs[1])
    if weight is None or not pays(node):
        return None
    terms = _terms(x)
    small = [term for term in terms if term.factor > 1]
    halves = [_repeated(wrap(term.x), *[term.factor // 2] * 2) for term in small]
    if joined := producer(x, "concat"):
        _check_sizes(joined)
        half, taps = ops.concat(halves, 1), np.concatenate([t.part(weight) for t in small], 1)
    else:
        half, taps = functools.reduce(operator.add, halves), weight

    def some_rows(rows: slice, down: Pads) -> Tensor:
        def some_columns(columns: slice, across: Pads) -> Tensor:
            part = constant(taps[:, :, rows, columns], x.dtype)
            return conv(half, part, (1, 1), (down, across), (1, 1), 1)

        return _doubled(node, 1, some_columns)

    total = _doubled(node, 0, some_rows)
    for term in terms:
        if term.factor == 1:
            size = term.x.shape[2:] if joined else x.shape[2:]
            total = convolved(term.x, size, term.part(weight), node.attrs) + total
    sweep.memo[_conv, payload(total)] = True
    return total


def _bias(node: Node, sweep: Sweep) -> Any:
    """Add the bias to the last convolution of such a sum, which the engine then does at once."""
    affine = affine_of(node)
    total = affine and (_conv, affine.x) in sweep.memo and sweep.sole(affine.x, "add")
    if not affine or not total or not affine.movable or not producer(total.inputs[0], "conv"):
        return None
    last, rest = map(wrap, total.inputs)
    return last + constant(affine.shift, last.dtype) + rest


RULES: Rules = {"conv": _conv, "add": _bias}
