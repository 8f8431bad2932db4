"""Ways to draw a tensor's values so that an API accepts them, and which API needs which."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.api_tracer.parsing import TensorSpec, leaves


@dataclass
class Slot:
    """One tensor to fill, and the call around it."""

    random: np.random.Generator
    spec: TensorSpec
    argument: Any  # the whole argument that holds the tensor, which may be a list
    place: int  # the tensor's place in that argument
    arguments: dict[int | str, Any]  # every argument, by position and by name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def is_integer(self) -> bool:
        return "int" in self.spec.dtype

    def shape_of(self, key: int | str) -> tuple[int, ...]:
        """The shape of another argument, which is a tensor or a list of sizes."""
        other = self.arguments.get(key)
        if isinstance(other, TensorSpec):
            return other.shape
        return tuple(size if isinstance(size, int) else 1 for size in leaves(other))

    def extent(self, key: int | str, axis: int | str) -> int:
        """The size of another argument along an axis, which is a number or a parameter's name."""
        shape = self.shape_of(key)
        if isinstance(axis, str):
            value = self.arguments.get(axis)
            axis = value if isinstance(value, int) else 0
        return shape[axis] if -len(shape) <= axis < len(shape) else 1


Domain = Callable[[Slot], Any]


def between(low: float, high: float) -> Domain:
    def draw(slot: Slot) -> Any:
        if slot.is_integer:
            return slot.random.integers(math.ceil(low), math.floor(high) + 1, slot.shape)
        return slot.random.uniform(low, high, slot.shape)

    return draw


def constant(value: float) -> Domain:
    return lambda slot: np.full(slot.shape, value)


def anything(slot: Slot) -> Any:
    if slot.spec.dtype == "bool":
        return slot.random.random(slot.shape) < 0.5
    if slot.is_integer:
        return slot.random.integers(0 if slot.spec.dtype[0] == "u" else -9, 10, slot.shape)
    values = slot.random.uniform(-2, 2, slot.shape)
    if "complex" in slot.spec.dtype:
        return values + 1j * slot.random.uniform(-2, 2, slot.shape)
    return values


def operand(slot: Slot) -> Any:
    """A later argument. Small positive integers serve as divisors, shifts, counts and sizes."""
    return between(1, 4)(slot) if slot.is_integer else anything(slot)


def positive(slot: Slot) -> Any:
    return between(1, 4)(slot) if slot.is_integer else between(0.5, 2)(slot)


def fraction(slot: Slot) -> Any:
    return slot.random.integers(0, 2, slot.shape) if slot.is_integer else between(0.05, 0.95)(slot)


def signs(slot: Slot) -> Any:
    return slot.random.choice([-1, 1], slot.shape)


def distinct(slot: Slot) -> Any:
    """Values without ties, which two implementations may break differently."""
    values = slot.random.permutation(slot.spec.size).reshape(slot.shape)
    return values if slot.is_integer else values / 8 - slot.spec.size // 16


def ascending(slot: Slot) -> Any:
    return np.sort(np.atleast_1d(anything(slot)), axis=-1)


def counting(slot: Slot) -> Any:
    """0, 1, 2 and so on, over a list of tensors too: axes that do not repeat."""
    return np.arange(slot.spec.size) + slot.place


def below(limit: Callable[[Slot], int]) -> Domain:
    """Indices from 0 to the limit. They repeat only if they must, as writes would then race."""

    def draw(slot: Slot) -> Any:
        if not slot.is_integer:  # a mask, or soft labels
            return anything(slot) if slot.spec.dtype == "bool" else probabilities(slot)
        count = max(limit(slot), 1)
        return slot.random.choice(count, slot.shape, replace=slot.spec.size > count)

    return draw


def index_of(key: int | str, axis: int | str) -> Domain:
    return below(lambda slot: slot.extent(key, axis))


