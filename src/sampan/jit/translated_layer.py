"""A saved model as a layer, which can be called, compiled into a larger function and fine-tuned."""

from typing import Any

from sampan.formats.model import Model, ModelGraph
from sampan.framework.input_spec import InputSpec
from sampan.nn import Layer
from sampan.runtime import ops
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, payload, wrap


class TranslatedLayer(Layer):
    """What `jit.load` returns. It starts in eval mode; `train()` turns dropout back on."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._graph = ModelGraph(model)
        self._input_names = list(model.description.input_names)
        for position, (name, array) in enumerate(model.weights.items()):
            trainable = name in model.description.trainable
            parameter = Parameter(wrap(array), trainable, name=name)
            # The parameter has its own copy, and one is enough.
            model.weights[name] = payload(self.add_parameter(f"param_{position}", parameter))
        self.eval()

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """Run the model. Several outputs come as a list."""
        given = list(inputs)
        for name in self._input_names[len(inputs) :]:
            if name in named:
                given.append(named.pop(name))
        if named:
            raise TypeError(f"the model takes the inputs {self._input_names}, not {list(named)}")
        weights = list(self._parameters.values())
        outputs = self._graph([ops.as_tensor(x) for x in given] + weights, self.training)
        return outputs[0] if len(outputs) == 1 else outputs

    def _input_spec(self) -> list[Any]:
        model = self._graph.model
        types = model.declared(model.description.body.arguments)
        return [InputSpec(t.shape, t.dtype, name) for t, name in zip(types, self._input_names)]

    def program(self, method_name: str = "forward") -> Any:
        """Return the model as a static program."""
        from sampan.static.io import as_program

        if method_name != "forward":
            raise ValueError(f"a loaded model has only the method 'forward', not {method_name!r}")
        weights: list[Tensor] = list(self._parameters.values())
        return as_program(self._graph, weights)[0]
