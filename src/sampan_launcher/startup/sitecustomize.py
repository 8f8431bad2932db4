"""Runs as each interpreter below `sampan run`, `sampan.install()` or `sampan trace record` starts.

It loads nothing until the program imports `paddle`. Interpreters of other environments inherit
PYTHONPATH too: they are left as they are.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # spares every interpreter the import of typing
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class AliasOnDemand:
    """Installs the alias when `paddle` is first imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "paddle":
            return None
        # Finders hold the global import lock, so importing Sampan here could deadlock threads.
        from importlib.machinery import ModuleSpec
        from importlib.util import find_spec

        original = find_spec("sampan")
        if original is None:
            return None
        spec = ModuleSpec(name, self, origin=original.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = original.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        import sampan

        sampan.install()
        self.own_spec = sampan.__spec__
        return sampan

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self.own_spec  # the import system has just overwritten it


class TraceOnImport:
    """Starts the tracer as soon as the program has imported `paddle` or `sampan`."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.waiting = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # The alias imports `sampan`, which is then the one to hook.
        if not self.waiting or name not in ("paddle", "sampan"):
            return None
        if name == "paddle" and os.environ.get("SAMPAN_ALIAS"):
            return None
        from importlib.util import find_spec

        self.waiting = False
        spec = find_spec(name)
        self.waiting = True
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_trace(module: ModuleType) -> None:
            self.waiting = False
            execute(module)
            from sampan.api_tracer.recording import trace_everything

            trace_everything(sys.modules[name], self.output)  # a link has replaced `module`

        spec.loader.exec_module = execute_and_trace  # type: ignore[method-assign]
        return spec


def run_hidden_sitecustomize() -> None:
    """Take this directory off the path, and run the `sitecustomize` that this file hides."""
    directory = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if os.environ.get("SAMPAN_PREFIX") == sys.prefix:
    if os.environ.get("SAMPAN_ALIAS"):
        sys.meta_path.insert(0, AliasOnDemand())
    if os.environ.get("SAMPAN_TRACE"):
        sys.meta_path.insert(0, TraceOnImport(os.environ["SAMPAN_TRACE"]))
run_hidden_sitecustomize()
