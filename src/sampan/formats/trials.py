"""Trying a model out: made-up inputs, and running either a Paddle model or an ONNX file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from sampan.formats.description import Declared
from sampan.formats.model import Model, ModelGraph
from sampan.formats.offsets import owner_of
from sampan.runtime import ops
from sampan.runtime.op import Array
from sampan.runtime.tensor import payload, wrap

Runner = Callable[[Sequence[Array]], list[Array]]
Shapes = Mapping[str, tuple[int, ...]]

# The size that an open first axis gets, and that of any other: images need multiples of 32.
BATCH, LENGTH = 2, 64
TOLERANCE = 1e-3


def sample_inputs(model: Model, shapes: Shapes, seed: int = 0) -> list[Array]:
    """Make seeded inputs: floats from -1 to 1, and integers that are valid as most indices."""
    rng, description = np.random.default_rng(seed), model.description
    inputs = zip(description.input_names, model.declared(description.body.arguments))

    def sample(name: str, type: Declared) -> Array:
        usual = [n if n >= 0 else LENGTH if axis else BATCH for axis, n in enumerate(type.shape)]
        shape = shapes.get(name, usual)
        values = rng.uniform(-1, 1, shape) if type.dtype.is_inexact else rng.integers(0, 2, shape)
        return np.asarray(values).astype(type.dtype.numpy)

    arrays = {name: sample(name, type) for name, type in inputs}
    for name in arrays:
        if owner := owner_of(name, description.input_names):
            arrays[name] = np.array([0, len(arrays[owner])], np.int64)
    return list(arrays.values())


def graph_runner(graph: ModelGraph) -> Runner:
    """Return a function that runs a model on arrays."""
    weights = list(map(wrap, graph.model.weights.values()))
    return lambda arrays: list(map(payload, graph([*map(ops.as_tensor, arrays), *weights])))


def onnx_runner(path: Path) -> Runner:
    """Return a function that runs an ONNX file on a stock ONNX Runtime."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised, and need not be logged too
    session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def difference(got: Sequence[Array], expected: Sequence[Array]) -> float:
    """Return the largest difference, as a share of the output's largest size or of 1."""
    if [(a.dtype, a.shape) for a in got] != [(a.dtype, a.shape) for a in expected]:
        return np.inf
    worst = 0.0
    for one, other in zip(got, expected):
        a, b = (x.astype(np.complex128 if x.dtype.kind == "c" else float) for x in (one, other))
        unequal = (a != b) & ~(np.isnan(a) & np.isnan(b))
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        gaps = np.nan_to_num(np.abs(a[unequal] - b[unequal]), nan=np.inf, posinf=np.inf)
        worst = max(worst, gaps.max(initial=0) / scale)
    return float(worst)
