"""Templates: what the values of one place have in common over several paths through a graph."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from sampan.compiler.capture import numbers
from sampan.compiler.capture.control.origins import needs_gradient
from sampan.compiler.capture.control.uncertain import (
    Conflict,
    Either,
    Records,
    Run,
    Text,
    is_open_list,
)
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import DEAD, Form
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.builder import SCALAR_DTYPES
from sampan.runtime import dtypes, symbolic
from sampan.runtime.numpy_scalars import numpy_type, untyped
from sampan.runtime.op import TensorType
from sampan.runtime.sizes import ElementCount
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


class Boundary:
    """Tells what existed before a branch or loop, and so means the same after it."""

    def __init__(self, earlier: dict[int, Any]) -> None:
        self.earlier, self.serial = earlier, symbolic.symbol().serial
        self.location = active().locate()
        # Tuples of different lengths are mostly different records, until a loop shows otherwise.
        self.growing: tuple[type, ...] = (list,)
        # The mutable containers that flattening took apart and that building made, by template.
        self.opened: list[Any] = []
        self.built: list[Any] = []

    def older(self, value: Any) -> bool:
        if isinstance(value, Sym):
            unknowns = symbolic.symbols_in(value)
            return all(u.serial < self.serial or u.hint is not None for u in unknowns)
        if objects.is_constant(value) or active().outside.source_of(value):
            return True
        return id(value) in self.earlier

    def type_of(self, tensor: Tensor) -> TensorType:
        """Return the type with None for each size that has no meaning outside."""
        shape: Any = tuple(size if self.older(size) else None for size in tensor.dims)
        return TensorType(shape, tensor.dtype)


@dataclasses.dataclass(eq=False)
class Same:
    """One object on every path."""

    value: Any


@dataclasses.dataclass(eq=False)
class Number:
    """A Python number, or with `cls` a NumPy scalar."""

    kind: type
    cls: type | None = None
    # A loop can count on with it, and need not check for overflow.
    moderate: bool = True


@dataclasses.dataclass(eq=False)
class Array:
    """A tensor. A size that varies is None."""

    type: TensorType
    # Whether it needs a gradient on any path, and whether on every one.
    tracked: bool
    always: bool = False


@dataclasses.dataclass(eq=False)
class Structure:
    form: Form
    parts: list[Template]


@dataclasses.dataclass(eq=False)
class OpenList:
    item: Array
    numbers: bool
    cls: type = list


@dataclasses.dataclass(eq=False)
class OpenRecords:
    """A list of any length, whose items are structures: an open list for each of their parts."""

    form: Form
    parts: list[Template]
    cls: type = list


@dataclasses.dataclass(eq=False)
class Choice:
    options: list[Template]


@dataclasses.dataclass(eq=False)
class Broken:
    reason: str


# None admits nothing yet.
Template = Same | Number | Array | Structure | OpenList | OpenRecords | Choice | Broken | None


def _identical(a: Any, b: Any) -> bool:
    if isinstance(a, Sym) or isinstance(b, Sym):
        both = isinstance(a, Sym) and isinstance(b, Sym)
        return both and symbolic.same(a, b) and numpy_type(a) is numpy_type(b)
    return a is b or (objects.is_constant(b) and objects.same_constant(a, b))


def _number(value: Any) -> Number | None:
    if not (numbers.is_number(value) or type(value) is ElementCount):
        return None
    return Number(symbolic.kind_of(untyped(value)), numpy_type(value), numbers.is_moderate(value))


def parts_of(value: Any) -> tuple[Form, list[Any]] | None:
    """Return the form and the parts of a value that may be taken apart."""
    if type(value) is Text:
        return Form(Text, 0, ("function", "parts")), [value.function, value.parts]
    outsider = active().outside.source_of(value) and not isinstance(value, objects.CONTAINERS)
    return None if outsider or objects.is_singular(value) else objects.take_apart(value)


def _array(tensor: Tensor, boundary: Boundary) -> Array:
    return Array(boundary.type_of(tensor), not tensor.stop_gradient, needs_gradient(tensor) is True)


def _opened(value: Any, boundary: Boundary) -> Template:
    """Describe a value by its contents, or return None if it has none that can vary."""
    if isinstance(value, Tensor):
        return _array(value, boundary)
    if number := _number(value):
        return number
    if is_open_list(value):
        return _open_list(None, value, boundary)
    if type(value) is Either:
        template: Template = None
        for option in value.options:
            template = widen(template, option, boundary)
        return template
    apart = None if objects.is_constant(value) and type(value) is not tuple else parts_of(value)
    return apart and Structure(apart[0], [widen(None, part, boundary) for part in apart[1]])


def widen(template: Template, value: Any, boundary: Boundary) -> Template:
    """Return a template that also admits `value`: the same object if it did already."""
    if value is DEAD or type(template) is Broken:
        return template
    if type(template) is Same and _identical(template.value, value):
        return template
    if type(value) is Conflict:
        return Broken(value.error.reason)
    if template is None:
        if boundary.older(value):
            return Same(value)
        return _opened(value, boundary) or Broken(f"a {type(value).__name__} is made on one path")
    if type(template) is Same and type(template.value) is Conflict:
        return Broken(template.value.error.reason)
    if type(template) is Same and type(template.value) is Either:
        return widen(_opened(template.value, boundary), value, boundary)
    if type(value) is Either:
        for option in value.options:
            template = widen(template, option, boundary)
        return template
    options = template.options if type(template) is Choice else [template]
    for position, option in enumerate(options):
        if wider := absorb(option, value, boundary):
            if wider is option or type(wider) is Broken or option is template:
                return template if wider is option else wider
            return Choice([*options[:position], wider, *options[position + 1 :]])
    new = widen(None, value, boundary)
    return new if type(new) is Broken else Choice([*options, new])


def absorb(template: Template, value: Any, boundary: Boundary) -> Template:
    """Widen one option by a value of the same build. Return None for a value of another."""
    if type(template) is Same:
        if _identical(template.value, value):
            return template
        return absorb(_opened(template.value, boundary), value, boundary)
    if type(template) is Number:
        number = _number(value)
        if number is None or (number.kind, number.cls) != (template.kind, template.cls):
            return None
        return template if number.moderate >= template.moderate else number
    if type(template) is Array and isinstance(value, Tensor):
        kinds = {value.dtype, template.type.dtype}
        # A bool beside another dtype is what `and` and `or` give, and no mistake.
        if len(kinds) > 1 and dtypes.bool_ not in kinds and value.ndim == template.type.ndim:
            a, b = template.type.dtype.label, value.dtype.label
            return Broken(f"it is a {a} tensor on one path and a {b} tensor on another")
        return _wider_array(template, _array(value, boundary))
    apart = None if is_open_list(value) else parts_of(value)
    if type(template) is Structure and apart and apart[0] == template.form:
        parts = [widen(old, part, boundary) for old, part in zip(template.parts, apart[1])]
        unchanged = all(new is old for new, old in zip(parts, template.parts))
        return template if unchanged else Structure(template.form, parts)
    if isinstance(template, (OpenList, OpenRecords)):
        grows = template.cls is type(value)
    else:
        grows = type(template) is Structure and template.form.cls is type(value)
        grows = grows and (type(value) in boundary.growing or is_open_list(value))
    return _open_list(template, value, boundary) if grows else None


def _wider_array(template: Array, other: Array) -> Array | None:
    held, type = template.type, other.type
    if type.ndim != held.ndim or type.dtype is not held.dtype:
        return None
    pairs = zip(held.shape, type.shape)
    shape: Any = [
        a if a is not None and b is not None and symbolic.same(a, b) else None for a, b in pairs
    ]
    flags = template.tracked or other.tracked, template.always and other.always
    if all(a is b for a, b in zip(shape, held.shape)) and flags == (
        template.tracked,
        template.always,
    ):
        return template
    return Array(TensorType(tuple(shape), type.dtype), *flags)


def _open_list(template: Template, items: Any, boundary: Boundary) -> Template:
    """Admit lists of any length, if all their items are alike."""
    found: list[Any] = [template] if isinstance(template, (OpenList, OpenRecords)) else []
    for part in template.parts if type(template) is Structure else ():
        found.append(_opened(part.value, boundary) if type(part) is Same else part)
    for item in items:
        found.append(_of_run(item, boundary) if isinstance(item, Run) else _opened(item, boundary))
    result = _common(found, boundary)
    if result is None or result is template:
        return result
    return dataclasses.replace(result, cls=type(items))


def _of_run(run: Run, boundary: Boundary) -> Template:
    if type(run) is Records:
        return OpenRecords(run.form, [_open_list(None, column, boundary) for column in run.columns])
    shape: Any = [None if n is None or not boundary.older(n) else n for n in run.item.shape]
    item = Array(TensorType(tuple(shape), run.item.dtype), not run.flat.stop_gradient, run.always)
    return OpenList(item, run.numbers)


def _common(found: list[Any], boundary: Boundary) -> OpenList | OpenRecords | None:
    """Return the open list for templates of items and of open lists: the first, if that will do."""
    found = [_opened(one.value, boundary) if type(one) is Same else one for one in found]
    if found and all(type(one) in (Structure, OpenRecords) for one in found):
        first = found[0]
        if not first.parts or any(one.form != first.form for one in found):
            return None
        parts: list[Any] = [_common([*x], boundary) for x in zip(*(one.parts for one in found))]
        same = type(first) is OpenRecords and all(a is b for a, b in zip(parts, first.parts))
        return None if None in parts else first if same else OpenRecords(first.form, parts)
    result: OpenList | None = None
    for one in found:
        if type(one) is Number and one.cls in (None, np.float64, np.int64):
            one = OpenList(Array(TensorType((), SCALAR_DTYPES[one.kind]), False), True)
        one = OpenList(one, False) if type(one) is Array else one
        if type(one) is not OpenList or (result and result.numbers != one.numbers):
            return None
        item = _wider_array(result.item, one.item) if result else one.item
        if item is None:
            return None
        result = (result or one) if item is (result or one).item else OpenList(item, one.numbers)
    return result


def breadth(template: Template) -> int:
    """Return the largest number of different structures that one value may have."""
    if type(template) is Choice:
        own = sum(type(option) is Structure for option in template.options)
        return max([own, *map(breadth, template.options)])
    return max(map(breadth, template.parts), default=0) if type(template) is Structure else 0
