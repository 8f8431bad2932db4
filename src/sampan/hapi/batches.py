"""Where `Model` gets its batches, and how it takes them apart."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from sampan import distributed, io, nn


def listed(value: Any) -> list[Any]:
    """Return the items of a list, tuple or dict, nothing for None, and else the value alone."""
    if isinstance(value, dict):
        return list(value.values())
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def flattened(batch: Any) -> list[Any]:
    """Return the fields of a batch. As in Paddle, those of a dict come in the order of its keys."""
    if isinstance(batch, Mapping):
        batch = [batch[key] for key in sorted(batch)]
    if isinstance(batch, (list, tuple)):
        return [field for item in batch for field in flattened(item)]
    return [batch]


def size(fields: list[Any]) -> int:
    """Return the number of samples in a batch."""
    return int(next(iter(getattr(fields[0], "shape", ())), 1))


def loader(
    data: Any,
    batch_size: int,
    num_workers: int,
    shuffle: bool = False,
    drop_last: bool = False,
    shared: bool = False,
) -> Any:
    """Return a loader over a dataset, and anything else as it is. Ranks split a `shared` one."""
    if not isinstance(data, io.Dataset):
        return data
    if isinstance(data, io.IterableDataset):
        return io.DataLoader(
            data, batch_size=batch_size, drop_last=drop_last, num_workers=num_workers
        )
    ranks = (distributed.get_world_size(), distributed.get_rank()) if shared else (1, 0)
    # This sampler shuffles by the number of the epoch, and leaves NumPy's generator alone.
    sampler = io.DistributedBatchSampler(data, batch_size, *ranks, shuffle, drop_last)
    return io.DataLoader(data, batch_sampler=sampler, num_workers=num_workers)


def length(batches: Any, limit: int | None = None) -> int | None:
    """Return how many batches a pass has, or None for a stream."""
    try:
        return len(batches) if limit is None else min(len(batches), limit)
    except (TypeError, ValueError, RuntimeError):
        return None


def marked(batches: Any) -> Iterator[tuple[Any, bool]]:
    """Yield each batch, and whether it is the last."""
    if (count := length(batches)) is not None:
        return ((batch, step == count) for step, batch in enumerate(batches, 1))
    pairs = itertools.pairwise(itertools.chain(batches, [end := object()]))
    return ((batch, following is end) for batch, following in pairs)


def _arguments(network: nn.Layer) -> list[inspect.Parameter]:
    return list(inspect.signature(network.forward).parameters.values())


def in_order_of_arguments(specs: Mapping[str, Any], network: nn.Layer) -> list[Any]:
    """Return the values for the arguments of `forward` that the keys name."""
    places = {argument.name: place for place, argument in enumerate(_arguments(network))}
    return [specs[key] for key in sorted(specs, key=lambda key: places.get(key, len(places)))]


def count_inputs(network: nn.Layer, fields: int, labels: int) -> int:
    """Return how many fields of a batch are inputs: all but the labels, if `forward` agrees."""
    arguments, count = _arguments(network), max(fields - labels, 1)
    named = [a for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    if not any(a.kind is a.VAR_POSITIONAL for a in arguments):
        count = min(count, len(named))
    return max(count, sum(a.default is a.empty for a in named))
