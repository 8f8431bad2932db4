"""What a primitive op is: a shape and dtype rule, a NumPy kernel and a gradient."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.dtypes import DType

Array = np.ndarray[Any, Any]
# A size may be a symbolic.Sym, which behaves as an int and passes for one.
Shape = tuple[int, ...]
# A tensor. Tensors are built on ops, and an op only hands them to its rules and back.
T = TypeVar("T")


def show_shape(shape: Sequence[Any]) -> str:
    """Write a shape for a message, without specialising its open sizes."""
    sizes = (getattr(size, "hint", size) for size in shape)
    return f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class TensorType:
    """All that a shape rule knows of a tensor."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def same(self, other: TensorType) -> bool:
        """Whether the two are certain to be equal."""
        return self.dtype is other.dtype and symbolic.same_shape(self.shape, other.shape)

    def __str__(self) -> str:
        return self.dtype.label + show_shape(self.shape)


class Trait(enum.Flag):
    """What passes and engines may assume of an op without knowing it by name."""

    NONE = 0
    # The result at a position depends on the broadcast inputs at that position alone.
    ELEMENTWISE = enum.auto()
    # Each element of the result is one of the inputs', chosen by shapes and attributes alone.
    MOVES = enum.auto()
    # It combines the elements along its attribute `axes`, which stay with `keepdim`.
    REDUCES = enum.auto()


@dataclasses.dataclass(eq=False, slots=True)
class Op:
    """A primitive. Tensors are positional arguments and everything else is a keyword attribute.

    `infer(*types, **attrs)` gives the result's type, and raises the error for bad arguments. An
    eager call consults it only after the kernel has failed, so the kernel must fail on whatever
    `infer` refuses. A size that depends on the data is a new `symbolic.open_size()`.

    `kernel(*arrays, **attrs)` gives a new array of exactly that type, and changes no input.

    `gradient(grads, outputs, inputs, needed, **attrs)` gives one tensor or None for each input,
    and is written in ops. The caller undoes broadcasting and casts. It may read the elements of
    what `saves` names, and the shapes and dtypes of everything. For an input of which the op reads
    a part, it gives a `Piece`.
    """

    name: str
    infer: Callable[..., Any]
    kernel: Callable[..., Any]
    gradient: Callable[..., Sequence[Any]] | None = None
    saves: Literal["", "inputs", "outputs", "both"] = ""
    # The op has a sequence of results, and a gradient of None for each unused one.
    multiple: bool = False
    # Set on an op whose result is a view: `restore(source, view, **attrs)` gives the source
    # with the view's elements replaced.
    restore: Callable[..., Any] | None = None
    # Set on an op that stands for other ops: `expand(*inputs, **attrs)` applies those instead.
    expand: Callable[..., list[Any]] | None = None
    # The gradient depends on its arguments alone, so that one capture of it can serve many calls.
    fuses: bool = False
    traits: Trait = Trait.NONE

    def __repr__(self) -> str:
        return self.name


OPS: dict[str, Op] = {}


def define(
    name: str, infer: Callable[..., Any], kernel: Callable[..., Any], *rest: Any, **options: Any
) -> Op:
    """Create and register an op; the arguments are those of `Op`."""
    if name in OPS:
        raise ValueError(f"the op {name} is defined twice")
    op = OPS[name] = Op(name, infer, kernel, *rest, **{"fuses": True, **options})
    return op


def names_with(trait: Trait) -> list[str]:
    """Return the names of the ops defined so far that have a trait."""
    return [name for name, op in OPS.items() if trait in op.traits]


def each(*rules: Callable[..., T] | None) -> Callable[..., list[T | None]]:
    """Build the gradient of a one-result op from a `rule(grad, out, *inputs, **attrs)` per input.

    Inputs whose rule is None, or that come after the last rule, get no gradient.
    """

    def gradient(
        grads: list[T],
        outputs: list[T],
        inputs: list[T],
        needed: list[bool],
        **attrs: Any,
    ) -> list[T | None]:
        return [
            rule(grads[0], outputs[0], *inputs, **attrs) if rule and wanted else None
            for rule, wanted in zip(rules, needed, strict=False)
        ]

    return gradient


def widened(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Run a kernel in float32 when its first input is a narrower float, and narrow the results."""

    @functools.wraps(kernel)
    def run(*arrays: Array, **attrs: Any) -> Any:
        narrow = arrays[0].dtype
        if narrow.itemsize >= 4 or narrow.kind in "biu":
            return kernel(*arrays, **attrs)
        result = kernel(*(a.astype("f4") if a.dtype == narrow else a for a in arrays), **attrs)
        if isinstance(result, (list, tuple)):
            return [r.astype(narrow) if r.dtype == "f4" else r for r in result]
        return result.astype(narrow) if result.dtype == "f4" else result

    return run
