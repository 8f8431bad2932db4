"""`einsum`, as transposes, sums and matrix products."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.diagonals import diagonal

_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    """A tensor with a label for each axis. The axes of `...` count "1", "2"... from its end."""

    tensor: Tensor
    labels: list[str]

    def size(self, label: str) -> int:
        return self.tensor.dims[self.labels.index(label)]

    def ordered(self, labels: Sequence[str]) -> Tensor:
        order = [self.labels.index(label) for label in labels]
        return self.tensor if order == sorted(order) else ops.transpose(self.tensor, order)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiply tensors and sum over the labels that the result lacks, as in "bij,bjk->bik"."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = inputs.split(",")
    if len(subscripts) != len(operands):
        raise invalid(
            ValueError, f"{equation!r} has {len(subscripts)} operands, but got {len(operands)}"
        )
    terms = [_term(*pair) for pair in zip(ops.promoted(*operands), subscripts, strict=True)]
    used = [label for term in terms for label in term.labels]
    if not arrow:
        output = "..." + "".join(sorted(c for c in used if c.isalpha() and used.count(c) == 1))
    wanted = _labels(output, len({label for label in used if label.isdigit()}))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(used):
        raise invalid(ValueError, f"the result of {equation!r} repeats a label or has a new one")
    terms = [_without_repeats(term) for term in terms]
    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=lambda p: _cost(terms, *p))
        rest = [term for position, term in enumerate(terms) if position not in pair]
        needed = {*wanted, *(label for term in rest for label in term.labels)}
        terms = [_contract(terms[pair[0]], terms[pair[1]], needed), *rest]
    result = _keeping(terms[0], set(wanted)).ordered(wanted)
    # Paddle gives a view only for an equation that changes nothing.
    return result[...] if result is operands[0] else ops.copy(result)


def _labels(subscripts: str, spare: int) -> list[str]:
    parts = _SUBSCRIPTS.fullmatch(subscripts)
    if parts is None:
        raise invalid(ValueError, f"expected letters and at most one '...', but got {subscripts!r}")
    return [*parts[1], *map(str, range(spare if parts[2] else 0, 0, -1)), *parts[3]]


def _term(x: Tensor, subscripts: str) -> _Term:
    labels = _labels(subscripts, x.ndim - len(subscripts.replace(".", "")))
    if len(labels) != x.ndim:
        raise invalid(ValueError, f"{subscripts!r} does not fit the shape {show_shape(x.dims)}")
    return _Term(x, labels)


def _without_repeats(term: _Term) -> _Term:
    for pair in itertools.combinations(range(len(term.labels)), 2):
        if (label := term.labels[pair[0]]) == term.labels[pair[1]]:
            _check_sizes(label, *(term.tensor.dims[axis] for axis in pair))
            others = [other for axis, other in enumerate(term.labels) if axis not in pair]
            return _without_repeats(_Term(diagonal(term.tensor, 0, *pair), [*others, label]))
    return term


def _check_sizes(label: str, first: int, second: int) -> None:
    if symbolic.differ(first, second):
        raise invalid(
            ValueError, f"the label {label!r} has the sizes {show_shape([first, second])}"
        )


def _cost(terms: list[_Term], first: int, second: int) -> int:
    """The multiplications that contracting two terms takes; an open size counts as 64."""
    sizes = {label: terms[i].size(label) for i in (first, second) for label in terms[i].labels}
    return math.prod(64 if isinstance(size, symbolic.Sym) else size for size in sizes.values())


def _keeping(term: _Term, labels: set[str]) -> _Term:
    summed = [axis for axis, label in enumerate(term.labels) if label not in labels]
    if not summed:
        return term
    return _Term(ops.reduce_sum(term.tensor, summed), [c for c in term.labels if c in labels])


def _contract(x: _Term, y: _Term, needed: set[str]) -> _Term:
    shared = [label for label in x.labels if label in y.labels]
    # Against a size of 1 a label broadcasts, so each side can sum over it alone.
    inner = [
        c
        for c in shared
        if c not in needed and not any(symbolic.same(t.size(c), 1) for t in (x, y))
    ]
    for label in inner:
        _check_sizes(label, x.size(label), y.size(label))
    x, y = (_keeping(term, {*needed, *inner}) for term in (x, y))
    batch = [label for label in shared if label in needed]
    rows, columns = ([c for c in term.labels if c not in shared] for term in (x, y))
    left, right = _matrices(x, batch, rows, inner), _matrices(y, batch, inner, columns)
    product = ops.matmul(left, right) if inner else left * right
    shape = (*product.dims[:-2], *map(x.size, rows), *map(y.size, columns))
    return _Term(ops.with_shape(product, shape), [*batch, *rows, *columns])


def _matrices(term: _Term, batch: list[str], rows: list[str], columns: list[str]) -> Tensor:
    sizes = (math.prod(map(term.size, group)) for group in (rows, columns))
    shape = (*map(term.size, batch), *sizes)
    return ops.with_shape(term.ordered([*batch, *rows, *columns]), shape)
