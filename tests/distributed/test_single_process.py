import pytest

import sampan as paddle
from sampan import distributed as dist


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


def test_a_launch_of_several_processes_is_refused(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(NotImplementedError, match="PMI_SIZE=2"):
        dist.init_parallel_env()
