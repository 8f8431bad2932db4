"""Loads an example as a module. Examples import `paddle`, which is Sampan only while they load."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

from sampan.compat.alias import AliasFinder


def load_example(name):
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    sys.meta_path.insert(0, AliasFinder)
    try:
        return SimpleNamespace(**runpy.run_path(str(path)))
    finally:
        sys.meta_path.remove(AliasFinder)
        for module in [module for module in sys.modules if module.split(".")[0] == "paddle"]:
            del sys.modules[module]
