"""DataParallel: ranks start from the same weights, and average gradients after each backward."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan import nn
from sampan.distributed import arrays
from sampan.distributed.collectives import broadcast
from sampan.distributed.groups import Group, init_parallel_env, meet
from sampan.runtime import ops, world
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor, wrap

_serials = itertools.count()


def buckets(parameters: list[Tensor], megabytes: float) -> Iterator[list[Tensor]]:
    """Group parameters of one dtype up to a size. One that is larger goes alone."""
    for dtype in dict.fromkeys(parameter.dtype for parameter in parameters):
        bucket: list[Tensor] = []
        held = 0
        for parameter in (each for each in parameters if each.dtype is dtype):
            size = int(np.prod(parameter.dims)) * dtype.itemsize
            if bucket and held + size > megabytes * 2**20:
                yield bucket
                bucket, held = [], 0
            bucket.append(parameter)
            held += size
        yield bucket


def average_gradients(parameters: list[Tensor], group: Group, megabytes: float) -> None:
    """Give each parameter the mean of its gradients on all ranks."""
    # As on the joined batch, a parameter has a gradient if any rank has used it.
    held = np.array([each.grad is not None for each in parameters])
    used = arrays.reduced(held, "MAX", group, "the gradients of DataParallel")
    for bucket in buckets(list(itertools.compress(parameters, used)), megabytes):
        own = [ops.zeros_like(each) if each.grad is None else each.grad for each in bucket]
        parts = [ops.elements(gradient, "averaging gradients").ravel() for gradient in own]
        mean = arrays.reduced(np.concatenate(parts), "AVG", group, "a gradient bucket")
        ends = np.cumsum([part.size for part in parts])
        for parameter, part in zip(bucket, np.split(mean, ends)):
            parameter.grad = wrap(part.reshape(parameter.dims).copy())


class _Averager:
    """The `world.Exchange` of one model. Inside `with`, it does nothing."""

    def __init__(self, parameters: list[Tensor], group: Group, megabytes: float) -> None:
        self.parameters, self.group, self.megabytes = parameters, group, megabytes
        self.serial, self.pauses = next(_serials), 0
        if group.nranks > 1:
            world.EXCHANGES.update(dict.fromkeys(map(id, parameters), self))

    def __reduce__(self) -> Any:
        return _Averager, (self.parameters, self.group, self.megabytes)

    def __enter__(self) -> None:
        self.pauses += 1

    def __exit__(self, *error: object) -> None:
        self.pauses -= 1

    def run(self) -> None:
        if not self.pauses:
            average_gradients(self.parameters, self.group, self.megabytes)


class DataParallel(nn.Layer):
    """Wraps a model for training on all ranks. Its state dict is the model's own."""

    def __init__(
        self,
        layers: nn.Layer,
        strategy: Any = None,
        comm_buffer_size: int = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        super().__init__()
        whole = init_parallel_env()
        self._layers, self.group = layers, group or whole
        if not self.group.is_member():
            message = f"rank {whole.rank} is not in the group of the ranks {self.group.ranks}"
            raise invalid(ValueError, message)
        shared = [each for each in layers.parameters() if not getattr(each, "no_sync", False)]
        if self.group.nranks > 1:
            state = [*shared, *layers.buffers()]
            meet(self.group, f"DataParallel of {len(state)} parameters and buffers")
            for tensor in state:
                broadcast(tensor, self.group.ranks[0], self.group)
        self._averager = _Averager(list(shared), self.group, comm_buffer_size)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which `backward` accumulates gradients without exchanging them."""
        return self._averager

    def scale_loss(self, loss: Tensor) -> Tensor:
        """Return `loss`: older programs call this, but gradients are averaged already."""
        return loss

    def apply_collective_grads(self) -> None:
        """Do nothing: older programs call this, but `backward` has exchanged the gradients."""

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
