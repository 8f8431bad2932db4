"""Collective operations. Each has finished when it returns, and ranks outside its group skip it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.distributed import arrays
from sampan.distributed.groups import Group, get_group, meet, position
from sampan.runtime import ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor, wrap

_OPERATIONS = ("SUM", "MAX", "MIN", "PROD", "AVG")


class ReduceOp:
    """The ways to combine the tensors of all ranks."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class Task:
    """A collective that has been started, and here has always finished."""

    def wait(self) -> bool:
        """Wait for the result."""
        return True

    is_completed = wait


def elements_of(tensor: Tensor) -> Array:
    """Return what a tensor holds, for other ranks."""
    eager_only("communication between ranks")
    if not isinstance(tensor, Tensor):
        raise invalid(TypeError, f"expected a tensor, but got a {type(tensor).__name__}")
    return ops.elements(tensor, "communication between ranks")


def _one_each(parts: Sequence[Any] | None, group: Group) -> list[Any]:
    if parts is None or len(parts) != group.nranks:
        given = 0 if parts is None else len(parts)
        raise invalid(ValueError, f"expected {group.nranks} parts, one a rank, but got {given}")
    return list(parts)


def _split(tensor: Tensor, sizes: Sequence[int] | None, group: Group) -> list[Array]:
    whole = elements_of(tensor)
    sizes = _one_each(sizes or [len(whole) // group.nranks] * group.nranks, group)
    if sum(sizes) != len(whole):
        raise invalid(ValueError, f"the sizes {sizes} do not add up to {len(whole)}")
    return np.split(whole, np.cumsum(sizes)[:-1])


def _operation(op: int, tensor: Tensor) -> str:
    if op not in range(len(_OPERATIONS)):
        raise invalid(ValueError, f"op must be a member of ReduceOp, but got {op!r}")
    if op == ReduceOp.AVG and not tensor.dtype.is_inexact:
        raise invalid(TypeError, f"ReduceOp.AVG needs floats, but got {tensor.dtype.label}")
    return _OPERATIONS[op]


def _has_company(group: Group) -> bool:
    return group.is_member() and group.nranks > 1


def _scattered(parts: Sequence[Any] | None, src: int, group: Group, purpose: str) -> Any:
    source = position(src, group)
    outgoing = _one_each(parts, group) if source == group.rank else [None] * group.nranks
    return arrays.exchanged(outgoing, group, f"{purpose} from rank {src}")[source]


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Combine `tensor` over all ranks, in place."""
    group, operation = group or get_group(), _operation(op, tensor)
    if _has_company(group):
        tensor.set_value(arrays.reduced(elements_of(tensor), operation, group, "all_reduce"))
    return Task()


def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combine `tensor` over all ranks, in place on the rank `dst`."""
    group, operation = group or get_group(), _operation(op, tensor)
    target = position(dst, group)
    if _has_company(group):
        result = arrays.reduced(elements_of(tensor), operation, group, f"reduce to rank {dst}")
        if target == group.rank:
            tensor.set_value(result)
    return Task()


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give every rank the tensor of the rank `src`."""
    group = group or get_group()
    position(src, group)
    if _has_company(group):
        tensor.set_value(arrays.broadcast(elements_of(tensor), src, group))
    return Task()


def all_gather(
    tensor_list: Any, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fill a list, or a tensor along its first axis, with the tensors of all ranks."""
    group = group or get_group()
    if group.is_member():
        parts = arrays.exchanged([elements_of(tensor)] * group.nranks, group, "all_gather")
        if isinstance(tensor_list, Tensor):
            stacked = tensor_list.ndim > tensor.ndim
            tensor_list.set_value(np.stack(parts) if stacked else np.concatenate(parts))
        else:
            _fill(tensor_list, parts)
    return Task()


def _fill(tensors: list[Any], parts: list[Array]) -> None:
    """Extend an empty list. The tensors of a full one are written in place, where the parts fit."""
    if len(tensors) not in (0, len(parts)):
        message = f"the list to fill must have 0 or {len(parts)} items, but has {len(tensors)}"
        raise invalid(ValueError, message)
    if not tensors:
        tensors += [None] * len(parts)
    for rank, (held, part) in enumerate(zip(tensors, parts)):
        if isinstance(held, Tensor) and (held.dtype.numpy, held.size) == (part.dtype, part.size):
            held.set_value(part.reshape(held.dims))
        else:
            tensors[rank] = wrap(part.copy(order="C"))


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Fill a list on the rank `dst` with the tensors of all ranks."""
    group = group or get_group()
    target = position(dst, group)
    if group.is_member():
        outgoing = [elements_of(tensor) if rank == dst else None for rank in group.ranks]
        parts = arrays.exchanged(outgoing, group, f"gather to rank {dst}")
        if target == group.rank and gather_list is not None:
            _fill(gather_list, parts)
    return Task()


def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Write to `tensor` this rank's entry of the list on the rank `src`."""
    group = group or get_group()
    if group.is_member():
        parts = [elements_of(part) for part in tensor_list or ()]
        tensor.set_value(_scattered(parts, src, group, "scatter"))
    return Task()


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Any,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Write to `tensor` the combination of this rank's entries of all lists."""
    group, operation = group or get_group(), _operation(op, tensor)
    if group.is_member():
        if isinstance(tensor_list, Tensor):
            parts = np.stack(_split(tensor_list, None, group))
        else:
            parts = np.stack([elements_of(part) for part in _one_each(tensor_list, group)])
        if group.nranks > 1:
            parts = arrays.reduced(parts, operation, group, "reduce_scatter")
        tensor.set_value(parts[group.rank, ...])
    return Task()


def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: Sequence[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Send each rank its entry of one list, and fill the other with what arrives."""
    group = group or get_group()
    if group.is_member():
        outgoing = [elements_of(part) for part in _one_each(in_tensor_list, group)]
        _fill(out_tensor_list, arrays.exchanged(outgoing, group, "alltoall"))
    return Task()


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on the parts of two tensors along their first axes."""
    group = group or get_group()
    if group.is_member():
        parts = arrays.exchanged(_split(in_tensor, in_split_sizes, group), group, "alltoall_single")
        sizes = [len(part) for part in parts]
        if out_split_sizes and list(out_split_sizes) != sizes:
            message = f"out_split_sizes is {list(out_split_sizes)}, but the ranks sent {sizes}"
            raise invalid(ValueError, message)
        out_tensor.set_value(np.concatenate(parts))
    return Task()


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Append to a list a copy of each rank's object."""
    group = group or get_group()
    if group.is_member():
        object_list.extend(arrays.exchanged([obj] * group.nranks, group, "all_gather_object"))


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Give every rank the objects of the rank `src`."""
    group = group or get_group()
    source = position(src, group)
    if _has_company(group):
        objects = _scattered([object_list] * group.nranks, src, group, "broadcast_object_list")
        if source != group.rank:
            object_list[:] = objects


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: Sequence[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Fill a list with this rank's entry of the list on the rank `src`."""
    group = group or get_group()
    if group.is_member():
        out_object_list[:] = [_scattered(in_object_list, src, group, "scatter_object_list")]


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come here."""
    group = group or get_group()
    if _has_company(group):
        meet(group, "barrier")
