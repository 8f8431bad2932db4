"""A saved model as a layer, which can be called, compiled into a larger function and fine-tuned."""

import functools
from collections.abc import Mapping
from typing import Any

from sampan.formats.description import ModelError
from sampan.formats.model import Model, ModelGraph
from sampan.framework.input_spec import InputSpec
from sampan.nn import Layer
from sampan.runtime import ops
from sampan.runtime.names import unique_name
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, payload, wrap


class TranslatedLayer(Layer):
    """What `jit.load` returns. It starts in eval mode, and has each method that was saved."""

    def __init__(self, methods: Mapping[str, Model | ModelError]) -> None:
        super().__init__()
        # A method that cannot be read is an error only for who calls it.
        self._graphs: dict[str, ModelGraph | ModelError] = {}
        # The parameters that each method takes.
        self._keys: dict[str, list[str]] = {}
        keys: dict[str, str] = {}
        for method, model in methods.items():
            try:
                self._graphs[method] = model if isinstance(model, ModelError) else ModelGraph(model)
            except ModelError as error:
                if method == "forward":
                    raise
                self._graphs[method] = error
            if isinstance(model, Model) and isinstance(self._graphs[method], ModelGraph):
                self._keys[method] = [self._hold(model, name, keys) for name in model.weights]
            if not hasattr(self, method):
                setattr(self, method, functools.partial(TranslatedLayer._run, self, method))
        self.eval()

    def _hold(self, model: Model, name: str, keys: dict[str, str]) -> str:
        if name not in keys:
            keys[name], trainable = f"param_{len(keys)}", name in model.description.trainable
            # Optimizers go by names, and the file's are those that new layers get too.
            parameter = Parameter(wrap(model.weights[name]), trainable, name=unique_name(name))
            parameter._file_name = name
            self.add_parameter(keys[name], parameter)
        # The parameter has its own copy, and one is enough.
        model.weights[name] = payload(self._parameters[keys[name]])
        return keys[name]

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """Run the model. Several outputs come as a list."""
        return self._run("forward", *inputs, **named)

    def _run(self, method: str, /, *inputs: Any, **named: Any) -> Any:
        graph, given = self._graph_of(method), list(inputs)
        names = graph.model.description.input_names
        for name in names[len(inputs) :]:
            if name in named:
                given.append(named.pop(name))
        if named:
            raise TypeError(f"the model takes the inputs {names}, not {list(named)}")
        outputs = graph([ops.as_tensor(x) for x in given] + self._weights(method), self.training)
        return outputs[0] if len(outputs) == 1 else outputs

    def _graph_of(self, method: str) -> ModelGraph:
        if method not in self._graphs:
            raise ValueError(f"the loaded model has the methods {[*self._graphs]}, not {method!r}")
        graph = self._graphs[method]
        if isinstance(graph, ModelError):
            raise ModelError(str(graph))
        return graph

    def _weights(self, method: str) -> list[Tensor]:
        return [self._parameters[key] for key in self._keys[method]]

    def _input_spec(self, method_name: str = "forward") -> list[Any]:
        model = self._graph_of(method_name).model
        types = model.declared(model.description.body.arguments)
        return [
            InputSpec(t.shape, t.dtype, n) for t, n in zip(types, model.description.input_names)
        ]

    def program(self, method_name: str = "forward") -> Any:
        """Return a method as a static program."""
        from sampan.static.inference import program_of

        return program_of(self._graph_of(method_name).model, self._weights(method_name))[0]
