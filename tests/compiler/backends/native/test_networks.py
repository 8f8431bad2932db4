"""Products, windows and their chains at odd sizes that threads share, against guard pages."""

import random

import numpy as np
import pytest

import guards
from engines import assert_equal, eager
from optimizing import capture, normal, weight
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.lowering import large_windows, winograd
from sampan.nn.quant.rounding import to_levels
from sampan.runtime import ops
from sampan.runtime.ops import activation, convolution, normalization, pooling
from special_values import assert_alike

IMAGE = (0, 2, 3)


def conv(x, filters, kernel=(1, 1), strides=(1, 1), pads=((0, 0),) * 2, dilation=1, groups=1):
    w = weight(filters, x.dims[1] // groups, *kernel)
    y = convolution.conv(x, w, strides, pads, (dilation, dilation), groups)
    return y + weight(filters, 1, 1)


def window(rng):
    kernel = rng.choice([(3, 3), (5, 5), (1, 3), (2, 4), (7, 1), (2, 15)])
    pads = tuple((rng.randrange(n), rng.randrange(n)) for n in kernel)
    return {"kernel": kernel, "strides": (rng.randint(1, 2), rng.randint(1, 3)), "pads": pads}


def image(rng, channels):
    return normal(rng.randint(1, 3), channels, rng.randint(30, 47), rng.randint(30, 61))


# Each gives a function, its input, and the axes of that which may be open.
def direct(rng):
    filters, how = rng.randint(1, 70), window(rng) | {"dilation": rng.randint(1, 2)}
    return lambda x: conv(x, filters, **how), image(rng, rng.choice([1, 3, 7, 13, 21])), IMAGE


def grouped(rng):
    groups, each, how = rng.randint(2, 5), rng.randint(1, 19), window(rng)
    function = lambda x: conv(x, groups * each, groups=groups, **how)
    return function, image(rng, groups * rng.randint(1, 9)), IMAGE


def depthwise(rng):
    channels, how = rng.choice([3, 9, 37, 67, 131]), window(rng) | {"dilation": rng.randint(1, 2)}
    return lambda x: conv(x, channels, groups=channels, **how), image(rng, channels), IMAGE


def pooled(rng):
    how, exclusive = window(rng) | {"ceil_mode": False}, rng.random() < 0.5
    both = lambda x: [pooling.max_pool(x, **how), pooling.avg_pool(x, exclusive=exclusive, **how)]
    return both, image(rng, rng.choice([1, 5, 19, 67])), IMAGE


def winograd_2(rng):
    filters, pads = rng.randint(16, 70), ((rng.randrange(3), 1), (1, rng.randrange(3)))
    function = lambda x: activation.relu(conv(x, filters, (3, 3), pads=pads))
    return function, image(rng, rng.randint(16, 70)), IMAGE


def winograd_4(rng):
    return winograd_2(rng)


def large_window(rng):
    kernel, filters = rng.choice([(9, 9), (7, 8), (5, 5), (4, 11), (2, 6)]), rng.randint(32, 50)
    pads = tuple((rng.randrange(n), rng.randrange(n)) for n in kernel)
    function = lambda x: activation.relu(conv(x, filters, kernel, pads=pads))
    return function, image(rng, rng.randint(32, 50)), IMAGE


def with_zeros(rng):
    """From nearly all zeros to none, so that tiles go both ways."""
    channels, filters = 8 * rng.choice([8, 11, 25, 70]), rng.choice([64, 90, 185, 250])
    how = rng.choice([{}, {"kernel": (3, 2), "strides": (2, 2), "pads": ((1, 1), (0, 1))}])

    def block(x):
        y = activation.relu(conv(activation.relu(x), filters, **how) / 8)
        return [y, ops.transpose(y, (0, 2, 3, 1))[..., :64] @ weight(64, 96)]

    x = normal(2, channels, rng.randint(20, 30), rng.randint(20, 30))
    return block, x + np.linspace(-2, 2, x.shape[2], dtype="float32")[:, None], IMAGE


def decoding(rng):
    """Heavy weights in a chain, which has one row or a few at the other sizes."""
    width, wide = 8 * rng.randint(40, 80), rng.randint(900, 1100)

    def layer(x):
        y = normalization.layer_norm(x, weight(width), weight(width, seed=1), 1, 1e-5)
        return y @ weight(width, wide) / 16

    return layer, normal(rng.choice([1, 2, 150]), width), (0,)


def mobile(rng):
    channels, wide, stride = rng.randint(5, 30), rng.randint(30, 140), rng.randint(1, 2)

    def block(x):
        y = activation.hardswish(conv(x, wide))
        y = conv(y, wide, (3, 3), (stride, stride), ((1, 1),) * 2, groups=wide)
        y = conv(activation.relu(y), channels)
        return y + x if stride == 1 else y * ops.sigmoid(ops.reduce_mean(y, (2, 3), True))

    return block, image(rng, channels), IMAGE


def attention(rng):
    def attend(x):
        scores = (x @ weight(x.dims[3], x.dims[3])) @ ops.matrix_transpose(x) / 8
        return activation.softmax(scores, 3) @ x

    return attend, normal(2, rng.randint(1, 3), rng.randint(70, 190), rng.randint(9, 40)), (0, 2)


def feed_forward(rng):
    width, wide = rng.randint(30, 90), rng.randint(500, 1100)

    def layer(x):
        y = normalization.layer_norm(x, weight(width), weight(width, seed=1), 1, 1e-5)
        return x + activation.gelu(y @ weight(width, wide) / 4, approximate=False) @ weight(
            wide, width
        )

    return layer, normal(rng.randint(50, 300), width), (0,)


def short_rows(rng):
    """Planes become channels, and rows too short for a vector get a kernel of their own."""
    planes, width = rng.randint(2, 3), rng.choice([5, 7, 12, 18, 21, 31])

    def both(x):
        y = ops.copy(ops.transpose(x, (0, 2, 3, 1))) @ weight(planes, width)
        return [conv(x, width, (3, 3), pads=((1, 1),) * 2), y, ops.tanh(y[::-1] * weight(width))]

    return both, image(rng, planes), IMAGE


def reductions(rng):
    axes = [(0,), (2,), (0, 2), None]
    function = lambda x: [ops.reduce_mean(x * x, a) for a in axes] + [ops.reduce_max(x, 1)]
    return function, normal(rng.randint(60, 99), rng.randint(3, 40), rng.randint(200, 999)), (0, 2)


KINDS = [direct, grouped, depthwise, pooled, winograd_2, winograd_4]
KINDS += [large_window, with_zeros, decoding, mobile, attention, feed_forward]
KINDS += [short_rows, reductions]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


def check(kind, seed, monkeypatch):
    side = {winograd_2: 2, winograd_4: 4}.get(kind)
    if side:
        monkeypatch.setattr(winograd, "side_for", lambda *_: side)
    if kind is large_window:
        monkeypatch.setattr(large_windows, "pays", lambda *_: True)
    function, x, open_axes = kind(rng := random.Random(seed))
    program = capture(function, x, open_axes=open_axes * (seed % 2))
    reference = compile_program(program, "numpy")
    ways = {1: "end", 2: "start", 3: "end", 7: "start"}
    executables = [guards.Guarded(program, side, threads=n) for n, side in ways.items()]
    first, *others = (executable.run([x]) for executable in executables)
    assert_equal(first, reference.run([x]), 2e-4)
    for results in others:
        assert [y.tobytes() for y in results] == [y.tobytes() for y in first]
    assert {(each.backend, each.reruns) for each in executables} == {("native", 0)}
    for executable in executables * 3 * (seed % 2):
        sizes = [
            rng.choice([0, 1, 1, 2, 5, 17]) if a in open_axes else n for a, n in enumerate(x.shape)
        ]
        try:
            expected = reference.run([small := normal(*sizes)])
        except ValueError:
            with pytest.raises(ValueError):
                executable.run([small])
        else:
            assert_equal(executable.run([small]), expected, 2e-4)


@pytest.mark.filterwarnings("ignore")
@each_kind
@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n != 1)) for n in range(12)]
)
def test_results_are_right_and_the_same_on_any_threads(kind, seed, monkeypatch, many_cores):
    check(kind, seed, monkeypatch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param(
            kind,
            seed,
            marks=[pytest.mark.slow] * (seed > 21 or kind not in (mobile, winograd_4, with_zeros)),
        )
        for kind in KINDS
        for seed in (21, 22, 23)
    ],
)
def test_on_other_processors(kind, seed, processor, monkeypatch, many_cores):
    check(kind, seed, monkeypatch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [2, 4])
