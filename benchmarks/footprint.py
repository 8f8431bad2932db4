"""How much a framework takes on disk. Runs in that framework's process."""

import importlib.metadata
import sys
from pathlib import Path

from packaging.requirements import Requirement


def megabytes(side):
    """Add up the files of a framework and of all that it requires, without their bytecode."""
    # An editable install lists none of its sources.
    files = set(Path(sys.modules[side].__file__).parent.rglob("*"))
    waiting, seen = ["paddlepaddle" if side == "paddle" else side], set()
    while waiting:
        distribution = importlib.metadata.distribution(waiting.pop())
        if distribution.name not in seen:
            seen.add(distribution.name)
            files |= {Path(file.locate()) for file in distribution.files}
            needs = map(Requirement, distribution.requires or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return sum(f.stat().st_size for f in files if f.is_file() and f.suffix != ".pyc") / 2**20
