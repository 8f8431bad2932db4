"""Ranks and groups of processes, in a world of one."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from sampan.runtime import world
from sampan.runtime.errors import invalid

# Launchers announce the number of processes in one of these.
_SIZE_VARIABLES = ("PADDLE_TRAINERS_NUM", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


class Group:
    """The processes that take part in a collective."""

    def __init__(self, ranks: Sequence[int]) -> None:
        self.id, self.ranks = 0, list(ranks)
        self.nranks = self.world_size = len(self.ranks)
        self.rank = self.get_group_rank(world.rank())

    def is_member(self) -> bool:
        """Whether this process belongs to the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """Return the position in the group of a rank of the world, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1


def check_rank(rank: int) -> None:
    """Refuse a rank that the world does not have."""
    if not 0 <= rank < world.size():
        raise invalid(ValueError, f"there is no rank {rank} among {world.size()} process")


def _get_global_group() -> Group:
    return Group(range(world.size()))


def get_group(id: int = 0) -> Group:
    """Return the group of all processes, whose id is 0."""
    if id:
        raise invalid(ValueError, f"there is no group {id}; a single process has the group 0")
    return _get_global_group()


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: Any = None,
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """Return the group of these ranks."""
    for rank in ranks or ():
        check_rank(rank)
    return _get_global_group() if ranks is None else Group(ranks)


def destroy_process_group(group: Group | None = None) -> None:
    """Release a group. That of a single process holds nothing."""


def get_rank(group: Group | None = None) -> int:
    """Return the position of this process in the group, or in the world."""
    return world.rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """Return the number of processes in the group, or in the world."""
    return world.size() if group is None else group.world_size


def is_available() -> bool:
    """Whether `paddle.distributed` can be used."""
    return True


def is_initialized() -> bool:
    """Whether this process is connected to others."""
    return world.size() > 1


def init_parallel_env(nccl_config: Any = None) -> None:
    """Check that this is the only process, since others would each train a model of their own."""
    for variable in _SIZE_VARIABLES:
        if os.environ.get(variable, "1") != "1":
            given = f"{variable}={os.environ[variable]}"
            raise invalid(NotImplementedError, f"Sampan trains in one process, but found {given}")


def spawn(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> None:
    """Run `func(*args)` as the only rank, in this process."""
    if nprocs not in (-1, 1) or not join or options:
        raise invalid(
            NotImplementedError, "only nprocs=1 and join=True are supported, with no options"
        )
    func(*args)


class ParallelEnv:
    """The rank and the size of the world, under their several names."""

    def __init__(self) -> None:
        self.rank = self.local_rank = world.rank()
        self.world_size = self.nranks = world.size()
        self.device_id = self.dev_id = 0
        self.device_type, self.current_endpoint = "cpu", ""
        self.trainer_endpoints = [self.current_endpoint]
