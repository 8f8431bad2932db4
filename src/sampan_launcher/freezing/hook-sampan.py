"""Tells PyInstaller what a program that uses Sampan needs."""

import importlib.metadata
import importlib.util
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

# Most modules load by name on first use, and the compiler and the API's finder read their source.
module_collection_mode = "py"
_root = Path(importlib.util.find_spec("sampan").origin).parent
hiddenimports = [
    ".".join(path.relative_to(_root.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in _root.rglob("*.py")
]
hiddenimports += ["onnx.onnx_ml_pb2", "scipy.special", "array", "uuid", "zoneinfo"]
datas = collect_data_files("sampan")
if any(importlib.metadata.distributions(name="paddlepaddle")):
    datas += copy_metadata("paddlepaddle")