def coordinates(key: int | str) -> Domain:
    """Rows that each index the leading axes of another argument."""

    def draw(slot: Slot) -> Any:
        sizes = slot.shape_of(key)[: slot.shape[-1]]
        return slot.random.integers(0, np.maximum(sizes, 1), slot.shape)

    return draw


def subscript(slot: Slot) -> Any:
    """A tensor inside `x[...]`: indices for the axis that it stands at, or a mask."""
    if slot.spec.dtype == "bool":
        return anything(slot)
    items = slot.argument if isinstance(slot.argument, tuple) else (slot.argument,)
    place = next((index for index, item in enumerate(items) if item is slot.spec), 0)
    if Ellipsis in items[:place]:
        axis = -sum(map(_axes_taken, items[place:]))
    else:
        axis = sum(map(_axes_taken, items[:place]))
    return index_of(0, axis)(slot)


def _axes_taken(item: Any) -> int:
    if isinstance(item, TensorSpec) and item.dtype == "bool":
        return len(item.shape)
    return 0 if item is None or item is Ellipsis else 1


def probabilities(slot: Slot) -> Any:
    values = between(0.05, 1)(slot)
    return values / np.sum(values, axis=-1 if slot.shape else None, keepdims=True)


def positive_definite(slot: Slot) -> Any:
    """Well-conditioned matrices, which are symmetric as well if square."""
    values = np.asarray(anything(slot))
    if values.ndim < 2 or values.shape[-1] != values.shape[-2]:
        return values
    size = values.shape[-1]
    return values @ values.conj().swapaxes(-1, -2) / max(size, 1) + np.eye(size)


def reshaped_size(slot: Slot) -> Any:
    """Sizes that keep the element count: the first unknown one takes all that is left."""
    entries = list(leaves(slot.argument))
    sizes = np.ones(slot.spec.size, np.int64)
    unknown = [entry for entry in entries if isinstance(entry, TensorSpec)]
    if unknown[0] is slot.spec and -1 not in entries:
        shape = slot.shape_of(0)
        known = [size or slot.extent(0, axis) for axis, size in enumerate(entries)]
        sizes[:1] = math.prod(shape) // max(math.prod(n for n in known if isinstance(n, int)), 1)
    return sizes


def expanded_size(slot: Slot) -> Any:
    """Sizes to broadcast the first argument to: its own, with 2 for each new axis."""
    is_entry = slot.argument is not slot.spec
    rank = len(slot.argument) if is_entry else slot.spec.size
    sizes = ([2] * rank + list(slot.shape_of(0)))[-rank:]
    return np.array(sizes[slot.place] if is_entry else sizes[:rank])


def boxes(slot: Slot) -> Any:
    corners = slot.random.uniform(0, 4, slot.shape)
    corners[..., 2:4] += corners[..., :2] + 1
    return corners


def boxes_per_image(slot: Slot) -> Any:
    images = max(slot.spec.size, 1)
    return np.bincount(np.arange(slot.extent(1, 0)) % images, minlength=images)[: slot.spec.size]


def _class_count(slot: Slot) -> int:
    return slot.extent(0, "axis" if "axis" in slot.arguments else min(len(slot.shape_of(0)) - 1, 1))


# By parameter name, for any API. A line loses the values of tensors that were sizes or axes.
BY_PARAMETER: dict[str, Domain] = {
    name: domain
    for names, domain in {
        "axis axes dim": counting,
        "starts offsets offset padding output_padding": constant(0),
        "ends k strides stride dilation step pad num_samples": constant(1),
        "num": constant(5),
        "min": between(-1, 0),
        "max": between(1, 2),
        "q p dropout_p": fraction,
        "running_var variance pos_weight epsilon scale_factor": positive,
        "boxes": boxes,
        "boxes_num": boxes_per_image,
    }.items()
    for name in names.split()
}

