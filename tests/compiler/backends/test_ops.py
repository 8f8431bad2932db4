"""One table of ops: the kernel against the shape rule and each back end, values and gradients."""

import importlib.util
import pkgutil

import numpy as np
import pytest

from engines import COMPILING, assert_equal, capture, eager, every_axis, with_gradients
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.executable import prepared
from sampan.compiler.backends.onnx import LOWERINGS, NUMPY_ONLY
from sampan.compiler.ir import Program, branch, loop
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.custom_gradient import attach_gradient
from sampan.runtime.op import OPS
from sampan.runtime.ops import (
    accumulation,
    activation,
    convolution,
    normalization,
    ordering,
    pooling,
    recurrent,
    resize,
    transcendental,
)

nan, inf, S = np.nan, np.inf, np.s_
LOWEST = -(2**63)
EXACT = ["bool", "int8", "uint8", "int16", "int32", "int64"]
FLOATS = ["float16", "float32", "float64"]
_rng = np.random.default_rng(0)


def f(*shape, dtype="float32"):
    """Numbers with no ties, or small integers."""
    if dtype in EXACT:
        return np.asarray(
            _rng.integers(0, 2, shape) if dtype == "bool" else _rng.integers(-99, 99, shape)
        ).astype(dtype)
    return np.asarray(_rng.uniform(-2, 2, shape), dtype)


def a(*values, dtype="float32"):
    return np.array(values, dtype)


def i(*values):
    return np.array(values, "int64")


CASES = []
CORNERS = a(0, 1, -1, 0.5, 1.5, -2.5, 3, -20, 50, 1e-9, inf, -inf, nan)


def case(name, function, *arrays, engine="onnxruntime", opened=every_axis, slope=True):
    """`engine` answers for ONNX Runtime: "rerun" is NumPy after a failed run, None anyone."""
    function = with_gradients(function) if slope else function
    arrays = [np.asarray(array) for array in arrays]
    label = f"{name} {' '.join(f'{x.dtype}{list(x.shape)}' for x in arrays[:2])}"
    CASES.append(pytest.param(function, arrays, engine, opened, id=label))


def family(module, names):
    return [(name, getattr(module, name)) for name in names.split()]


def together(functions):
    return lambda *inputs: [function(*inputs) for _, function in functions]


