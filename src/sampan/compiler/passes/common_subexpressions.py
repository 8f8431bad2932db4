"""Computes once what a block computes twice. It must be the last table of a sweep."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.rewriting import ANY, Rules, Sweep, binds_symbols
from sampan.runtime.symbolic import Sym

# Larger constants count as equal only if they are one array.
MAX_COMPARED_BYTES = 256


def _key(attr: Any) -> Any:
    kind = type(attr)
    if kind is int:
        return attr
    if kind is tuple or kind is list:
        return tuple(map(_key, attr))
    if isinstance(attr, Sym):
        return Sym, attr.serial
    if kind is slice:
        return slice, _key((attr.start, attr.stop, attr.step))
    if isinstance(attr, np.ndarray):
        small = attr.nbytes <= MAX_COMPARED_BYTES
        return (attr.dtype, attr.shape, attr.tobytes()) if small else (kind, id(attr))
    if isinstance(attr, (float, complex)):
        return kind, repr(attr)  # 0.0 equals -0.0, and NaN does not equal itself
    return kind, attr if isinstance(attr, Hashable) else id(attr)


def _merge(node: Node, sweep: Sweep) -> Any:
    key = (node.op, *node.inputs, *node.attrs, *map(_key, node.attrs.values()))
    first = sweep.memo.setdefault(key, node)
    return None if first is node or binds_symbols(node) else list(first.outputs)


RULES: Rules = {ANY: _merge}
