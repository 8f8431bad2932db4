"""Collective operations. In a world of one, each hands a process its own contribution."""

import copy
from collections.abc import Sequence
from typing import Any

from sampan.distributed.groups import Group, check_rank
from sampan.runtime import ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


class ReduceOp:
    """The ways to combine the tensors of all ranks."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class Task:
    """A collective that has been started, and here has always finished."""

    def wait(self) -> bool:
        """Wait for the result."""
        return True

    is_completed = wait


def _own(parts: Sequence[Any] | None) -> Any:
    if parts is None or len(parts) != 1:
        raise invalid(
            ValueError, f"expected one part for the only rank, but got {len(parts or ())}"
        )
    return parts[0]


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Combine `tensor` over all ranks, in place."""
    if op not in range(5):
        raise invalid(ValueError, f"op must be a member of ReduceOp, but got {op!r}")
    return Task()


def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combine `tensor` over all ranks, in place on the rank `dst`."""
    check_rank(dst)
    return all_reduce(tensor, op, group, sync_op)


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give every rank the tensor of the rank `src`."""
    check_rank(src)
    return Task()


def all_gather(
    tensor_list: Any, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fill a list, or a tensor along its first axis, with the tensors of all ranks."""
    if isinstance(tensor_list, Tensor):
        return alltoall_single(tensor_list, tensor)
    eager_only("gathering into a list")
    with no_grad():
        tensor_list[:] = [ops.copy(tensor)]
    return Task()


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Fill a list on the rank `dst` with the tensors of all ranks."""
    check_rank(dst)
    return all_gather([] if gather_list is None else gather_list, tensor)


def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Write to `tensor` this rank's entry of the list on the rank `src`."""
    check_rank(src)
    return alltoall_single(tensor, _own(tensor_list))


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Any,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Write to `tensor` the combination of this rank's entries of all lists."""
    tensor.set_value(tensor_list if isinstance(tensor_list, Tensor) else _own(tensor_list))
    return all_reduce(tensor, op, group, sync_op)


def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: Sequence[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Send each rank its entry of one list, and fill the other with what arrives."""
    return all_gather(out_tensor_list, _own(in_tensor_list))


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on the parts of two tensors along their first axes."""
    for sizes in (in_split_sizes, out_split_sizes):
        if sizes and _own(sizes) != len(in_tensor):
            raise invalid(ValueError, f"the sizes {list(sizes)} do not add up to {len(in_tensor)}")
    out_tensor.set_value(in_tensor)
    return Task()


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Fill a list with a copy of each rank's object."""
    eager_only("gathering objects")
    object_list[:] = [copy.deepcopy(obj)]


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Give every rank the objects of the rank `src`."""
    check_rank(src)


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: Sequence[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Fill a list with this rank's entry of the list on the rank `src`."""
    check_rank(src)
    all_gather_object(out_object_list, _own(in_object_list))


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come here."""


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Wait for the collectives on `tensor`, each of which ends before it returns."""
