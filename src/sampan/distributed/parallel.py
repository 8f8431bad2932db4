"""DataParallel, which in a world of one has no gradients to exchange."""

import contextlib
from typing import Any

from sampan import nn
from sampan.distributed.groups import Group, init_parallel_env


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
        init_parallel_env()
        self._layers, self.group = layers, group

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which gradients accumulate without being exchanged."""
        return contextlib.nullcontext()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
