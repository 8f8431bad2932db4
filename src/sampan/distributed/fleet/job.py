"""The job that this process works in: joining it, and preparing a model for it."""

import copy
import logging
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from sampan import nn
from sampan.distributed import arrays, collectives, groups
from sampan.distributed.fleet.roles import PaddleCloudRoleMaker
from sampan.distributed.fleet.strategy import DistributedStrategy, check
from sampan.distributed.fleet.topology import AXES, CommunicateTopology, HybridCommunicateGroup
from sampan.distributed.parallel import DataParallel, average_gradients
from sampan.runtime import world
from sampan.runtime.context import static_program
from sampan.runtime.tensor import Tensor

T = TypeVar("T")

_LOGGER = logging.getLogger("paddle.distributed.fleet")


def _workers(comm_world: str) -> groups.Group:
    if comm_world not in ("worker", "all"):
        raise ValueError(f'comm_world must be "worker" or "all", but got {comm_world!r}')
    return groups.get_group()


class UtilBase:
    """Collectives on numbers and arrays, and each rank's share of a list."""

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Any:
        """Return the "sum", "max" or "min" of the values of all ranks, as an array."""
        if mode not in ("sum", "max", "min"):
            raise ValueError(f'mode must be "sum", "max" or "min", but got {mode!r}')
        group, own = _workers(comm_world), np.array(input)
        return arrays.reduced(own, mode.upper(), group, "all_reduce") if group.nranks > 1 else own

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """Return the value of each rank."""
        group = _workers(comm_world)
        return arrays.exchanged([input] * group.nranks, group, "all_gather")

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait until every rank has come here."""
        collectives.barrier(_workers(comm_world))

    def get_file_shard(self, files: list[str]) -> list[str]:
        """Return this rank's stretch of a list. The first ranks take what is left over."""
        if not isinstance(files, list):
            raise TypeError(f"files must be a list, but got a {type(files).__name__}")
        rank, (each, rest) = world.rank(), divmod(len(files), world.size())
        start = rank * each + min(rank, rest)
        return files[start : start + each + (rank < rest)]

    def print_on_rank(self, message: str, rank_id: int) -> None:
        """Print on one rank only."""
        if world.rank() == rank_id:
            print(message)


class Fleet:
    """The functions of `paddle.distributed.fleet` are the methods of one instance."""

    # Programs tell by its presence whether `init` has been called.
    _hcg: HybridCommunicateGroup

    def __init__(self) -> None:
        self.util, self._user_defined_strategy = UtilBase(), DistributedStrategy()

    def init(
        self,
        role_maker: PaddleCloudRoleMaker | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Self:
        """Connect to the other ranks. Every rank must call it."""
        ranks = world.size()
        if ranks > 1 and not (role_maker._is_collective if role_maker else is_collective):
            raise NotImplementedError(
                "fleet.init: Sampan has no parameter servers; pass is_collective=True"
            )
        self._adopt(strategy or DistributedStrategy())
        self.set_log_level(log_level)
        groups.init_parallel_env()
        dims = [ranks if axis == "data" else 1 for axis in AXES]
        self._hcg = HybridCommunicateGroup(CommunicateTopology(AXES, dims))
        return self

    def _adopt(self, strategy: DistributedStrategy) -> None:
        check(strategy, world.size())
        self._user_defined_strategy = copy.deepcopy(strategy)

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """Return this process's groups."""
        if not hasattr(self, "_hcg"):
            raise AttributeError("fleet has no groups yet: call fleet.init() first")
        return self._hcg

    def distributed_model(self, model: nn.Layer) -> nn.Layer:
        """Return the model as a `DataParallel`, or in a single process as it is."""
        if world.size() == 1:
            return model
        megabytes = vars(self._user_defined_strategy)["fuse_grad_size_in_MB"]
        group = self.get_hybrid_communicate_group().get_data_parallel_group()
        return DataParallel(model, comm_buffer_size=megabytes, group=group)

    def distributed_optimizer(self, optimizer: T, strategy: DistributedStrategy | None = None) -> T:
        """Return the optimizer as it is, since the model averages the gradients."""
        if world.size() > 1 and static_program():
            raise NotImplementedError(
                "fleet.distributed_optimizer: a static program cannot exchange gradients between "
                "ranks; train in dynamic mode, with fleet.distributed_model"
            )
        if strategy is not None:
            self._adopt(strategy)
        return optimizer

    def distributed_scaler(self, scaler: T) -> T:
        """Return the scaler as it is: all ranks have the same gradients to check."""
        return scaler

    def worker_index(self) -> int:
        """Return the rank of this process."""
        return world.rank()

    def worker_num(self) -> int:
        """Return the number of ranks."""
        return world.size()

    def local_rank(self) -> int:
        """Return the position of this process among those of its machine."""
        return world.place().local_rank

    def node_num(self) -> int:
        """Return the number of machines, if each runs as many ranks as this one."""
        return -(-world.size() // world.place().local_size)

    def is_first_worker(self) -> bool:
        """Whether this is rank 0."""
        return world.rank() == 0

    def is_worker(self) -> bool:
        """Whether this process trains, as all do."""
        return True

    def is_server(self) -> bool:
        """Whether this process is a parameter server, as none is."""
        return False

    def server_num(self) -> int:
        """Return the number of parameter servers."""
        return 0

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        """Return the addresses in PADDLE_TRAINER_ENDPOINTS, which MPI has no need of."""
        endpoints = groups.ParallelEnv().trainer_endpoints
        return ",".join(endpoints) if to_string else endpoints

    def barrier_worker(self) -> None:
        """Wait until every rank has come here."""
        collectives.barrier()

    def set_log_level(self, level: int | str) -> None:
        """Set the level of the logger "paddle.distributed.fleet"."""
        _LOGGER.setLevel(level.upper() if isinstance(level, str) else level)

    def get_log_level_code(self) -> int:
        """Return that level."""
        return _LOGGER.getEffectiveLevel()

    def get_log_level_name(self) -> str:
        """Return the name of that level."""
        return logging.getLevelName(self.get_log_level_code())

    rank, rank_in_node = worker_index, local_rank
    nranks = world_size = worker_num


def fused_allreduce_gradients(
    parameter_list: Sequence[Tensor], hcg: HybridCommunicateGroup | None
) -> None:
    """Average gradients over the ranks, after backward passes under `no_sync`."""
    group = groups.get_group() if hcg is None else hcg.get_data_parallel_group()
    if group.nranks > 1:
        average_gradients(list(parameter_list), group, megabytes=128)
