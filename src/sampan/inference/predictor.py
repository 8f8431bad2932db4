"""The predictor. One can serve many threads, and a request can pass from one to another."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Self

from sampan.formats.description import Declared
from sampan.formats.model import ModelGraph
from sampan.formats.offsets import SUFFIX
from sampan.inference.config import Config
from sampan.inference.handles import Tensor
from sampan.inference.holdings import Holdings
from sampan.inference.watching import Hook, Hooks, RunTimes
from sampan.runtime import ops, tensor
from sampan.runtime.context import context, eager_only, on_gpu, static_program
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.place import gpu_named, name_of_gpu

_AS_IT_IS = contextlib.nullcontext()


class Predictor:
    """Runs a saved model. It compiles on its first run, once for all sizes of input."""

    def __init__(self, config: Config) -> None:
        self._attach(ModelGraph(config._load(), config._threads, config._bfloat16), config._gpu)
        self._times = RunTimes() if config.profile_enabled() else None

    def _attach(
        self, graph: ModelGraph, gpu: int | None, weights: list[tensor.Tensor] | None = None
    ) -> None:
        description = graph.model.description
        self._graph, self._gpu, graph.cached = graph, gpu, not graph.model.private
        self._weights = weights or list(map(tensor.wrap, graph.model.weights.values()))
        inputs = zip(description.input_names, graph.model.declared(description.body.arguments))
        outputs = zip(
            description.output_names, [Declared.of(y.type) for y in graph.program.outputs]
        )
        self._hooks: Hooks | None = None
        self._times = None
        self._holdings = holdings = Holdings()
        self._inputs = [Tensor(*named, holdings, i, True) for i, named in enumerate(inputs)]
        self._outputs = [Tensor(*named, holdings, i, False) for i, named in enumerate(outputs)]
        for handles in (self._inputs, self._outputs):
            named = {handle.name(): handle for handle in handles}
            for name, handle in named.items():
                handle._offsets = named.get(name + SUFFIX)

    def __getstate__(self) -> tuple[ModelGraph, str]:
        return self._graph, name_of_gpu(self._gpu)

    def __setstate__(self, state: tuple[ModelGraph, str]) -> None:
        self._attach(state[0], gpu_named(state[1]))

    def get_input_names(self) -> list[str]:
        """Return the names of the inputs, in the order that `run` takes them."""
        return _public_names(self._inputs)

    def get_output_names(self) -> list[str]:
        """Return the names of the outputs, in order."""
        return _public_names(self._outputs)

    def get_input_handle(self, name: str) -> Tensor:
        """Return the handle of an input."""
        return _named(self._inputs, name, "input")

    def get_output_handle(self, name: str) -> Tensor:
        """Return the handle of an output, which may be taken before any run."""
        return _named(self._outputs, name, "output")

    @keeps_modes
    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Run on what the input handles hold, or on `inputs` and then return the outputs too."""
        if program := static_program():
            return program.now(self.run, inputs)
        eager_only("running a predictor")
        run, held = self._holdings.start_run(len(self._inputs) if inputs is None else 0)
        given = (
            map(Tensor._require, self._inputs, held)
            if inputs is None
            else map(ops.as_tensor, inputs)
        )
        run.read_by_owner = inputs is not None
        try:
            with no_grad(), _AS_IT_IS if self._gpu == context.gpu else on_gpu(self._gpu):
                run.outputs = self._outputs_for([*given, *self._weights])
        finally:
            run.has_ended = True
        if inputs is None:
            return True
        run.read.update(range(len(run.outputs)))
        return list(run.outputs)

    def _outputs_for(self, inputs: list[tensor.Tensor]) -> list[tensor.Tensor]:
        if self._hooks is None and self._times is None:
            return self._graph(inputs)
        names = [*map(Tensor.name, self._inputs), *self._graph.model.weights]
        run = functools.partial(self._hooks.run, names) if self._hooks else None
        with self._times.timing() if self._times else _AS_IT_IS:
            return self._graph(inputs, run=run)

    def register_input_hook(self, hook: Hook) -> None:
        """Call `hook(op, name, tensor)` for each input of each op. The model runs uncompiled."""
        self._hooks = self._hooks or Hooks()
        self._hooks.on_inputs.append(hook)

    def register_output_hook(self, hook: Hook) -> None:
        """Call `hook(op, name, tensor)` for each result of each op. The model runs uncompiled."""
        self._hooks = self._hooks or Hooks()
        self._hooks.on_outputs.append(hook)

    def clone(self) -> Self:
        """Return a predictor with handles of its own, sharing the weights and compiled code."""
        twin = object.__new__(type(self))
        twin._attach(self._graph, self._gpu, self._weights)
        twin._times = self._times and RunTimes()
        return twin

    def try_shrink_memory(self) -> None:
        """Do nothing: a run keeps no intermediate tensors."""

    clear_intermediate_tensor = try_shrink_memory


def _public_names(handles: list[Tensor]) -> list[str]:
    offsets = {handle._offsets for handle in handles}
    return [handle.name() for handle in handles if handle not in offsets]


def _named(handles: list[Tensor], name: str, kind: str) -> Tensor:
    for handle in handles:
        if handle.name() == name:
            return handle
    names = [handle.name() for handle in handles]
    raise ValueError(f"the model has no {kind} named {name!r}; its {kind}s are {names}")


def create_predictor(config: Config) -> Predictor:
    """Load the model that `config` names."""
    return Predictor(config)


class PredictorPool:
    """Clones of one predictor."""

    def __init__(self, config: Config, size: int = 1) -> None:
        first = Predictor(config)
        self._predictors = [first.clone() for _ in range(size)]

    def retrieve(self, idx: int) -> Predictor:
        """Return one of the predictors."""
        return self._predictors[idx]

    retrive = retrieve
