"""Prints pip constraints that hold each dependency in pyproject.toml at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        if bound := re.match(r"([\w.-]+)>=([\w.]+)", requirement):
            print(*bound.groups(), sep="==")
