"""Writing a program and its weights as a model of Paddle or ONNX."""

import dataclasses
import os
import pickle
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sampan.compiler.backends.onnx.engine import to_onnx
from sampan.compiler.backends.onnx.schema import OPSET
from sampan.compiler.ir import Builder, Program, replay
from sampan.compiler.ir.control import CUSTOM_GRADIENT
from sampan.compiler.passes import optimize
from sampan.formats import legacy_encoding, pir_encoding
from sampan.formats.description import Description, ModelError
from sampan.formats.model import Model, PathLike
from sampan.formats.pairing import WEIGHTS, Writer, write_model
from sampan.formats.parameters import write_parameters
from sampan.formats.reading import unsupported_ops
from sampan.formats.squeezing import refuse_size_one
from sampan.formats.substitutes import SUBSTITUTES, substituted
from sampan.formats.writing import describe
from sampan.runtime import dtypes, generator
from sampan.runtime.files import write_atomically
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor, payload

ENCODERS = {"pir": pir_encoding.encode, "legacy": legacy_encoding.encode}


@dataclasses.dataclass
class Export:
    """A program with all that a file says about it. Inputs are named by their positions."""

    program: Program
    inputs: dict[int, str]
    parameters: dict[int, str]
    outputs: list[str]
    weights: dict[str, Array]
    trainable: set[str]
    # The open axes that outputs lack when their size is 1, by the output's position.
    squeezed: Mapping[int, Sequence[int]] = dataclasses.field(default_factory=dict)

    def describe(self) -> Description:
        """Return the program in Paddle's ops."""
        description = describe(
            self.program, self.inputs, self.parameters, self.outputs, self.squeezed
        )
        description.trainable = self.trainable
        if missing := unsupported_ops(description):
            listed = ", ".join(sorted(missing))
            raise ModelError(f"the model cannot be saved, since Sampan cannot write: {listed}")
        if any(node.op is CUSTOM_GRADIENT for node in self.program.walk()):
            warnings.warn("a custom gradient is not saved: the file's stops there", stacklevel=2)
        return description


def export_of_model(model: Model) -> Export:
    """Prepare a loaded model for saving under the same names."""
    description, weights = model.description, model.weights
    inputs = dict(enumerate(description.input_names))
    parameters, outputs = dict(enumerate(weights, len(inputs))), description.output_names
    reading, trainable = model.read(), description.trainable
    return Export(
        reading.program, inputs, parameters, outputs, weights, trainable, reading.squeezed
    )


def export_of_program(
    program: Program,
    tensors: Mapping[int, Tensor],
    input_names: Sequence[str],
    format: str,
    names: dict[int, str] | None = None,
) -> Export:
    """Prepare a program whose inputs are `tensors` by position, and otherwise the user's.

    `names` gathers the name of each tensor by id, for the programs of one model to agree on.
    """
    names = {} if names is None else names
    positions = (position for position in range(len(program.inputs)) if position not in tensors)
    inputs = dict(zip(positions, input_names, strict=True))
    outputs = [
        f"{legacy_encoding.SCALED_OUTPUT}{position}.tmp_0"
        if format == "legacy" and value.dtype is not dtypes.bool_
        else f"fetch_name_{position}"
        for position, value in enumerate(program.outputs)
    ]
    export, reserved = Export(program, inputs, {}, outputs, {}, set()), {*input_names, *outputs}
    taken = {*reserved, *names.values()}
    for position, tensor in tensors.items():
        if tensor is not generator.STATE:
            name = names.get(id(tensor))
            if name is None or name in reserved:
                name = tensor.name
                while name in taken:
                    name = f"{name}_{position}"
                taken.add(name)
                names[id(tensor)] = name
            export.parameters[position], export.weights[name] = name, payload(tensor)
            export.trainable |= set() if tensor.stop_gradient else {name}
    return export


def save_model(
    export: Export, prefix: PathLike, format: str, methods: Iterable[Export] = ()
) -> Path:
    """Write the files of a Paddle model, and return that of its program.

    Paddle 2 looks in this model's `.info` for the weights of its other `methods` too.
    """
    prefix = os.fspath(prefix)
    if not os.path.basename(prefix):
        raise ValueError(f"expected a path like folder/name, without a suffix, but got {prefix!r}")
    data = ENCODERS[format](export.describe())
    writers: dict[str, Writer] = {}
    if export.weights:
        writers[WEIGHTS] = lambda file: write_parameters(file, export.weights)
    info = {
        name: {"stop_gradient": name not in one.trainable, "trainable": name in one.trainable}
        for one in (export, *methods)
        for name in one.weights
    }
    if info and format == "legacy":
        writers[f"{WEIGHTS}.info"] = lambda file: pickle.dump(info, file, 2)
    return write_model(prefix, format, data, writers)


def _with_fixed_ranks(export: Export) -> Program:
    """An ONNX file declares the rank of each output, so it cannot squeeze one at times."""
    if not export.squeezed:
        return export.program
    with Builder() as builder, no_grad():
        outputs = replay(export.program, [builder.add_input(x.type) for x in export.program.inputs])
        for position, axes in export.squeezed.items():
            refuse_size_one(outputs[position].dims[axis] for axis in axes)
        return builder.finish(outputs)


def save_onnx(export: Export, path: PathLike, opset: int = OPSET) -> Path:
    """Write an ONNX file that holds the weights too."""
    constants = {position: export.weights[name] for position, name in export.parameters.items()}
    if len(constants) + len(export.inputs) < len(export.program.inputs):
        raise ModelError("a model that draws random numbers cannot be saved as ONNX")
    program = _with_fixed_ranks(export)
    if any(node.op.name in SUBSTITUTES for node in program.walk()):
        # What follows from the weights alone is computed first, and needs no substitute.
        program, constants = substituted(optimize(program, constants)), {}
    try:
        model = to_onnx(program, constants, (list(export.inputs.values()), export.outputs))
        if opset != OPSET:
            # It imports all of `onnx`, which takes time.
            from sampan.compiler.backends.onnx.opsets import change_opset

            change_opset(model, opset)
    except NotImplementedError as error:
        raise ModelError(str(error)) from None
    with write_atomically(path) as file:
        file.write(model.SerializeToString())
    return Path(path)
