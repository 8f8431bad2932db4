"""Recurrent cells, each of which computes one time step."""

import math
from typing import Any

from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer.arguments import check_positive
from sampan.nn.layer.layers import Layer
from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.utils import flatten, is_sequence, pack_sequence_as


def _filled(shape: Any, batch: int, value: float, dtype: dtypes.DType) -> Any:
    """Make a tensor for each shape in a nest of shapes, which may leave out the batch axis."""
    if isinstance(shape, dict):
        return {key: _filled(part, batch, value, dtype) for key, part in shape.items()}
    if any(map(is_sequence, shape)):
        return type(shape)(_filled(part, batch, value, dtype) for part in shape)
    return ops.full((batch, *(shape[1:] if shape[0] == -1 else shape)), value, dtype)


@fusible(20, keeps=2, is_product=True)
def _share(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x @ weight.T + bias


@fusible(60, keeps=2)
def _lstm_gates(fed: Tensor, held: Tensor, memory: Tensor) -> list[Tensor]:
    admit, keep, candidate, show = (fed + held).split(4, -1)
    memory = F.sigmoid(keep) * memory + F.sigmoid(admit) * F.tanh(candidate)
    return [F.sigmoid(show) * F.tanh(memory), memory]


@fusible(60, keeps=2)
def _gru_gates(fed: Tensor, held: Tensor, hidden: Tensor) -> Tensor:
    fed_reset, fed_update, fed_new = fed.split(3, -1)
    held_reset, held_update, held_new = held.split(3, -1)
    new = F.tanh(fed_new + F.sigmoid(fed_reset + held_reset) * held_new)
    return (hidden - new) * F.sigmoid(fed_update + held_update) + new


class RNNCellBase(Layer):
    """A layer that maps `(inputs, states)` to `(outputs, new_states)`."""

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Make states filled with `init_value`, for the batch size of `batch_ref`."""
        batch = flatten(batch_ref)[0].dims[batch_dim_idx]
        shape = self.state_shape if shape is None else shape
        kinds = flatten(self.state_dtype if dtype is None else dtype)
        states = _filled(shape, batch, init_value, dtypes.as_dtype(kinds[0]))
        if len(kinds) == 1:
            return states
        return pack_sequence_as(states, [x.astype(kind) for x, kind in zip(flatten(states), kinds)])

    @property
    def state_shape(self) -> Any:
        """The shape of one sample's state, or a nest of such shapes."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape")

    @property
    def state_dtype(self) -> Any:
        """The dtype of the states, or a nest of dtypes."""
        return dtypes.default_dtype()


class _WeightedCell(RNNCellBase):
    _repr_template = "{input_size}, {hidden_size}"

    def _create_weights(
        self, gates: int, input_size: int, hidden_size: int, fed_back: int, attrs: tuple[Any, ...]
    ) -> None:
        check_positive(hidden_size=hidden_size)
        self.input_size, self.hidden_size = input_size, hidden_size
        width = gates * hidden_size
        self.weight_ih = self._weight([width, input_size], attrs[0])
        self.weight_hh = self._weight([width, fed_back], attrs[1])
        self.bias_ih = self._weight([width], attrs[2])
        self.bias_hh = self._weight([width], attrs[3])

    def _weight(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is not False:
            return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))
        # Paddle keeps a frozen parameter in the place of an absent one, so checkpoints have it.
        frozen = self.create_parameter(shape, Constant(0 if is_bias else 1), None, is_bias)
        frozen.stop_gradient = True
        return frozen

    def _shares(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        fed = _share(inputs, self.weight_ih, self.bias_ih)
        return fed, _share(hidden, self.weight_hh, self.bias_hh)

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype


class SimpleRNNCell(_WeightedCell):
    """h = activation(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        one_of(activation, ("tanh", "relu"), "activation")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(1, input_size, hidden_size, hidden_size, attrs)
        self.activation = activation

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        fed, held = self._shares(
            inputs, self.get_initial_states(inputs) if states is None else states
        )
        hidden = F.tanh(fed + held) if self.activation == "tanh" else F.relu(fed + held)
        return hidden, hidden

    def extra_repr(self) -> str:
        return super().extra_repr() + (", activation=relu" if self.activation == "relu" else "")


class LSTMCell(_WeightedCell):
    """A long short-term memory, whose states are (h, c). `proj_size` narrows h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if proj_size and not 0 < proj_size < hidden_size:
            raise invalid(
                ValueError, f"proj_size must be from 0 to {hidden_size - 1}, not {proj_size}"
            )
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(4, input_size, hidden_size, proj_size or hidden_size, attrs)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._weight([hidden_size, proj_size], weight_hh_attr)

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, memory = self.get_initial_states(inputs) if states is None else states
        hidden, memory = _lstm_gates(*self._shares(inputs, hidden), memory)
        if self.proj_size:
            hidden = hidden @ self.weight_ho
        return hidden, (hidden, memory)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_WeightedCell):
    """A gated recurrent unit, whose reset gate applies after the product with h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(3, input_size, hidden_size, hidden_size, attrs)

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = self.get_initial_states(inputs) if states is None else states
        hidden = _gru_gates(*self._shares(inputs, hidden), hidden)
        return hidden, hidden
