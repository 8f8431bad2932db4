"""Recurrent networks: any cell run over time, and the whole layers LSTM, GRU and SimpleRNN."""

from typing import Any

from sampan import tensor
from sampan.nn import functional as F
from sampan.nn.layer.arguments import check_positive
from sampan.nn.layer.cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.layers import Layer
from sampan.runtime import ops
from sampan.runtime.context import call_user, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.ops.recurrent import MODES, recurrent
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.utils import flatten, pack_sequence_as


def _at_time(inputs: Any, time: int, axis: int) -> Any:
    return pack_sequence_as(inputs, [x[:, time] if axis else x[time] for x in flatten(inputs)])


def choose_rows(mask: Tensor, chosen: Any, others: Any) -> Any:
    """Take each sample from the nest `chosen` where `mask` holds, and from `others` elsewhere."""
    picked = [
        ops.where(ops.reshape(mask, mask.dims + (1,) * (x.ndim - mask.ndim)), x, y)
        for x, y in zip(flatten(chosen), flatten(others), strict=True)
    ]
    return pack_sequence_as(chosen, picked)


def stack_steps(steps: list[Any], axis: int) -> Any:
    """Stack a list of like nests into one nest of tensors."""
    columns = zip(*map(flatten, steps))
    return pack_sequence_as(steps[0], [tensor.stack(list(column), axis) for column in columns])


def _is_open_in_static_mode(x: Tensor, axis: int) -> bool:
    return static_program() is not None and isinstance(x.dims[axis], Sym)


class _Unrolling(Layer):
    def _unroll(self, cell: Any, reverse: bool, axis: int, inputs: Any, *rest: Any) -> Any:
        if _is_open_in_static_mode(flatten(inputs)[0], axis):
            # Only a capture of the Python makes a loop of the graph.
            return call_user(self._steps, cell, reverse, axis, inputs, *rest)
        return self._steps(cell, reverse, axis, inputs, *rest)

    def _steps(
        self,
        cell: Any,
        reverse: bool,
        axis: int,
        inputs: Any,
        states: Any,
        lengths: Any,
        kwargs: Any,
    ) -> tuple[Any, Any]:
        if states is None:
            states = cell.get_initial_states(inputs, batch_dim_idx=1 - axis)
        length, steps = flatten(inputs)[0].dims[axis], []
        for count in range(length):
            time = length - 1 - count if reverse else count
            output, updated = cell(_at_time(inputs, time, axis), states, **kwargs)
            if lengths is not None:
                updated = choose_rows(lengths > time, updated, states)
            states = updated
            steps.append(output)
        # A graph can hold a growing list of tensors, but none of nests.
        is_plain = isinstance(steps[0], Tensor)
        outputs = tensor.stack(steps, axis) if is_plain else stack_steps(steps, axis)
        if reverse:
            outputs = pack_sequence_as(outputs, [x.flip(axis) for x in flatten(outputs)])
        return outputs, states


