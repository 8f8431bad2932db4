"""Ops at the edges of their dtypes, compiled, saved and exported, against eager code."""

import functools
import importlib.util
import itertools
import linecache
from typing import NamedTuple

import numpy as np
import pytest

import sampan as paddle
from oracles import leaves
from recorded import harness
from sampan.compiler.backends.choice import BACKENDS
from sampan.formats.description import ModelError
from sampan.formats.trials import onnx_runner
from sampan.pir_utils import DygraphOldIrGuard, DygraphPirGuard
from sampan.static import InputSpec
from special_values import assert_alike, edges, pairs

nan, inf = np.nan, np.inf
NAMES = {"paddle": paddle, "F": paddle.nn.functional, "nan": nan, "inf": inf}
for name, kind in {
    "lstm": paddle.nn.LSTM,
    "gru": paddle.nn.GRU,
    "rnn": paddle.nn.SimpleRNN,
}.items():
    NAMES[name] = harness.makers(paddle, np.random.default_rng(0))["seeded"](
        kind(3, 5, 1, "bidirect")
    ).eval()
NAMES["relu_rnn"] = paddle.nn.SimpleRNN(3, 5, activation="relu").eval()


class Row(NamedTuple):
    """An expression of `x` and `y`, and its calls. Sizes that differ among those are open."""

    code: str
    calls: list
    # Whether zeros must have eager's signs, and the absolute error that is allowed.
    zeros: bool
    error: float


ROWS = {}


def rows(codes, *calls, zeros=True, error=1e-36, label=""):
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    for code in filter(None, map(str.strip, codes.replace("\n", ";").split(";"))):
        name = f"{code} | {calls[0][0].dtype} {label}".strip()
        assert name not in ROWS
        ROWS[name] = Row(code, calls, zeros, error)


def each(template, names):
    return ";".join(template.format(name) for name in names.split())


