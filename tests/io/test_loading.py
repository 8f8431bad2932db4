import multiprocessing
import os
import sys
import time

import numpy as np
import pytest

import sampan as paddle
from sampan import io

forks = pytest.mark.skipif(sys.platform != "linux", reason="the datasets hold lambdas")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Made(io.Dataset):
    def __init__(self, make, count=7):
        self.make, self.count = make, count

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.count


class Shard(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(info.id, 7, info.num_workers) if info else range(7))


def values(loader):
    return [batch.tolist() for batch in loader]


def test_fields_are_collated_as_in_paddle():
    sample = lambda i: (np.ones(2, "float32"), 1.5, "a", {"k": [i, True]}, paddle.ones([3]))
    image, number, text, nested, tensor = next(io.DataLoader(Made(sample), batch_size=2)())
    assert [image.dtype, number.dtype] == [paddle.float32, paddle.float64]
    assert (image.shape, text, tensor.shape) == ([2, 2], ["a", "a"], [2, 3])
    assert values(nested["k"]) == [[0, 1], [True, True]]
    with pytest.raises(ValueError, match=r"shapes \[0\] and \[1\]"):
        list(io.DataLoader(Made(np.ones), batch_size=2))


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=forks)])
def test_batches_keep_their_order(workers):
    loader = io.DataLoader(Made(int), batch_size=3, num_workers=workers)
    assert values(loader) == values(loader) == [[0, 1, 2], [3, 4, 5], [6]]
    assert len(loader) == len(iter(loader)) == 3
    assert list(io.DataLoader(Made(int), batch_size=None, num_workers=workers)) == list(range(7))
    streamed = values(io.DataLoader(Shard(), batch_size=2, drop_last=True, num_workers=workers))
    assert streamed == ([[0, 2], [1, 3], [4, 6]] if workers else [[0, 1], [2, 3], [4, 5]])


@forks
def test_workers_are_seeded_apart_and_repeatably():
    def draws():
        np.random.seed(0)
        dataset = Made(lambda i: np.array([np.random.rand(), paddle.rand([]).item()]), 2)
        return np.ravel(values(io.DataLoader(dataset, num_workers=2))).tolist()

    first = draws()
    assert first == draws()
    assert first[0] != first[2]
    assert first[1] != first[3]


@forks
def test_persistent_workers_start_once_and_end_with_the_loader():
    before, started = set(multiprocessing.active_children()), []
    dataset = Made(lambda i: np.array([os.getpid(), *started]), 2)
    loader = io.DataLoader(
        dataset, num_workers=2, persistent_workers=True, worker_init_fn=started.append
    )
    first = values(loader)
    assert first == values(loader)
    assert [batch[0][1:] for batch in first] == [[0], [1]]
    next(iter(io.DataLoader(Made(int), num_workers=2)))
    del loader
    assert set(multiprocessing.active_children()) <= before


@forks
@pytest.mark.parametrize(
    ("make", "timeout", "kind", "message"),
    [
        (lambda i: {}["label"], 0, KeyError, "DataLoader worker 0"),
        (lambda i: os._exit(3), 0, RuntimeError, "died with the exit code 3"),
        (lambda i: time.sleep(30), 0.1, TimeoutError, "no batch within"),
    ],
)
def test_a_failing_worker_raises(make, timeout, kind, message):
    with pytest.raises(kind, match=message):
        list(io.DataLoader(Made(make), num_workers=2, timeout=timeout))


@forks
def test_large_requests_and_batches_do_not_block_each_other():
    loader = io.DataLoader(range(10**6), batch_size=250_000, num_workers=1, collate_fn=np.array)
    assert [int(batch[-1]) for batch in loader] == [249_999, 499_999, 749_999, 999_999]


def test_samplers_give_paddles_orders():
    np.random.seed(0)
    assert list(io.RandomSampler(range(6))) == [5, 2, 1, 3, 0, 4]
    shares = [io.DistributedBatchSampler(range(11), 2, 2, rank, shuffle=True) for rank in (0, 1)]
    assert list(map(list, shares)) == [[[6, 0], [2, 8], [9, 3]], [[4, 10], [1, 7], [0, 5]]]
    assert len(shares[0]) == 3
    assert sorted(io.SubsetRandomSampler([4, 9, 2])) == [2, 4, 9]
    assert sorted(io.WeightedRandomSampler([1, 0, 2], 2, replacement=False)) == [0, 2]
    assert list(io.BatchSampler(None, io.SequenceSampler("abc"), False, 2, True)) == [[0, 1]]


def test_datasets_combine_and_split():
    assert list(io.ConcatDataset([[1], [], [2, 3]])) == [1, 2, 3]
    assert io.ComposeDataset([[(1, 2)], [3]])[0] == (1, 2, 3)
    assert list(io.ChainDataset([Shard(), Shard()])) == [*range(7)] * 2
    assert values(io.TensorDataset([paddle.arange(3), paddle.eye(3)])[1]) == [1, [0, 1, 0]]
    parts = io.random_split(range(11), [0.3, 0.3, 0.4])
    assert list(map(len, parts)) == [4, 3, 4]
    assert sorted(io.ConcatDataset(parts)) == list(range(11))
    with pytest.raises(ValueError, match="add up to 11"):
        io.random_split(range(11), [5, 5])


# The values are those of Paddle 3.3.1.
@forks
def test_a_seeded_pass_with_workers_is_paddles():
    np.random.seed(0)
    loader = io.DataLoader(range(8), batch_size=8, shuffle=True, num_workers=1)
    assert values(loader) + values(loader) == [[6, 2, 1, 4, 7, 3, 0, 5], [3, 1, 2, 7, 5, 0, 6, 4]]
    np.random.seed(0)
    drawn = values(io.DataLoader(Made(lambda i: np.random.randint(10**6)), num_workers=2))
    assert drawn[:4] == [[25098], [448746], [719145], [607639]]


def test_a_pass_shuffles_when_it_starts():
    np.random.seed(0)
    batches = iter(io.DataLoader(range(8), batch_size=8, shuffle=True))
    np.random.seed(5)
    assert values(batches) == [[6, 2, 1, 7, 3, 0, 5, 4]]
