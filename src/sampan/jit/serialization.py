"""`jit.save` and `jit.load`."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.capture.inputs import eagerly
from sampan.formats.model import PathLike, load_named
from sampan.formats.saving import Export, export_of_program, save_model
from sampan.framework.flags import active_format
from sampan.jit.export import trace_for_export
from sampan.jit.translated_layer import TranslatedLayer
from sampan.nn import Layer


def exported(
    target: Any, input_spec: Sequence[Any] | None, format: str, output_spec: Any = None
) -> Export:
    """Capture a function, or a layer in eval mode, for saving in a format."""
    if output_spec is not None:
        raise NotImplementedError("output_spec is not supported; return only the outputs to save")
    if isinstance(target, TranslatedLayer):
        input_spec = input_spec or target._input_spec()
    layers = target.sublayers(include_self=True) if isinstance(target, Layer) else []
    modes = [layer.training for layer in layers]
    with eagerly():
        try:
            if layers:
                target.eval()
            program, tensors, names = trace_for_export(target, input_spec)
        finally:
            for layer, training in zip(layers, modes):
                layer.training = training
        return export_of_program(program, tensors, names, format)


def save(
    layer: Any,
    path: PathLike,
    input_spec: Sequence[Any] | None = None,
    *,
    output_spec: Any = None,
    with_hook: bool = True,
    combine_params: bool = False,
    clip_extra: bool = True,
    skip_forward: bool = False,
    input_names_after_prune: Any = None,
    skip_prune_program: bool = False,
    separate_parameters: bool = False,
) -> None:
    """Save a layer or function as `path.json`, or under the legacy IR as `path.pdmodel`.

    The weights go to `path.pdiparams`. A layer is saved as it is in eval mode, with its hooks.
    """
    if skip_forward or input_names_after_prune or separate_parameters:
        options = "skip_forward, input_names_after_prune and separate_parameters"
        raise NotImplementedError(f"jit.save does not support {options}")
    save_model(exported(layer, input_spec, active_format(), output_spec), path, active_format())


def load(
    path: PathLike, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """Load a model of either format, given the prefix of its files, one of them, or their folder.

    `model_filename` and `params_filename` name files of other names in the folder `path`.
    """
    with eagerly():
        return TranslatedLayer(load_named(path, model_filename, params_filename))