def spoiled(*shape, dtype="float32"):
    """Ordinary numbers, with one kind of special value in each item of the batch."""
    x = np.random.default_rng(shape).uniform(-2, 2, (7, *shape)).astype(dtype)
    flat = x.reshape(7, -1)
    for row, value in zip(flat, (nan, inf, -inf, nan)):
        row[len(row) // 3] = value
    flat[3, [0, -1]], flat[4, [1, -2]], flat[5] = (inf, nan), (inf, -inf), -inf
    return x


def ramp(*shape):
    return np.random.default_rng(shape).permutation(np.prod(shape)).reshape(shape).astype("f4") - 9


for dtype in ("float32", "float64"):
    x = edges(dtype)
    rows(
        each("paddle.{}(x)", "abs neg sign floor ceil round trunc frac exp expm1 log log1p log2")
        + ";"
        + each("paddle.{}(x)", "sqrt rsqrt reciprocal square sin cos tanh isnan isinf isfinite")
        + """
        x + 0; x - 0; 0 - x; x * 0; x * 1; x * -1; x / 0; 1 / x; x / 3; x + 1e-3; x * 1e-3
        x // 0; x % 0; x // 3; x % 3; x % -3; x // inf; x % inf
        x ** 0; x ** 0.5; x ** 2; x ** 3; x ** -1; x ** -0.5; x ** 1.5; 2 ** x
        x.clip(-1, 1); x.clip(min=1); x.clip(max=1); x.clip(1, 2).clip(3, 4); F.relu(x).clip(1, 2)
        paddle.nan_to_num(x); x.astype('bool'); x.astype('float16').astype(x.dtype) * 2
        (x + 1).astype('float32').astype('float64') + 1; (x + 1).astype('bool').astype(x.dtype) + 1
        x.clip(-99, 99).nan_to_num().astype('int32').astype(x.dtype) + 1
        F.sigmoid(x); paddle.log(F.sigmoid(x)); F.sigmoid(x) * 3; F.sigmoid(x) * F.sigmoid(x * 2)
        F.leaky_relu(x); F.leaky_relu(x, 2.0); F.hardtanh(x); F.softsign(x)
        paddle.where(x > 1, -0.0, x); paddle.where(x > 1, x, 0.0); x.masked_fill(x > 1, -inf)
        paddle.concat([x * 0.0, x * -0.0]); F.pad(x, [1, 1], value=-0.0)
        F.pad(x, [1, 1], value=nan)
        paddle.concat([x, paddle.to_tensor([0.0, -0.0], x.dtype)]); paddle.full_like(x, -0.0)
        paddle.concat([x, paddle.to_tensor([nan, inf, -inf, 1e-30], x.dtype)])
        paddle.full_like(x, nan); paddle.full_like(x, -inf); F.pad(x, [1, 0], value=0.1)
        paddle.nonzero(x); paddle.flip(x, 0)
        1 / (x + 0); 1 / (0 + x); 1 / (x - -0.0); 1 / (x + paddle.zeros_like(x))
        F.relu(x).clip(-3, -1)
        x + 1e20 - 1e20; x * 1e-25 * 1e-25; x * 1e20 / 1e20; x / 1e20 / 1e20
        paddle.log(paddle.exp(x))
        paddle.sqrt(x * x); paddle.log(x ** 2); paddle.exp(x) * paddle.exp(-x); (x ** 2) ** 0.5
        paddle.where(x[:, None] > 1, x[:, None], x); paddle.where(x[:, None] > 1, x, x[:, None])
        """,
        x,
    )
    rows("F.relu(x); F.relu6(x); F.hardsigmoid(x); F.hardswish(x); F.silu(x)", x, error=1e-7)
    rows(
        each("paddle.{}(x, y)", "maximum minimum fmax fmin atan2 pow heaviside hypot logaddexp")
        + """
        x + y; x - y; x * y; x / y; x // y; x % y; 1 / x * y; x / y / y; x / (y / x); x == y
        x != y; x < y; x >= y
        paddle.where(x < y, x, y); paddle.where(x == x, x, y); paddle.where(~(x < y), x, y)
        paddle.clip(x, y, y + 1); paddle.logical_and(x, y)
        """,
        pairs(dtype),
    )
    rows(
        each("x.{}(1)", "sum mean prod max min argmax argmin sort argsort cumsum logsumexp var")
        + """
        x.max(); x.sum(0); x.min(0); x.argsort(1, True); x.topk(3); x.topk(2, largest=False)
        F.softmax(x); F.log_softmax(x); F.softmax(x, 0); F.layer_norm(x, [19]); x @ x.T; x.median(1)
        F.normalize(x); x.nansum(1); x.any(1); x.kthvalue(2, 1); x.argmax(0); x.argmin(0)
        x.argsort(0)
        x.put_along_axis(x[:, :2].isnan().astype('int64'), x[:, 5:7], 1, 'amax')
        F.batch_norm(x, x[6], x[6] * x[6], x[6], x[6]); F.instance_norm(x[None])
        """,
        spoiled(19, dtype=dtype),
        zeros=False,
        error=1e-5,
    )
    rows(
        """
        F.max_pool2d(x, 2); F.max_pool2d(x, 3, 2, 1); F.max_pool2d(x, 2, ceil_mode=True)
        F.max_pool2d(x, 2, return_mask=True); F.max_pool1d(x[:, 0], 2); F.max_pool3d(x[:, None], 2)
        F.avg_pool2d(x, 2); F.avg_pool2d(x, 3, 2, 1); F.avg_pool2d(x, 3, 2, 1, True, False)
        F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, 3); F.adaptive_max_pool2d(x, 3)
        F.interpolate(x, scale_factor=2); F.interpolate(x, [4, 9])
        F.interpolate(x, scale_factor=2, mode='bilinear'); F.interpolate(x, [4, 9], mode='bilinear')
        F.interpolate(x, [5, 9], mode='bilinear'); F.interpolate(x, [8, 9], mode='bicubic')
        """,
        spoiled(2, 5, 7, dtype=dtype),
        zeros=False,
        error=1e-5,
    )

rows(
    each("paddle.{}(x)", "erf tan asin acos atan sinh cosh asinh acosh atanh")
    + ";"
    + each("F.{}(x)", "softplus log_sigmoid elu selu celu mish softshrink hardshrink"),
    edges("float32"),
)
rows("F.gelu(x); F.gelu(x, True); F.tanhshrink(x)", edges("float32"), error=1e-6)
rows(
    "x + y; x * y; x / y; x // y; paddle.where(x < y, x, y); x * y / y",
    pairs("float16"),
)
rows(
    each("F.{}(F.conv2d(x, y, padding=1))", "relu relu6 hardswish hardsigmoid sigmoid tanh silu")
    + """
    F.leaky_relu(F.conv2d(x, y)); F.max_pool2d(F.conv2d(x, y), 2)
    F.conv2d_transpose(x, y, stride=2)
    F.conv2d(x, y[:, :1], padding=1, groups=16); F.relu(x @ y.reshape([-1, 6])[:6] + 1)
    """,
    (spoiled(16, 5, 6), ramp(16, 16, 3, 3) / 9000 - 0.1),
    zeros=False,
    error=1e-5,
)
rows(each("{}(x)", "lstm gru rnn"), spoiled(4, 3), zeros=False, error=1e-5)
rows("gru(x, None, y)", (spoiled(4, 3), np.array([1, 4, 2, 3, 4, 1, 2])), zeros=False, error=1e-5)
rows(
    "F.softmax(x @ x.mT / 2) @ y; F.softmax(y @ y.mT) @ x",
    (spoiled(1, 512, 2), ramp(7, 1, 512, 2) / 4000),
    zeros=False,
    error=1e-4,
)
rows("relu_rnn(x)", spoiled(4, 3)[[0, 6]], zeros=False, error=1e-5)
rows("paddle.ones([1]) / x.sum() * y.sum()", (ramp(2), ramp(3)))
rows("(x * 1e-20) @ (x * 1e-20); (x / 1e20) @ x; x @ x * 1e-20", np.full((2, 2), 1e20, "f4"))

for dtype in ("int32", "int64", "int8", "uint8"):
    x, y = pairs(dtype)
    rows(
        each("paddle.{}(x, y)", "maximum minimum")
        + "; x + y; x - y; x * y; x == y; x < y; x & y; paddle.where(x < y, x, y)",
        (x, y),
    )
    rows("x ** y; x << y; x >> y", (x, np.maximum(y, y.min() + 1)))
    rows("x // y; x % y", (x, np.where(y == 0, 3, y)))
    rows(
        """
        -x; x.abs(); x.sign(); x + 1; x * 3; x + 100; x // 7; x % 7; x // 1; x ** 2; x ** 5
        x.clip(min=1); x.clip(max=100); F.relu(x); x.astype('float32'); x.astype('int32')
        x.astype('int8').astype(x.dtype) + 1; F.pad(x, [1, 1], value=1); x << 3; x >> 3
        x.sum(); x[::2].sum(); x[-3:].prod(); x.cumsum(); x.max(); x.min(); x.argmax(); x.argmin()
        x.sort(); x.topk(2); x @ x; x.round(); x.floor(); x.reshape([-1, 1]).prod(0, True)
        """,
        edges(dtype),
    )
rows(
    """
    x + (2**53 + 1); x * (2**24 + 1); x == 2**53 + 1; x // -7; x % -7; x // (2**53 + 1); x.pow(39)
    x.clip(-(2**53) - 1, 2**53 + 1); paddle.full_like(x, 2**62 + 1)
    F.pad(x, [1, 0], value=2**53 + 1)
    x + x.shape[0] * (2**53 + 1) // 3; x + x.shape[0] * -(2**53 + 1) % 1000
    x + round(x.shape[0] / 2)
    x + paddle.arange(2**53, 2**53 + x.shape[0]); x + -x.shape[0] // 2
    x + round(x.shape[0] / 4 + 0.25); x + int(x.shape[0] // 0.1)
    x + (x.shape[0] + 2**60) // (x.shape[0] - 2)
    """,
    edges("int64"),
    edges("int64")[:5],
)

IMAGES = [ramp(1, 2, height, width) for height, width in itertools.pairwise(range(3, 15))]
for mode, factor in itertools.product(("nearest", "bilinear"), "5/6 2/3 1/3 0.7 7/6 1.1".split()):
    code = f"F.interpolate(x, scale_factor={factor}, mode={mode!r})"
    rows(code, *IMAGES, ramp(1, 2, 30, 60), error=1e-2)
    rows(code, ramp(1, 2, 12, 30), error=1e-2, label="fixed")
rows(
    """
    F.interpolate(x, scale_factor=1.1, mode='bicubic'); F.interpolate(x, [7, 1], mode='bilinear')
    F.interpolate(x, [6, 6])
    F.interpolate(x, scale_factor=5/6, mode='bilinear', align_corners=True)
    F.interpolate(x[:, 0], scale_factor=5/6, mode='linear', data_format='NCW')
    """,
    *IMAGES,
    error=1e-2,
)
UNEVEN_WINDOWS = [
    *(f"{window}, ceil_mode=True" for window in ("2, 2, 1", "3, 3", "3, 2, 1", "2, 3")),
    "3, 2, 'SAME'",
    "2, 1, [0, 1, 1, 0]",
]
for window in ["2, 2", "3, 3", "3, 2, 1", *UNEVEN_WINDOWS]:
    rows(
        f"""
        F.max_pool2d(x, {window}); F.max_pool2d(x, {window}, return_mask=True)
        F.avg_pool2d(x, {window}); F.avg_pool2d(x, {window}, exclusive=False)
        """,
        *[ramp(1, 2, height, height + 1) for height in range(2, 9)],
        zeros=False,
        error=1e-5,
        label="sizes",
    )


def function_of(row):
    parameters = ", ".join("xy"[: len(row.calls[0])])
    source, filename = (
        f"def case({parameters}):\n    return {row.code}\n",
        f"<{row.code} {parameters}>",
    )
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    names = dict(NAMES)
    exec(compile(source, filename, "exec"), names)
    return names["case"]


def specs_of(row):
    def spec(*arrays):
        sizes = zip(*(x.shape for x in arrays))
        return InputSpec([n[0] if len(set(n)) == 1 else None for n in sizes], arrays[0].dtype.name)

    return list(map(spec, *row.calls))


def on_arrays(function):
    return lambda arrays: [y.numpy() for y in leaves(function(*map(paddle.to_tensor, arrays)))]


def compiled(backend, function, specs, prefix):
    static = paddle.jit.to_static(function, specs, backend=backend, full_graph=True)

    def run(arrays):
        results, report = on_arrays(static)(arrays), paddle.jit.report(static)
        assert not report.fallbacks
        assert all("refused" not in str(graph.executable.fallbacks) for graph in report.graphs)
        return results

    return run


def saved(guard, function, specs, prefix):
    with guard():
        paddle.jit.save(function, prefix, specs)
    return on_arrays(paddle.jit.load(prefix))


def exported(function, specs, prefix):
    paddle.onnx.export(function, prefix, specs)
    return onnx_runner(prefix.with_suffix(".onnx"))


WAYS = {
    **{name: functools.partial(compiled, name) for name in BACKENDS if name != "auto"},
    "pir": functools.partial(saved, DygraphPirGuard),
    "legacy": functools.partial(saved, DygraphOldIrGuard),
    "onnx": exported,
}
# The rows that cannot be written, and the op that the error names.
REFUSED = {"onnx": {"paddle.atan2(x, y) | float64": "atan2"}}
needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs sampan[xla]")


def marked(way, name):
    usual = ROWS[name].calls[0][0].dtype in ("float32", "int64")
    marks = [] if usual and way not in ("numpy", "xla", "legacy") else [pytest.mark.slow]
    return pytest.param(way, name, marks=marks + [needs_jax] * (way == "xla"))


@pytest.mark.parametrize(("way", "name"), [marked(way, name) for way in WAYS for name in ROWS])
def test_the_values_are_those_of_eager_code(way, name, prefix):
    row = ROWS[name]
    function = function_of(row)
    if op := REFUSED.get(way, {}).get(name):
        with pytest.raises(ModelError, match=op):
            WAYS[way](function, specs_of(row), prefix)
        return
    run = WAYS[way](function, specs_of(row), prefix)
    for arrays in row.calls:
        for got, expected in zip(run(arrays), on_arrays(function)(arrays), strict=True):
            assert_alike(got, expected, row.zeros, error=row.error)
