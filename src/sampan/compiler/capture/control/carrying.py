"""Carries values through an `if` or a `while`, as the tensors and scalars of their templates.

`flatten` turns any value that a template admits into the same list of leaves, and `build` turns
that back.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sampan.compiler.capture import numbers
from sampan.compiler.capture.control import origins
from sampan.compiler.capture.control.templates import (
    Array,
    Boundary,
    Broken,
    Choice,
    Number,
    OpenList,
    OpenRecords,
    Same,
    Structure,
    Template,
    absorb,
    parts_of,
)
from sampan.compiler.capture.control.uncertain import (
    Conflict,
    Either,
    Records,
    Run,
    Text,
    as_run,
    columns_of,
    is_open_list,
)
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import DEAD
from sampan.compiler.capture.recorder import active
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import branch
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.numpy_scalars import typed
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor


def leaf_types(template: Template) -> Iterator[Number | Array]:
    """Yield the template of each tensor and scalar that carries a value."""
    match template:
        case Number():
            yield template
        case Array():
            yield template
            yield from [Number(int)] * active().serves_calls + [Number(bool)] * _doubtful(template)
        case OpenList(item):
            open: Any = None
            yield Array(TensorType((open,), item.type.dtype), item.tracked)
            yield Array(TensorType((open, item.type.ndim), dtypes.int64), False)
            if _marked(template):
                yield Array(TensorType((open, 2), dtypes.int64), False)
        case Choice(parts) | Structure(_, parts) | OpenRecords(_, parts):
            if type(template) is Choice:
                yield Number(int)
            for part in parts:
                yield from leaf_types(part)


def _doubtful(template: Array) -> bool:
    return template.tracked and not template.always and active().serves_calls


def _marked(template: OpenList) -> bool:
    return not template.numbers and active().serves_calls


def _filler(leaf: Number | Array) -> Any:
    if isinstance(leaf, Number):
        return leaf.kind()
    return ops.full([0 if size is None else size for size in leaf.type.shape], 0, leaf.type.dtype)


def _mutable(template: Template) -> bool:
    if isinstance(template, (OpenList, OpenRecords)):
        return template.cls is list
    return type(template) is Structure and not issubclass(template.form.cls, (tuple, slice, Text))


def flatten(template: Template, value: Any, boundary: Boundary) -> list[Any]:
    """Return the leaves of an admitted value."""
    if template is None or type(template) in (Same, Broken):
        return []
    if value is DEAD:
        return list(map(_filler, leaf_types(template)))
    if type(value) is Either or type(template) is Choice:
        return _flatten_choice(template, value, boundary)
    if _mutable(template):
        boundary.opened.append((template, value))
    if type(template) is Structure:
        apart = parts_of(value)
        assert apart is not None
        return [x for pair in zip(template.parts, apart[1]) for x in flatten(*pair, boundary)]
    if type(template) is OpenRecords:
        columns = columns_of(value, template.form, len(template.parts)) or []
        return [x for pair in zip(template.parts, columns) for x in flatten(*pair, boundary)]
    if type(template) is OpenList:
        if not is_open_list(value):
            value = [_run(template, map(_filler, leaf_types(template))), *value]
        run = as_run(value)
        return [run.flat, run.sizes, *[run.marks] * _marked(template)]
    if type(template) is not Array:
        return [numbers.carried(value)]
    leaves = [value, origins.token_of(value)] if active().serves_calls else [value]
    return [*leaves, origins.needs_gradient(value)] if _doubtful(template) else leaves


def _run(template: OpenList, leaves: Iterator[Any]) -> Run:
    run = Run(next(leaves), next(leaves), template.item.type, template.numbers)
    if _marked(template):
        run.marks, run.always = next(leaves), template.item.always
    return run


def _flatten_choice(template: Template, value: Any, boundary: Boundary) -> list[Any]:
    options = template.options if type(template) is Choice else [template]
    given = value.options if type(value) is Either else [value]
    targets = [
        next(i for i, option in enumerate(options) if absorb(option, one, boundary) is option)
        for one in given
    ]
    choice: Any = targets[-1]
    for position, target in enumerate(targets[:-1]):
        choice = symbolic.select(value.choice == position, target, choice)
    leaves = [choice] if type(template) is Choice else []
    for index, option in enumerate(options):
        own = [position for position, target in enumerate(targets) if target == index]
        chosen = flatten(option, given[own[-1]] if own else DEAD, boundary)
        for position in own[:-1]:
            other = flatten(option, given[position], boundary)
            chosen = [pick(value.choice == position, *pair) for pair in zip(other, chosen)]
        leaves += chosen
    return leaves


def pick(test: Any, a: Any, b: Any) -> Any:
    """Return the leaf `a` if the symbolic `test` holds, and else the leaf `b`."""
    if not isinstance(a, Tensor):
        return symbolic.select(test, a, b)
    return branch(ops.scalar(test, dtypes.bool_), lambda: [a], lambda: [b])[0]


def build(template: Template, leaves: Iterator[Any], boundary: Boundary, label: str) -> Any:
    """Return the value that `leaves` carry."""
    value: Any
    match template:
        case None:
            return DEAD
        case Same():
            return template.value
        case Broken(reason):
            if not reason.startswith("`"):
                reason = f"`{label}` cannot be merged after this tensor branch or loop: {reason}"
            hint = f"Give it one dtype and kind on every path (astype). {USE_BYTECODE}"
            return Conflict(CaptureError("branch-mismatch", reason, hint, boundary.location))
        case Choice(options):
            choice = next(leaves)
            return Either(choice, [build(option, leaves, boundary, label) for option in options])
        case Structure(form, parts):
            value = objects.put_together(form, [build(x, leaves, boundary, label) for x in parts])
        case OpenList(item, _, cls):
            value = cls([run := _run(template, leaves)])
            origins.note_need(
                run.flat, not _doubtful(item) or ops.item((run.marks[:, 1] != 0).any())
            )
        case OpenRecords(form, parts, cls):
            value = cls([Records(form, [build(x, leaves, boundary, label) for x in parts])])
        case Number(_, cls, moderate):
            value = numbers.bounded(next(leaves)) if moderate else next(leaves)
            return typed(value, cls) if cls else value
        case Array():
            value = next(leaves)
            if active().serves_calls:
                origins.identify(value, next(leaves))
                origins.note_need(value, not _doubtful(template) or next(leaves))
    if _mutable(template):
        boundary.built.append((template, value))
    return value
