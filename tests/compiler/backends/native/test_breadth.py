"""The kernels beyond maps and products, against NumPy's, at fixed and at open sizes."""

import functools

import ml_dtypes
import numpy as np
import pytest

import guards
import sampan as paddle
from engines import assert_equal, capture, eager, every_axis, with_gradients
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.native.kernels.functions import POWER_ULPS, SINE_ULPS
from sampan.compiler.backends.native.lowering import state
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.ops import (
    accumulation,
    activation,
    ordering,
    pooling,
    recurrent,
    regions,
    reinterpretation,
    sequences,
    transcendental,
)

nan, inf = np.nan, np.inf
_rng = np.random.default_rng(0)


def first_and_slow(first, *others):
    return [first, *(pytest.param(other, marks=pytest.mark.slow) for other in others)]


def numbers(*shape, dtype="float32", scale=1):
    if np.dtype(dtype).kind in "biu":
        return _rng.integers(-1 if dtype == "bool" else -99, 2, shape).astype(dtype)
    return _rng.uniform(-scale, scale, shape).astype(dtype)


def with_corners(x):
    places = _rng.random(x.shape) < 0.2
    return np.where(places, _rng.choice([nan, inf, -inf, 0.0, -0.0], x.shape), x).astype(x.dtype)


def native(function, arrays, opened=(), threads=None, side="end"):
    """Return a function of arrays that fails unless machine code alone answers."""
    executable = guards.Guarded(capture(function, arrays, opened), side, threads=threads)
    assert not executable.fallbacks

    def run(arrays):
        results = executable.run(arrays)
        assert not executable.reruns, executable.rerun_reason
        return results

    return run


def check(function, *calls, opened=every_axis, tolerance=None):
    """Compare the first call at fixed sizes, and all of them in one graph with open ones."""
    run = native(function, calls[0], opened)
    with np.errstate(all="ignore"):
        for arrays in calls:
            assert_equal(run(arrays), eager(function, arrays), tolerance)
        fixed = native(function, calls[0], side="start")
        assert_equal(fixed(calls[0]), eager(function, calls[0]), tolerance)


def layer_inputs(cell, steps, batch, hidden, lengths, dtype="float32", width=5):
    make, gates = functools.partial(numbers, dtype=dtype), recurrent.GATES[cell] * hidden
    shapes = (gates, width), (gates, hidden), (gates,), (gates,)
    return [
        make(steps, batch, width),
        *(make(*shape, scale=0.2) for shape in shapes),
        *(make(batch, hidden) for _ in range(recurrent.state_count(cell))),
        *[_rng.integers(-1, steps + 2, batch)] * lengths,
    ]


def layer(cell, reverse):
    def run(*inputs):
        end = 5 + recurrent.state_count(cell)
        options = {"cell": cell, "reverse": reverse}
        return recurrent.recurrent(*inputs[:5], inputs[5:end], *inputs[end:], **options)

    return run


def time_and_batch(position, axis):
    return axis < (2 if position == 0 else 1 if position > 4 else 0)


@pytest.mark.parametrize(
    ("cell", "hidden", "lengths", "reverse", "dtype"),
    [
        ("lstm", 19, True, True, "float32"),
        pytest.param("gru", 19, True, False, "float32", marks=pytest.mark.slow),
        pytest.param("lstm", 32, False, False, "float32", marks=pytest.mark.slow),
        pytest.param("gru", 3, False, True, "float64", marks=pytest.mark.slow),
        pytest.param("tanh", 1, True, True, "float64", marks=pytest.mark.slow),
        pytest.param("relu", 19, True, False, "float32", marks=pytest.mark.slow),
    ],
)
def test_recurrent_layers_and_their_gradients(cell, hidden, lengths, reverse, dtype):
    sizes = (4, 7), (1, 1), (0, 3), (3, 0), (20, 37)
    calls = [layer_inputs(cell, *size, hidden, lengths, dtype) for size in sizes]
    check(with_gradients(layer(cell, reverse)), *calls, opened=time_and_batch, tolerance=2e-4)


@pytest.mark.slow
def test_a_layer_with_every_size_open_keeps_nan_to_its_sequence():
    calls = [layer_inputs("lstm", 3, 4, hidden, False) for hidden in (5, 0, 17)]
    calls[0][0][1, 2, 0] = nan
    check(layer("lstm", False), *calls)


