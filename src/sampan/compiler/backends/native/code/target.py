"""The processor that code is generated for."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from sampan.runtime.locks import Lock

SETTING = "SAMPAN_MAX_ISA"
_SECOND_LEVEL = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
# Held around each use of LLVM, whose own lock a forked child might else find taken.
llvm_lock = Lock()


class Target(NamedTuple):
    """What LLVM has to know of a processor, and what the generators choose their tiles by."""

    architecture: str
    cpu: str
    features: str
    # The float32 lanes of a vector register, and the number of those registers.
    lanes: int
    registers: int
    # The bytes of one core's second-level cache.
    cache: int
    # Whether a product and a sum are one instruction.
    fuses: bool = True
    # Whether it has dot products of pairs of bfloat16.
    bfloat16: bool = False


def target() -> Target:
    """Return this machine's processor, held to the instruction set that SAMPAN_MAX_ISA names."""
    return _target(os.environ.get(SETTING, "").strip().lower() or "avx512")


@functools.cache
def _target(limit: str) -> Target:
    if limit not in ("avx512", "avx2", "baseline"):
        raise ValueError(f"{SETTING} must be avx512, avx2 or baseline, but is {limit!r}")
    with llvm_lock:
        has, triple = llvm.get_host_cpu_features(), llvm.get_process_triple()
        host = llvm.get_host_cpu_name(), has.flatten()
    cache = _cache_bytes()
    if not triple.startswith("x86_64"):
        return Target("aarch64", *host, 4, 32, cache)
    widest = all(has.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq"))
    if widest and limit == "avx512":
        return Target("x86_64", *host, 16, 32, cache, bfloat16=has.get("avx512bf16", False))
    if has.get("avx2") and has.get("fma") and limit != "baseline":
        name, features = ("x86-64-v3", "") if has.get("avx512f") else host
        return Target("x86_64", name, features, 8, 16, cache)
    return Target("x86_64", "x86-64", "", 4, 16, cache, fuses=False)


def _cache_bytes() -> int:
    try:
        kilobytes = int(_SECOND_LEVEL.read_text().strip().removesuffix("K"))
    except (OSError, ValueError):  # only Linux says
        kilobytes = 1024
    return min(max(kilobytes, 256), 2048) << 10
