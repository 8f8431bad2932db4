"""Ranks as the points of a grid, with an axis for each kind of parallelism."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.distributed.groups import Group, get_group, get_rank, new_group

AXES = ("data", "pipe", "sharding", "sep", "context", "model")


class ParallelMode:
    """The ways to share work. Sampan has the first."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL = range(3)
    SHARDING_PARALLEL, SEGMENT_PARALLEL = 3, 4


class CommunicateTopology:
    """A grid of ranks, numbered with the last axis fastest."""

    def __init__(
        self, hybrid_group_names: Sequence[str] = AXES, dims: Sequence[int] = (1,) * len(AXES)
    ) -> None:
        if len(hybrid_group_names) != len(dims):
            raise ValueError(f"expected a size for each of {hybrid_group_names}, but got {dims}")
        self._parallel_names, self._dims = list(hybrid_group_names), list(dims)
        self._grid = np.arange(np.prod(dims)).reshape(dims)
        self.coordinate: Any = collections.namedtuple("Coordinate", hybrid_group_names)  # type: ignore[misc]

    def get_hybrid_group_names(self) -> list[str]:
        """Return the names of the axes."""
        return self._parallel_names

    def get_dim(self, axis_name: str) -> int:
        """Return the size of an axis."""
        return self._dims[self._parallel_names.index(axis_name)]

    get_dim_size = get_dim

    def world_size(self) -> int:
        """Return the number of ranks."""
        return self._grid.size

    def get_rank(self, **args: int) -> int:
        """Return the rank at a position on every axis."""
        return int(self._grid[self.coordinate(**args)])

    def get_coord(self, rank: int) -> Any:
        """Return the position of a rank."""
        return self.coordinate(*map(int, np.unravel_index(rank, self._dims)))

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """Return the ranks at one position of an axis."""
        return np.ravel(self._grid.take(index, self._parallel_names.index(axis_name))).tolist()

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """Return the sets of ranks that differ on these axes alone."""
        axes = sorted(map(self._parallel_names.index, fused_axis))
        size = np.prod([self._dims[axis] for axis in axes])
        return np.moveaxis(self._grid, axes, range(-len(axes), 0)).reshape(-1, size).tolist()

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        """Return the sets of ranks that differ on this axis alone."""
        return self.get_fused_ranks([axis_name])

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        """Return the rank that lies where another does, but for the given axes."""
        return self.get_rank(**{**self.get_coord(global_rank)._asdict(), **kwargs})


def _always(value: int) -> Callable[[Any], int]:
    return lambda self: value


class HybridCommunicateGroup:
    """This process's groups. All ranks lie on the data axis, so on any other it is alone."""

    def __init__(self, topology: CommunicateTopology) -> None:
        self._topo, self._all = topology, get_group()
        self.nranks, self.global_rank = self._all.nranks, get_rank()
        if not topology.get_dim("data") == topology.world_size() == self.nranks:
            sizes = dict(zip(topology._parallel_names, topology._dims))
            raise NotImplementedError(
                f"Sampan's fleet has data parallelism only: all {self.nranks} ranks must lie on "
                f"the data axis, but the topology is {sizes}"
            )
        # Every rank takes part in making each group.
        self._alone = [new_group([rank]) for rank in self._all.ranks][self.global_rank]

    def topology(self) -> CommunicateTopology:
        """Return the grid."""
        return self._topo

    def get_global_rank(self) -> int:
        """Return the rank of this process."""
        return self.global_rank

    def get_data_parallel_world_size(self) -> int:
        """Return the number of ranks."""
        return self.nranks

    def get_data_parallel_group(self) -> Group:
        """Return the group of all ranks."""
        return self._all

    def get_model_parallel_group(self) -> Group:
        """Return the group of this rank alone."""
        return self._alone

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        """Return the ranks that share one copy of the model, which is this one alone."""
        return self._alone

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        """Return the rank of a stage of this rank's pipeline."""
        return self._topo.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    get_pipe_parallel_group = get_sharding_parallel_group = get_model_parallel_group
    get_data_parallel_rank = get_model_parallel_group_src_rank = get_global_rank
    get_sharding_parallel_group_src_rank = get_global_rank
    get_parallel_mode = _always(ParallelMode.DATA_PARALLEL)
    get_model_parallel_rank = get_sharding_parallel_rank = get_sep_parallel_rank = _always(0)
    get_stage_id = get_data_parallel_group_src_rank = _always(0)
    get_moe_sharding_parallel_world_size = _always(0)
    get_model_parallel_world_size = get_pipe_parallel_world_size = _always(1)
    get_sharding_parallel_world_size = get_sep_parallel_world_size = _always(1)
    is_first_stage = is_last_stage = True
