"""Compiles kernels to machine code, and keeps them: in memory while in use, and on disk."""

from __future__ import annotations

import _thread
import functools
import itertools
import json
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from sampan.compiler.backends import disk_cache
from sampan.compiler.backends.native.code.llvm_text import ENTRY, translate
from sampan.compiler.backends.native.code.loops import Kernel
from sampan.compiler.backends.native.code.target import Target, llvm_lock, target
from sampan.runtime.op import Array

# How many of the latest kernels stay loaded when no graph uses them.
MAX_SPARE = 512

_serials = itertools.count()
_loaded: weakref.WeakValueDictionary[Hashable, Code] = weakref.WeakValueDictionary()
_latest: dict[Hashable, Code] = {}
# What dropped kernels leave to be unloaded. The collector may not do it, as it takes no lock.
_dropped: list[Any] = []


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
        with llvm_lock:
            library = _uninterrupted(lambda: _linked(image))
        self.address: int = library[ENTRY]
        weakref.finalize(self, _dropped.append, library).atexit = False

    def stored(self) -> Array:
        """Return the kernel as bytes for the disk cache."""
        return np.frombuffer(json.dumps(self.names).encode() + b"\n" + self.image, np.uint8)

    @staticmethod
    def restored(stored: Array) -> Code:
        """Load what `stored` gave."""
        names, _, image = stored.tobytes().partition(b"\n")
        return Code(json.loads(names), image)


def _linked(image: bytes) -> Any:
    while _dropped:
        _dropped.pop().close()
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    return builder.export_symbol(ENTRY).link(_linker(), f"kernel{next(_serials)}")


def _uninterrupted(work: Callable[[], Any]) -> Any:
    """Do some work in a thread of its own, where no signal handler runs.

    llvmlite frees an object twice if an exception arrives while it frees it.
    """
    outcome: list[tuple[Any, BaseException | None]] = []
    done = _thread.allocate_lock()
    done.acquire()

    def run() -> None:
        try:
            outcome.append((work(), None))
        except BaseException as error:
            outcome.append((None, error))
        done.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # no more threads, as while Python exits
        return work()
    try:
        done.acquire()
    finally:
        # The caller's lock has to cover the work to its end.
        if not outcome:
            done.acquire()
    result, error = outcome.pop()
    if error is not None:
        raise error
    return result


def identity() -> str:
    """Describe all but Sampan's own source that machine code depends on."""
    with llvm_lock:
        triple = llvm.get_process_triple()
    return repr((llvmlite.__version__, llvm.llvm_version_info, triple, target()))


def compiled(recipe: Recipe, hasty: bool = False) -> Code:
    """Return the machine code of a kernel. `hasty` code is slower, and made ten times as fast."""
    key = recipe, target(), hasty
    with llvm_lock:
        code = _loaded.get(key) or _built(recipe, hasty)
        _latest.pop(key, None)
        _loaded[key] = _latest[key] = code
        if len(_latest) > MAX_SPARE:
            del _latest[next(iter(_latest))]
    return code


def _built(recipe: Recipe, hasty: bool) -> Code:
    name = f"{recipe.generator.__module__}.{recipe.generator.__name__} {recipe.choices} {hasty}"
    entry = disk_cache.entry("kernels", identity(), name)
    if entry and (stored := entry.load()):
        return Code.restored(stored["code"])
    kernel, processor = recipe.loops(), target()
    image = _uninterrupted(
        lambda: _machine(processor, hasty).emit_object(_module(kernel, processor))
    )
    code = Code(list(kernel.arguments), image)
    if entry:
        entry.store({"code": code.stored()})
    return code


def assembly(recipe: Recipe, processor: Target | None = None) -> str:
    """Return a kernel's machine code as text."""
    processor = processor or target()
    with llvm_lock:
        return str(_machine(processor).emit_assembly(_module(recipe.loops(), processor)))


def _module(kernel: Kernel, processor: Target) -> Any:
    machine = _machine(processor)
    module = llvm.parse_assembly(translate(kernel, processor.architecture, 32 * processor.lanes))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # The loops are tiled and vectorised already. Only their variables have to become registers.
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module.get_function(ENTRY), _pass_builder(processor))
    return module


@functools.cache
def _host() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _machine(processor: Target, hasty: bool = False) -> Any:
    level = 0 if hasty else 2
    return _host().create_target_machine(processor.cpu, processor.features, level, jit=True)


@functools.cache
def _pass_builder(processor: Target) -> Any:
    return llvm.create_pass_builder(_machine(processor), llvm.create_pipeline_tuning_options())


@functools.cache
def _linker() -> Any:
    _host()
    return llvm.create_lljit_compiler()
