"""From a static program to a model for inference, and back."""

import dataclasses
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.ir.program import live_nodes
from sampan.formats.description import Declared, Description, names_in
from sampan.formats.model import Model, ModelGraph, PathLike, blaming, decode, load_named
from sampan.formats.parameters import read_parameters, write_parameters
from sampan.formats.saving import ENCODERS, Export, export_of_program, save_model
from sampan.framework.flags import active_format
from sampan.runtime import generator
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, is_real, type_of, wrap
from sampan.static.declarations import Declaration
from sampan.static.extraction import MissingInputsError
from sampan.static.program import Program, data, default_main_program, switched
from sampan.static.scope import global_scope

Variables = Tensor | Sequence[Tensor]


def _listed(given: Variables) -> list[Tensor]:
    return list(given) if isinstance(given, Sequence) else [given]


def normalize_program(
    program: Program, feed_vars: Variables, fetch_vars: Variables, skip_prune_program: bool = False
) -> Program:
    """Return a program for testing that computes `fetch_vars` from `feed_vars`, and no more."""
    test, feeds = program.clone(for_test=True), _listed(feed_vars)
    inputs, outputs = ([test._value(x) for x in xs] for xs in (feeds, _listed(fetch_vars)))
    try:
        extract = test._extract(outputs, inputs)
    except MissingInputsError as error:
        missing = [test._recorder.data[value] for value in error.args[0]]
        raise ValueError(f"fetch_vars also need the inputs {missing}") from None
    if not skip_prune_program:
        test._interface = {value: x.name for value, x in zip(inputs, feeds)}, outputs
        tensors, stored = test._tensors(), test._contents.stored
        used = {tensors[value].name for value in extract.sources if value in tensors}
        test._contents.stored = {key: x for key, x in stored.items() if x.name in used}
    return test


@dataclasses.dataclass
class _NamedExport(Export):
    """Has further outputs, which are left in the file as variables of these names."""

    inner: Sequence[str] = ()

    def describe(self) -> Description:
        description = Export.describe(
            dataclasses.replace(self, outputs=[*self.outputs, *self.inner])
        )
        body, count = description.body, len(self.outputs)
        computed = set(body.assigned())
        pairs = zip(body.yields[count:], self.inner)
        names = {old: new for old, new in pairs if old in computed and new not in description.types}
        del body.yields[count:], description.output_names[count:]
        for operation in body.walk():
            operation.operands = _renamed(operation.operands, names)
            operation.results = _renamed(operation.results, names)
        for block in (body, *(block for operation in body.walk() for block in operation.blocks)):
            block.yields = _renamed(block.yields, names)
        description.types = {names.get(key, key): x for key, x in description.types.items()}
        return description


def _renamed(item: Any, names: Mapping[str, str]) -> Any:
    if isinstance(item, list):
        return [_renamed(part, names) for part in item]
    return names.get(item, item) if isinstance(item, str) else item


def _export(
    program: Program | None, feed_vars: Variables, fetch_vars: Variables, format: str
) -> Export:
    """Prepare what computes `fetch_vars`, with the weights of the global scope."""
    test = normalize_program(program or default_main_program(), feed_vars, fetch_vars)
    assert test._interface is not None
    (inputs, outputs), tensors, inner = test._interface, test._tensors(), {}
    # Only the legacy format has names for the variables inside a program.
    if format == "legacy":
        variables = {x.name: x for x in _listed(fetch_vars)} | test.vars
        named = {name: test._value(x) for name, x in variables.items() if not is_real(x)}
        inner = _on_the_way(test, {n: x for n, x in named.items() if x.node and x not in inputs})
    extract = test._extract([*outputs, *inner.values()], list(inputs))
    stored = {i: tensors[value] for i, value in enumerate(extract.sources) if value in tensors}
    _report_updates(program or default_main_program(), list(inputs), extract.sources)
    with eagerly():
        export = export_of_program(extract.program, stored, [*inputs.values()], format)
        for position, name in export.parameters.items():
            export.weights[name] = test._recorder.held(stored[position]).numpy()
    del export.outputs[len(outputs) :]
    return _NamedExport(**vars(export), inner=list(inner))


def _report_updates(program: Program, inputs: list[Any], used: list[Any]) -> None:
    test = program.clone(for_test=True)
    updated, tensors = test._extract([], inputs, updates=True, prune=True).updated, test._tensors()
    lost = [tensors[value] for value in updated if value in used]
    if names := [x.name for x in lost if x is not generator.STATE]:
        message = f"the program updates {names} on each run, and the saved model does not"
        warnings.warn(message, stacklevel=4)


