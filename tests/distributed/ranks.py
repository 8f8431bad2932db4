"""What test_mpi.py runs on each of two ranks. It prints each part that has passed."""

import copy
import os

import numpy as np
import paddle
import paddle.distributed as dist
import pytest

rank = dist.get_rank()
tensor = paddle.to_tensor


def collectives():
    assert not dist.is_initialized()
    assert [os.environ[f"PADDLE_{n}"] for n in ("TRAINER_ID", "TRAINERS_NUM")] == [str(rank), "2"]
    assert dist.init_parallel_env().ranks == [0, 1] and dist.is_initialized()
    for op, expected in enumerate([[3, 8], [2, 4], [1, 4], [2, 16], [1.5, 4]]):
        for dtype in ("float32", "bfloat16", "float16", "int64")[: 3 if op == 4 else 4]:
            x = tensor([rank + 1, 4]).astype(dtype)
            dist.all_reduce(x, op).wait()
            assert x.astype("float32").tolist() == expected
    dist.all_reduce(flags := tensor([rank == 0, True]), dist.ReduceOp.MIN)
    assert flags.tolist() == [False, True]
    matrix = paddle.full([2, 2], rank)
    dist.broadcast(matrix[:, 0], 1)
    assert matrix.tolist() == [[1, rank]] * 2
    dist.reduce(x := tensor(rank + 1), 1)
    assert x.item() == [1, 3][rank]
    dist.all_gather(parts := [], tensor(rank))
    dist.all_gather(joined := paddle.zeros([2], "int64"), tensor([rank]))
    assert [part.item() for part in parts] == joined.tolist() == [0, 1]
    dist.all_gather(list(rows := paddle.zeros([2, 1], "int64")), tensor([rank + 1]))
    assert rows.tolist() == [[1], [2]]
    dist.gather(tensor(rank), parts := [], 1)
    assert [part.item() for part in parts] == [[], [0, 1]][rank]
    dist.scatter(x, [tensor(5), tensor(6)] if rank else None, 1)
    assert x.item() == 5 + rank
    dist.reduce_scatter(x, [tensor(rank), tensor(10)])
    assert x.item() == [1, 20][rank]
    dist.alltoall(parts, [tensor(2 * rank), tensor(2 * rank + 1)])
    dist.alltoall_single(joined, tensor([2 * rank, 2 * rank + 1]))
    assert [part.item() for part in parts] == joined.tolist() == [rank, 2 + rank]
    dist.all_gather_object(objects := ["earlier"], {"rank": rank})
    assert objects == ["earlier", {"rank": 0}, {"rank": 1}]
    dist.broadcast_object_list(objects := [rank], 1)
    dist.scatter_object_list(own := [], ["a", "b"], 0)
    assert (objects, own) == ([1], ["ab"[rank]])
    for members, expected in [([1], rank + 1), ([0, 1], 3)]:
        group = dist.new_group(members)
        dist.all_reduce(x := tensor(rank + 1), group=group)
        assert (x.item(), group.is_member()) == (expected, rank in members)
        dist.destroy_process_group(group)


def mismatches():
    with pytest.raises(RuntimeError, match=r"rank 0: all_reduce.*\[1\]; rank 1: all_reduce.*\[2\]"):
        dist.all_reduce(paddle.ones([rank + 1]))
    with pytest.raises(RuntimeError, match="rank 0: barrier; rank 1: broadcast"):
        dist.broadcast(tensor(1), 0) if rank else dist.barrier()


def compiled_collectives():
    def total(x):
        y = x * 2
        dist.all_reduce(y)
        return y + dist.get_rank()

    compiled = paddle.jit.to_static(total)
    assert [compiled(tensor(n + rank)).item() - rank for n in range(3)] == [2, 6, 10]
    assert paddle.jit.report(compiled).breaks and paddle.jit.report(compiled).graphs[0].calls
    with pytest.raises(Exception, match="communication between ranks cannot be part of a graph"):
        paddle.jit.to_static(total, full_graph=True)(tensor(1))


class Net(paddle.nn.Layer):
    def __init__(self, seed):
        super().__init__()
        paddle.seed(seed)
        self.first, self.last, self.rare, self.unused = (paddle.nn.Linear(3, 3) for _ in range(4))

    def forward(self, x):
        return self.last(paddle.tanh(self.first(x)))


DATA = np.random.default_rng(0).random((32, 3), "f4")