@pytest.mark.parametrize("cell", first_and_slow(*recurrent.GATES))
def test_a_layer_keeps_what_the_numpy_kernel_keeps(cell):
    arrays = layer_inputs(cell, 3, 4, 5, True)
    function = functools.partial(apply, recurrent.RECURRENT_KEPT, cell=cell, reverse=True)
    assert_equal(native(function, arrays)(arrays), eager(function, arrays))


@pytest.mark.parametrize("whole_step", [False, True])
def test_training_runs_the_steps_of_a_layer_once(whole_step, monkeypatch):
    lowered, rule = [], state.RULES["cell_steps"]
    noting = rule._replace(lower=lambda *xs, **attrs: lowered.append(1) or rule.lower(*xs, **attrs))
    monkeypatch.setitem(state.RULES, "cell_steps", noting)
    model, x = paddle.nn.GRU(5, 6), paddle.to_tensor(numbers(3, 4, 5))

    def slope(model):
        return paddle.grad(model(x)[0].sin().sum(), parameters)[1]

    parameters, static = (
        model.parameters(),
        functools.partial(paddle.jit.to_static, full_graph=True),
    )
    got = static(lambda: slope(model))() if whole_step else slope(static(lambda x: model(x)))
    assert len(lowered) == 1
    assert_equal([got.numpy()], [slope(model).numpy()])


def test_a_layer_does_not_depend_on_the_threads():
    arrays, function = layer_inputs("lstm", 20, 37, 19, True), with_gradients(layer("lstm", True))
    alone, shared = (native(function, arrays, time_and_batch, n)(arrays) for n in (1, 3))
    assert [x.tobytes() for x in alone] == [x.tobytes() for x in shared]


@pytest.mark.parametrize("position", first_and_slow(*range(1, 8)))
def test_a_layer_refuses_sizes_that_do_not_fit(position):
    arrays = layer_inputs("lstm", 3, 4, 5, True)
    executable = compile_program(capture(layer("lstm", False), arrays, every_axis), "native")
    arrays[position] = arrays[position][:1]
    with pytest.raises(ValueError, match="must have the shape"):
        executable.run(arrays)


SHAPES = (5, 19), (1, 1), (0, 3), (3, 0), (300, 401)


@pytest.mark.parametrize("dtype", first_and_slow("float32", "int8", "bool"))
def test_scans(dtype):
    scans = [ops.cumsum, accumulation.cumprod, accumulation.cummax]
    scans += [accumulation.logcumsumexp] * (dtype == "float32")
    calls = [[numbers(*shape, dtype=dtype)] for shape in SHAPES]
    calls += [[with_corners(numbers(40, 3))]] * (dtype == "float32")
    check(lambda x: [scan(x, axis) for scan in scans for axis in (0, 1)], *calls)


@pytest.mark.parametrize("dtype", first_and_slow("float32", "float64", "uint32", "int64", "bool"))
def test_sorts_are_stable_and_put_nan_last(dtype):
    spoil = with_corners if dtype.startswith("float") else np.asarray
    calls = [[spoil(numbers(*shape, dtype=dtype))] for shape in SHAPES]
    check(lambda x: [ops.argsort(x, 0), ops.argsort(x, 1, True)], *calls)


def test_the_largest_few():
    def function(x, k):
        return [ordering.top_positions(x, ops.item(k), 1, largest) for largest in (True, False)]

    rising, long = np.arange(3000, dtype="float32")[None], numbers(2, 300_000)
    rows = numbers(9, 5003), with_corners(numbers(9, 999)), numbers(3, 999).round(), rising, -rising
    calls = [[x, np.array(k)] for x in rows for k in (5, 0, 1, 100)]
    check(function, *calls, [long, np.array(140_000)])


@pytest.mark.parametrize("right", [False, True])
def test_search_in_sorted_rows(right):
    def function(rows, x):
        return [ordering.search_sorted(r, x, right) for r in (rows, ops.index(rows, (0,)))]

    sizes = (3, 9, 20), (2, 0, 3), (2, 3, 0), (5, 700, 900)
    pairs = [[with_corners(numbers(n, m).round(1)) for m in both] for n, *both in sizes]
    check(function, *([np.sort(rows), x] for rows, x in pairs))


