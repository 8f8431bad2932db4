"""`jit.save` and `jit.load`."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.formats.description import ModelError
from sampan.formats.methods import load_method, method_prefix, methods_at
from sampan.formats.model import SUFFIXES, WEIGHTS, Model, PathLike, load_named
from sampan.formats.saving import Export, export_of_program, save_model
from sampan.framework.flags import active_format
from sampan.jit.export import Branches, Exported, trace_for_export
from sampan.jit.pruning import pruned
from sampan.jit.static_function import StaticFunction
from sampan.jit.translated_layer import TranslatedLayer
from sampan.nn import Layer
from sampan.runtime.op import Array


@contextlib.contextmanager
def _evaluating(target: Any) -> Iterator[None]:
    """Put a layer, or the layer of a method, in eval mode for a while."""
    function = target.__wrapped__ if isinstance(target, StaticFunction) else target
    owner: Any = function.__self__ if inspect.ismethod(function) else function
    layers = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    modes = [layer.training for layer in layers]
    try:
        if layers:
            owner.eval()
        yield
    finally:
        for layer, training in zip(layers, modes):
            layer.training = training


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0]}"


def exported(
    target: Any,
    input_spec: Sequence[Any] | None,
    format: str,
    output_spec: Any = None,
    names: dict[int, str] | None = None,
    inputs_kept: Sequence[str] | None = None,
) -> tuple[Export, list[str]]:
    """Capture a function, a method or a layer for inference, to be saved in a format.

    Also return a warning for each thing that the code does and the file will not.
    """
    if isinstance(target, TranslatedLayer):
        input_spec = input_spec or target._input_spec()

    def attempt(branches: Branches) -> tuple[Export, list[str]]:
        found = trace_for_export(target, input_spec, branches)
        if not found.program.outputs:
            raise ValueError("the model returns no tensor, alone or in a list, tuple or dict")
        if output_spec is not None or inputs_kept is not None:
            found = pruned(found, output_spec, inputs_kept)
        export = export_of_program(*found[:3], format, names)
        export.squeezed = found.squeezed
        if branches.met and branches.taken and format != "onnx":
            export.describe()
        return export, _losses(found, format)

    with eagerly(), _evaluating(target):
        try:
            return attempt(branches := Branches(taken=True))
        except Exception as error:
            if not branches.met:
                raise
            try:
                export, losses = attempt(Branches(taken=False))
            except Exception:
                raise error from None
            cause = f"the branch for export cannot be ({_first_line(error)})"
            return export, [f"the branch of in_dynamic_mode() is saved, since {cause}", *losses]


def _losses(found: Exported, format: str) -> list[str]:
    losses = []
    if found.updates:
        losses.append(
            f"the saved model does not update the buffer or state {', '.join(found.updates)}: "
            "every run starts from the saved value. Make it an input and an output of the model."
        )
    if found.custom_gradients and format != "onnx":
        losses.append(
            f"the custom gradient {', '.join(dict.fromkeys(found.custom_gradients))} is not saved: "
            "fine-tuning the saved model takes the gradient of the ops of forward."
        )
    return losses


def _other_methods(layer: Any) -> dict[str, tuple[Any, Any]]:
    """Return the compiled or loaded methods but `forward`, each with its spec if it needs one."""
    if isinstance(layer, TranslatedLayer):
        loaded = [name for name in layer._keys if name != "forward"]
        return {name: (getattr(layer, name), layer._input_spec(name)) for name in loaded}
    return {
        name: (getattr(layer, name), None)
        for name in (dir(layer) if isinstance(layer, Layer) else ())
        if name != "forward"
        and isinstance(inspect.getattr_static(layer, name, None), StaticFunction)
    }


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

    The weights go to `path.pdiparams`, and each other compiled method to `path.METHOD.json`.
    A layer is saved for inference, with its hooks. `output_spec` and `input_names_after_prune`
    choose the outputs and the inputs of `forward` to keep.
    """
    if separate_parameters:
        raise NotImplementedError("jit.save does not support separate_parameters")
    format, methods, names = active_format(), _other_methods(layer), dict[int, str]()
    if methods and not isinstance(layer, TranslatedLayer):
        skip_forward |= getattr(layer.forward, "__func__", None) is Layer.forward
    elif methods:
        skip_forward |= "forward" not in layer._keys
    elif skip_forward:
        raise ValueError("with skip_forward, jit.save needs a layer with another compiled method")
    exports, losses = dict[str, Export](), list[str]()
    if not skip_forward:
        exports["forward"], losses = exported(
            layer, input_spec, format, output_spec, names, input_names_after_prune
        )
    elif output_spec is not None or input_names_after_prune is not None:
        raise ValueError("output_spec and input_names_after_prune need a forward that is saved")
    for name, (method, spec) in methods.items():
        if isinstance(method, StaticFunction) and method.is_property:
            losses.append(f"the property {name} is not saved: only Paddle's C++ API reads one")
            continue
        try:
            with _evaluating(layer):
                export, own = exported(method, spec, format, None, names)
            export.describe()
        except Exception as error:
            if skip_forward:
                raise
            # A compiled training step, say, is no reason to leave the model unsaved.
            losses.append(f"the method {name} is not saved ({_first_line(error)})")
        else:
            exports[name] = export
            losses += own
    for loss in losses:
        warnings.warn(loss, stacklevel=2)
    for name, export in exports.items():
        save_model(export, method_prefix(path, name), format, exports.values())


def load(
    path: PathLike, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """Load a model of either format, given the prefix of its files, one of them, or their folder.

    `model_filename` and `params_filename` name files of other names in the folder `path`.
    """
    methods: dict[str, Model | ModelError] = {}
    weights: dict[str, Array] = {}
    with eagerly():
        prefix = Path(path, model_filename or "")
        if not _lacks_forward(prefix):
            model = methods["forward"] = load_named(path, model_filename, params_filename)
            prefix, weights = Path(model.source).with_suffix(""), dict(model.weights)
        for name in methods_at(prefix):
            try:
                model = methods[name] = load_method(prefix, name, weights)
                weights |= model.weights
            except ModelError as error:
                methods[name] = error
        return TranslatedLayer(methods)


def _lacks_forward(prefix: Path) -> bool:
    programs = [f"{prefix}{suffix}" for suffix in ("", *SUFFIXES.values(), WEIGHTS)]
    return not any(map(os.path.exists, programs)) and bool(methods_at(prefix))
