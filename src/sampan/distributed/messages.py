"""Tensors that go from one rank to one other. Between two ranks they arrive in the order sent."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.distributed import arrays, transport
from sampan.distributed.collectives import Task, elements_of
from sampan.distributed.groups import Group, communicator_of, get_group, position
from sampan.runtime import world
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor

# A dtype and a shape go ahead of the elements, as a text of this many bytes.
_HEADER = 512
# MPI works on their buffers until they are complete, whether or not the program holds them.
_unfinished: dict["Transfer", None] = {}


class Transfer(Task):
    """A tensor on its way. One that is received is written when the transfer is found complete."""

    def __init__(self, tensor: Tensor, peer: int, group: Group, sending: bool) -> None:
        array, place = elements_of(tensor), position(peer, group)
        if place == group.rank:
            raise invalid(ValueError, f"rank {peer} cannot send to or receive from itself")
        communicator, here = communicator_of(group), world.rank()
        self.tensor, self._peer, self._sending = tensor, peer, sending
        self._expected = arrays.described(array)
        self._header = bytearray(self._expected.encode().ljust(_HEADER))
        self._buffer = array.copy(order="C")
        self._channel = (group.id, here, peer) if sending else (group.id, peer, here)
        self._number = transport.begin(self._channel)
        post = communicator.Isend if sending else communicator.Irecv
        parts = [self._header, *arrays.pieces(self._buffer.reshape(-1).view(np.uint8))]
        self._requests = [post(part, place, transport.MESSAGE) for part in parts]
        for earlier in [each for each in _unfinished if each._sending]:
            earlier.is_completed()
        _unfinished[self] = None

    def is_completed(self) -> bool:
        """Whether the tensor has left or arrived."""
        if self not in _unfinished:
            return True
        if not self._requests[0].Test():
            return False
        if (sent := self._header.decode().strip()) != self._expected:
            message = f"rank {self._peer} sent {sent}, but the tensor to fill is {self._expected}"
            raise invalid(ValueError, message)
        if not transport.mpi().Request.Testall(self._requests):
            return False
        _unfinished.pop(self, None)
        if not self._sending:
            self.tensor.set_value(self._buffer)
        return True

    def wait(self) -> bool:
        """Wait until the tensor has left or arrived."""
        purpose = f"{'send' if self._sending else 'recv'} of {self._expected}"
        transport.wait(self.is_completed, self._channel, self._number, [self._peer], purpose)
        return True


def _transfer(tensor: Tensor, peer: int, group: Group | None, sending: bool, waits: bool) -> Task:
    group = group or get_group()
    task = Transfer(tensor, peer, group, sending) if group.is_member() else Task()
    if waits:
        task.wait()
    return task


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Send the present elements of `tensor` to the rank `dst`."""
    return _transfer(tensor, dst, group, True, sync_op)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Write to `tensor` the next one that the rank `src` sends, of the same dtype and shape."""
    return _transfer(tensor, src, group, False, sync_op)


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Start a `send`."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task:
    """Start a `recv`."""
    if src is None:
        raise invalid(ValueError, "src must name the rank that sends")
    return recv(tensor, src, group, sync_op=False)


class P2POp:
    """An `isend` or an `irecv` for `batch_isend_irecv` to start."""

    def __init__(
        self, op: Callable[..., Any], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if op not in (isend, irecv):
            raise invalid(RuntimeError, f"op must be isend or irecv, but got {op!r}")
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group or get_group()


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Start several transfers."""
    return [each.op(each.tensor, each.peer, each.group) for each in p2p_op_list]


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Wait for the transfers of `tensor`. A collective has ended before it returns."""
    for transfer in [each for each in _unfinished if each.tensor is tensor]:
        transfer.wait()
