"""`paddle.distributed.fleet` for data parallelism: every rank trains a whole copy of the model."""

from sampan.distributed.fleet.job import Fleet, UtilBase
from sampan.distributed.fleet.roles import PaddleCloudRoleMaker, Role
from sampan.distributed.fleet.strategy import DistributedStrategy
from sampan.distributed.fleet.topology import CommunicateTopology, HybridCommunicateGroup

__all__ = [
    "CommunicateTopology",
    "DistributedStrategy",
    "Fleet",
    "HybridCommunicateGroup",
    "PaddleCloudRoleMaker",
    "Role",
    "UtilBase",
]

fleet = Fleet()
init, util = fleet.init, fleet.util
distributed_model, distributed_optimizer = fleet.distributed_model, fleet.distributed_optimizer
distributed_scaler = fleet.distributed_scaler
get_hybrid_communicate_group = fleet.get_hybrid_communicate_group
worker_index = rank = fleet.worker_index
worker_num = nranks = world_size = fleet.worker_num
local_rank = rank_in_node = fleet.local_rank
is_first_worker, is_worker, is_server = fleet.is_first_worker, fleet.is_worker, fleet.is_server
worker_endpoints, node_num, server_num = fleet.worker_endpoints, fleet.node_num, fleet.server_num
barrier_worker, all_reduce = fleet.barrier_worker, util.all_reduce
set_log_level, get_log_level_name = fleet.set_log_level, fleet.get_log_level_name
get_log_level_code = fleet.get_log_level_code
