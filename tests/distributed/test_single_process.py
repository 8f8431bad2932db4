import sys

import pytest

import sampan as paddle
from sampan import distributed as dist
from sampan.distributed.parallel import buckets
from sampan.runtime import world


def test_collectives_return_the_own_contribution():
    dist.init_parallel_env()
    assert (
        dist.get_rank(),
        dist.get_world_size(dist.new_group([0])),
        dist.ParallelEnv().nranks,
    ) == (0, 1, 1)
    x, received, gathered = paddle.to_tensor([1.0, 2.0]), paddle.zeros([2]), []
    dist.all_reduce(x, dist.ReduceOp.MAX).wait()
    dist.all_gather(gathered, x)
    dist.scatter(received, [x])
    x.zero_()
    assert [part.tolist() for part in (*gathered, received)] == [[1, 2], [1, 2]]
    with pytest.raises(ValueError, match="no rank 1"):
        dist.broadcast(x, 1)


def test_data_parallel_keeps_the_models_state_dict():
    layer = paddle.nn.Linear(2, 1)
    model = paddle.DataParallel(layer)
    assert list(model.state_dict()) == ["weight", "bias"]
    with model.no_sync():
        model(paddle.ones([1, 2])).backward()
    assert layer.weight.grad.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("variable", "advice"), [("PMI_SIZE", r"sampan\[mpi\]"), ("PADDLE_TRAINERS_NUM", "mpiexec")]
)
def test_processes_that_cannot_connect_are_refused(variable, advice, monkeypatch):
    monkeypatch.setenv(variable, "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert world.mpi_place.__wrapped__() is None
    with pytest.raises(RuntimeError, match=advice):
        dist.init_parallel_env()


def test_paddles_variables_give_the_rank_but_no_connection(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    with pytest.raises(ValueError, match="PADDLE_TRAINER_ID is 1, but PADDLE_TRAINERS_NUM is 1"):
        dist.get_rank()
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    assert (dist.get_rank(), dist.get_world_size(), dist.ParallelEnv().rank) == (1, 2, 1)
    assert list(paddle.io.DistributedBatchSampler(range(4), 2)) == [[2, 3]]
    for communicate in (dist.all_reduce, paddle.nn.SyncBatchNorm(1)):
        with pytest.raises(RuntimeError, match="PADDLE_TRAINERS_NUM=2"):
            communicate(paddle.ones([2, 1]))


def test_gathers_write_into_the_tensors_of_a_full_list():
    dist.alltoall([held := paddle.zeros([1])], [paddle.ones([1])])
    dist.gather(held * 2, [held])
    assert held.item() == 2
    with pytest.raises(ValueError, match="0 or 1 items, but has 2"):
        dist.all_gather([held, held], held)


def test_buckets_hold_one_dtype_up_to_a_size():
    kinds = [(1, "float32"), (1, "float64"), (3, "float32"), (9, "float32"), (2, "float32")]
    found = buckets([paddle.ones([size], dtype) for size, dtype in kinds], 16 / 2**20)
    assert [[len(each) for each in bucket] for bucket in found] == [[1, 3], [9], [2], [1]]


def test_a_collective_of_one_rank_is_part_of_a_graph():
    @paddle.jit.to_static(full_graph=True)
    def total(x):
        dist.all_reduce(y := x * 2)
        dist.barrier()
        return y / dist.get_world_size()

    assert total(paddle.ones([1])).tolist() == [2]
    assert paddle.jit.report(total).graphs[0].calls == 1
