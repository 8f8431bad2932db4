"""Parameter: a tensor with the attributes that layers and optimizers give it."""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, mutation, ops
from sampan.runtime.context import context, eager_only
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.locks import turn_at_state
from sampan.runtime.names import unique_name
from sampan.runtime.op import Array
from sampan.runtime.storage import defer, is_deferred
from sampan.runtime.tensor import Tensor, adopt, payload, wrap


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates."""

    persistable = True
    # Set until the parameter has had its first values.
    _initializer: Any = None
    # Whether a sparse embedding owns it, so that a lazy optimizer steps only the rows in use.
    _is_sparse_table = False
    # For a parameter of `jit.load`, the name in the model file.
    _file_name: str | None = None

    def __init__(
        self,
        data: Any = (),
        requires_grad: Any = True,
        *,
        shape: Sequence[int] | None = None,
        dtype: dtypes.DTypeLike | None = None,
        trainable: bool = True,
        name: str | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        need_clip: bool = True,
        optimize_attr: dict[str, Any] | None = None,
        do_model_average: bool | None = None,
        is_distributed: bool = False,
    ) -> None:
        """Hold `data`, or zeros of a shape and a dtype, which may stand in the first two places."""
        eager_only("creating a parameter")
        if not isinstance(requires_grad, (int, np.bool_)):
            dtype, requires_grad = requires_grad, True
        if shape is not None or dtype is not None:
            if dtype is None:
                raise ValueError("a parameter that is made from a shape needs a dtype")
            sizes = tuple(data if shape is None else shape)
            adopt(self, wrap(np.zeros(sizes, dtypes.as_dtype(dtype).numpy)))
        elif isinstance(data, Tensor) and name is None:
            # Paddle's form of the call, which has no name.
            with no_grad():
                adopt(self, mutation.detach(data))
        else:
            adopt(self, wrap(np.array(ops.elements(ops.as_tensor(data), "Parameter()"), order="C")))
        self._stop_gradient = not (requires_grad and trainable)
        self.name = name or unique_name("_eager_param_base")
        self.optimize_attr = optimize_attr or {"learning_rate": learning_rate}
        self.regularizer, self.need_clip = regularizer, need_clip
        self.do_model_average, self.is_distributed = do_model_average, is_distributed

    @classmethod
    def from_tensor(cls, tensor: Tensor, trainable: bool = True, **attributes: Any) -> Parameter:
        """Make a parameter with a copy of the elements."""
        return cls(ops.copy(tensor), trainable, **attributes)

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def initialize(self) -> None:
        """Run the initializer that `LazyGuard` held back."""
        if self._initializer is not None:
            vars(self).pop("_initializer")(self, None)

    def _initialize_on_first_use(self) -> None:
        defer(self._storage, self._first_elements)

    def _first_elements(self) -> Array:
        held, recorder = self._storage.held, context.recorder
        # The draws belong to no graph, even if one is being captured.
        context.recorder = None
        try:
            with turn_at_state():
                if self._initializer is not None and is_deferred(self._storage):
                    twin = Parameter(held, name=self.name)
                    self._initializer(twin, None)
                    self._storage.data, self._initializer = payload(twin), None
                return self._storage.held  # type: ignore[no-any-return]
        finally:
            context.recorder = recorder

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def file_names(tensors: Collection[Tensor]) -> dict[str, str]:
    """Return, by name, the other name that a checkpoint may have for each loaded parameter.

    It is the one in the model file, unless that could mean another of the tensors too.
    """
    found = {x.name: name for x in tensors if (name := getattr(x, "_file_name", None))}
    claims = collections.Counter([*found.values(), *(x.name for x in tensors)])
    return {own: name for own, name in found.items() if claims[name] == 1}
