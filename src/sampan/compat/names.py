"""Resolves Paddle's names in Sampan's modules, and says so when Sampan lacks one.

Importing this module puts a finder in place, so that no module of the API has to do it itself.
"""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from sampan.compat.private_paths import PRIVATE_NAMES, PRIVATE_PATHS

# These hold no Paddle names, and a module `__getattr__` would slow their hot attribute reads.
INTERNAL_PACKAGES = frozenset({"cli", "compiler", "formats", "runtime"})


def paddle_name(name: str) -> str:
    """`sampan.nn.Linear` as a Paddle program spells it."""
    for path, original in PRIVATE_PATHS.items():
        if original.startswith("sampan.compat.") and name.startswith(f"{original}."):
            return f"paddle.{path}{name.removeprefix(original)}"
    _, dot, rest = name.partition(".")
    return f"paddle{dot}{rest}"


def lacking(name: str) -> str:
    """The message for a name that Sampan does not have."""
    # Imported late, because it is an API module too and must load through the finder.
    from sampan.version import full_version, sampan_version

    return (
        f"{paddle_name(name)} is not available: this is Sampan {sampan_version}, "
        f"which implements part of the API of Paddle {full_version}"
    )


def missing_attribute(module_name: str, attribute: str) -> Any:
    """Every API module's `__getattr__`: a name in its `_LAZY`, a submodule, or a clear error."""
    name = f"{module_name}.{attribute}"
    module = sys.modules.get(module_name)
    if module and (path := vars(module).get("_LAZY", {}).get(attribute)):
        # Without a colon, a failed import would be retried as an attribute, endlessly.
        value = vars(module)[attribute] = pkgutil.resolve_name(path if ":" in path else f"{path}:")
        return value
    if attribute.startswith("__") or not attribute.isidentifier() or _is_loading(module):
        raise AttributeError(f"module {module_name!r} has no attribute {attribute!r}")
    # A module that stands for private paths also has the submodules of those paths.
    for path, original in PRIVATE_PATHS.items():
        if original == module_name and _private_spec(f"sampan.{path}.{attribute}"):
            return importlib.import_module(f"sampan.{path}.{attribute}")
    own_path = module_name.removeprefix("sampan.")
    if f"{own_path}.{attribute}" in PRIVATE_NAMES:
        return pkgutil.resolve_name(PRIVATE_NAMES[f"{own_path}.{attribute}"])
    # Where a module of Sampan's has won over a row, the row supplies what that module lacks.
    beaten = vars(sys.modules.get(PRIVATE_PATHS.get(own_path, ""), module))
    if attribute in beaten:
        return beaten[attribute]
    if importlib.util.find_spec(name) is None:
        raise AttributeError(lacking(name), name=attribute, obj=module)
    return importlib.import_module(name)


def _is_loading(module: ModuleType | None) -> bool:
    return module is None or getattr(module.__spec__, "_initializing", False)


def refuse_import(name: str) -> None:
    """End a finder's fruitless search: an import gets a clear error, and `find_spec` gets None."""
    # Finders are not told who asks. The callers are find_spec, _find_spec and then the asker.
    importing = sys._getframe(3).f_code.co_name == "_find_and_load_unlocked"
    if importing and not _is_loading(sys.modules.get(name.rpartition(".")[0])):
        raise ModuleNotFoundError(lacking(name), name=paddle_name(name))


def _api_module(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module)["__getattr__"] = partial(missing_attribute, name)
    return module


class _ApiLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = _api_module(spec.name)
        # With a path, even a plain module can have private paths below it, and a failing
        # `from module import name` reaches the finder, which words the error.
        module.__path__ = spec.submodule_search_locations or []
        return module


class _EmptyPackageLoader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _api_module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, ModuleType)


class _KeepsFunctions(ModuleType):
    """A package whose function is not replaced when a module of the same name is imported."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, ModuleType) and _is_function(vars(self).get(name))):
            super().__setattr__(name, value)


class SecondNameLoader:
    """Loads a module by handing over the one that has the name `original`: nothing runs twice."""

    def __init__(self, original: ModuleSpec) -> None:
        self.original = original

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = importlib.import_module(self.original.name)
        self.own_spec = module.__spec__
        parent_name, _, child = spec.name.rpartition(".")
        parent = sys.modules.get(parent_name)
        if type(parent) is ModuleType and _is_function(vars(parent).get(child)):
            parent.__class__ = _KeepsFunctions
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self.own_spec  # the import system has just overwritten it

    def get_code(self, name: str) -> CodeType:
        """What `python -m` runs."""
        loader: Any = self.original.loader
        return loader.get_code(self.original.name)


def second_name(name: str, original: ModuleSpec) -> ModuleSpec:
    """The spec that makes `name` a second name for an existing module."""
    loader: Any = SecondNameLoader(original)
    spec = ModuleSpec(name, loader, origin=original.origin)
    spec.submodule_search_locations = original.submodule_search_locations
    return spec


def _private_spec(name: str) -> ModuleSpec | None:
    path = name.removeprefix("sampan.")
    if path in PRIVATE_PATHS:
        original = importlib.util.find_spec(PRIVATE_PATHS[path])
        return second_name(name, original) if original else None
    if any(row.startswith(f"{path}.") for row in PRIVATE_PATHS):
        loader: Any = _EmptyPackageLoader()
        return ModuleSpec(name, loader, is_package=True)
    return None


class _ApiFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not name.startswith("sampan.") or name.split(".")[1] in INTERNAL_PACKAGES:
            return None
        # Below a second name, the files belong to the original and would be run again.
        parent_name = name.rpartition(".")[0]
        is_own = getattr(sys.modules.get(parent_name), "__name__", parent_name) == parent_name
        spec = PathFinder.find_spec(name, path) if is_own else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _ApiLoader(name, spec.loader.path)
        spec = spec or _private_spec(name)
        if spec is None:
            refuse_import(name)
        return spec


sys.meta_path.insert(0, _ApiFinder)
