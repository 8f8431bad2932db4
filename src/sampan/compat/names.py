"""Resolves Paddle's names in Sampan's modules, and says so when Sampan lacks one.

A name is what Sampan's tree or `private_paths` has there. Failing that, it is what Sampan has in
any other place where Paddle keeps the same object, or else a placeholder. Importing this module
puts a finder in place, so that no module of the API has to do it itself.
"""

import functools
import importlib
import importlib.util
import json
import logging
import pkgutil
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from sampan.compat import inventory
from sampan.compat.placeholders import PlaceholderValue, lacking, placeholder, placeholder_function
from sampan.compat.private_paths import PRIVATE_NAMES, PRIVATE_PATHS
from sampan.compat.probes import current_probe

# These hold no Paddle names, and a module `__getattr__` would slow their hot attribute reads.
INTERNAL_PACKAGES = frozenset({"cli", "compiler", "formats", "runtime"})
# Code that imports one of these in a `try` computes with it if it can, and has a plain way too.
# Other guarded imports choose between Paddle's releases, and their fallback would not import.
_KERNELS = (
    r"(?i)fused|flash|cuda|cudnn|[gxin]pu(?!t)|tensorrt|_efficient_|_C_ops\.|^incubate\.(nn|tensor)\."
    r"|^(nn\.functional|nn\.quant|nn\.attention|tensor|linalg)\."
)
_ABSENT: Any = object()


def _path(name: str) -> str:
    """`nn.Linear` for `sampan.nn.Linear` and `paddle.nn.Linear`."""
    return name.partition(".")[2]


def _joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def missing_attribute(module_name: str, attribute: str) -> Any:
    """Every API module's `__getattr__`."""
    module, path = sys.modules.get(module_name), _path(module_name)
    if module and attribute in vars(module).get("_LAZY", ()):
        return _implemented(module, attribute)
    if module and attribute == "__all__" and _is_fileless(module):
        return _exported(module)
    if not module or attribute[:2] == "__" or not attribute.isidentifier() or _is_loading(module):
        raise AttributeError(f"module {module_name!r} has no attribute {attribute!r}")
    value = _implemented(module, attribute)
    # A row that serves several paths may have a function where this path has a submodule.
    is_leak = callable(value) and _is_fileless(module) and _is_recorded_module(path, attribute)
    if value is _ABSENT or is_leak:
        value = _recorded(path, attribute)
    if value is not _ABSENT and not _is_placeholder(value):
        vars(module)[attribute] = value
        return value
    if value is not _ABSENT and not _is_hidden(path, attribute):
        return value
    message = lacking(_joined("paddle", path, attribute))
    if value is not _ABSENT and current_probe(attribute) == "import":
        # After an AttributeError, Python would hand over a submodule of the same name.
        raise ImportError(message)
    raise AttributeError(message, name=attribute, obj=module)


def _is_placeholder(value: object) -> bool:
    return not isinstance(value, ModuleType) and getattr(value, "is_placeholder", False) is True


def _is_loading(module: ModuleType | None) -> bool:
    return module is None or getattr(module.__spec__, "_initializing", False)


def _is_fileless(module: ModuleType) -> bool:
    return isinstance(module.__loader__, _FilelessLoader)


def _is_recorded_module(path: str, name: str) -> bool:
    entry = inventory.find(path, name)
    return entry.kind == "module" if entry else _joined(path, name) in inventory.modules()


def _is_recorded_object(path: str, name: str) -> bool:
    entry = inventory.find(path, name)
    return entry is not None and entry.kind != "module"


def _has_row(path: str) -> bool:
    return path in PRIVATE_PATHS or any(row.startswith(f"{path}.") for row in PRIVATE_PATHS)


def _implemented(module: ModuleType, attribute: str) -> Any:
    """What Sampan itself provides under a name, without the inventory's help."""
    names, own_path = vars(module), _path(module.__name__)
    name, path = f"{module.__name__}.{attribute}", _joined(own_path, attribute)
    if attribute in names:
        return names[attribute]
    if target := names.get("_LAZY", {}).get(attribute) or PRIVATE_NAMES.get(path):
        # Without a colon, a failed import would be retried as an attribute, endlessly.
        names[attribute] = pkgutil.resolve_name(target if ":" in target else f"{target}:")
        return names[attribute]
    if names.get("__path__") and PathFinder.find_spec(name, names["__path__"]):
        return importlib.import_module(name)
    row_path = own_path
    while row_path in PRIVATE_PATHS:
        row = importlib.import_module(PRIVATE_PATHS[row_path])
        if attribute in vars(row) or attribute in vars(row).get("_LAZY", ()):
            return getattr(row, attribute)
        row_path = _path(row.__name__)
    if _has_row(path) and not _is_recorded_object(own_path, attribute):
        return importlib.import_module(name)
    return _ABSENT


def _implemented_at(path: str, name: str) -> Any:
    """`_implemented`, for a module that may be nothing but a line of the inventory."""
    module = sys.modules["sampan"]
    for part in path.split(".") if path else ():
        child = f"{module.__name__}.{part}"
        has_file = PathFinder.find_spec(child, getattr(module, "__path__", []))
        if not has_file and not _has_row(_path(child)):
            return _ABSENT
        module = importlib.import_module(child)
    return _implemented(module, name)


def _recorded(path: str, name: str) -> Any:
    """What stands for a name of the inventory."""
    entry = inventory.find(path, name)
    target = "".join(entry.details) if entry else _joined(path, name)
    if entry and (entry.kind != "module" or target not in inventory.modules()):
        return _stand_in(entry)
    if target not in inventory.modules():
        return _ABSENT
    if not entry and not _has_row(target) and current_probe(name) == "hasattr":
        return _ABSENT
    return importlib.import_module(_joined("sampan", target))


