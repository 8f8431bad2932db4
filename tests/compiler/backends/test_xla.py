"""What is particular to XLA: choosing it, its cache, its memory, and sharing a graph."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
from engines import assert_equal, capture, compiled, eager, every_axis
from sampan.compiler.backends import choice
from sampan.runtime import ops
from sampan.runtime.ops.convolution import conv

needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs sampan[xla]")
rng = np.random.default_rng(0)


def numbers(*shape):
    return rng.standard_normal(shape, dtype="float32")


def chain(x):
    return ops.reduce_sum(ops.tanh(x * 1.5 + 0.25) * x)


def test_without_the_extra_xla_is_refused_and_auto_does_without(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(ImportError, match=r"sampan\[xla\]"):
        paddle.jit.to_static(chain, backend="xla")
    assert compiled(chain, numbers(8)).backend == choice.default_backend()


def test_other_graphs_do_not_import_jax():
    program = "import sys, sampan; sampan.jit.to_static(lambda x: x * 2)(sampan.ones([3]))"
    subprocess.run(
        [sys.executable, "-c", f"{program}; assert 'jax' not in sys.modules"], check=True
    )


@needs_jax
def test_64_bits_work_and_the_configuration_of_jax_is_left_alone():
    import jax

    before, x = dict(jax.config.values), np.array([2**40 + 1])
    assert compiled(lambda x: x + 1, x, backend="xla").run([x])[0].tolist() == [2**40 + 2]
    assert dict(jax.config.values) == before
    assert jax.numpy.arange(2).dtype == np.int32


@needs_jax
def test_the_cache_of_shapes_is_bounded(monkeypatch):
    from sampan.compiler.backends.xla import computation

    monkeypatch.setattr(computation, "MAX_SHAPES", 2)
    engine = computation.Engine(capture(ops.tanh, [numbers(1)], every_axis))
    for size in (1, 2, 1, 3):
        x = numbers(size)
        assert_equal(engine.run([x]), [np.tanh(x)])
    assert list(engine.compiled) == [((1,),), ((3,),)]


@needs_jax
def test_results_are_private_and_only_dropped_ones_are_reused():
    x = numbers(256, 256)
    executable = compiled(lambda x: [x, x + 1, x + 1], x, backend="xla")
    first, kept = executable.run([x]), x.copy()
    second = executable.run([first[1]])
    views = [result[1:] for result in second]
    del second
    third = executable.run([x * 0])
    arrays = [x, *first, *views, *third]
    for position, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.may_share_memory(array, other) for other in arrays[:position])
    assert_equal([x, *first, views[1]], [kept, kept, kept + 1, kept + 1, kept[1:] + 2])
    addresses = {array.ctypes.data for array in third}
    del third, arrays, array
    assert {array.ctypes.data for array in executable.run([x])} == addresses


@needs_jax
def test_sizes_that_depend_on_the_data_go_to_another_engine():
    def function(x):
        return ops.reduce_sum(ops.gather(x, [ops.reshape(ops.nonzero(ops.tanh(x) > 0), [-1])]))

    x = numbers(9)
    executable = compiled(function, x, backend="xla")
    assert_equal(executable.run([x]), eager(function, [x]))
    assert (executable.backend, executable.reruns) == ("xla+onnxruntime", 0)
    assert "depend on the data" in executable.fallbacks["gather"]


@needs_jax
@pytest.mark.parametrize(("channels", "groups", "size"), [(1, 4, (7, 8)), (4, 1, (3, 4))])
def test_depthwise_and_tiny_convolutions_and_their_gradients(channels, groups, size):
    from engines import with_gradients

    function = with_gradients(lambda x, w: conv(x, w, (2, 1), ((1, 0), (2, 1)), (1, 2), groups))
    arrays = [numbers(2, 4, *size), numbers(4, channels, 3, 2)]
    executable = compiled(function, *arrays, backend="xla")
    assert_equal(executable.run(arrays), eager(function, arrays))
    assert (executable.backend, executable.reruns) == ("xla", 0)


@needs_jax
def test_a_loop_with_a_branch_and_an_index_stays_on_xla():
    def walk(x, steps):
        total, step = paddle.zeros([]), paddle.zeros([], "int64")
        while step < steps:
            total = total + x[step] if total < 2 else total / 4
            step = step + 1
        return total

    x, fast = paddle.arange(6.0), paddle.jit.to_static(walk, backend="xla", full_graph=True)
    assert fast(x, paddle.to_tensor(6)) == walk(x, paddle.to_tensor(6))
    with pytest.raises(IndexError):
        fast(x, paddle.to_tensor(10**12))
    (graph,) = paddle.jit.report(fast).graphs
    assert (graph.backend, graph.calls, graph.executable.reruns) == ("xla", 1, 0)


@needs_jax
@pytest.mark.parametrize("shape", [(1024, 512), (735, 721), (727, 733)])
def test_large_sums_of_sizes_that_split_into_parts_or_do_not(shape):
    def function(x):
        return [ops.reduce_sum(x * x, (0, 1), True), ops.reduce_mean(ops.tanh(x) + 1)]

    x = numbers(*shape)
    engine = compiled(function, x, backend="xla")
    for result, expected in zip(engine.run([x]), eager(function, [x]), strict=True):
        np.testing.assert_allclose(result, expected, 1e-5, strict=True)
    assert (engine.backend, engine.reruns) == ("xla", 0)
