"""DataLoader: batches from a dataset, read in this process or in workers."""

import collections
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.io.collate import default_collate_fn, default_convert_fn, with_tensors
from sampan.io.datasets import IterableDataset
from sampan.io.samplers import BatchSampler, batched, positive
from sampan.io.workers import Worker, WorkerInfo
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.place import check_device


class _Reader:
    """Answers a request with a list of one batch, or with an empty list when a stream has ended.

    A request is the positions to read, or for a stream the number of the pass.
    """

    def __init__(self, loader: "DataLoader") -> None:
        self.dataset, self.size, self.drop_last = (
            loader.dataset,
            loader.batch_size,
            loader.drop_last,
        )
        self.batches = loader.auto_collate_batch
        self.collate = loader.collate_fn or (
            default_collate_fn if self.batches else default_convert_fn
        )
        self.stream: Iterator[Any] = iter(())
        self.current_pass = None

    def __call__(self, request: Any) -> list[Any]:
        dataset = self.dataset
        if not isinstance(dataset, IterableDataset):
            return [
                self.collate([dataset[i] for i in request] if self.batches else dataset[request])
            ]
        if request != self.current_pass:
            self.current_pass = request
            self.stream = (
                batched(dataset, self.size, self.drop_last) if self.size else iter(dataset)
            )
        return [self.collate(samples) for samples in itertools.islice(self.stream, 1)]


class DataLoader:
    """Iterates over batches of tensors. With workers, the batches keep their order."""

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        for place in places if isinstance(places, (list, tuple)) else [places]:
            check_device(place)
        if num_workers < 0 or timeout < 0:
            given = f"{num_workers} and {timeout}"
            raise invalid(
                ValueError, f"num_workers and timeout must not be negative, but are {given}"
            )
        is_stream = isinstance(dataset, IterableDataset)
        if is_stream and (shuffle or batch_sampler is not None):
            raise invalid(
                ValueError, "an IterableDataset takes neither shuffle nor a batch_sampler"
            )
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or drop_last:
                raise invalid(
                    ValueError, "a batch_sampler decides batch_size, shuffle and drop_last"
                )
            batch_size = None
        elif batch_size is not None:
            batch_size = positive("batch_size", batch_size)
            if not is_stream:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.drop_last, self._shuffle = batch_size, drop_last, shuffle
        self.auto_collate_batch = batch_size is not None or batch_sampler is not None
        self.feed_list, self.places, self.return_list = feed_list, places, return_list
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.prefetch_factor = positive("prefetch_factor", prefetch_factor)
        self._persistent_workers, self._passes = persistent_workers, 0
        self._idle_workers: list[Worker] = []

    def __len__(self) -> int:
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> "_Pass":
        if program := static_program():
            return program.now(iter, self)
        eager_only("reading from a DataLoader")
        return _Pass(self)

    __call__ = __iter__

    def _requests(self) -> Iterator[Any]:
        self._passes += 1
        if isinstance(self.dataset, IterableDataset):
            return itertools.repeat(self._passes)
        if self.batch_sampler is not None:
            # A sampler shuffles on its first step, which belongs to the start of the pass.
            batches = iter(self.batch_sampler)
            return itertools.chain(list(itertools.islice(batches, 1)), batches)
        count = len(self.dataset)
        return iter(np.random.permutation(count).tolist() if self._shuffle else range(count))

    def _start_pass(self) -> Iterator[Any]:
        if not self.num_workers:
            answers = itertools.takewhile(len, map(_Reader(self), self._requests()))
            return (answer[0] for answer in answers)
        # As in Paddle, the workers' seed is drawn before the shuffle.
        workers, self._idle_workers = self._idle_workers or self._start_workers(), []
        return self._read_in_workers(workers, self._requests())

    def _start_workers(self) -> list[Worker]:
        seed, count = int(np.random.randint(sys.maxsize, dtype=np.int64)), self.num_workers
        return [
            Worker(WorkerInfo(index, count, self.dataset, seed), _Reader(self), self.worker_init_fn)
            for index in range(count)
        ]

    def _read_in_workers(self, workers: list[Worker], requests: Iterator[Any]) -> Iterator[Any]:
        turns: collections.deque[Worker] = collections.deque()

        def ask(worker: Worker) -> None:
            for request in itertools.islice(requests, 1):
                worker.ask(request)
                turns.append(worker)

        try:
            for worker in workers * self.prefetch_factor:
                ask(worker)
            while turns:
                worker = turns.popleft()
                for batch in worker.receive(self.timeout):
                    ask(worker)
                    yield batch
            if self._persistent_workers:
                self._idle_workers, workers = workers, []
        finally:
            for worker in workers:
                worker.stop()


class _Pass:
    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._batch_sampler = loader, loader.batch_sampler
        self._batches = loader._start_pass()

    def __iter__(self) -> "_Pass":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if program := static_program():
            return program.now(self.__next__)
        batch, loader = with_tensors(next(self._batches)), self._loader
        if loader.feed_list is None or loader.return_list:
            return batch
        # The feed of a static program, in a list with an entry for each device.
        fields = batch if isinstance(batch, list) else [batch]
        return [
            {variable.name: field for variable, field in zip(loader.feed_list, fields, strict=True)}
        ]

    next = __next__