@pytest.mark.parametrize("dtype", first_and_slow("float32", "bool", "float16"))
def test_nonzero(dtype):
    shapes = *SHAPES, (2, 4096)
    calls = [[with_corners(numbers(*shape).round()).astype(dtype)] for shape in shapes]
    check(lambda x: [ops.nonzero(x) + 1, ops.nonzero(ops.transpose(x, (1, 0)))], *calls)


@pytest.mark.parametrize("ceil_mode", first_and_slow(True, False))
def test_pooling_over_three_axes_and_the_places_of_maxima(ceil_mode):
    pads = (1, 0), (1, 1), (0, 2)
    window = {"kernel": (2, 3, 2), "strides": (2, 1, 2), "pads": pads, "ceil_mode": ceil_mode}

    def function(x):
        means = [pooling.avg_pool(x, **window, exclusive=way) for way in (False, True)]
        return [pooling.max_pool(x, **window), pooling.max_pool_indices(x, **window), *means]

    spoilt, lowest = with_corners(numbers(2, 3, 4, 5, 4)), np.full((1, 1, 3, 3, 3), -inf, "f4")
    check(function, [numbers(2, 11, 9, 15, 14).round(1)], [spoilt], [lowest], [spoilt[:0]])


def test_bitcasts_between_sizes():
    def function(x):
        return [reinterpretation.bitcast(x, dtype) for dtype in (dtypes.uint8, dtypes.int64)]

    check(function, *([numbers(*shape, dtype="int32")] for shape in [(3, 6), (0, 2), (500, 400)]))


@pytest.mark.parametrize("dtype", first_and_slow("int8", "bool", "uint8", "int16"))
def test_products_of_narrow_integers_wrap(dtype):
    check(ops.matmul, [numbers(5, 3, dtype=dtype), numbers(3, 9, dtype=dtype)])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_gcd(dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 1, 12, 18, 97, limits.max, limits.min, limits.min + 8], dtype)
    check(transcendental.gcd, [x[:, None], x])


def assert_within_ulps(got, exact, ulps):
    rounded = exact.astype("float32")
    is_plain = np.isfinite(rounded) & (exact != 0)
    np.testing.assert_array_equal(got[~is_plain], rounded[~is_plain])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    assert (abs(got - exact) / np.spacing(abs(rounded)))[is_plain].max() <= ulps


def floats_of_all_sizes(count):
    return _rng.integers(0, 2**32, count).astype("uint32").view("float32")


@np.errstate(all="ignore")
def test_sine_and_cosine_keep_their_stated_error():
    near_zeros = (np.arange(0, 700_000, 3) * (np.pi / 2)).astype("float32")
    parts = near_zeros, floats_of_all_sizes(100_000), with_corners(numbers(200_000, scale=10))
    arrays = [np.concatenate(parts)]
    results = native(lambda x: [ops.sin(x), ops.cos(x)], arrays)(arrays)
    for name, got in zip(("sin", "cos"), results):
        assert_within_ulps(got, getattr(np, name)(arrays[0].astype("float64")), SINE_ULPS)


@np.errstate(all="ignore")
def test_powers_keep_their_stated_error():
    count = 100_000
    bases = floats_of_all_sizes(count), 1 + numbers(count) / 1000, numbers(count, scale=9).round(1)
    exponents = numbers(count, scale=2), numbers(count, scale=1e5), numbers(count, scale=50).round()
    arrays = [with_corners(np.concatenate(parts)) for parts in (bases, exponents)]
    exact = np.power(*(x.astype("float64") for x in arrays))
    assert_within_ulps(native(ops.power, arrays)(arrays)[0], exact, POWER_ULPS)


HALVES = [np.float16, ml_dtypes.bfloat16]


def assert_same_bits(got, expected):
    for own, wanted in zip(got, expected, strict=True):
        assert own.dtype == wanted.dtype
        is_nan = np.isnan(wanted)
        np.testing.assert_array_equal(np.isnan(own), is_nan)
        assert own[~is_nan].tobytes() == wanted[~is_nan].tobytes()


@pytest.mark.parametrize("half", HALVES)
@np.errstate(all="ignore")
def test_half_floats_convert_exactly(half):
    every = np.arange(2**16, dtype="uint16").view(half)
    ties = (every[:-1].astype("float64") + every[1:].astype("float64")) / 2
    doubles = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12), [65520, 1e300]])
    singles = np.concatenate([doubles.astype("float32"), floats_of_all_sizes(100_000)])
    arrays = [every, singles, doubles, np.arange(-70_000, 70_000)]

    def function(x, *others):
        return [ops.cast(x, dtypes.float32), *(ops.cast(y, x.dtype) for y in others)]

    assert_same_bits(native(function, arrays)(arrays), eager(function, arrays))


