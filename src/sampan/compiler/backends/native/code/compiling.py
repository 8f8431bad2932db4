"""Compiles kernels to machine code, and keeps them: in memory while in use, and on disk."""

from __future__ import annotations

import functools
import json
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from sampan.compiler.backends import disk_cache
from sampan.compiler.backends.native.code import objects
from sampan.compiler.backends.native.code.llvm_text import ENTRY, translate
from sampan.compiler.backends.native.code.loops import Kernel
from sampan.compiler.backends.native.code.target import Target, llvm_lock, target
from sampan.runtime.op import Array

# How many of the latest kernels stay loaded when no graph uses them.
MAX_SPARE = 512

_loaded: weakref.WeakValueDictionary[Hashable, Code] = weakref.WeakValueDictionary()
_latest: dict[Hashable, Code] = {}


class Recipe(NamedTuple):
    """A generator, with all the choices that its machine code depends on."""

    generator: Callable[..., None]
    choices: tuple[Any, ...]

    def loops(self) -> Kernel:
        """Write the kernel."""
        kernel = Kernel(self.generator.__name__)
        self.generator(kernel, *self.choices)
        return kernel


def generator(write: Callable[..., None]) -> Callable[..., Recipe]:
    """Turn `write(kernel, *choices)` into a function from the choices to a recipe.

    A choice is a number, a string, or a tuple of those. No open size is ever one.
    """
    return functools.wraps(write)(lambda *choices: Recipe(write, choices))


class Code:
    """A loaded kernel. It takes its arguments in the order of `names`."""

    def __init__(self, names: list[str], image: bytes) -> None:
        self.names, self.image = names, image
        library = objects.linked(image)
        self.address: int = library[ENTRY]
        weakref.finalize(self, objects.dropped.append, library).atexit = False

    def stored(self) -> Array:
        """Return the kernel as bytes for the disk cache."""
        return np.frombuffer(json.dumps(self.names).encode() + b"\n" + self.image, np.uint8)

    @staticmethod
    def restored(stored: Array) -> Code:
        """Load what `stored` gave."""
        names, _, image = stored.tobytes().partition(b"\n")
        return Code(json.loads(names), image)


def identity() -> str:
    """Describe all but Sampan's own source that machine code depends on."""
    with llvm_lock:
        triple = llvm.get_process_triple()
    return repr((llvmlite.__version__, llvm.llvm_version_info, triple, target()))


class Order:
    """A kernel whose arguments are known, though its machine code may not have been made."""

    def __init__(self, recipe: Recipe, hasty: bool = False) -> None:
        """`hasty` code is slower, and made ten times as fast."""
        self.key = recipe, target(), hasty
        self.code = _loaded.get(self.key)
        if self.code is None:
            write = recipe.generator
            name = f"{write.__module__}.{write.__name__} {recipe.choices} {hasty}"
            self.entry = disk_cache.entry("kernels", identity(), name)
            if self.entry and (stored := self.entry.load()):
                self.code = Code.restored(stored["code"])
        if self.code is None:
            kernel = recipe.loops()
            self.names, self.source = list(kernel.arguments), _source(kernel, target(), hasty)
            kernel.body.clear()  # it is a cycle, and the collector is paused while graphs compile
        else:
            self.names = self.code.names


def _source(kernel: Kernel, processor: Target, hasty: bool = False) -> objects.Source:
    text = translate(kernel, processor.architecture, 32 * processor.lanes)
    return objects.Source(text, processor, hasty)


def filled(orders: Sequence[Order]) -> list[Code]:
    """Return the machine code of some kernels."""
    codes, missing = [], [order for order in orders if order.code is None]
    with llvm_lock:
        for order, image in zip(missing, objects.emitted([order.source for order in missing])):
            order.code = Code(order.names, image)
            if order.entry:
                order.entry.store({"code": order.code.stored()})
        for order in orders:
            assert order.code is not None
            _latest.pop(order.key, None)
            _loaded[order.key] = _latest[order.key] = order.code
            if len(_latest) > MAX_SPARE:
                del _latest[next(iter(_latest))]
            codes.append(order.code)
    return codes


def compiled(recipe: Recipe, hasty: bool = False) -> Code:
    """Return the machine code of one kernel."""
    return filled([Order(recipe, hasty)])[0]


def assembly(recipe: Recipe, processor: Target | None = None) -> str:
    """Return a kernel's machine code as text."""
    return objects.assembly(_source(recipe.loops(), processor or target()))