_stand_ins: dict[inventory.Entry, Any] = {}


def _stand_in(entry: inventory.Entry) -> Any:
    """Sampan's object from any place where Paddle has this one, or else its one placeholder."""
    if entry in _stand_ins:
        return _stand_ins[entry]
    for place in entry.places:
        found = _implemented_at(place.module, place.name)
        if found is not _ABSENT and not isinstance(found, ModuleType):
            return found
    name = _joined("paddle", *entry.places[0][:2])
    match entry.kind:
        case "constant":
            return json.loads(entry.details[0])
        case "logger":
            return logging.getLogger(name)
        case "class":
            bases = [_base(word[1:]) for word in entry.details if word[0] == "<"]
            members = [word for word in entry.details if word[0] != "<"]
            made = placeholder(name, tuple(filter(None, bases)), members)
        case "function":
            made = placeholder_function(name)
        case _:
            made = PlaceholderValue(name)
    return _stand_ins.setdefault(entry, made)


def _base(full_path: str) -> type | None:
    path, _, name = full_path.rpartition(".")
    if path == "builtins":
        return pkgutil.resolve_name(full_path)
    entry = inventory.find(path, name)
    found = entry and _stand_in(entry)
    return found if isinstance(found, type) else None


def _is_hidden(path: str, name: str) -> bool:
    """Whether the code that asks for a placeholder is better served by its absence."""
    probe = current_probe(name)
    if probe in ("import", "attribute"):
        is_kernel = re.search(_KERNELS, _joined(path, name)) and not path.startswith("distributed")
        return bool(is_kernel) or inventory.is_old(path, name)
    return probe == "hasattr"


def _exported(module: ModuleType) -> list[str]:
    """What a star import takes from a module without a file."""
    path = _path(module.__name__)
    marks = inventory.names(path)
    if not marks and path in PRIVATE_PATHS:
        row = importlib.import_module(PRIVATE_PATHS[path])
        return getattr(row, "__all__", None) or [name for name in vars(row) if name[0] != "_"]
    listed = [name for name, mark in marks.items() if mark == "*"]
    return listed or [name for name, mark in marks.items() if name[0] != "_" and not mark]


def _listed(module: ModuleType) -> list[str]:
    """`dir` of a module without a file. Like `hasattr`, it leaves out placeholders."""
    found = [name for name in _exported(module) if not _is_placeholder(getattr(module, name))]
    return [*{*vars(module), *found}]


def refuse_import(name: str) -> None:
    """End a finder's fruitless search: an import gets a clear error, and `find_spec` gets None."""
    # Finders are not told who asks. The callers are find_spec, _find_spec and then the asker.
    importing = sys._getframe(3).f_code.co_name == "_find_and_load_unlocked"
    if importing and not _is_loading(sys.modules.get(name.rpartition(".")[0])):
        missing = _joined("paddle", _path(name))
        raise ModuleNotFoundError(lacking(missing), name=missing)


def _api_module(spec: ModuleSpec) -> ModuleType:
    module = ModuleType(spec.name)
    vars(module)["__getattr__"] = functools.partial(missing_attribute, spec.name)
    # With a path, even a plain module can have private paths below it, and a failing
    # `from module import name` reaches the finder, which words the error.
    module.__path__ = spec.submodule_search_locations or []
    return module


class _ApiLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _api_module(spec)


class _FilelessLoader:
    """Makes the module of a private path, or of a path that only the inventory has."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = _api_module(spec)
        vars(module)["__dir__"] = functools.partial(_listed, module)
        _protect_namesake(spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass

    def get_code(self, name: str) -> CodeType:
        """What `python -m` runs."""
        if _path(name) not in PRIVATE_PATHS:
            raise ImportError(lacking(_joined("paddle", _path(name))))
        original: Any = importlib.util.find_spec(PRIVATE_PATHS[_path(name)])
        return original.loader.get_code(original.name)


def _is_no_module(package: ModuleType, name: str) -> bool:
    child = sys.modules.get(f"{package.__name__}.{name}")
    if name in vars(package) or (child and not _is_fileless(child)):
        return not isinstance(vars(package).get(name), ModuleType | None)
    return _is_recorded_object(_path(package.__name__), name)


class _KeepsFunctions(ModuleType):
    """A package whose function is not replaced when a module of the same name is imported."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, ModuleType) and _is_no_module(self, name)):
            super().__setattr__(name, value)


def _protect_namesake(name: str) -> None:
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules.get(parent_name)
    if type(parent) is ModuleType and _is_no_module(parent, child):
        parent.__class__ = _KeepsFunctions


class SecondNameLoader:
    """Loads a module by handing over the one that has the name `original`: nothing runs twice."""

    def __init__(self, original: ModuleSpec) -> None:
        self.original = original

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = importlib.import_module(self.original.name)
        self.own_spec = module.__spec__
        _protect_namesake(spec.name)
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


def _fileless_spec(name: str) -> ModuleSpec | None:
    if not _has_row(_path(name)) and _path(name) not in inventory.modules():
        return None
    loader: Any = _FilelessLoader()
    return ModuleSpec(name, loader)


class _ApiFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not name.startswith("sampan.") or name.split(".")[1] in INTERNAL_PACKAGES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _ApiLoader(name, spec.loader.path)
        spec = spec or _fileless_spec(name)
        if spec is None:
            refuse_import(name)
        return spec


sys.meta_path.insert(0, _ApiFinder)
# This package loaded before the finder, and Paddle has one of the same name.
vars(sys.modules[__package__])["__getattr__"] = functools.partial(missing_attribute, __package__)
