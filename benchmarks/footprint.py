"""How much a framework takes on disk. Runs in that framework's process."""

import importlib.metadata
import tomllib
from pathlib import Path

from contenders import ROOT
from packaging.requirements import Requirement


def megabytes(side):
    """Add up the files of a framework and of all that it requires, without their bytecode."""
    files, waiting, seen = set(), ["paddlepaddle"], set()
    if side == "sampan":
        # An editable install lists none of its sources, and its requirements may be out of date.
        files = set((ROOT / "src").rglob("*"))
        waiting = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    while waiting:
        need = Requirement(waiting.pop())
        if need.name not in seen and (not need.marker or need.marker.evaluate({"extra": ""})):
            seen.add(need.name)
            distribution = importlib.metadata.distribution(need.name)
            files |= {Path(file.locate()) for file in distribution.files}
            waiting += distribution.requires or ()
    return sum(f.stat().st_size for f in files if f.is_file() and f.suffix != ".pyc") / 2**20