class RNN(_Unrolling):
    """Runs a cell over time. Past its `sequence_length`, a sequence keeps its state."""

    def __init__(
        self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        axis = 0 if self.time_major else 1
        return self._unroll(
            self.cell, self.is_reverse, axis, inputs, initial_states, sequence_length, kwargs
        )


class BiRNN(_Unrolling):
    """Runs one cell forwards and one backwards, and joins their outputs on the last axis."""

    def __init__(
        self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        axis = 0 if self.time_major else 1
        first, second = (None, None) if initial_states is None else initial_states
        ahead, first = self._unroll(
            self.cell_fw, False, axis, inputs, first, sequence_length, kwargs
        )
        back, second = self._unroll(
            self.cell_bw, True, axis, inputs, second, sequence_length, kwargs
        )
        joined = [tensor.concat([x, y], -1) for x, y in zip(flatten(ahead), flatten(back))]
        return pack_sequence_as(ahead, joined), (first, second)


class RNNBase(LayerList, _Unrolling):
    """A stack of recurrent layers. States are [num_layers * directions, batch, hidden]."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        one_of(mode, tuple(MODES), "mode")
        one_of(direction, ("forward", "bidirect", "bidirectional"), "direction")
        check_positive(num_layers=num_layers)
        if proj_size and mode != "LSTM":
            raise invalid(ValueError, f"only an LSTM has a proj_size, but the mode is {mode}")
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.time_major, self.dropout = num_layers, time_major, dropout
        self.num_directions, self.proj_size = 1 if direction == "forward" else 2, proj_size
        self.state_components = 2 if mode == "LSTM" else 1
        self._kind = MODES[mode]
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        width = input_size
        for _ in range(num_layers):
            if self.num_directions == 1:
                self.append(RNN(self._new_cell(width, attrs), False, time_major))
            else:
                self.append(
                    BiRNN(self._new_cell(width, attrs), self._new_cell(width, attrs), time_major)
                )
            width = (proj_size or hidden_size) * self.num_directions
        # Paddle's checkpoints hold each parameter twice, and pair names with them in this way.
        stems = ["weight_ih", "weight_hh"]
        stems += [
            stem for stem, attr in zip(("bias_ih", "bias_hh"), attrs[2:]) if attr is not False
        ]
        suffixes = ("", "_reverse")[: self.num_directions]
        names = [
            f"{stem}_l{depth}{suffix}"
            for depth in range(num_layers)
            for suffix in suffixes
            for stem in stems
        ]
        self._parameters.update(zip(names, self.parameters()))

    def _new_cell(self, width: int, attrs: tuple[Any, Any, Any, Any]) -> RNNCellBase:
        if self.mode == "LSTM":
            return LSTMCell(width, self.hidden_size, *attrs, self.proj_size)
        if self.mode == "GRU":
            return GRUCell(width, self.hidden_size, *attrs)
        return SimpleRNNCell(width, self.hidden_size, self._kind, *attrs)

    def flatten_parameters(self) -> None:
        """Do nothing: the parameters need no special layout on a CPU."""

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        given = None if initial_states is None else flatten(initial_states)
        self._check(inputs, given)
        x = inputs if self.time_major else inputs.transpose([1, 0, 2])
        last: list[Any] = []
        for depth, layer in enumerate(self._sub_layers.values()):
            if depth and self.dropout:
                x = F.dropout(x, self.dropout, training=self.training)
            cells = [layer.cell] if self.num_directions == 1 else [layer.cell_fw, layer.cell_bw]
            outputs = []
            for direction, cell in enumerate(cells):
                if given is None:
                    states = flatten(cell.get_initial_states(x, batch_dim_idx=1))
                else:
                    states = [state[len(last)] for state in given]
                output, states = self._run(cell, direction == 1, x, states, sequence_length)
                outputs.append(output)
                last.append(states)
            x = outputs[0] if len(outputs) == 1 else tensor.concat(outputs, -1)
        final = [
            tensor.stack([states[part] for states in last]) for part in range(self.state_components)
        ]
        x = x if self.time_major else ops.copy(x.transpose([1, 0, 2]))
        return x, tuple(final) if self.state_components == 2 else final[0]

    def _run(
        self, cell: Any, reverse: bool, x: Tensor, states: list[Tensor], lengths: Any
    ) -> tuple[Tensor, Any]:
        if self.proj_size:
            return self._unroll(cell, reverse, 0, x, tuple(states), lengths, {})
        weights = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
        output, *states = recurrent(x, *weights, states, lengths, cell=self._kind, reverse=reverse)
        return output, states

    def _check(self, inputs: Tensor, states: list[Tensor] | None) -> None:
        name, count = type(self).__name__, self.num_layers * self.num_directions
        if inputs.ndim != 3:
            raise ValueError(f"{name} needs an input of 3 axes, but got {inputs.ndim}")
        for state in states or ():
            if state.ndim != 3 or state.dims[0] != count:
                raise ValueError(
                    f"{name} needs states of [{count}, batch, hidden], but got {list(state.dims)}"
                )

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [name for name, value in usual.items() if getattr(self, name) != value]
        shown = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{shown}"


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`. Returns the outputs and the last h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        one_of(activation, ("tanh", "relu"), "activation")
        settings = input_size, hidden_size, num_layers, direction, time_major, dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(f"RNN_{activation.upper()}", *settings, *attrs)
        self.activation = activation


class LSTM(RNNBase):
    """Layers of `LSTMCell`. Returns the outputs and the last (h, c)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        settings = input_size, hidden_size, num_layers, direction, time_major, dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("LSTM", *settings, *attrs, proj_size)


class GRU(RNNBase):
    """Layers of `GRUCell`. Returns the outputs and the last h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        settings = input_size, hidden_size, num_layers, direction, time_major, dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", *settings, *attrs)