# By the API's last name, without the underscores of operators and in-place forms. The keys are
# positions or parameter names.
_BY_APIS: dict[str, dict[int | str, Domain]] = {
    "log log2 log10 log1p sqrt rsqrt reciprocal lgamma gammaln digamma polygamma": {0: positive},
    "poisson standard_gamma multinomial bincount": {0: positive},
    "pow float_power gammainc gammaincc": {0: positive, 1: positive},
    "rpow binomial": {1: fraction, 0: positive},
    "divide div truediv floordiv floor_divide mod remainder floor_mod fmod": {1: positive},
    "rdiv rtruediv rfloordiv rmod rlshift rrshift": {0: positive},
    "acos asin atanh erfinv logit bernoulli": {0: fraction},
    "acosh": {0: between(1.1, 3)},
    "multigammaln": {0: between(5, 9)},
    "prod cumprod": {0: between(0.8, 1.2)},
    "zeros ones empty full eye rand randn uniform randperm": {0: positive},
    "normal": {1: positive},
    "arange range": {0: between(0, 1), 1: between(5, 9)},
    "argsort sort topk kthvalue argmax argmin cummax cummin median nanmedian": {0: distinct},
    "isin": {0: distinct, 1: distinct},
    "searchsorted": {0: ascending},
    "bucketize": {1: ascending},
    "cholesky cholesky_inverse inv inverse det slogdet matrix_power cond": {0: positive_definite},
    "solve triangular_solve eigh eigvalsh": {0: positive_definite},
    "cholesky_solve": {1: positive_definite},
    "lu_unpack": {1: constant(1)},
    "getitem setitem index_put": {1: subscript},
    "gather index_select index_add index_fill": {1: index_of(0, "axis")},
    "take_along_axis put_along_axis": {1: index_of(0, "axis")},
    "scatter": {1: index_of(0, 0)},
    "index_sample": {1: index_of(0, 1)},
    "take": {1: below(lambda slot: math.prod(slot.shape_of(0)))},
    "gather_nd scatter_nd_add": {1: coordinates(0)},
    "scatter_nd": {0: coordinates(2)},
    "multiplex": {1: below(lambda slot: len(slot.arguments[0]))},
    "embedding": {0: index_of(1, 0)},
    "one_hot shard_index": {0: below(lambda slot: min(slot.shape_of(1))), 1: constant(4)},
    "gather_tree": {1: index_of(1, -1)},
    "sequence_mask": {0: between(0, 4), 1: constant(4)},
    "max_unpool1d max_unpool2d max_unpool3d": {
        1: lambda slot: np.broadcast_to(
            np.arange(math.prod(slot.shape[2:])).reshape(slot.shape[2:]), slot.shape
        )
    },
    "reshape view": {1: reshaped_size},
    "expand broadcast_to": {1: expanded_size},
    "split": {1: constant(1)},
    "unflatten": {2: lambda slot: np.where(counting(slot), 1, slot.extent(0, "axis"))},
    "crop": {1: constant(1)},
    "grid_sample": {1: between(-1.1, 1.1)},
    "cross_entropy softmax_with_cross_entropy nll_loss multi_margin_loss": {
        1: below(_class_count),
        "weight": positive,
    },
    "dice_loss": {0: probabilities, 1: index_of(0, -1)},
    "binary_cross_entropy log_loss kl_div": {0: fraction, 1: fraction},
    "binary_cross_entropy_with_logits multi_label_soft_margin_loss": {1: fraction},
    "sigmoid_focal_loss": {1: fraction, 2: positive},
    "poisson_nll_loss": {0: positive, 1: positive},
    "hinge_embedding_loss soft_margin_loss": {1: signs},
    "margin_ranking_loss cosine_embedding_loss": {2: signs},
    "ctc_loss": {
        1: lambda slot: slot.random.integers(1, max(slot.extent(0, -1) - 1, 2), slot.shape),
        2: lambda slot: np.full(slot.shape, slot.extent(0, 0)),
        3: lambda slot: np.full(slot.shape, min(slot.extent(1, -1), (slot.extent(0, 0) + 1) // 2)),
    },
}
BY_API = {name: domains for names, domains in _BY_APIS.items() for name in names.split()}