def trained(model, batches, compile_step=lambda step: step):
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters(), weight_decay=0.1)

    @compile_step
    def step(x):
        (model(x) - x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    for batch in batches:
        step(tensor(DATA[batch]))
    return step


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert (one is None) == (other is None)
        assert one is None or np.allclose(one.numpy(), other.numpy(), atol=1e-6)


def training():
    trained(alone := Net(0), np.arange(32).reshape(4, 8))
    batches = paddle.io.DistributedBatchSampler(DATA, 4)
    to_static, report = paddle.jit.to_static, paddle.jit.report
    for size in (25, 0):
        trained(model := paddle.DataParallel(Net(rank), comm_buffer_size=size), batches)
        assert_same(model.parameters(), alone.parameters())
    for full_graph in (True, False):
        trained(model := to_static(paddle.DataParallel(Net(rank)), full_graph=full_graph), batches)
        assert_same(model.parameters(), alone.parameters())
        assert report(model).graphs[0].calls and not report(model).breaks
    step = trained(model := paddle.DataParallel(Net(rank)), batches, to_static)
    assert_same(model.parameters(), alone.parameters())
    assert sum(graph.calls > 0 for graph in report(step).graphs) > 1 and not report(step).fallbacks
    fitted = paddle.Model(net := Net(rank))
    optimizer = paddle.optimizer.Momentum(0.1, parameters=net.parameters(), weight_decay=0.1)
    fitted.prepare(optimizer, paddle.nn.MSELoss())
    dataset = paddle.io.TensorDataset([tensor(DATA)] * 2)
    fitted.fit(dataset, batch_size=4, shuffle=False, verbose=0, num_workers=1)
    assert_same(net.parameters(), alone.parameters())
    with pytest.raises(Exception, match="exchanges gradients between ranks"):
        trained(model, batches, to_static(full_graph=True))


def normalised():
    paddle.seed(0)
    norm = paddle.nn.BatchNorm1D(3)
    return paddle.nn.Sequential(paddle.nn.Linear(3, 3), norm, paddle.nn.Tanh(), norm).to(
        dtype="float64"
    )


def joint_statistics():
    for cut, wrap in [(5, lambda net: net), (5, paddle.jit.to_static), (0, lambda net: net)]:
        alone, own = normalised(), [slice(cut), slice(cut, None)][rank]
        model = wrap(paddle.nn.SyncBatchNorm.convert_sync_batchnorm(normalised()))
        x, part = (tensor(data, "float64", stop_gradient=False) for data in (DATA, DATA[own]))
        expected, got = alone(x), (parallel := paddle.DataParallel(model))(part)
        (expected**3).sum().scale(1 / 64).backward()
        (got**3).sum().scale(1 / 32).backward()
        assert_same([got, part.grad / 2], [expected[own], x.grad[own]])
        assert_same(parallel.parameters(), alone.parameters())
        assert_same(*([each.grad for each in net.parameters()] for net in (model, alone)))
    if rank:
        model.eval()
        alone.eval()
        assert_same([model(x)], [alone(x)])


def accumulation():
    model, alone = copy.deepcopy(paddle.DataParallel(Net(rank))), Net(0)
    x = tensor(DATA)
    with model.no_sync():
        model(x[rank]).sum().backward()
    assert model._layers.last.bias.grad.tolist() == [1] * 3
    dist.all_gather(own := [], model._layers.first.weight.grad)
    assert not own[0].equal_all(own[1])
    (model._layers.rare if rank else model)(x[2 + rank]).sum().backward()
    ((alone(x[:3]).sum() + alone.rare(x[3]).sum()) / 2).backward()
    assert_same(*([each.grad for each in net.parameters()] for net in (model, alone)))


def messages():
    other = 1 - rank
    for sent in tensor([[1.5, 2], [3, 4]]).T, tensor(7), tensor([1.0]).astype("bfloat16"):
        got = paddle.zeros_like(sent)
        dist.recv(got, 0) if rank else dist.send(sent, 1)
        assert got.astype("float32").tolist() == (sent.astype("float32") * rank).tolist()
    # Too large for MPI to buffer, and waited for in the worst order.
    large, first, second = paddle.full([300_000], rank), paddle.zeros([300_000]), tensor(9)
    moves = (dist.isend, large), (dist.isend, tensor(rank)), (dist.irecv, first)
    tasks = dist.batch_isend_irecv([dist.P2POp(op, x, other) for op, x in moves])
    large.fill_(5)
    dist.irecv(second, other)
    dist.wait(second)
    assert all(task.wait() and task.is_completed() for task in tasks)
    assert first.unique().tolist() == [other] and second.item() == other
    if rank:
        with pytest.raises(ValueError, match=r"sent float32\[2\], but .* is float32\[3\]"):
            dist.recv(paddle.ones([3]), 0)
    else:
        dist.send(paddle.ones([2]), 1)


def fleet_training():
    from paddle.distributed import fleet
    from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

    with pytest.raises(NotImplementedError, match="is_collective=True"):
        fleet.init()
    fleet.init(is_collective=True)
    groups = fleet.get_hybrid_communicate_group()
    assert (fleet.worker_index(), fleet.worker_num(), fleet.node_num()) == (rank, 2, 1)
    assert groups.get_data_parallel_group().ranks == [0, 1]
    assert groups.get_model_parallel_group().ranks == [rank]
    assert fleet.util.get_file_shard(list("abc")) == [["a", "b"], ["c"]][rank]
    assert fleet.util.all_reduce([rank, 2]).tolist() == [1, 4]
    assert fleet.util.all_gather(rank) == [0, 1]
    layer = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(rank + 3))
    model = fleet.distributed_model(layer)
    optimizer = fleet.distributed_optimizer(paddle.optimizer.SGD(1.0, layer.parameters()))
    model(tensor([rank + 1.0])).backward()
    optimizer.step()
    assert layer.weight.item() == 1.5
    with model.no_sync():
        model(tensor([4.0 * rank])).backward()
    fused_allreduce_gradients(layer.parameters(), None)
    assert layer.weight.grad.item() == 3.5


for part in (
    collectives,
    mismatches,
    compiled_collectives,
    training,
    joint_statistics,
    messages,
    fleet_training,
    accumulation,
):
    part()
    print(part.__name__, flush=True)
