"""Rules of the source tree that import-linter cannot state."""

import ast
import graphlib
import re
from pathlib import Path

import sampan

ROOT = Path(sampan.__file__).parent
# Type checkers must see the members that later modules add to Tensor, and only a base class tells.
MEMBERS_OF_TENSOR = {"runtime.members", "runtime.operators", "runtime.protocols", "tensor.methods"}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(path): path for path in ROOT.rglob("*.py")}


def imports_of(module):
    """Sampan's modules that one imports anywhere: at its top, in functions, or for annotations."""
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (start + alias.name for alias in node.names):
                if name.startswith("sampan."):
                    name = name.removeprefix("sampan.")
                    yield name if name in FILES else name.rpartition(".")[0]


def test_the_runtime_reads_from_the_bottom_up():
    runtime = {name: set(imports_of(name)) for name in FILES if name.split(".")[0] == "runtime"}
    assert runtime["runtime.tensor"] >= MEMBERS_OF_TENSOR
    runtime["runtime.tensor"] -= MEMBERS_OF_TENSOR
    assert set().union(*runtime.values()) <= runtime.keys()
    graphlib.TopologicalSorter(runtime).prepare()


def test_only_the_runtime_touches_the_parts_of_a_tensor():
    """Other code goes through `runtime/anatomy.py`, and so does the code that it generates."""
    part = re.compile(r"""[."']_(storage|view|edge)\b""")
    users = {name for name, path in FILES.items() if part.search(path.read_text("utf-8"))}
    assert "runtime.anatomy" in users
    assert not {name for name in users if not name.startswith("runtime.")}
