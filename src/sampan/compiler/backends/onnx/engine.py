"""ONNX Runtime as an engine, and the export that shares its lowering."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import Compiled, Options, Stored
from sampan.compiler.backends.numpy_source import numpy_runner
from sampan.compiler.backends.onnx import lower
from sampan.compiler.backends.onnx.blueprint import Blueprint, blueprint_of
from sampan.compiler.backends.onnx.export import standalone_model
from sampan.compiler.backends.onnx.partition import OnnxPartitioner, host_program
from sampan.compiler.backends.onnx.profiling import profile as profile
from sampan.compiler.backends.onnx.rewrites import claims as claims
from sampan.compiler.backends.onnx.rewrites import passes as passes
from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES
from sampan.compiler.backends.onnx.session import giving_up
from sampan.compiler.backends.reference.engine import listings as listings
from sampan.compiler.ir.program import Program
from sampan.compiler.passes import optimize
from sampan.compiler.passes.decompositions.picking import decompose_unclaimed
from sampan.runtime.op import Array


def compile(program: Program, options: Options) -> Compiled:
    lowered, partitioner = lower(program), OnnxPartitioner(options.threads)
    run, store = None, None
    if lowered.refused or any(value.dtype not in ELEMENT_TYPES for value in program.outputs):
        run = numpy_runner(host_program(program, lowered, partitioner))
    elif session := partitioner.start(program, blueprint := blueprint_of(program, lowered)):
        run, store = session.run, lambda: _stored(blueprint)
    if run is None or not partitioner.sessions:
        return Compiled("numpy", None, partitioner.fallbacks)
    engines = "onnxruntime+numpy" if partitioner.fallbacks else "onnxruntime"
    return Compiled(engines, giving_up(run), partitioner.fallbacks, store)


def identity(options: Options) -> str:
    return "onnxruntime"


def _stored(blueprint: Blueprint) -> Stored:
    model, weights, *fields = blueprint
    texts = {"model": model, "fields": json.dumps(fields).encode()}
    return weights | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}


def restore(stored: Stored, options: Options) -> Compiled | None:
    fields, model = json.loads(stored.pop("fields").tobytes()), stored.pop("model").tobytes()
    session = OnnxPartitioner(options.threads).start(Program(), Blueprint(model, stored, *fields))
    return Compiled("onnxruntime", giving_up(session.run), {}) if session else None


def to_onnx(
    program: Program,
    constants: Mapping[int, Array] | None = None,
    names: tuple[Sequence[str], Sequence[str]] | None = None,
) -> Any:
    """Return an `onnx.ModelProto` of standard ops, or raise NotImplementedError listing why not.

    `names` has the names of the inputs that are not among `constants`, and those of the outputs.
    """
    passes(program := optimize(program, constants))
    decompose_unclaimed(program, claims)
    inputs, outputs = names or (
        [f"input_{position}" for position in range(len(program.inputs))],
        [f"output_{position}" for position in range(len(program.outputs))],
    )
    return standalone_model(program, inputs, outputs)
