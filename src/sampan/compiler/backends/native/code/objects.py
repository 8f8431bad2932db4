"""Drives LLVM: from its assembly language to object code, and from that to a loaded library."""

from __future__ import annotations

import _thread
import atexit
import collections
import contextlib
import ctypes
import functools
import itertools
import mmap
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.utils import get_library_name

from sampan.compiler.backends.native.code.llvm_text import ENTRY
from sampan.compiler.backends.native.code.target import Target, llvm_lock
from sampan.runtime.locks import Lock
from sampan.runtime.processors import thread_count

# Each thread that compiles keeps a few megabytes, and more would mostly wait for the parser.
_MAX_THREADS = 4
_LIBRARY = Path(llvm.__file__).with_name(get_library_name()).resolve()

# The thread of each number holds one, since it may outlast its caller's hold on `llvm_lock`.
_seats = [Lock() for _ in range(_MAX_THREADS)]
_serials = itertools.count()
# The libraries to be unloaded. The collector may not do it, as it takes no lock.
dropped: list[Any] = []


class Source(NamedTuple):
    """A module of LLVM's assembly. Its code is slower if `hasty`, and made ten times as fast."""

    text: str
    processor: Target
    hasty: bool = False


def emitted(sources: Sequence[Source]) -> list[bytes]:
    """Return the object code of each module. Several are compiled at once."""
    images = [b""] * len(sources)
    # The longest go first, so that the threads end together.
    left = collections.deque(sorted(enumerate(sources), key=lambda job: -len(job[1].text)))

    def work(thread: int) -> None:
        while True:
            try:
                number, source = left.popleft()
            except IndexError:
                return
            with _module(source, thread) as (machine, module):
                images[number] = _emit(machine, module)

    count = min(len(sources), thread_count(), _MAX_THREADS) if len(sources) > 1 else len(sources)
    with llvm_lock:
        _host()
        _uninterrupted([functools.partial(work, n) for n in range(count)], left.clear)
    return images


def assembly(source: Source) -> str:
    """Return the machine code as text."""
    with llvm_lock, _seats[0], _module(source, 0) as (machine, module):
        return str(machine.emit_assembly(module))


def linked(image: bytes) -> Any:
    """Load object code, and return a library that has the address of `ENTRY`."""
    libraries = []

    def link() -> None:
        while dropped:
            dropped.pop().close()
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        libraries.append(builder.export_symbol(ENTRY).link(_linker(), f"kernel{next(_serials)}"))

    with llvm_lock:
        _uninterrupted([link])
    return libraries.pop()


def put_away() -> None:
    """Take LLVM's own code out of this process's resident memory, until it is next needed."""
    if sys.platform == "linux":
        for start, end in _unchanged_pages():
            ctypes.CDLL(None).madvise(
                *map(ctypes.c_size_t, (start, end - start)), mmap.MADV_DONTNEED
            )


@functools.cache
def _unchanged_pages() -> list[tuple[int, int]]:
    """Return the ranges of the library that are read-only, and just as its file has them."""
    pattern = rf"(?m)^(\w+)-(\w+) r-.p .* {re.escape(str(_LIBRARY))}\n(?:.*\n)+?Anonymous: +(\d+)"
    with contextlib.suppress(OSError):  # a sandbox may have no /proc
        found = re.findall(pattern, Path("/proc/self/smaps").read_text(errors="replace"))
        return [(int(start, 16), int(end, 16)) for start, end, own in found if own == "0"]
    return []


def _uninterrupted(works: Sequence[Callable[[], Any]], stop: Callable[[], Any] = int) -> None:
    """Do each work in a thread of its own, where no signal handler runs.

    llvmlite frees an object twice if an exception arrives while it frees it. If one arrives here,
    `stop` is called and the works end by themselves. Later ones, a fork and the exit wait for them.
    """
    errors: list[BaseException] = []
    running: list[_thread.LockType] = []

    def run(work: Callable[[], Any], seat: Lock, done: _thread.LockType) -> None:
        try:
            with seat:
                work()
        except BaseException as error:
            errors.append(error)
        done.release()

    try:
        for work, seat in zip(works, _seats):
            running.append(done := _thread.allocate_lock())
            done.acquire()
            try:
                _thread.start_new_thread(run, (work, seat, done))
            except RuntimeError:  # no more threads, as while Python exits
                run(work, seat, done)
        for done in running:
            done.acquire()
    finally:
        stop()
    if errors:
        raise errors.pop()


@atexit.register
def _wait_for_threads() -> None:
    """The exit destroys LLVM's globals, which a thread at work would still read."""
    for seat in _seats:
        with seat:
            pass


@contextlib.contextmanager
def _module(source: Source, thread: int) -> Iterator[tuple[Any, Any]]:
    """Give a thread's own target machine, and a module that shares nothing with any other."""
    machine, builder = _machine(source.processor, source.hasty, thread)
    with llvm.create_context() as context, llvm.parse_assembly(source.text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # The loops are tiled and vectorised already. Only their variables have to become registers.
        with llvm.create_new_function_pass_manager() as passes:
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module.get_function(ENTRY), builder)
        yield machine, module


def _emit(machine: Any, module: Any) -> bytes:
    """`machine.emit_object` would take llvmlite's lock, which only a shared context needs."""
    with ffi.OutputString() as error:
        if not (buffer := _emitter()(machine, module, 1, error)):
            raise RuntimeError(str(error))
    image = ctypes.string_at(
        ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    )
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return image


@functools.cache
def _emitter() -> Any:
    name = "LLVMPY_TargetMachineEmitToMemory"
    function, locked = ctypes.CDLL(str(_LIBRARY))[name], getattr(ffi.lib, name)
    function.argtypes, function.restype = locked.argtypes, locked.restype
    return function


@functools.cache
def _host() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _machine(processor: Target, hasty: bool, thread: int) -> tuple[Any, Any]:
    level = 0 if hasty else 2
    machine = _host().create_target_machine(processor.cpu, processor.features, level, jit=True)
    return machine, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())


@functools.cache
def _linker() -> Any:
    _host()
    return llvm.create_lljit_compiler()
