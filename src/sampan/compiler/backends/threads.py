"""How many threads a graph gets."""

import math
import os
from pathlib import Path
from typing import Any

from sampan.compiler.ir.program import Node, Program
from sampan.runtime import symbolic

SETTING = "SAMPAN_NUM_THREADS"
_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

# A graph with no step of this many elements' work is done before a second thread has woken.
_WORTH_SHARING = 50_000
# What an open size is taken to be, at least.
_OPEN_SIZE = 64
# Multiply-adds of a matrix product that take as long as one element of a plain op.
_PRODUCT_SPEED = 16


def thread_count() -> int:
    """Return SAMPAN_NUM_THREADS, or else the processors that this process may keep busy."""
    text = os.environ.get(SETTING, "").strip()
    if not text:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        return min([len(usable) if usable else os.cpu_count() or 1, *_container_limits()])
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{SETTING} must be a whole number of at least 1, but is {text!r}")
    return int(text)


def _read(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _container_limits() -> list[int]:
    """Return the CPU quota of each control group that the process is in, rounded up."""
    own = Path(next((line[4:] for line in _read(_MEMBERSHIP) if line.startswith("0::/")), ""))
    quotas = [_read(_CGROUP / group / "cpu.max") for group in (own, *own.parents)]
    first_version = _CGROUP / "cpu"
    quotas.append(
        _read(first_version / "cpu.cfs_quota_us") + _read(first_version / "cpu.cfs_period_us")
    )
    limited = [pair for pair in quotas if len(pair) == 2 and pair[0].isdecimal()]
    return [math.ceil(int(quota) / int(period)) for quota, period in limited]


def gains_from_threads(program: Program) -> bool:
    """Whether some step of a program is likely to be large enough to share out."""
    return any(_work(node) >= _WORTH_SHARING for node in program.walk())


def _elements(shape: Any) -> int:
    def guess(size: Any) -> int:
        return max(size.hint or 0, _OPEN_SIZE) if isinstance(size, symbolic.Sym) else size  # type: ignore[no-any-return]

    return math.prod(map(guess, shape))


def _work(node: Node) -> int:
    name, inputs = node.op.name, node.inputs
    if name in ("constant", "reshape") or node.blocks or not node.outputs:
        return 0
    made = _elements(node.outputs[0].shape)
    if name == "matmul":
        return made * _elements(inputs[0].shape[-1:]) // _PRODUCT_SPEED + _elements(inputs[1].shape)
    if name in ("conv", "conv_transpose", "recurrent"):
        return made * (1 + _elements(inputs[1].shape[1:]) // _PRODUCT_SPEED)
    return (
        made if name in ("gather", "index") else max([made, *(_elements(x.shape) for x in inputs)])
    )