@pytest.mark.parametrize("half", HALVES)
@np.errstate(all="ignore")
def test_half_floats_are_rounded_after_each_op(half):
    def function(x, y):
        image = ops.reshape(ops.where(x <= 0, -inf, x), (1, 1, *x.dims))
        window = {"kernel": (2, 2), "strides": (1, 1), "pads": ((2, 1), (1, 1)), "ceil_mode": False}
        chain = ops.maximum(x * y + x, 0.1) / y * x.dims[0]
        return [chain, ops.cumsum(x, 1), pooling.max_pool(image, **window)]

    arrays = [with_corners(numbers(9, 37, scale=300)).astype(half) for _ in range(2)]
    assert_same_bits(native(function, arrays, every_axis)(arrays), eager(function, arrays))


@pytest.mark.slow
def test_a_network_in_float16():
    def function(x, w):
        return ops.reduce_mean(activation.softmax(activation.silu(ops.matmul(x, w)), 1), 0)

    check(
        with_gradients(function), [numbers(7, 9, dtype="float16"), numbers(9, 5, dtype="float16")]
    )


def alignment_inputs(batch, steps, labels):
    states = np.zeros((batch, 2 * labels + 1), "int64")
    states[:, 1::2] = _rng.integers(1, 4, (batch, labels))
    emissions = numbers(batch, steps, 2 * labels + 1, scale=3) - 3
    emissions[_rng.random(emissions.shape) < 0.02] = -inf
    return [emissions, states, *(_rng.integers(0, n + 1, batch) for n in (steps, labels))]


def test_ctc_and_its_gradient():
    sizes = (40, 6, 3), (3, 0, 2), (3, 4, 0), (0, 3, 2), (16, 60, 20)
    check(with_gradients(sequences.ctc), *(alignment_inputs(*size) for size in sizes))


@pytest.mark.parametrize(("position", "length"), [(2, 7), (2, -1), (3, 4), (3, -1)])
def test_ctc_refuses_lengths_out_of_range(position, length):
    arrays = alignment_inputs(2, 6, 3)
    arrays[position][1] = length
    with pytest.raises(ValueError, match="lengths must be"):
        compile_program(capture(sequences.ctc, arrays), "native").run(arrays)


def region_inputs(count, channels):
    corners = numbers(count, 2, scale=9) + 5
    boxes = np.concatenate([corners, corners + numbers(count, 2, scale=6) + 5], 1)
    return [numbers(2, channels, 11, 13), boxes, _rng.integers(0, 2, count)]


@pytest.mark.parametrize("samples", first_and_slow(0, 2, None))
def test_means_of_regions_and_their_gradient(samples):
    def function(*inputs):
        return apply(regions.REGION_MEAN, *inputs, bins=(3, 2), samples=samples)

    check(
        with_gradients(function), region_inputs(9, 11), region_inputs(0, 3), region_inputs(50, 130)
    )


def test_maxima_of_regions():
    x, *places = region_inputs(50, 130)
    calls = region_inputs(9, 11), region_inputs(0, 3), [with_corners(x.round(1)), *places]
    check(lambda *inputs: apply(regions.REGION_ARGMAX, *inputs, bins=(3, 2)), *calls)


def test_a_region_of_an_image_that_does_not_exist_is_refused():
    x, boxes, images = arrays = region_inputs(3, 2)
    program = capture(lambda *xs: apply(regions.REGION_MEAN, *xs, bins=(2, 2), samples=2), arrays)
    with pytest.raises(IndexError):
        compile_program(program, "native").run([x, boxes, images + 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "test",
    [
        lambda: test_recurrent_layers_and_their_gradients("lstm", 19, True, True, "float32"),
        lambda: test_scans("float32"),
        test_the_largest_few,
        lambda: test_nonzero("float32"),
        lambda: test_pooling_over_three_axes_and_the_places_of_maxima(True),
        test_sine_and_cosine_keep_their_stated_error,
        test_powers_keep_their_stated_error,
        lambda: test_half_floats_convert_exactly(np.float16),
        lambda: test_means_of_regions_and_their_gradient(2),
        test_maxima_of_regions,
    ],
)
def test_on_other_processors(test, processor):
    test()
