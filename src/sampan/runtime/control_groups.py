"""The processor quotas that Linux's control groups, of either version, put on this process.

A group is bound by the quotas of the groups around it too. Libraries that count processors read
only the top of the hierarchy, and so miss the quota of a systemd service or of a nested group.
"""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")
# By the type of a hierarchy's file system: the files that give a quota and then its period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def processor_quotas() -> Iterator[int]:
    """Yield the quota of each group that has one and holds this process, rounded up."""
    groups = _own_groups()
    for kind, root, folder in _mounts(_PROCESS):
        if kind not in groups or not groups[kind].is_relative_to(root):
            continue
        # A container may see only a part of the hierarchy, which begins at `root`.
        own = groups[kind].relative_to(root)
        for group in (own, *own.parents) if ".." not in own.parts else ():
            words = " ".join(_read(folder / group / name) for name in _QUOTA_FILES[kind]).split()
            if len(words) == 2 and words[0].isdecimal():
                yield math.ceil(int(words[0]) / int(words[1]))


def _own_groups() -> dict[str, Path]:
    """Return this process's group in each kind of hierarchy that can limit processors."""
    groups = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    return groups


@functools.cache
def _mounts(process: Path) -> list[tuple[str, Path, Path]]:
    """Return the kind, the top group and the folder of each such hierarchy that is mounted."""
    found = []
    for line in _read(process / "mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        _, _, _, root, folder, *_, kind, _, options = line.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and "cpu" in options.split(",")):
            found.append((kind, _unescaped(root), _unescaped(folder)))
    return found


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