COMPARISONS = family(ops, "equal not_equal less less_equal greater greater_equal")
for dtype in EXACT + FLOATS:
    x, y = f(2, 3, dtype=dtype), f(3, dtype=dtype)
    case("compare", together(COMPARISONS), x, x[0])
    case("combine", together(family(ops, "add multiply maximum minimum")), x, y)
    case("where", lambda x, y: [ops.where(x > y, x, y), ops.clip(x, 0, 1), ops.clip(x, y, 1)], x, y)
    case(
        "cast",
        lambda x: [ops.cast(abs(x), dtypes.as_dtype(to)) for to in EXACT + FLOATS],
        x,
        slope=False,
    )
    case("reduce", together(family(ops, "reduce_sum reduce_max reduce_min reduce_any")), x)
    case(
        "along",
        lambda x: [
            ops.reduce_sum(x, 0, True),
            ops.cumsum(x, 1),
            ops.argmax(x, 1),
            ops.argmin(x, 0, True),
        ],
        x,
    )
    case(
        "order",
        lambda x: [ops.argsort(x, 1), ops.argsort(x, 0, True), ordering.top_positions(x, 2, 1)],
        x,
    )
    case(
        "move",
        lambda x: [
            ops.transpose(x, (1, 0)),
            ops.concat([x, x], 1),
            ops.pad(x, [(0, 1), (2, 0)], 1),
            ops.nonzero(x),
        ],
        x,
    )
    case(
        "scatter",
        lambda x, y, k: [
            ops.scatter(x, [k], y, 1, how) for how in ("assign", "add", "maximum", "minimum")
        ],
        x,
        y,
        i(0, -1, 0),
    )
    case("matmul", lambda x: ops.matmul(x, ops.transpose(x, (1, 0))), x)
    if dtype != "bool":
        y = np.where(y == 0, 3, y)
        case("signed", together(family(ops, "subtract floor_divide remainder")), x, y)
        case("by constants", lambda x: [x // 7, x % 7, x**2, x**3, activation.relu(x)], x)
        case("unary", together(family(ops, "negative absolute sign floor ceil")), x)
    if dtype in EXACT:
        case("bits", lambda x, y: [x & y, x | y, x ^ y, ~x], x, y)
for dtype in EXACT[1:]:
    case(
        "shift",
        lambda x, y: [ops.left_shift(x, y), ops.right_shift(x, y)],
        f(3, dtype=dtype),
        a(0, 3, 6, dtype=dtype),
    )

ACTIVATIONS = [
    *family(activation, "relu silu hardswish"),
    ("leaky_relu", lambda x: activation.leaky_relu(x, alpha=0.1)),
    ("hardsigmoid", lambda x: activation.hardsigmoid(x, alpha=0.2, beta=0.5)),
    ("hardtanh", lambda x: activation.hardtanh(x, low=-1.0, high=0.7)),
    ("gate", lambda x: ops.sigmoid(x) * x),
    *family(ops, "exp log sqrt sin cos tanh sigmoid round_even sign floor"),
    *family(transcendental, "expm1 log1p"),
]
SINGLE_ONLY = [
    *family(transcendental, "tan asin acos atan sinh cosh asinh acosh atanh"),
    ("erf", ops.erf),
    ("softplus", activation.softplus),
    ("elu", lambda x: activation.elu(x, alpha=0.5)),
    ("gelu", lambda x: activation.gelu(x, approximate=False)),
    ("gelu with tanh", lambda x: activation.gelu(x, approximate=True)),
]
for name, function in ACTIVATIONS + SINGLE_ONLY:
    case(name, function, f(2, 5))
case("corners", together(ACTIVATIONS + SINGLE_ONLY), CORNERS, slope=False)
case("activations", together(ACTIVATIONS), f(7, dtype="float64"), slope=False)
case("activations", together(ACTIVATIONS + SINGLE_ONLY), f(7, dtype="float16"), slope=False)
case("no kernel", together(SINGLE_ONLY[:10]), f(7, dtype="float64"), engine="numpy", slope=False)
case("pieces", together(SINGLE_ONLY[10:]), f(7, dtype="float64"), engine=None, slope=False)
case(
    "small results",
    lambda x: [ops.log(ops.sigmoid(x)), transcendental.expm1(x) / x, transcendental.log1p(x) / x],
    a(-30, 1e-6, 1e-12),
    slope=False,
)
for name, function in [
    *family(ops, "divide floor_divide remainder power maximum minimum"),
    *COMPARISONS,
]:
    case(f"corners of {name}", function, CORNERS[:, None], CORNERS, slope=False)
case("atan2", transcendental.atan2, a(1, -1, 0, -0.0)[:, None], a(2, -2), slope=False)
case("atan2 of zeros", transcendental.atan2, a(0, 1), a(-0.0, 0), slope=False)
case("power", lambda x, y: [x**y, x**0.5, x**-1.0], abs(f(4)), f(4))
case("clip", lambda x: [ops.clip(x, 1, -1), ops.clip(x, -1, nan)], CORNERS, slope=False)

BIG = i(2**62 + 1, -(2**62) + 5, 2**31 + 5, LOWEST, 7, -7)
case(
    "large",
    lambda x, y: [x // y, x % y, ops.maximum(x, y), x * y],
    BIG[:, None],
    i(-1, 1, 3, -3, 2**40 + 1, LOWEST),
)
case(
    "large",
    lambda x: [ops.reduce_sum(x), ops.reduce_max(x), ops.argsort(x, 0), x // 10, ops.sign(x)],
    BIG,
)
case(
    "wrapping",
    lambda x: [ops.reduce_sum(x), x // -1],
    a(2**31 - 1, 5, 9, -(2**31), 2**31 - 1, dtype="int32"),
)
case("integer power", ops.power, i(2, -3, -1, 1, 5), i(10, 3, -3, -2, -1))
case("large power", ops.power, i(3), i(39), engine="rerun")
case("product", lambda x: ops.reduce_product(x, 0), f(3, 2, dtype="int64"))
case("large product", ops.reduce_product, i(3**20, 3**19), engine="rerun")
case("long shift", ops.left_shift, i(1, 1), i(63, 70))
for name, function in [
    ("max", ops.reduce_max),
    ("min", ops.reduce_min),
    ("argmax", lambda x: ops.argmax(x, 0)),
    ("argmin", lambda x: ops.argmin(x, 0)),
    ("argsort", lambda x: ops.argsort(x, 0)),
]:
    case(f"NaN in {name}", function, a(1, nan, 3), engine="rerun", slope=False)
    case(f"ties in {name}", function, a(1, -inf, 1, 0, -inf))

for axes in [0, 3, (1, 2), (2, 3), (0, 2, 3), None]:
    for keep in (False, True):
        reductions = family(ops, "reduce_sum reduce_mean reduce_product reduce_max")
        case(
            f"reduce {axes} {keep}",
            lambda x, r=reductions, axes=axes, keep=keep: together(r)(x, axes, keep),
            f(2, 3, 2, 2),
        )
case(
    "long sums",
    lambda x: [ops.reduce_sum(x), ops.reduce_mean(ops.reshape(x, (500, -1)))],
    np.full(500_000, 0.1, "f4"),
    slope=False,
)
case("0-D", together(family(ops, "reduce_sum reduce_mean reduce_max nonzero")), f())
case("0-D", ops.nonzero, np.float32(0))
case(
    "softmax",
    lambda x: [
        function(x, axis)
        for axis in (0, 2)
        for function in (activation.softmax, activation.log_softmax)
    ],
    f(2, 3, 4),
)
case(
    "softmax",
    lambda x: activation.softmax(x, 1),
    np.stack([a(0, -inf), a(-inf, -inf), a(nan, 1)]),
    slope=False,
)
case("broadcast", lambda x, y: x * y, f(3, 1, 2), f(1, 4, 2))
case("matmul", ops.matmul, f(2, 1, 3, 4), f(5, 4, 2))
case("matmul", lambda x, y, z: ops.matmul(x, y) + z, f(2, 3, 4), f(4, 2), f(2))

EMPTY = f(0, 3)
for name, function in [
    (
        "reduce",
        lambda x: [
            ops.reduce_sum(x, 0),
            ops.reduce_mean(x, 0),
            ops.reduce_product(x, 0),
            ops.reduce_sum(x, 1),
            ops.reduce_max(x, 1),
        ],
    ),
    ("integers", lambda x: [ops.reduce_sum(ops.cast(x, dtypes.int64), axis) for axis in (0, 1)]),
    (
        "order",
        lambda x: [ops.argsort(x, 0), ops.argmax(x, 1), ops.cumsum(x, 0), activation.softmax(x, 0)],
    ),
    (
        "move",
        lambda x: [
            ops.reshape(x, (3, -1)),
            ops.concat([x, x], 1),
            ops.pad(x, [(1, 1), (0, 1)], 2),
            ops.nonzero(x),
        ],
    ),
    ("slice", lambda x: [ops.index(x, S[::-1, 1]), ops.index(x, S[1:, ::2])]),
    ("matmul", lambda x: ops.matmul(ops.transpose(x, (1, 0)), x) + 1),
    ("image", lambda x: ops.reduce_mean(ops.reshape(x, (1, 3, *x.dims)), (2, 3))),
]:
    case(f"empty {name}", function, EMPTY, engine=None)

case("broadcast to nothing", lambda x: ops.broadcast_to(x + 1, (0, 3)) * 2, f(1, 3), engine=None)

for key in [
    S[1,], S[-1, 2], S[:, -2], S[1:,], S[:-1, 1:3], S[::2, ::-1], S[-9:9:3, 0], S[3:1,],
    S[2:0:-1, 4::-2], S[-9::-1,], S[:-9:-1, :, 1], S[1, 1:, ::-1], S[: 2**63 - 1,], S[:, :],
]:  # fmt: skip
    case(f"index {key}", lambda x, key=key: ops.index(x, key), f(4, 5, 2))
    case(
        f"update {key}",
        lambda x, key=key: ops.index_update(x, ops.index(x, key) * 3, key),
        f(4, 5, 2),
    )
for n in (-6, -2, 0, 3):
    case(
        f"slice at {n}",
        lambda x, n: [
            ops.index(x, key)
            for key in (S[ops.item(n) :,], S[: ops.item(n) : -2,], S[ops.item(n) :: -1,])
        ],
        f(4),
        n,
    )
case("index by a number", lambda x, n: ops.index(x, (ops.item(n),)), f(4, 2), -1)
case(
    "reshape",
    lambda x: [
        ops.reshape(x, shape)
        for shape in [(-1,), (x.dims[0], -1), (-1, 2), (x.dims[1], x.dims[0], -1), (1, *x.dims)]
    ],
    f(2, 3, 4),
)
case(
    "sizes",
    lambda x: [
        ops.iota(x.dims[0] * 2),
        ops.full((x.dims[1] // 2, 2), 7, dtypes.int32),
        x * x.dims[0],
    ],
    f(2, 5),
)
case(
    "gather",
    lambda x, k: [ops.gather(x, [k], axis) for axis in range(3)],
    f(3, 4, 3),
    i(0, -1, 2, 0).reshape(2, 2),
)
case(
    "gather",
    lambda x, j, k: [ops.gather(x, [j, k], axis) for axis in range(2)],
    f(3, 4, 3),
    i(0, -1)[:, None],
    i(2, -3, 2),
)
case("gather", lambda x, k: ops.gather(x, [k], 1), f(3, 4), -1)
case("gather", lambda x, k: ops.gather(x, [k], 1), f(3, 4), i(), engine=None)
case("take", lambda x, k: ops.take_along_axis(x, k, 1), f(3, 4), i(0, -1, 3, 3).reshape(2, 2))
case(
    "repeats",
    lambda x, y, k: ops.scatter(x, [k], y, 0, "add"),
    f(3, 16, dtype="int64"),
    f(20000, 16, dtype="int64"),
    f(20000, dtype="int64") % 3,
)
case(
    "scatter product",
    lambda x, y, k: accumulation.scatter_product(x, [k], y),
    f(3),
    f(4),
    i(0, 2, 0, -1),
)


def numbers(x, y):
    m, n = ops.item(x), ops.item(y)
    results = [
        m + n,
        m * n - 1,
        m / n,
        m // n,
        m % n,
        abs(m),
        m**2,
        abs(n) ** abs(m),
        m < n,
        m <= n,
        m == n,
    ]
    results += [
        symbolic.minimum(m, n),
        symbolic.maximum(m, n),
        symbolic.select(m < n, m, n),
        (m < 0) ^ (n < 0),
    ]
    results += [
        symbolic.build(name, m)
        for name in ("int", "round", "floor", "ceil", "exp", "sin", "cos", "tanh")
    ]
    results += [symbolic.build(name, abs(m)) for name in ("sqrt", "log")]
    return [ops.scalar(result, dtypes.float64) for result in results]


for pair in [(-7, 2), (7, -3), (-2.5, 2.0), (3.5, -0.75)]:
    case(f"numbers {pair}", numbers, *pair, slope=False)


def image_axes(position, axis):
    return position == 0 and axis != 1


def image_case(name, function, *arrays, **options):
    case(name, function, *arrays, opened=image_axes, **options)


for x, weight, *geometry in [
    ((2, 4, 7, 6), (6, 4, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1),
    ((2, 4, 8, 7), (6, 4, 3, 2), (2, 3), ((1, 0), (2, 1)), (1, 2), 1),
    ((2, 4, 5, 5), (3, 4, 1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1), 1),
    ((2, 4, 5, 6), (3, 4, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1), 1),
    ((1, 2, 4, 4), (3, 2, 1, 1), (1, 1), ((2, 1), (0, 3)), (1, 1), 1),
    ((2, 4, 7, 6), (4, 1, 3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), 4),
    ((2, 4, 7, 6), (6, 2, 3, 3), (1, 1), ((2, 2), (0, 0)), (2, 1), 2),
    ((2, 3, 9), (2, 3, 3), (2,), ((1, 1),), (1,), 1),
    ((1, 2, 4, 5, 4), (2, 2, 2, 3, 2), (1, 2, 1), ((0, 1), (1, 1), (0, 0)), (1, 1, 2), 1),
]:
    image_case(
        f"conv {geometry}",
        lambda x, w, rest=geometry: convolution.conv(x, w, *rest),
        f(*x),
        f(*weight),
    )
image_case(
    "conv with open pads",
    lambda x, w: convolution.conv(x, w, (2,), ((x.dims[2] % 2, 1),), (1,), 1),
    f(1, 2, 7),
    f(2, 2, 3),
)
image_case(
    "conv",
    lambda x, w: convolution.conv(x, w, (1,), ((0, 0),), (1,), 1),
    f(1, 2, 7, dtype="float64"),
    f(2, 2, 3, dtype="float64"),
    engine="onnxruntime+numpy",
)
for extra in (0, 1):
    geometry = {"strides": (2, 2), "pads": ((1, 1), (0, 0)), "dilations": (1, 1), "groups": 2}
    image_case(
        f"transposed {extra}",
        lambda y, w, extra=extra, rest=geometry: convolution.conv_transpose(
            y, w, (2 * y.dims[2] - 1 + extra, 2 * y.dims[3] + 1), **rest
        ),
        f(2, 4, 3, 4),
        f(4, 3, 3, 3),
    )

for size, kernel, strides, pads, ceil_mode, engine in [
    ((6, 7), (2, 2), (2, 2), ((0, 0), (0, 0)), False, "onnxruntime"),
    ((6, 7), (3, 3), (2, 2), ((1, 1), (1, 1)), False, "onnxruntime"),
    ((6, 7), (3, 2), (2, 2), ((1, 1), (0, 0)), True, "onnxruntime"),
    ((7,), (3,), (1,), ((2, 0),), False, "onnxruntime"),
    ((4, 5, 4), (2, 3, 2), (2, 1, 2), ((0, 0), (1, 1), (1, 0)), True, "onnxruntime"),
    ((2, 5), (3, 2), (3, 2), ((0, 0), (0, 0)), False, None),
    ((5, 5), (2, 2), (2, 2), ((1, 1), (1, 1)), True, None),
    ((5, 4), (2, 2), (1, 1), ((2, 2), (0, 0)), False, None),
]:
    window = {"kernel": kernel, "strides": strides, "pads": pads, "ceil_mode": ceil_mode}
    name, x = " ".join(map(str, window.values())), f(2, 2, *size)
    image_case(
        f"max_pool {name}",
        lambda x, w=window: pooling.max_pool(x, **w),
        x - 3,
        engine=engine,
        slope=bool(engine),
    )
    image_case(
        f"max_pool ties {name}",
        lambda x, w=window: pooling.max_pool_indices(x, **w),
        x.round(),
        engine=engine,
    )
    for exclusive in (True, False):
        image_case(
            f"avg_pool {name} {exclusive}",
            lambda x, w=window, e=exclusive: pooling.avg_pool(x, exclusive=e, **w),
            x,
            engine=engine,
        )
image_case(
    "max_pool after pad",
    lambda x: pooling.max_pool(
        ops.pad(x, [(0, 0), (0, 0), (1, 1)]),
        kernel=(3,),
        strides=(1,),
        pads=((0, 0),),
        ceil_mode=False,
    ),
    f(1, 2, 4) - 3,
    slope=False,
)

for mode in ("nearest", "linear", "cubic"):
    for coordinates in ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"):

        def resized(x, how=(mode, coordinates)):
            height, width = x.dims[2:]
            sizes = [
                ((height * 2, width * 4), None),
                ((height * 2, width * 2), (2.0, 2.0)),
                ((7, 1), None),
                ((4, 9), (0.9, 1.6)),
            ]
            return [resize.resize(x, size, scales, *how) for size, scales in sizes]

        image_case(f"resize {mode} {coordinates}", resized, f(1, 2, 5, 6))
image_case(
    "resize",
    lambda x: resize.resize(x, (4, 3, 5), None, "linear", "half_pixel"),
    f(1, 2, 2, 3, 4, dtype="float64"),
)
image_case(
    "resize",
    lambda x: resize.resize(x, (9,), None, "nearest", "asymmetric"),
    f(1, 2, 4, dtype="int64"),
)

for dtype in ("float32", "float64"):
    x, vectors = f(2, 3, 4, 2, dtype=dtype), [abs(f(3, dtype=dtype)) for _ in range(4)]
    image_case("batch_norm", lambda *inputs: normalization.batch_norm(*inputs, 1e-3), x, *vectors)
    case("moments", normalization.moments, x)
    case(
        "layer_norm",
        lambda *inputs: normalization.layer_norm(*inputs, 2, 1e-5),
        x,
        f(4, 2, dtype=dtype),
        f(4, 2, dtype=dtype),
    )

for cell, gates in recurrent.GATES.items():
    for reverse, lengths in [
        (False, None),
        (True, None),
        (False, i(2, 9, 1)),
        (True, i(2, 4, 1)),
        (True, i(0, 4, 1)),
    ]:

        def layer(x, *rest, cell=cell, reverse=reverse):
            end = 4 + recurrent.state_count(cell)
            return recurrent.recurrent(
                x, *rest[:4], rest[4:end], *rest[end:], cell=cell, reverse=reverse
            )

        weights = [f(gates * 2, *shape) / 2 for shape in [(5,), (2,), (), ()]]
        rest = [f(3, 2) for _ in range(recurrent.state_count(cell))] + [lengths] * (
            lengths is not None
        )
        case(
            f"{cell} {reverse} {lengths}",
            layer,
            f(4, 3, 5),
            *weights,
            *rest,
            slope=False,
            opened=lambda position, axis: (position, axis) == (0, 0),
        )

        if lengths is None:
            case(
                f"{cell} of no steps", layer, f(0, 3, 5), *weights, *rest, engine=None, slope=False
            )


def branching(x):
    return branch(ops.reduce_sum(x) > 0, lambda: [x * 2, ops.index(x, S[1:,])], lambda: [-x, x])


def growing(x):
    def body(rows):
        rows = ops.concat([rows, ops.tanh(ops.index(rows, S[-1:,]) + ops.index(x, S[:1,]))])
        return [ops.scalar(rows.dims[0] < 6, dtypes.bool_), rows]

    return loop(ops.reduce_sum(x) > 0, [x], body)


def nested(x):
    def outer(y, n):
        (y,) = loop(ops.reduce_sum(y) < 9, [y], lambda z: [ops.reduce_sum(z) < 9, z * 2])
        (y,) = branch(n % 2 == 0, lambda: [y / 8], lambda: [y / ops.item(n + 9)])
        return [n < 3, y, n + 1]

    return loop(ops.reduce_sum(x) > 0, [x, ops.scalar(0, dtypes.int64)], outer)


for sign in (1, -1):
    x = sign * abs(f(2, 3))
    case(f"if {sign}", branching, x)
    for function in (growing, nested):
        case(f"{function.__name__} {sign}", function, x, slope=False)
        case(f"{function.__name__} gradient {sign}", function, x, engine="onnxruntime+numpy")
case(
    "custom gradient",
    lambda x: attach_gradient([x.detach() * 2], [x], lambda grads: [grads[0] * 5]),
    f(3),
)
case(
    "special",
    lambda x: [
        *together(family(transcendental, "erfinv i0e i1e lgamma"))(x),
        transcendental.copysign(x[0], x),
        accumulation.cumprod(x, 0),
        ops.index_update(x, x[:2], (S[::2],)),
        ops.index_update(x, x[:2], (S[1:],)),
    ],
    a(0.3, -0.7, 0.9),
    engine=None,
    slope=False,
)
case(
    "complex",
    lambda x: [x * x, ops.exp(abs(x)) + 1],
    a(1 + 2j, dtype="complex64"),
    engine="onnxruntime+numpy",
    slope=False,
)
case(
    "bfloat16",
    lambda x: ops.cast(ops.cast(x + 1, dtypes.bfloat16) * 3, dtypes.float32),
    f(3),
    engine="onnxruntime+numpy",
    slope=False,
)


@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), CASES)
def test_every_back_end_agrees_with_the_kernels(function, arrays, engine, opened):
    expected = eager(function, arrays)
    for sizes in ((), opened):
        program = capture(function, arrays, sizes)
        for value, array in zip(program.outputs, expected):
            assert (value.dtype.numpy, len(value.shape)) == (array.dtype, array.ndim)
            assert not any(map(symbolic.differ, value.shape, array.shape))
        assert_equal(compile_program(program, "numpy").run(arrays), expected)
        executable = compile_program(program, "onnxruntime")
        assert_equal(executable.run(arrays), expected)
        assert "refused" not in str(executable.fallbacks)
        if engine:
            answered = "rerun" if executable.reruns else executable.backend
            assert answered == engine, (executable.fallbacks, executable.rerun_reason)


needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs sampan[xla]")
# Arguments that XLA treats in another way than NumPy, which therefore answers.
XLA_RERUNS = ("integer power", "lstm", "gru", "tanh", "relu")


@needs_jax
@pytest.mark.slow
@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), CASES)
def test_xla_agrees_with_the_kernels(function, arrays, engine, opened, request):
    executable = compile_program(capture(function, arrays, opened), "xla")
    assert_equal(executable.run(arrays), eager(function, arrays))
    may_rerun = request.node.callspec.id.startswith(XLA_RERUNS)
    assert not executable.reruns or may_rerun, executable.rerun_reason


@needs_jax
def test_the_table_covers_every_lowering_of_xla():
    from sampan.compiler.backends import xla

    ran = set()
    for case in CASES:
        function, arrays, _, opened = case.values
        program = prepared(capture(function, arrays, opened), "xla")
        refused = xla.refused_nodes(program)
        nodes = [node for node in program.nodes if node not in refused]
        ran |= {node.op.name for node in Program([], nodes).walk()}
    # The passes remove the one, and the tests of control flow and of failures have the others.
    assert set(xla.LOWERINGS) - ran <= {"copy", "check", "if", "while"}


def failing_check(x):
    symbolic.require(ops.item(ops.reduce_sum(x)) > 99, KeyError("too small"))
    return []


def check_in_a_branch(x):
    return branch(ops.reduce_sum(x) < 99, lambda: failing_check(x), list)


def check_in_an_endless_loop(x):
    return loop(
        ops.reduce_sum(x) < 99, [x], lambda y: [*failing_check(y), ops.reduce_sum(y) < 99, y]
    )


WINDOW = {"kernel": (5,), "strides": (1,), "pads": ((0, 0),), "ceil_mode": False}
FAILURES = {
    "floor_divide": (ops.floor_divide, i(1, 2), i(1, 0)),
    "remainder": (ops.remainder, a(1, dtype="int8"), a(0, dtype="int8")),
    "constant divisor": (lambda x: x // 0, i(1)),
    "scalar divisor": (lambda x, n: ops.iota(5 // ops.item(n)), f(1), 0),
    "gather": (lambda x, k: ops.gather(x, [k]), f(3), i(3)),
    "gather by a range": (lambda x, n: ops.gather(x, [ops.iota(ops.item(n))]), f(3), 5),
    "gather from two axes": (lambda x, j, k: ops.gather(x, [j, k]), f(3, 3), i(0), i(4)),
    "scatter": (lambda x, k: ops.scatter(x, [k], x), f(1), i(-2)),
    "take": (lambda x, k: ops.take_along_axis(x, k, 0), f(3), i(3)),
    "index": (lambda x, n: ops.index(x, (ops.item(n),)), f(3), -4),
    "update": (lambda x, n: ops.index_update(x, ops.reduce_sum(x), (ops.item(n),)), f(3), 3),
    "add": (ops.add, f(3), f(2)),
    "matmul": (ops.matmul, f(2, 3), f(2, 3)),
    "reshape": (lambda x: ops.reshape(x, (-1, 2)), f(3)),
    "reshape by a number": (lambda x, n: ops.reshape(x, (ops.item(n), 2)), f(4), 3),
    "broadcast": (lambda x: ops.broadcast_to(x, (2, 1)), f(3)),
    "concat": (lambda x, y: ops.concat([x, y]), f(2, 3), f(0, 4)),
    "max of nothing": (ops.reduce_max, f(0)),
    "argmax of nothing": (lambda x: ops.argmax(x, 0), f(0)),
    "top": (lambda x: ordering.top_positions(x, 4, 0), f(3)),
    "conv": (
        lambda x: convolution.conv(
            x, ops.constant(f(1, 1, 3, 3)), (1, 1), ((0, 0),) * 2, (1, 1), 1
        ),
        f(1, 1, 2, 2),
    ),
    "max_pool": (lambda x: pooling.max_pool(x, **WINDOW), f(1, 1, 4)),
    "avg_pool": (lambda x: pooling.avg_pool(x, exclusive=True, **WINDOW), f(1, 1, 3)),
    "logarithm": (lambda x: ops.scalar(symbolic.build("log", ops.item(x)), dtypes.float32), -1.0),
    "int of NaN": (lambda x: ops.scalar(symbolic.build("int", ops.item(x)), dtypes.int64), nan),
    "check": (failing_check, f(3)),
    "check in a branch": (check_in_a_branch, f(3)),
    "check in an endless loop": (check_in_an_endless_loop, f(3)),
}


@pytest.mark.parametrize("backend", ["numpy", *COMPILING, pytest.param("xla", marks=needs_jax)])
@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_run_raises_what_eager_code_does(name, backend, capfd):
    function, *arrays = FAILURES[name]
    arrays = list(map(np.asarray, arrays))
    with pytest.raises(Exception) as expected:
        eager(function, arrays)
    executable = compile_program(capture(function, arrays, every_axis), backend)
    if backend != "xla" or "depend on the data" not in str(executable.fallbacks):
        assert executable.backend == backend, executable.fallbacks
    with pytest.raises(expected.type):
        executable.run(arrays)
    assert capfd.readouterr() == ("", "")


def test_every_primitive_is_lowered_or_left_to_numpy_on_purpose():
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    # Static mode resolves its own marker before it compiles, and its other ops call Python.
    static = {"train_or_test", "python_call", "watch"}
    assert sorted([*LOWERINGS, *NUMPY_ONLY, "moments", "elu"]) == sorted(OPS.keys() - static)


def test_the_table_covers_every_lowering():
    programs = [capture(*case.values[:2], case.values[3]) for case in CASES]
    covered = {node.op.name for program in programs for node in program.walk()}
    # The tests of the passes and of exported files have these.
    elsewhere = {"attention", "conv_each", "region_mean", "survivors"}
    assert set(LOWERINGS) - covered <= {"redirect", *elsewhere}
