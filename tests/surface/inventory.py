"""Records src/sampan/compat/inventory.txt: each module and name that Paddle has.

    python tests/surface/inventory.py PYTHON_WITH_PADDLE_3.3.1 PYTHON_WITH_PADDLE_2.6.2

`sampan.compat.inventory` describes the format.
"""

import importlib
import inspect
import json
import logging
import pkgutil
import re
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

RECORD = Path(__file__).parents[2] / "src" / "sampan" / "compat" / "inventory.txt"
# Programs that start when they are imported, and folders of native files.
SKIPPED = re.compile(r"__main__|\.(libs|include|tests?|setup)(\.|$)")
WORD = re.compile(r"(?!__|_abc_impl|_pybind11)[A-Za-z_]\w*")


def _is_paddles(name):
    return isinstance(name, str) and name.partition(".")[0] in ("paddle", "libpaddle")


def _namespaces():
    """The names of each module that imports. The first sight of a name counts, because the import
    of a submodule replaces a function of the same name."""
    import paddle

    def loaded():
        names = [name for name, module in sys.modules.items() if module and _is_paddles(name)]
        return {name: dict(vars(sys.modules[name])) for name in names if not SKIPPED.search(name)}

    def visit(package):
        for found in pkgutil.iter_modules(vars(package).get("__path__", [])):
            name = f"{package.__name__}.{found.name}"
            if found.name.isidentifier() and not SKIPPED.search(name):
                try:
                    visit(importlib.import_module(name))
                except (Exception, SystemExit) as error:
                    print(f"{name} does not import: {error!r:.100}", file=sys.stderr)

    first = loaded()
    visit(paddle)
    return {name: names | first.get(name, {}) for name, names in loaded().items()}


def _describe(value):
    """The kind of a value and its details, or None for what belongs to another library."""
    if inspect.ismodule(value):
        return ("module", [value.__name__[7:]]) if _is_paddles(value.__name__) else None
    if value is None or type(value) in (bool, int):
        return "constant", [json.dumps(value)]
    if type(value) is str and re.fullmatch(r"[\w@.]{1,32}", value):
        return "constant", [json.dumps(value)]
    if isinstance(value, logging.Logger):
        return "logger", []
    if type(value).__module__ in ("typing", "types", "typing_extensions"):
        is_alias = typing.get_args(value) and not getattr(value, "_special", False)
        return ("class", []) if is_alias else None
    if inspect.isclass(value):
        members = sorted(filter(WORD.fullmatch, vars(value)))
        return ("class", members) if _is_paddles(getattr(value, "__module__", "")) else None
    if inspect.isroutine(value):
        home = getattr(value, "__module__", None)
        return ("function", []) if home is None or _is_paddles(home) else None
    return None if type(value).__module__ == "__future__" else ("value", [])


def _survey():
    """Runs on Paddle. Gives its modules, and each object with all the places that hold it."""
    namespaces, objects = _namespaces(), {}
    for module, names in sorted(namespaces.items()):
        for name, value in sorted(names.items()):
            if not WORD.fullmatch(name) or name == "TYPE_CHECKING" or not _describe(value):
                continue
            kind, details = _describe(value)
            if kind == "module" and value.__name__ == f"{module}.{name}":
                continue
            # Equal constants are one object by chance.
            key = (name, *details) if kind == "constant" else id(value)
            entry = objects.setdefault(key, {"kind": kind, "details": details, "places": []})
            entry["places"].append([module[7:], name, name in (names.get("__all__") or ())])
            entry["value"] = value
    for entry in objects.values():
        value = entry.pop("value")
        for base in value.__bases__[::-1] if isinstance(value, type) else ():
            if id(base) in objects:
                entry["details"].insert(0, "<{}.{}".format(*objects[id(base)]["places"][0]))
            elif issubclass(base, BaseException) and base.__module__ == "builtins":
                entry["details"].insert(0, f"<builtins.{base.__name__}")
    return {"modules": [name[7:] for name in namespaces], "objects": list(objects.values())}


def _ask(python):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, Path(__file__).resolve(), "--survey"], cwd=folder, check=True)
        return json.loads(Path(folder, "survey.json").read_text())


def _add_old(objects, old_objects):
    """Give each object the public places that only the old release has."""
    owners = {(module, name): entry for entry in objects for module, name, _ in entry["places"]}
    for entry in old_objects:
        places = [(module, name) for module, name, _ in entry["places"]]
        gone = [[*place, None] for place in places if place not in owners and place[1][0] != "_"]
        heir = next((owners[place] for place in places if place in owners), None)
        if heir:
            # What a module that still exists merely imported was no path of the API.
            heir["places"] += [place for place in gone if place[0] not in entry["kept"]]
        elif gone:
            objects.append(entry | {"places": gone})


def _text(current, old):
    modules = sorted({*current["modules"], *old["modules"]})
    numbers, kept = {module: number for number, module in enumerate(modules)}, {*current["modules"]}
    objects = current["objects"]
    _add_old(objects, [entry | {"kept": kept} for entry in old["objects"]])
    lines = []
    for entry in objects:
        words, last = [entry["kind"]], None
        for module, name, exported in sorted(entry["places"], key=lambda place: place[1::-1]):
            mark = {True: "*", False: "", None: "-"}[exported]
            words += [name] * (name != last) + [f"{numbers[module]}{mark}"]
            last = name
        lines.append(" ".join(words + ["|"] * bool(entry["details"]) + entry["details"]))
    listed = [f"paddle.{module}".rstrip(".") + "-" * (module not in kept) for module in modules]
    return "\n".join([*listed, "", *sorted(lines), ""])


if __name__ == "__main__":
    if sys.argv[1] == "--survey":
        Path("survey.json").write_text(json.dumps(_survey()))
    else:
        RECORD.write_text(_text(*map(_ask, sys.argv[1:])))