def test_winograd_keeps_what_is_not_finite_in_its_place(side, monkeypatch):
    monkeypatch.setattr(winograd, "side_for", lambda *_: side)
    x = normal(5, 17, 13, 11)
    x[:3, 16, 4, 3] = np.inf, -np.inf, np.nan
    x[3, 0, 0, 0], x[3, 5, 1, 1], x[3, 2, 12, 10] = np.inf, -np.inf, np.nan
    # The transforms overflow here, and the convolution does not.
    x[4, 3, 6:8, 4:8] = 3e38
    function = lambda x: conv(x, 19, (3, 3), pads=((1, 1),) * 2)
    executable = guards.Guarded(capture(function, x, open_axes=IMAGE), "end")
    (got,), (expected,) = executable.run([x]), eager(function, [x])
    assert_alike(got[:4], expected[:4], False, 1e-4, 1e-4)
    assert_alike(got[4], expected[4], False, 1e-4, 1e34)
    assert (executable.backend, executable.reruns) == ("native", 0)


def kernels_of(executable, x):
    return {name for timing in executable.profile([x]) for name in timing.kernel.split("+")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [5, 9])
def test_a_large_window_is_transformed_and_keeps_what_is_not_finite_in_its_place(side):
    x = normal(3, 64, 31, 29)
    x[:, 16, 14, 3] = np.inf, -np.inf, np.nan
    function = lambda x: conv(x, 64, (side, side), pads=((4, 1),) * 2)
    executable = compile_program(capture(function, x), "native")
    (got,), (expected,) = executable.run([x]), eager(function, [x])
    assert_alike(got, expected, False, 1e-4, 2e-5 * abs(expected[np.isfinite(expected)]).max())
    assert "winograd_input" in kernels_of(executable, x) and not executable.reruns


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("odd", [1.0, np.inf])
def test_zeros_are_skipped_only_where_that_changes_nothing(odd):
    x, w = normal(40, 128), normal(128, 96)
    x[1, 5], x[2, 7], x[3], w[9, 9] = np.nan, np.inf, -1, odd
    function = lambda x: activation.relu(x) @ ops.constant(w)
    executable = compile_program(capture(function, x), "native")
    assert_alike(executable.run([x])[0], eager(function, [x])[0], False, 1e-4, 1e-4)
    skips = odd == 1 and target().lanes >= 8
    assert ("sparse_products" in kernels_of(executable, x)) == skips and not executable.reruns


@pytest.mark.parametrize("away", [False, True])
@pytest.mark.parametrize("signed", [False, True])
def test_zeros_are_skipped_after_rounding_to_levels(signed, away):
    def function(x):
        ranges = ops.constant(np.array(2, "f4"))
        return to_levels(x if signed else activation.relu(x), ranges, 127, away) @ weight(128, 96)

    executable = compile_program(capture(function, x := normal(40, 128)), "native")
    assert_alike(executable.run([x])[0], eager(function, [x])[0], False, 1e-4, 1e-3)
    skips = not signed and target().lanes >= 8
    assert ("sparse_products" in kernels_of(executable, x)) == skips


@pytest.mark.parametrize(
    ("activate", "skips"),
    [(lambda x: activation.hardtanh(x, low=0.0, high=6.0), True), (activation.hardswish, False)],
)
def test_zeros_are_looked_for_after_what_makes_many(activate, skips):
    x = normal(40, 128)
    executable = compile_program(capture(lambda x: activate(x) @ weight(128, 96), x), "native")
    assert ("nonzeros" in kernels_of(executable, x)) == (skips and target().lanes >= 8)
