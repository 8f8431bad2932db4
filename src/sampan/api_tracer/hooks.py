"""Replaces APIs with wrappers that append a line for each call, and puts the originals back."""

import contextlib
import functools
import inspect
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

from sampan.api_tracer.catalog import HIDDEN_CONVOLUTIONS, resolve
from sampan.api_tracer.spelling import Speller

_INHERITED = object()
# The rest of `nn`, with the base class, whose tensor calls only load and move weights.
_NOT_LAYERS = re.compile(r"\.(functional|initializer|clip|utils)\b|\.(layers|state|tree)$")


class TraceFile:
    """A file that takes each line in one appending write.

    With no buffer and no lock, threads and forks neither mix, repeat nor lose lines. The file
    closes once nothing refers to it, so stopping cannot take it from a thread that is writing.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.has_failed = False
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        if os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as existing:
                existing.seek(-1, os.SEEK_END)
                if existing.read(1) != b"\n":
                    self.write(b"\n")

    def write(self, line: bytes) -> None:
        try:
            os.write(self.descriptor, line)
        except OSError as error:  # a full disk must not stop the program being traced
            if not self.has_failed:
                self.has_failed = True
                print(f"api_tracer: lines for {self.path} are lost: {error}", file=sys.stderr)


class Hook:
    """One wrapped API, shared by the tracers that list it, so that they stop in any order."""

    def __init__(self, paddle: ModuleType, api: str, speller: Speller) -> None:
        self.files: tuple[TraceFile, ...] = ()
        namespace, _, name = api.rpartition(".")
        owner, original = resolve(paddle, namespace), resolve(paddle, api)
        is_class = isinstance(original, type)
        if is_class:
            owner, name, original = original, "__init__", original.__init__
        spell = speller.constructor_line if is_class else speller.line
        is_internal = _internal_modules(paddle.__name__, except_layers=not is_class)
        if paddle.__name__ == "paddle" and api in HIDDEN_CONVOLUTIONS:
            api, spell = HIDDEN_CONVOLUTIONS[api], speller.convolution_line
            is_internal = _internal_modules("sampan", except_layers=False)
        self.wrapper = self.wrap(api, original, spell, is_internal, _symbolic_test(paddle))

        places = [(owner, name)]
        if isinstance(owner, ModuleType):
            places += _other_bindings(paddle, namespace, name, original)
            # Pickle finds a function by these names, and insists on finding the same object.
            home = places[-1][0] if namespace == "paddle" else owner
            self.wrapper.__module__, self.wrapper.__qualname__ = home.__name__, name
        self.replacement: Any = self.wrapper
        if isinstance(inspect.getattr_static(owner, name, None), staticmethod | classmethod):
            self.replacement = staticmethod(self.wrapper)
        self.previous = [(place, key, vars(place).get(key, _INHERITED)) for place, key in places]
        for place, key in places:
            setattr(place, key, self.replacement)

    def wrap(
        self,
        api: str,
        original: Callable[..., Any],
        spell: Callable[..., str],
        is_internal: Callable[[Any], bool],
        is_symbolic: Callable[[], bool],
    ) -> Callable[..., Any]:
        @functools.wraps(original)
        def traced(*args: Any, **kwargs: Any) -> Any:
            line = None
            # Before the call, since an in-place API changes its arguments' shapes.
            try:
                if self.files and not is_symbolic():
                    caller = sys._getframe().f_back
                    if caller is None or not is_internal(caller.f_globals.get("__name__")):
                        line = spell(api, args, kwargs).encode()
            except Exception:  # whatever keeps a call from being written must not affect it
                pass
            result = original(*args, **kwargs)
            if line is not None and result is not NotImplemented:
                for file in self.files:
                    file.write(line)
            return result

        with contextlib.suppress(TypeError, ValueError):  # getfullargspec ignores __wrapped__
            vars(traced)["__signature__"] = inspect.signature(original)
        return traced

    def remove(self) -> None:
        for place, key, previous in self.previous:
            if vars(place).get(key) is not self.replacement:
                continue  # the program has patched it since
            if previous is _INHERITED:
                delattr(place, key)
            else:
                setattr(place, key, previous)


def _is_layer_module(package: str, name: str) -> bool:
    is_layer = name.startswith((f"{package}.nn.", f"{package}.vision.models"))
    return is_layer and not _NOT_LAYERS.search(name)


@functools.cache
def _internal_modules(package: str, except_layers: bool) -> Callable[[Any], bool]:
    """A test for modules whose calls are the framework's own business, and not the program's."""

    @functools.lru_cache(maxsize=4096)
    def is_internal(name: Any) -> bool:
        if not isinstance(name, str) or name.partition(".")[0] not in (package, "sampan"):
            return False
        return not (except_layers and _is_layer_module(package, name))

    return is_internal


def _other_bindings(
    paddle: ModuleType, namespace: str, name: str, original: Any
) -> list[tuple[Any, str]]:
    """Where else a function is called from: `paddle.tensor`, or a layer that imported it."""
    if namespace == "paddle":
        modules = [sys.modules.get(f"{paddle.__name__}.tensor")]
    elif namespace == "paddle.nn.functional":
        loaded = sys.modules.copy()
        prefix = f"{paddle.__name__}.nn."
        names = [key for key in loaded if key.startswith(prefix)]
        modules = [loaded[key] for key in names if _is_layer_module(paddle.__name__, key)]
    else:
        modules = []
    return [(module, name) for module in modules if module and vars(module).get(name) is original]


@functools.cache
def _symbolic_test(paddle: ModuleType) -> Callable[[], bool]:
    if paddle.__name__ != "sampan":
        in_dynamic_mode = paddle.in_dynamic_mode
        return lambda: not in_dynamic_mode()
    from sampan.runtime.context import context

    return lambda: context.recorder is not None


_hooks: dict[tuple[ModuleType, str], Hook] = {}
_lock = threading.RLock()
active_tracers: list["Tracer"] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Tracer:
    """A running trace. `stop()` it, or use it as a context manager.

    `skipped` maps each listed name that could not be traced to the reason.
    """

    def __init__(self, paddle: ModuleType, apis: list[str], path: str | os.PathLike[str]) -> None:
        self.skipped: dict[str, str] = {}
        self._file: TraceFile | None = TraceFile(path)
        self._keys: list[tuple[ModuleType, str]] = []
        speller = Speller(paddle)
        # Resolving imports modules, and they should bind originals rather than wrappers.
        found = {api: resolve(paddle, api) for api in apis}
        with _lock:
            active_tracers.append(self)
            for api, target in found.items():
                if target is None:
                    self.skipped[api] = "there is no such API"
                elif not (inspect.isroutine(target) or isinstance(target, type)):
                    self.skipped[api] = "it is not a function, a method or a class"
                else:
                    self._attach(paddle, api, speller, self._file)

    def _attach(self, paddle: ModuleType, api: str, speller: Speller, file: TraceFile) -> None:
        key = (paddle, api)
        if key not in _hooks:
            try:
                _hooks[key] = Hook(paddle, api, speller)
            except (AttributeError, TypeError) as error:
                self.skipped[api] = f"it cannot be replaced ({error})"
                return
        _hooks[key].files += (file,)
        self._keys.append(key)

    def stop(self) -> None:
        """Stop writing and put the original APIs back. Stopping twice does nothing."""
        with _lock:
            for key in reversed(self._keys):
                hook = _hooks[key]
                hook.files = tuple(file for file in hook.files if file is not self._file)
                if not hook.files:
                    _hooks.pop(key).remove()
            self._keys, self._file = [], None
            if self in active_tracers:
                active_tracers.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
