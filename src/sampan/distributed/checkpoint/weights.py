"""Weights with their place in a model. Every process holds all of each, as in data parallelism."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from sampan.distributed.checkpoint.arrows import Config, Conversion
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


@dataclasses.dataclass(eq=False)
class ShardedWeight:
    """A tensor, and the part of the whole weight that it is."""

    key: str
    local_tensor: Tensor
    local_shape: tuple[int, ...]
    global_shape: tuple[int, ...]
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: slice | None = None


def make_replicated_sharded_weight(key: str, tensor: Tensor) -> ShardedWeight:
    """Describe a tensor that is the whole weight."""
    return ShardedWeight(key, tensor, tensor.dims, tensor.dims, (0,) * tensor.ndim)


def build_sharded_state_dict(
    state_dict: Mapping[str, Tensor], shard_rules: Mapping[str, int] | None = None, prefix: str = ""
) -> dict[str, ShardedWeight]:
    """Describe each tensor. `shard_rules` cut along an axis into as many parts as here: one."""
    pairs = ((prefix + key, tensor) for key, tensor in state_dict.items())
    return {key: make_replicated_sharded_weight(key, tensor) for key, tensor in pairs}


def whole(key: str, weight: Any) -> Tensor:
    """Return the tensor of an entry of a state dictionary."""
    if isinstance(weight, Tensor):
        return weight
    if not isinstance(weight, ShardedWeight):
        raise invalid(ValueError, f"{key} must be a tensor or a dict, but is {weight!r:.80}")
    if weight.is_flattened or tuple(weight.local_shape) != tuple(weight.global_shape):
        raise invalid(NotImplementedError, f"{key} is split over processes, which is not supported")
    return weight.local_tensor


def full_param(
    sharded_state_dict: Mapping[str, ShardedWeight], aoa_config: Config = None, **gathering: Any
) -> Iterator[tuple[str, Tensor]]:
    """Yield the converted weights by name. `gathering` steers the exchange of parts: none here."""
    sources = {key: whole(key, weight).detach for key, weight in sharded_state_dict.items()}
    conversion = Conversion(sources, aoa_config)
    for name in sorted(conversion.results):
        yield name, conversion.readers[name]().contiguous()
