"""What the lowerings share whose kernels take plain tensors, and fuse with nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from sampan.compiler.backends.native.code.compiling import Recipe
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.launches import Arguments, Work
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, element_of
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.ir.program import Node
from sampan.runtime.symbolic import same


def unless_kinds(kinds: str) -> Callable[[Node], str | None]:
    """Return the refusal of a node whose first input is of none of NumPy's `kinds`."""

    def refuses(node: Node) -> str | None:
        dtype = node.inputs[0].dtype
        element = element_of(dtype)
        return None if element and element.kind in kinds else f"it has no kernel for {dtype.label}"

    return refuses


def with_adjacent_columns(g: Lowering, x: View) -> View:
    """Return a view whose last axis has no gaps: this one, or a copy."""
    return x if same(x.strides[-1], 1) or same(x.shape[-1], 1) else copied(g, x)


def launch(
    g: Lowering, recipe: Recipe, extent: Extent, given: Mapping[str, Any], operations: Any = (0,)
) -> None:
    """Run a kernel that writes to new tensors. A view NAME is given with its strides "NAME.N"."""
    arguments = Arguments(columns=extent.columns)
    for name, value in given.items():
        if isinstance(value, View):
            arguments.operand(name, value, value.strides)
        else:
            arguments[name] = value
    g.prepare(Work(extent, [Stage(recipe, arguments)], operations))
