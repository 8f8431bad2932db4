"""The names in the static checkpoints of Sampan 0.1.

That release numbered a layer's parameters whatever its `name`: `fc(name="f")` made `f_0.w_0`, and
`conv2d(name="c")` made `conv2d_0.w_0`, which also moved the numbers of the layers after it.
"""

import collections
import re
from collections.abc import Mapping
from typing import Any

from sampan.runtime.tensor import Tensor

_NUMBERED = re.compile(r"(.+)_(\d+)\.([wb])_(\d+)")
_NAMED = re.compile(r"(.+)\.([wb])_\d+")
# A parameter's name, and what an optimizer adds to it.
_STEM = re.compile(r"(.+\.[wb]_\d+)(.*)")


def migrated(state: Mapping[str, Any], stored: Mapping[str, Tensor]) -> Mapping[str, Any]:
    """Return a checkpoint under the names of a program's `stored` tensors.

    Within each kind of layer, the weights and the biases correspond in the order of their making.
    """
    saved = collections.defaultdict(list)
    for name in state:
        if parts := _NUMBERED.fullmatch(name):
            saved[parts[1], parts[3]].append((int(parts[2]), int(parts[4]), name))
    own, moved = collections.defaultdict(list), set()
    for name, tensor in stored.items():
        kind = getattr(tensor, "_layer_kind", None)
        if (parts := _NAMED.fullmatch(name)) and (kind or (parts[1], parts[2]) in saved):
            if name not in state:
                own[key := (kind or parts[1], parts[2])].append(name)
                moved.add(key)
        elif parts := _NUMBERED.fullmatch(name):
            own[parts[1], parts[3]].append(name)
    if not moved or any(len(saved[key]) != len(own[key]) for key in moved):
        return state
    names = {old[2]: new for key in moved for old, new in zip(sorted(saved[key]), own[key])}

    def renamed(name: str) -> str:
        parts = _STEM.fullmatch(name)
        return names[parts[1]] + parts[2] if parts and parts[1] in names else name

    return {renamed(name): value for name, value in state.items()}
