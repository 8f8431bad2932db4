"""From a list of samples to a batch of tensors."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack arrays, tensors and numbers field by field; strings stay a list."""
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return list(batch)
    if isinstance(first, (np.ndarray, Tensor)):
        _check_alike("shapes", [list(np.shape(sample)) for sample in batch])
        if isinstance(first, np.ndarray):
            return np.stack(batch)
        with no_grad():
            return ops.stack(ops.promoted(*batch))
    if isinstance(first, (numbers.Number, np.bool_)):
        return np.array(batch)
    if isinstance(first, Mapping):
        _check_alike("keys", [set(sample) for sample in batch])
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        _check_alike("lengths", [len(sample) for sample in batch])
        return [default_collate_fn(field) for field in zip(*batch)]
    raise TypeError(
        "DataLoader: a sample must be made of tensors, arrays, numbers, strings, lists and dicts, "
        f"but holds a {type(first).__name__}; pass a collate_fn that can batch it"
    )


def _check_alike(what: str, values: list[Any]) -> None:
    for value in values:
        if value != values[0]:
            raise ValueError(
                f"DataLoader: samples of the {what} {values[0]} and {value} cannot form a batch; "
                "make them alike in the dataset, or pass a collate_fn that pads them"
            )


def default_convert_fn(batch: Any) -> Any:
    """Leave a sample as it is, for a dataset that makes its own batches."""
    return batch


def with_tensors(batch: Any) -> Any:
    """Turn the numeric arrays of a batch into tensors, and its tuples into lists."""
    if isinstance(batch, np.ndarray):
        return ops.as_tensor(batch) if batch.dtype.newbyteorder("=") in dtypes.DTYPES else batch
    if isinstance(batch, Mapping):
        return {key: with_tensors(item) for key, item in batch.items()}
    return [with_tensors(item) for item in batch] if isinstance(batch, (list, tuple)) else batch
