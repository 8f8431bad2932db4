"""Saving and loading static programs and their state."""

import os
from collections.abc import Sequence
from typing import Any

from sampan.compiler.capture.inputs import eagerly
from sampan.formats import checkpoint
from sampan.formats.model import ModelGraph, PathLike, load_named
from sampan.formats.saving import export_of_program, save_model
from sampan.framework.flags import active_format
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, wrap
from sampan.static.program import Program, data, default_main_program, switched

_STATE_SUFFIXES = {"param": ".pdparams", "opt": ".pdopt"}


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Tensor | Sequence[Tensor],
    fetch_vars: Tensor | Sequence[Tensor],
    executor: Any,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """Save what computes `fetch_vars` from `feed_vars`, for testing, in the active IR's format."""
    test = (program or default_main_program()).clone(for_test=True)
    feeds, fetches = (
        [test._value(x) for x in (given if isinstance(given, Sequence) else [given])]
        for given in (feed_vars, fetch_vars)
    )
    names, tensors = test._recorder.data, test._tensors()
    if not all(value in names for value in feeds):
        raise ValueError("save_inference_model: feed_vars must come from paddle.static.data")
    extract = test._extract(fetches, feeds)
    if missing := [names.get(x) for x in extract.sources[len(feeds) :] if x not in tensors]:
        raise ValueError(f"save_inference_model: fetch_vars also need the inputs {missing}")
    stored = {i: tensors[value] for i, value in enumerate(extract.sources) if value in tensors}
    with eagerly():
        export = export_of_program(
            extract.program, stored, [names[x] for x in feeds], active_format()
        )
        save_model(export, path_prefix, active_format())


def as_program(graph: ModelGraph, weights: Sequence[Tensor]) -> list[Any]:
    """Return a model as [program, names of its inputs, variables of its outputs]."""
    program, description = Program(), graph.model.description
    inputs = zip(description.input_names, graph.model.declared(description.body.arguments))
    with switched(True, program, Program()):
        outputs = graph([*(data(name, type.shape, type.dtype) for name, type in inputs), *weights])
        for output, name in zip(outputs, description.output_names):
            output.name = name
    return [program, list(description.input_names), outputs]


def load_inference_model(
    path_prefix: PathLike,
    executor: Any,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """Load a model of either format as [program, names to feed, variables to fetch]."""
    model = load_named(path_prefix, model_filename, params_filename)
    with eagerly():
        trainable = model.description.trainable
        weights = [Parameter(wrap(a), n in trainable, name=n) for n, a in model.weights.items()]
        return as_program(ModelGraph(model), weights)


def save(program: Program, model_path: PathLike, protocol: int = 4) -> None:
    """Save the parameters as `.pdparams`, and the other stored tensors as `.pdopt`."""
    for part, suffix in _STATE_SUFFIXES.items():
        checkpoint.save(program.state_dict(part), os.fspath(model_path) + suffix, protocol)


def load_program_state(
    model_path: PathLike, var_list: Sequence[Tensor] | None = None
) -> dict[str, Any]:
    """Return the arrays that `save` wrote, by name."""
    parameters, others = (
        os.fspath(model_path).removesuffix(".pdparams") + suffix
        for suffix in _STATE_SUFFIXES.values()
    )
    state = checkpoint.load(parameters, return_numpy=True)
    state |= checkpoint.load(others, return_numpy=True) if os.path.exists(others) else {}
    return state if var_list is None else {x.name: state[x.name] for x in var_list}


def set_program_state(program: Program, state_dict: dict[str, Any]) -> None:
    """Set the stored tensors that `state_dict` names."""
    program.set_state_dict(state_dict)


def load(
    program: Program,
    model_path: PathLike,
    executor: Any = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Load what `save` wrote. Every parameter, or all of `var_list`, must be in it."""
    state = load_program_state(model_path, var_list)
    if missing := [x.name for x in var_list or program.all_parameters() if x.name not in state]:
        raise ValueError(f"{os.fspath(model_path)} lacks the parameters {missing}")
    program.set_state_dict(state)
