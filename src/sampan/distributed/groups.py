"""Ranks and groups of processes."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from sampan.distributed import transport
from sampan.runtime import world
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid

_HOW_TO_START = "`mpiexec -n N sampan run ...` or `sampan run -m paddle.distributed.launch`"


class Group:
    """The processes that take part in a collective."""

    def __init__(self, ranks: Sequence[int], id: int = 0) -> None:
        self.id, self.ranks = id, list(ranks)
        self.nranks = self.world_size = len(self.ranks)
        self.rank = self.get_group_rank(world.rank())

    def is_member(self) -> bool:
        """Whether this process belongs to the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """Return the position in the group of a rank of the world, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1


_ids = itertools.count(1)
_groups: dict[int, Group] = {}
_communicators: dict[int, Any] = {}


def position(rank: int, group: Group) -> int:
    """Return where a rank of the world stands in a group, which must have it."""
    if rank not in group.ranks:
        raise invalid(ValueError, f"there is no rank {rank} among the ranks {group.ranks}")
    return group.get_group_rank(rank)


def communicator_of(group: Group) -> Any:
    """Connect to the other ranks, and return MPI's communicator of a group."""
    eager_only("communication between ranks")
    init_parallel_env()
    return _communicators[get_group(group.id).id]


def meet(group: Group, purpose: str) -> Any:
    """Wait until the whole group has come for the same purpose, and return its communicator."""
    communicator = communicator_of(group)
    transport.meet(group.id, communicator, group.ranks, purpose)
    return communicator


def _get_global_group() -> Group:
    return get_group()


def get_group(id: int = 0) -> Group:
    """Return a group by its id. That of all processes is 0."""
    # A program may set Paddle's variables after it has imported this module.
    if 0 not in _groups or (_groups[0].rank, _groups[0].nranks) != world.place()[:2]:
        _groups[0] = Group(range(world.size()))
    if id not in _groups:
        raise invalid(ValueError, f"there is no group {id}; the groups are {list(_groups)}")
    return _groups[id]


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: Any = None,
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """Return a group of these ranks. Every process must call it, member or not."""
    eager_only("making a group")
    whole = get_group()
    members = sorted({position(rank, whole) for rank in (whole.ranks if ranks is None else ranks)})
    group = Group(members, next(_ids))
    if whole.nranks > 1:
        communicator = meet(whole, f"new_group({members})")
        _communicators[group.id] = communicator.Split(group.is_member(), whole.rank)
    _groups[group.id] = group
    return group


def destroy_process_group(group: Group | None = None) -> None:
    """Release a group, or all that `new_group` made. The world stays connected until exit."""
    for id in list(_groups) if group is None else [get_group(group.id).id]:
        if id:
            del _groups[id]
            if id in _communicators:
                _communicators.pop(id).Free()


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
    return 0 in _communicators


def init_parallel_env(nccl_config: Any = None) -> Group:
    """Connect to the other ranks, if there are any, and return the group of all."""
    if is_initialized():
        return get_group()
    connectable, declared = world.mpi_place(), world.paddle_place()
    # In each case that is refused, several jobs would each train a model of their own.
    if declared and declared.size > 1 and declared[:2] != (connectable or ())[:2]:
        found = f"{world.PADDLE_RANK}={declared.rank} and {world.PADDLE_SIZE}={declared.size}"
        raise invalid(RuntimeError, f"found {found}, but all ranks must start by {_HOW_TO_START}")
    if connectable:
        eager_only("connecting to other ranks")
        _communicators[0] = transport.everyone()
    elif (started := world.announced().size) > 1:
        message = f"{started} processes were started; to connect them, pip install 'sampan[mpi]'"
        raise invalid(RuntimeError, message)
    return get_group()


def spawn(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> None:
    """Run `func(*args)` in this process, as one of the ranks that are already running."""
    if not join or options:
        raise invalid(NotImplementedError, "only join=True is supported, with no options")
    if nprocs not in (-1, world.size()):
        message = f"got nprocs={nprocs} in a world of {world.size()}; start the ranks by"
        raise invalid(NotImplementedError, f"{message} {_HOW_TO_START}")
    func(*args)


class ParallelEnv:
    """The rank and the size of the world, under their several names."""

    def __init__(self) -> None:
        self.rank = self.local_rank = world.rank()
        self.world_size = self.nranks = world.size()
        self.device_id = self.dev_id = 0
        self.device_type = "cpu"
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS")
        self.trainer_endpoints = endpoints.split(",") if endpoints else [""] * self.nranks
