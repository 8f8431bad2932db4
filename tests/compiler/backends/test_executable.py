"""What every back end promises about memory, errors and the sharing out of nodes."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

from engines import COMPILING, assert_equal, capture, compiled, eager, every_axis
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.onnx import partition
from sampan.compiler.backends.onnx.engine import to_onnx
from sampan.compiler.ir import branch, loop
from sampan.runtime import dtypes, generator, ops
from sampan.runtime.ops import accumulation, activation, transcendental

X = np.linspace(-1, 2, 600, dtype="f4").reshape(20, 30)
WAYS = pytest.mark.parametrize("backend", ["numpy", *COMPILING, *(f"{x}+numpy" for x in COMPILING)])


def on(backend, function, *arrays, **options):
    """Compile `function` so that `backend` runs it. Its last result is of no interest."""

    def extended(x, *rest):
        return [*function(x, *rest), transcendental.i0e(x) if "+" in backend else x + 1]

    executable = compiled(extended, *arrays, backend=backend.split("+")[0], **options)
    assert executable.backend == backend
    return executable


@WAYS
def test_outputs_share_memory_with_nothing(backend):
    def function(x, weight):
        y = ops.exp(x)
        (passed,) = branch(ops.reduce_sum(x) > 0, lambda: [x], lambda: [y])
        views = [ops.reshape(z, (-1,)) for z in (x, y, weight)] + [ops.transpose(y, (1, 0))]
        return [x, y, y, passed, weight, -weight, ops.constant(X.copy()), ops.reduce_sum(x), *views]

    weight = X * 2
    executable = on(backend, function, X, weight, constants={1: weight})
    outputs = executable.run([X]) + executable.run([X])
    assert all(
        type(y) is np.ndarray and y.flags.c_contiguous and y.flags.writeable for y in outputs
    )
    assert not any(
        np.shares_memory(*pair) for pair in itertools.combinations([X, weight, *outputs], 2)
    )
    expected = eager(function, [X, weight])
    for array in (weight, *outputs):
        array[...] = 0
    assert_equal(executable.run([X])[:-1], expected)
    assert not executable.reruns


@WAYS
def test_inputs_may_be_strided_read_only_or_unused(backend):
    function = lambda x, unused, scale: [activation.relu(x * scale)]
    arrays = [X.T[::2, ::-1], np.zeros(2, "complex64"), np.array(2, "f4")]
    arrays[0].flags.writeable = False
    executable = on(backend, function, *arrays)
    assert_equal(executable.run(arrays)[:-1], eager(function, arrays))
    assert not executable.reruns


@WAYS
def test_a_failure_names_the_line_and_the_next_call_works(backend):
    def function(x, y):
        return [ops.matmul(x, y)]

    executable = on(backend, function, X, X.T, opened=every_axis)
    with pytest.raises(ValueError, match=r"\[20, 30\] and \[20, 30\] cannot be mult") as caught:
        executable.run([X, X])
    assert "return [ops.matmul(x, y)]" in caught.value.__notes__[0]
    assert_equal(executable.run([X, X.T])[:1], [X @ X.T])
    assert not executable.reruns


def test_bad_options_are_refused(monkeypatch):
    with pytest.raises(
        ValueError, match="one of auto, native, onnxruntime, xla, numpy, but got 'CINN'"
    ):
        compiled(ops.exp, X, backend="CINN")
    with pytest.raises(ValueError, match="at least 1, but got 0"):
        compiled(ops.exp, X, threads=0)


@pytest.fixture
def sessions(monkeypatch):
    made, make = [], partition.Session
    monkeypatch.setattr(partition, "Session", lambda *args: made.append(make(*args)) or made[-1])
    return made


def test_random_draws_do_not_cut_a_graph_up(sessions):
    def function(x):
        for seed in (1, 2, 3):
            x = ops.tanh(x) * generator.draw("uniform", x.dims, x.dtype, seed=seed)
        return x

    executable = compiled(function, X, opened=every_axis, backend="onnxruntime")
    assert_equal(executable.run([X]), eager(function, [X]))
    assert (len(sessions), list(executable.fallbacks), executable.reruns) == (1, ["random"], 0)


def test_a_loop_with_an_odd_node_runs_around_segments(sessions):
    def function(x):
        def body(y):
            y = ops.gather(ops.reshape(accumulation.cummax(y, 1), (-1,)), [ops.iota(x.dims[1])]) + y
            return [ops.reduce_sum(y) < 1e4, y * 2 + 1]

        (y,) = loop(ops.reduce_sum(x) > 0, [x], body)
        found = ops.nonzero(y > 0)
        return accumulation.cumprod(y, 0) * 0, ops.iota(found.dims[0]) + 1

    executable = compiled(function, X[-3:], opened=every_axis, backend="onnxruntime")
    assert_equal(executable.run([X[-3:]]), eager(function, [X[-3:]]))
    assert set(executable.fallbacks) == {"cummax", "cumprod", "while"}
    assert len(sessions) == 3
    assert not executable.reruns


def test_an_export_is_valid_standard_and_named():
    def function(x, weight):
        y = activation.gelu(ops.matmul(x, weight), approximate=False)
        return *loop(ops.reduce_max(y) > 0, [y], lambda z: [ops.reduce_max(z) > 1, z / 2]), x

    program = capture(function, [X, X.T], lambda position, axis: position == axis == 0)
    model = to_onnx(program, {1: X.T}, (["t3"], ["图", "t5"]))
    onnx.checker.check_model(model, full_check=True)
    assert isinstance(model, onnx.ModelProto)
    assert [entry.domain for entry in model.opset_import] == [""]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_equal(session.run(["图", "t5"], {"t3": X[:7]}), eager(function, [X[:7], X.T]))
    with pytest.raises(ValueError, match="a name of its own"):
        to_onnx(program, {1: X.T}, (["x"], ["x", "y"]))


def test_an_export_lists_all_that_stops_it():
    def function(x):
        inner = lambda: [accumulation.cummax(x, 0)]
        (y,) = branch(ops.reduce_sum(x) > 0, inner, lambda: [x])
        return ops.cast(accumulation.cumprod(y, 0), dtypes.complex64)

    with pytest.raises(NotImplementedError, match=r"(?s)cummax.*line.*cumprod.*complex64"):
        to_onnx(capture(function, [X]))


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


# Each maps matrices `x` and `y` of any sizes, of which none is 0, to another.
STEPS = [
    lambda rng, x, y: _pick(rng, ops.tanh, ops.sin, ops.absolute, activation.relu, ops.copy)(x),
    lambda rng, x, y: _pick(rng, ops.add, ops.multiply, ops.maximum)(x, ops.reduce_mean(y)),
    lambda rng, x, y: x - _pick(rng, ops.reduce_max, ops.reduce_sum)(x, int(rng.integers(2)), True),
    lambda rng, x, y: ops.transpose(x, (1, 0)),
    lambda rng, x, y: ops.tanh(ops.matmul(x, ops.transpose(x, (1, 0)))),
    lambda rng, x, y: ops.slice_axis(x, int(rng.integers(2)), None, None, _pick(rng, -1, 2, -2)),
    lambda rng, x, y: ops.concat([x, ops.slice_axis(x, 0, -1, None) * 2]),
    lambda rng, x, y: ops.reshape(x, (x.dims[1], -1)),
    lambda rng, x, y: ops.pad(x, [(0, 1), (y.dims[0] % 2, 0)], 0.5),
    lambda rng, x, y: ops.index_update(x, ops.index(x, (0,)) + 1, (-1,)),
    lambda rng, x, y: ops.gather(x, [ops.iota(y.dims[1]) % x.dims[0]]),
    lambda rng, x, y: activation.softmax(x, int(rng.integers(2))) * (y.dims[0] / 2),
    lambda rng, x, y: accumulation.cummax(x, 1),
    lambda rng, x, y: branch(ops.reduce_mean(y) > 0.123, lambda: [_step(rng, x, y)], lambda: [y])[
        0
    ],
    lambda rng, x, y: _repeat(rng, x, y),
]


def _step(rng, x, y):
    # A generator of its own, so that a step which eager code skips or repeats shifts no other.
    return _pick(rng, *STEPS)(np.random.default_rng(rng.integers(2**32)), x, y)


def _repeat(rng, x, y):
    seed = rng.integers(2**32)
    body = lambda z, n: [n < 1, _step(np.random.default_rng(seed), z, y), n + 1]
    return loop(ops.reduce_mean(x) > -0.123, [x, ops.scalar(0, dtypes.int64)], body)[0]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    def function(*inputs):
        rng, made = np.random.default_rng(seed), list(inputs)
        for _ in range(12):
            made.append(_step(rng, _pick(rng, *made[-3:]), _pick(rng, *made)))
        return made[-3:]

    rng = np.random.default_rng(seed)
    inputs = [[rng.standard_normal(rng.integers(1, 5, 2)) for _ in range(2)] for _ in range(3)]
    program = capture(function, inputs[0], every_axis if seed % 4 else ())
    for backend in ("numpy", *COMPILING):
        executable = compile_program(program, backend)
        for arrays in inputs[: 3 if seed % 4 else 1]:
            assert_equal(executable.run(arrays), eager(function, arrays), 1e-6)
        assert not executable.reruns, executable.rerun_reason
        assert "refused" not in str(executable.fallbacks)
