"""Fleet in one process. `ranks.py` has it in two."""

import pytest

import sampan as paddle
from sampan.distributed import fleet


def test_one_process_trains_the_model_as_it_is():
    job, strategy, layer = fleet.Fleet(), fleet.DistributedStrategy(), paddle.nn.Linear(1, 1)
    with pytest.raises(AttributeError, match="fleet.init"):
        job.get_hybrid_communicate_group()
    strategy.find_unused_parameters = True
    strategy.hybrid_configs = {"dp_degree": 1, "order": ["dp", "mp"]}
    assert strategy.hybrid_configs["mp_degree"] == 1
    job.init(fleet.PaddleCloudRoleMaker(is_collective=True), strategy=strategy)
    assert job.distributed_model(layer) is layer
    assert (job.worker_index(), job.worker_num(), job.is_first_worker()) == (0, 1, True)
    assert job.get_hybrid_communicate_group().get_model_parallel_group().ranks == [0]
    paddle.distributed.destroy_process_group()


@pytest.mark.parametrize(
    ("name", "value", "error", "words"),
    [
        ("hybrid_configs", {"mp_degree": 2}, NotImplementedError, "mp_degree=2"),
        ("hybrid_configs", {"dp_degree": 4}, ValueError, "1 ranks were started"),
        ("hybrid_configs", {"degree": 4}, ValueError, "no keys"),
        ("gradient_merge", True, NotImplementedError, "no_sync"),
        ("gradient_scale_configs", {"scale_strategy": "sum"}, NotImplementedError, "averaged"),
        ("shard", True, TypeError, "shard"),
    ],
)
def test_other_strategies_are_refused(name, value, error, words):
    with pytest.raises(error, match=words):
        setattr(strategy := fleet.DistributedStrategy(), name, value)
        fleet.Fleet().init(is_collective=True, strategy=strategy)


def test_a_topology_numbers_its_last_axis_fastest():
    grid = fleet.CommunicateTopology(["data", "model"], [2, 3])
    assert grid.get_comm_list("data") == [[0, 3], [1, 4], [2, 5]]
    assert grid.get_axis_list("data", 1) == [3, 4, 5] and grid.get_coord(5) == (1, 2)
    assert grid.get_rank_from_stage(5, data=0) == 2
    with pytest.raises(NotImplementedError, match="data axis"):
        fleet.HybridCommunicateGroup(grid)


def test_a_rank_cannot_send_to_itself():
    with pytest.raises(ValueError, match="itself"):
        paddle.distributed.send(paddle.ones([1]))


def test_the_instance_outlives_an_import_of_its_namesake():
    from sampan.distributed.fleet.fleet import Fleet

    assert isinstance(fleet.fleet, Fleet)