def _on_the_way(test: Program, named: dict[str, Any]) -> dict[str, Any]:
    """Return those of some values that the outputs are computed through."""
    assert test._interface is not None
    inputs, outputs = test._interface
    extract = test._extract([*outputs, *named.values()], list(test._recorder.data | inputs))
    graph = extract.program
    nodes = set(live_nodes([n for n in graph.nodes if n.outputs], graph.outputs[: len(outputs)]))
    twins = zip(named.items(), graph.outputs[len(outputs) :])
    return {name: value for (name, value), twin in twins if twin.node in nodes}


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Any,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """Save what computes `fetch_vars` from `feed_vars`, for testing, in the active IR's format."""
    export = _export(program, feed_vars, fetch_vars, active_format())
    with eagerly():
        save_model(export, path_prefix, active_format())


def serialize_program(
    feed_vars: Variables,
    fetch_vars: Variables,
    *,
    program: Program | None = None,
    legacy_format: bool = False,
) -> bytes:
    """Return what computes `fetch_vars` from `feed_vars`, as the bytes of a `.pdmodel` file."""
    export = _export(program, feed_vars, fetch_vars, "legacy")
    with eagerly():
        return ENCODERS["legacy"](export.describe())


def serialize_persistables(
    feed_vars: Variables, fetch_vars: Variables, executor: Any, *, program: Program | None = None
) -> bytes:
    """Return the weights that `fetch_vars` need, as the bytes of a `.pdiparams` file."""
    write_parameters(
        file := io.BytesIO(), _export(program, feed_vars, fetch_vars, "legacy").weights
    )
    return file.getvalue()


def program_of(model: Model, weights: Sequence[Tensor]) -> list[Any]:
    """Return a model as [program, names of its inputs, variables of its outputs]."""
    program, description, body = Program(), model.description, model.description.body
    inner = _inner_variables(description) if model.format == "legacy" else []
    every = dataclasses.replace(
        description,
        body=dataclasses.replace(body, yields=[*body.yields, *inner]),
        output_names=[*description.output_names, *inner],
    )
    with eagerly():
        graph = ModelGraph(dataclasses.replace(model, description=every))
    inputs = zip(description.input_names, model.declared(body.arguments))
    with switched(True, program, Program()):
        outputs = graph([*(data(name, type.shape, type.dtype) for name, type in inputs), *weights])
        for output, name in reversed([*zip(outputs, every.output_names)]):
            output.name = name
    return [program, list(description.input_names), outputs[: len(body.yields)]]


def _inner_variables(description: Description) -> list[str]:
    """Return the tensors that the outermost ops compute. An op's spare results may not exist."""
    body = description.body
    used = {name for operation in body.walk() for name in names_in(operation.operands)}
    names = (
        name
        for operation in body.operations
        for position, result in enumerate(operation.results)
        for name in names_in(result)
        if name in description.types and (name in used or not position)
    )
    return list(dict.fromkeys(names))


def _declared_program(model: Model) -> list[Any]:
    """Return a model as a program that takes its weights from a scope."""
    with eagerly():
        trainable = model.description.trainable
        weights = [Parameter(wrap(a), n in trainable, name=n) for n, a in model.weights.items()]
        declarations = [Declaration(weight, None) for weight in weights]
    loaded = program_of(model, weights)
    for declaration in declarations:
        loaded[0]._recorder.add_stored(declaration)
    return loaded


def load_inference_model(
    path_prefix: PathLike,
    executor: Any,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """Load a model of either format as [program, names to feed, variables to fetch].

    Its weights go into the global scope.
    """
    model = load_named(path_prefix, model_filename, params_filename)
    loaded = _declared_program(model)
    for weight in loaded[0].all_parameters():
        global_scope().var(weight.name).tensor = weight
    return loaded


def deserialize_program(data: bytes) -> Program:
    """Return the program of a file's bytes, whose weights are left to the scope."""
    with blaming(source := "the serialized program"):
        model = Model(source, *decode(data), {})
        for name, variable in sorted(model.description.parameters.items()):
            dtype, shape = model.description.types[variable]
            model.weights[name] = np.zeros(shape, dtype.numpy)
    return _declared_program(model)[0]  # type: ignore[no-any-return]


def deserialize_persistables(program: Program, data: bytes, executor: Any) -> None:
    """Put a program's weights, from a file's bytes, into the global scope."""
    with eagerly(), blaming("the serialized weights"):
        types = {name: Declared.of(type_of(x)) for name, x in program._stored().items()}
        weights = read_parameters(io.BytesIO(data), types)
    program.set_state_dict(weights)
