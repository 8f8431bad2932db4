"""Models of one op, or of a few calls, for every release of Paddle to write and run.

Each array is an input of the model. This file also runs on Python 3.7, which Paddle 1.8 needs.
"""

from collections import namedtuple

import numpy as np

Case = namedtuple("Case", "op given results open")
CASES = {}


def add(name, results="", open=False, call=None, **given):
    """Add the op that is the first word of `name`, with its inputs and attributes, or a call."""
    assert name not in CASES, name
    CASES[name] = Case(call or name.split()[0], given, results, open)


def with_arrays(value, function):
    if isinstance(value, list):
        return [with_arrays(item, function) for item in value]
    return function(value) if isinstance(value, np.ndarray) else value


def arrays_in(case):
    found = []
    with_arrays(list(case.given.values()), found.append)
    return found


def noise(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-3, 3, shape).round(2).astype("float32")


def shares(*shape, seed=0):
    return (noise(*shape, seed=seed) + 3.5) / 7


def floats(*values):
    return np.array(values, "float32")


def ints(*values):
    return np.array(values, "int32")


def longs(*values):
    return np.array(values, "int64")


EDGES = floats(-30, -7, -2.5, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.5, 2.5, 7, 30)
MATRIX, CUBE, IMAGE, VOLUME = noise(3, 4), noise(2, 3, 4), noise(1, 2, 5, 7), noise(1, 2, 3, 4, 5)
COUNTS = ints([3, -1, 4], [2, 7, -5])
INT32, INT64, FLOAT32, FLOAT64 = 2, 3, 5, 6

# Activations and other functions of one element

for op in (
    "relu relu6 brelu leaky_relu thresholded_relu elu celu selu gelu sigmoid logsigmoid silu swish "
    "mish hard_swish hard_sigmoid softplus softsign softshrink hard_shrink tanh_shrink softmax "
    "log_softmax round stanh pow scale ceil floor trunc sign abs square erf"
).split():
    add(op, X=EDGES)
add("relu6 threshold", X=EDGES, threshold=2.0)
add("swish beta", X=EDGES, beta=2.0)
add("mish threshold", X=EDGES, threshold=1.0)
add("hard_swish numbers", X=EDGES, threshold=4.0, scale=5.0, offset=2.0)
add("leaky_relu steep", X=EDGES, alpha=2.0)
add("hard_shrink negative", X=EDGES, threshold=-1.0)
add("softplus numbers", X=EDGES, beta=2.0, threshold=3.0)
add("thresholded_relu value", X=EDGES, threshold=0.5, value=3.0)
add("elu negative", X=EDGES, alpha=-0.5)
add("rrelu", X=EDGES, is_test=True)
add("prelu", X=IMAGE, Alpha=floats(0.3))
add("prelu channel", X=IMAGE, Alpha=floats(0.3, 2), mode="channel")
add("prelu last", X=IMAGE, Alpha=noise(7), mode="channel", data_format="NHWC")
add("prelu element", X=CUBE, Alpha=noise(1, 3, 4, seed=1), mode="element")
add("maxout", X=noise(1, 4, 2, 2), groups=2)
add("maxout last", X=noise(1, 2, 2, 4), groups=2, axis=3)
add("sign of nan", X=floats(np.nan, -0.0))
add("softmax axis", X=CUBE, axis=1)
add("round almost half", X=floats(0.49999997, -0.49999997, 8388609, np.inf))
add("round halves", X=floats(-2.5, 0.5, 2.5))
add("round decimals", X=floats(0.25, 0.75, -1.25, 2.5), decimals=1)
add("logit", X=floats(0, 0.25, 1))
add("logit wide", X=floats(-1, 0, 0.25, 1, 2), eps=0.1)
add("logit exact", X=floats(-1, 0, 0.25, 1, 2), eps=0.0)
add("increment", X=floats(2))
add("increment integers", X=longs(2), step=2.0)
add("pow tensor", X=shares(4), FactorTensor=floats(2.5))
add("pow integers", X=COUNTS, factor=2.0)
add("pow root of integers", X=ints(4, 9, 10), factor=0.5)
add("scale tensor", X=MATRIX, ScaleTensor=floats(3), bias=1.0, bias_after_scale=False)
add("scale tensor bias", X=MATRIX, scale=2.0, BiasTensor=floats(3))
add("scale integers", X=COUNTS, scale=2.5, bias=1.5)
add("clip", X=EDGES, min=-1.0, max=2.0)
add("clip tensors", X=EDGES, min=0.0, max=0.0, Min=floats(-1), Max=floats(2))
add("clip large", X=longs(-(2**34), 5, 2**34), min=-(2.0**33), max=2.0**32)
add("clip beyond int32", X=COUNTS, min=-(2.0**31), max=2.0**31 - 128)
add("clip infinities", X=floats(-np.inf, 1, np.inf), min=-3.4028234e38, max=3.4028234e38)
add("clip doubles", X=np.array([-1e300, 1, 1e300]), min=-3.1e38, max=3.2e38)
add("clip call", call=lambda p, x: p.clip(x, min=1), x=longs(-5, 5, 2**34))
add("clip call below", call=lambda p, x: p.clip(x, max=1), x=longs(-(2**34), 5, 2**34))
add("clip call large", call=lambda p, x: p.clip(x, 0, 2**32), x=longs(-5, 5, 2**34))
add("clip call int32", call=lambda p, x: p.clip(x, min=1), x=ints(-5, 5, 2**31 - 1))
add("cast", X=EDGES, in_dtype=FLOAT32, out_dtype=INT32)

# Arithmetic and products

for op in ("div", "floordiv", "mod"):
    add(f"elementwise_{op}", X=longs(7, -7, 7, -7, 6, 0), Y=longs(2, 2, -2, -2, -3, 5))
    add(f"elementwise_{op} floats", X=floats(7, -7, 7.5, -7), Y=floats(2, 2, -2, -2))
add("elementwise_mod broadcast", X=longs([7, -7]), Y=longs([2, 3], [-2, -3]))
add("divide call", call=lambda p, x, y: [x / y, x // y, x % y], x=longs(7, -7), y=longs(-2, 2))
add("elementwise_add axis", X=CUBE, Y=noise(3), axis=1)
add("elementwise_add trailing ones", X=CUBE, Y=noise(3, 1), axis=1)
add("elementwise_sub smaller first", X=noise(3), Y=CUBE, axis=1)
add("elementwise_pow integers", X=longs(2, -3, 5), Y=longs(10, 3, 0))
add("less_than axis", X=CUBE, Y=noise(3), axis=1)
add("allclose", Input=floats(1, 2), Other=floats(1.000001, 2))
add("allclose loose", Input=floats(1, 2), Other=floats(1.05, 2), rtol="0.1")
add("isclose", Input=floats(1, 2, np.nan), Other=floats(1.000001, 2.1, np.nan))
add("isclose tensor", Input=floats(1, 2), Other=floats(1.05, 3), Rtol=np.array([0.1]))
add("matmul", X=CUBE, Y=MATRIX, transpose_Y=True, alpha=0.5)
add("matmul vectors", X=noise(4), Y=noise(4))
add("matmul vector", X=CUBE, Y=noise(4))
add("matmul transposed vector", X=noise(3), Y=noise(1, 4), transpose_X=True)
add("matmul_v2", X=noise(4), Y=MATRIX, trans_x=True, trans_y=True)
add("mul", X=CUBE, Y=noise(12, 2))
add("mul columns", X=CUBE, Y=noise(2, 2, 3), x_num_col_dims=2, y_num_col_dims=2)
add("dot", X=MATRIX, Y=MATRIX)
add("cross", X=noise(2, 3, 3), Y=noise(2, 3, 3, seed=1))
add("dist", X=MATRIX, Y=noise(4))
add("addmm", Input=noise(3, 2), X=MATRIX, Y=noise(4, 2), Alpha=2.0, Beta=0.5)
add("kron", X=noise(2, 2), Y=noise(2, 3))
add("bilinear_tensor_product", X=noise(2, 3), Y=noise(2, 4), Weight=CUBE, Bias=noise(1, 2))

# Creation

add("fill_constant", shape=[2])
add("fill_constant text", shape=[2], dtype=INT64, value=1.0, str_value="9007199254740993")
add("fill_constant tensors", ShapeTensor=ints(2, 1), ValueTensor=floats(3), shape=[5])
add("fill_constant list", ShapeTensorList=[ints(2), ints(1)], value=2.5)
add("fill_any_like", X=COUNTS)
add("fill_any_like dtype", X=MATRIX, value=2.0, dtype=INT64)
add("fill_any_like tensor", X=MATRIX, value=floats(2))
add("fill_any", X=MATRIX)
add("fill_constant_batch_size_like", Input=CUBE, shape=[-1, 2])
add("assign_value", shape=[2], dtype=FLOAT32, fp32_values=[1.5, 2.0])
add("assign_value scalars", shape=[2], dtype=FLOAT32, values=[1.5, 2.0])
add("range", Start=floats(1), End=floats(2), Step=floats(0.3))
add("linspace", Start=floats(1), Stop=floats(2), Num=ints(4))
add("linspace integers", Start=floats(1), Stop=floats(9), Num=ints(4), dtype=INT32)
add("eye", num_rows=2)
add("eye tensors", num_rows=ints(2), num_columns=ints(3))
add("uniform_random", shape=[3], min=2.0, max=2.0000002)
add("uniform_random tensors", shape=[3], min=floats(2), max=floats(2.0000002))
add("uniform_random diagonal", shape=[3, 3], min=0.0, max=1e-9, diag_num=2, diag_step=3)
add("gaussian_random", shape=[3], std=1e-9)
add("randint", shape=[3], low=2, high=3)
add("multinomial", X=floats([0, 1, 0]))
add("size", Input=CUBE)
add("is_empty", X=CUBE)

# Indexing

add("slice", Input=CUBE, axes=[1, 2], starts=[-2, 1], ends=[100, -1])
add("slice dropped", Input=CUBE, axes=[1], starts=[-1], ends=[2**31 - 1], decrease_axis=[1])
add(
    "slice tensors",
    Input=CUBE,
    axes=[2],
    starts=[-1],
    ends=[-1],
    infer_flags=[-1],
    StartsTensor=ints(1),
    EndsTensorList=[ints(3)],
)
for start, end, step in [
    (3, -1, -1),
    (3, 0, -2),
    (-1, -5, -1),
    (9, -9, -2),
    (0, 9, 3),
    (-1, -2, -1),
]:
    bounds = {"axes": [1], "starts": [start], "ends": [end]}
    add(
        f"strided_slice {start}:{end}:{step}",
        Input=MATRIX,
        strides=[step],
        infer_flags=[1],
        **bounds,
    )
    add(
        f"set_value {start}:{end}:{step}",
        Input=MATRIX,
        ValueTensor=floats(9),
        steps=[step],
        **bounds,
    )
add(
    "strided_slice tensors",
    Input=MATRIX,
    axes=[1],
    infer_flags=[-1],
    StartsTensor=ints(3),
    EndsTensor=ints(-1),
    StridesTensor=ints(-2),
)
for text, key in {
    "::-2": np.s_[::-2],
    "::-1": np.s_[::-1],
    "3::-2": np.s_[3::-2],
    ":1:-1": np.s_[:1:-1],
    "-2::-1": np.s_[-2::-1],
    "4:-4:-1": np.s_[4:-4:-1],
    "-1": -1,
    "-9:2": np.s_[-9:2],
}.items():
    add(f"get {text}", call=lambda p, x, key=key: x[key], x=noise(6))
    add(f"get open {text}", open=True, call=lambda p, x, key=key: x[key], x=noise(6))
    for word in ("set", "set open"):
        add(
            f"{word} {text}",
            open=word != "set",
            call=lambda p, x, key=key: p.static.setitem(x * 1, key, 9.0),
            x=noise(6),
        )
add(
    "set rows", call=lambda p, x, v: p.static.setitem(x * 1, np.s_[::-2], v), x=noise(5), v=noise(3)
)
add("crop_tensor", X=MATRIX, shape=[2, -1], offsets=[1, 1])
add("crop_tensor tensors", X=MATRIX, Shape=ints(2, 2), OffsetsTensor=[ints(1), ints(2)])
add("gather", X=MATRIX, Index=longs(2, 0))
add("gather column of indices", X=MATRIX, Index=longs([2], [0]))
add("gather tensor axis", X=MATRIX, Index=longs(2, 0), Axis=ints(1))
add("index_select", X=MATRIX, Index=longs(2, 0))
add("take_along_axis", Input=MATRIX, Index=longs([1], [0], [3]), Axis=1)
for way in ("assign", "add", "mul"):
    add(
        f"put_along_axis {way}",
        Input=MATRIX,
        Index=longs([1], [0], [3]),
        Value=noise(3, 1),
        Axis=1,
        **({} if way == "assign" else {"Reduce": way}),
    )
add("scatter", X=MATRIX, Ids=longs(2, 0), Updates=noise(2, 4, seed=1))
add("scatter adding", X=MATRIX, Ids=longs(2, 2), Updates=noise(2, 4, seed=1), overwrite=False)
add("index_add", X=MATRIX, Index=longs(2, 2), AddValue=noise(2, 4))
add("lookup_table", W=MATRIX, Ids=longs([2], [0]), padding_idx=0)
add("lookup_table_v2", W=MATRIX, Ids=longs([2], [0]))
add("one_hot_v2", X=longs(2, 0), depth=3)
add("one_hot_v2 tensor", X=longs(2, 0), depth_tensor=ints(4))
add("one_hot_v2 dtype", X=longs(2, 0), depth=3, dtype=INT64)
add("one_hot_v2 out of range", X=longs(2, 5, -1), depth=3, allow_out_of_range=True)
add("sequence_mask", X=longs(2, 3), out_dtype=INT64)
add("sequence_mask tensor", X=longs(2, 3), MaxLenTensor=ints(4), out_dtype=FLOAT32)

# Layout

add("reshape2", X=CUBE, shape=[0, -1])
add("reshape2 tensor", X=CUBE, shape=[2, 12], Shape=ints(4, -1))
add("reshape2 tensor zero", X=CUBE, Shape=ints(0, 12))
add("reshape2 list", X=CUBE, ShapeTensor=[ints(0), ints(-1)])
add("flatten_contiguous_range", X=CUBE)
add("flatten2", X=CUBE)
add("squeeze2", X=noise(1, 3, 1))
add("squeeze2 open", open=True, X=noise(1, 3, 1))
add("squeeze2 open one", open=True, X=noise(1, 3, 1), axes=[-1])
add("squeeze2 open three", open=True, X=noise(1, 3, 1), axes=[0, 1])
add("squeeze2 all", X=noise(1, 1))
add("squeeze2 tensor", X=noise(1, 3, 1), axes=ints(2))
add("squeeze found", call=lambda p, x: p.squeeze(p.nonzero(x)), x=floats(0, 2, 0))
add("unsqueeze2", X=MATRIX, axes=[2, 0, -1])
add("unsqueeze2 tensor", X=MATRIX, AxesTensor=ints(1))
add("concat", X=[MATRIX, MATRIX])
add("concat tensor", X=[MATRIX, MATRIX], AxisTensor=ints(-1))
add("stack", X=[MATRIX, MATRIX])
add("split", "Out Out", X=CUBE, num=2)
add(
    "split tensors",
    "Out Out",
    X=CUBE,
    AxisTensor=ints(2),
    SectionsTensorList=[ints(1), ints(-1)],
    sections=[-1, -1],
)
add("unstack", "Y Y", X=CUBE, num=2)
add("unbind", "Out Out", X=CUBE)
add("expand", X=MATRIX, expand_times=[2, 1])
add("expand_v2 tensor", X=noise(3, 1), Shape=ints(2, -1, 2))
add("expand_as_v2", X=noise(3, 1), target_shape=[3, 2])
add("tile tensor", X=MATRIX, RepeatTimes=ints(2, 1))
add("repeat_interleave", X=MATRIX, Repeats=2)
add("repeat_interleave tensor", X=MATRIX, RepeatsTensor=ints(1, 0, 2, 1), dim=1)
add("flip", X=CUBE, axis=[1])
add("flip dims", X=CUBE, dims=[1])
add("roll", X=CUBE, shifts=[1])
add("roll axis", X=CUBE, shifts=[1, -1], axis=[1, 2])
add("roll dims", X=CUBE, shifts=[1, -1], dims=[1, 2])
add("roll tensor", X=CUBE, ShiftsTensor=longs(1), axis=[1])
add("roll call", call=lambda p, x: p.roll(x, 1), x=CUBE)
add("tril_triu", X=MATRIX)
add("tril_triu lower", X=MATRIX, lower=True, diagonal=1)
add("diag_v2", X=noise(2), offset=1, padding_value=3.0)
add("diag_embed", Input=noise(2, 2))
add("diagonal", Input=CUBE)
add("pad", X=MATRIX, paddings=[1, 0, 0, 1])
add("pad tensor", X=MATRIX, paddings=[1, 0, 0, 1], pad_value=floats(2))
add("reverse", X=MATRIX, axis=[1])
add("pad2d", X=IMAGE, paddings=[1, 0, 0, 2])
add(
    "pad2d last",
    X=IMAGE,
    paddings=[0] * 4,
    Paddings=ints(1, 0, 0, 2),
    mode="edge",
    data_format="NHWC",
)
add("pad3d", X=noise(1, 1, 2, 2, 2), paddings=[1, 0, 0, 2, 0, 1])
add("pixel_shuffle", X=noise(1, 4, 2, 2))
add("pixel_shuffle last", X=noise(1, 2, 2, 8), upscale_factor=2, data_format="NHWC")
add("pixel_unshuffle last", X=noise(1, 2, 4, 2), downscale_factor=2, data_format="NHWC")
add("shuffle_channel", X=noise(1, 6, 1, 2), group=2)
add("temporal_shift", X=noise(4, 6, 1, 1), seg_num=2)
add("unfold", X=IMAGE, kernel_sizes=[3, 3], strides=[2, 3], paddings=[1, 0, 0, 2], dilations=[1, 2])

# Losses and norms

LABELS = longs([1], [0], [3])
add("softmax_with_cross_entropy", "Softmax Loss", Logits=MATRIX, Label=LABELS)
add("softmax_with_cross_entropy ignored", "Loss", Logits=MATRIX, Label=LABELS, ignore_index=0)
add(
    "softmax_with_cross_entropy shares",
    "Softmax Loss",
    Logits=shares(3, 4),
    Label=LABELS,
    use_softmax=False,
    ignore_index=0,
)
add(
    "softmax_with_cross_entropy soft shares",
    "Loss",
    Logits=shares(3, 4),
    Label=shares(3, 4, seed=1),
    use_softmax=False,
    soft_label=True,
)
add("sigmoid_cross_entropy_with_logits", X=noise(3), Label=floats(1, -100, 0), normalize=True)
add(
    "sigmoid_cross_entropy_with_logits weights",
    X=floats(-2, 0.5, -1),
    Label=floats(1, 0.5, 0),
    pos_weight=shares(3),
)
add(
    "logistic call",
    call=lambda p, x, y, w: p.nn.functional.binary_cross_entropy_with_logits(x, y, pos_weight=w),
    x=floats(-2, 0.5, 1),
    y=floats(1, 0.5, 0),
    w=shares(3),
)
add("bce_loss", X=floats(0, 0.3, 1), Label=floats(1, 0.5, 0))
add("huber_loss", "Out", X=noise(4, 1), Y=noise(4, 1, seed=1), delta=2.0)
add("kldiv_loss", X=MATRIX, Target=noise(3, 4, seed=1))
add("kldiv_loss batch", X=MATRIX, Target=shares(3, 4), reduction="batchmean")
add("nll_loss", X=MATRIX, Label=longs(1, 0, 3), Weight=shares(4), ignore_index=0)
add("label_smooth", X=shares(3, 4))
add("label_smooth prior", X=shares(3, 4), PriorDist=shares(1, 4), epsilon=0.2)
STATISTICS = {"Scale": noise(2), "Bias": noise(2, seed=1), "Mean": noise(2), "Variance": shares(2)}
add("batch_norm", X=IMAGE, is_test=True, **STATISTICS)
add("batch_norm last", X=noise(3, 4, 2), is_test=True, data_layout="NHWC", **STATISTICS)
add("batch_norm trainable", X=IMAGE, is_test=True, trainable_statistics=True, **STATISTICS)
add(
    "batch_norm global",
    X=IMAGE,
    is_test=True,
    trainable_statistics=True,
    use_global_stats=True,
    **STATISTICS,
)
add("layer_norm", X=CUBE)
add("layer_norm scaled", X=CUBE, Scale=noise(12), epsilon=1e-3)
add("group_norm", X=IMAGE, groups=2, Bias=noise(2))
add("group_norm last", X=noise(1, 2, 3, 4), groups=2, data_layout="NHWC")
add("instance_norm", X=IMAGE, Scale=noise(2), Bias=noise(2))
add("affine_channel", X=noise(1, 2, 2, 2), Scale=noise(2), Bias=noise(2, seed=1))
add("affine_channel first", X=IMAGE, Scale=noise(2), Bias=noise(2), data_layout="NCHW")
add("dropout", X=MATRIX, is_test=True)
add("dropout tensor", X=MATRIX, is_test=True, dropout_prob=floats(0.25))
add(
    "rnn",
    "Out State",
    Input=noise(3, 1, 2),
    PreState=[noise(1, 1, 2)],
    WeightList=[noise(2, 2), noise(2, 2, seed=1), noise(2), noise(2, seed=1)],
    input_size=2,
    hidden_size=2,
    is_test=True,
)

# Reductions

for op in ("sum", "mean", "max", "min", "prod", "amax", "amin"):
    add(f"reduce_{op}", X=CUBE)
for op in ("all", "any"):
    add(f"reduce_{op}", X=CUBE > 0)
add("reduce_sum all", X=CUBE, dim=[1], reduce_all=True, keep_dim=True)
add("reduce_sum no axes", X=CUBE, dim=[])
add("reduce_sum integers", X=COUNTS)
add("reduce_sum bools", X=COUNTS > 0)
add("reduce_sum dtype", X=COUNTS, in_dtype=INT32, out_dtype=FLOAT32)
add("reduce_sum tensor", X=CUBE, dim=longs(2, 1))
add("reduce_max list", X=CUBE, dim=[longs(-1)])
add("reduce_mean integers", X=COUNTS)
add("reduce_prod integers", X=COUNTS)
add("frobenius_norm", X=CUBE, dim=[1, 2], keep_dim=True)
add("frobenius call", call=lambda p, x: p.linalg.norm(x, "fro", [1, 2], True), x=CUBE)
add("logsumexp", X=CUBE)
add("mean", X=CUBE)
add("p_norm", X=CUBE)
add("p_norm vector", X=CUBE, porder=3.0, asvector=True, keepdim=True)
add("p_norm zero", X=floats([0, 2, 0]), porder=0.0)
add("p_norm infinite", X=CUBE, porder=float("-inf"), axis=1)
add("norm", "Out Norm", X=CUBE, axis=1)
add("arg_max ties", X=floats([1, 3, 3], [2, 2, 0]), axis=1)
add("argsort ties", "Indices", X=floats(1, 3, 3, 1), descending=True)
add("arg_max", X=CUBE, axis=1)
add("arg_max vector", X=noise(4), axis=0)
add("arg_max flat", X=CUBE, axis=0, flatten=True, keepdims=True, dtype=INT32)
add("arg_min tensor", X=CUBE, axis=longs(1), keepdims=True)
add("cumsum", X=CUBE)
add("cumsum integers", X=COUNTS, flatten=True)
add("cumsum exclusive", X=floats(1, 1e9, np.inf), exclusive=True)
add("cumsum tensor", X=CUBE, axis=longs(1), reverse=True)
add("cumprod exclusive", X=MATRIX, dim=1, exclusive=True)
add("logcumsumexp exclusive", X=MATRIX, exclusive=True)
add("cumprod", X=COUNTS, dim=1)
add("cumprod backwards", X=MATRIX, dim=1, exclusive=True, reverse=True)
add("logcumsumexp", X=MATRIX)
add("logcumsumexp backwards", X=MATRIX, axis=0, reverse=True)
add("cummax", "out indices", x=MATRIX)
add("cummin", "out indices", x=MATRIX)
add("kthvalue", "Out Indices", X=MATRIX)
add("mode", "Out Indices", X=floats([1, 2, 2, 1, 3], [4, 4, 5, 6, 4]))
add("trace", Input=noise(3, 3, 3))
add("trace dims", Input=noise(3, 3, 3), dim1=0, dim2=2, offset=1)
add("trace integers", Input=COUNTS)
add("argsort", "Out Indices", X=MATRIX)
add("top_k", "Out Indices", X=MATRIX)
add("top_k tensor", "Out Indices", X=MATRIX, K=ints(2))
add("top_k_v2", "Out Indices", X=MATRIX, k=2, axis=0, largest=False)
REPEATS = longs(3, 1, 3, 3, 2, 1)
add("unique", "Out Index", X=REPEATS, dtype=INT32)
add(
    "unique sorted",
    "Out Indices Index Counts",
    X=REPEATS,
    is_sorted=True,
    return_index=True,
    return_inverse=True,
    return_counts=True,
)
add("unique call", call=lambda p, x: p.unique(x, return_counts=True), x=REPEATS)
add("unique_consecutive", "Out Counts", X=REPEATS, return_counts=True, dtype=INT32)
add("searchsorted", SortedSequence=floats(1, 2, 3), Values=floats(2, 5))
add("bincount", X=REPEATS)
add("bincount tensor", X=REPEATS, Weights=noise(6), minlength=ints(6))
add("median call", call=lambda p, x: p.median(x, 1), x=MATRIX)

# Resizing

for mode, x in {
    "nearest": IMAGE[:, :1],
    "linear": noise(1, 1, 7),
    "bilinear": IMAGE[:, :1],
    "bicubic": IMAGE[:, :1],
    "trilinear": noise(1, 1, 3, 3, 3),
}.items():
    centres = {"X": x, "interp_method": mode, "align_corners": False, "align_mode": 0}
    for op, scale in ((f"{mode}_interp", 1.5), (f"{mode}_interp_v2", [1.5] * (x.ndim - 2))):
        add(op, X=x, interp_method=mode, scale=scale)
        add(f"{op} centres", scale=scale, **centres)
        add(f"{op} tensor", Scale=floats(1.5), **centres)
    add(f"{op} tensor origins", Scale=floats(0.7), **dict(centres, align_mode=1))
    add(f"{op} tensor corners", Scale=floats(1.5), **dict(centres, align_corners=True))
    add(f"{op} to one", OutSize=ints(*[1] * (x.ndim - 2)), **centres)
CENTRES = {"X": IMAGE[:, :1], "align_corners": False, "align_mode": 0}
add("bilinear_interp_v2 two factors", Scale=floats(1.1, 0.5), **CENTRES)
add("bilinear_interp_v2 factor near one", Scale=floats(1.1), **CENTRES)
add("bilinear_interp_v2 one row", scale=[0.3, 0.5], **CENTRES)
add("bilinear_interp_v2 size and factor", scale=[1.5, 1.5], OutSize=ints(4, 4), **CENTRES)
add(
    "bilinear_interp_v2 sizes and factor",
    scale=[1.5, 1.5],
    SizeTensor=[ints(4), ints(4)],
    **CENTRES,
)
add("bilinear_interp_v2 fixed and factor", scale=[1.5, 1.5], out_h=4, out_w=4, **CENTRES)
add("bilinear_interp_v2 last", out_h=2, out_w=3, data_layout="NHWC", **CENTRES)
for factor in (0.7, 5 / 6):
    add(
        f"resize call {factor:.2f}",
        open=True,
        call=lambda p, x, factor=factor: p.nn.functional.interpolate(x, scale_factor=factor),
        x=noise(1, 1, 6, 90),
    )
add(
    "bilinear_interp_v2 call to one",
    call=lambda p, x: p.nn.functional.interpolate(x, [1, 3], mode="bilinear"),
    x=IMAGE,
)
add("nearest_interp_v2 other method", out_h=3, out_w=3, **CENTRES)
GRID = noise(1, 2, 3, 2) / 2.5
add("grid_sampler", X=IMAGE, Grid=GRID)
add("grid_sampler reflected", X=IMAGE, Grid=GRID, padding_mode="reflection", align_corners=False)
add(
    "grid_sampler nearest",
    X=IMAGE,
    Grid=floats([[[-0.5, -0.75], [0.5, 0.25], [1.1, 0]]]),
    mode="nearest",
)
add("grid_sampler same size", X=noise(1, 1, 2, 3), Grid=GRID)
add("affine_grid", Theta=noise(1, 2, 3), output_shape=[1, 1, 2, 3])
add("affine_grid tensor", Theta=noise(1, 2, 3), OutputShape=ints(1, 1, 2, 3), align_corners=False)

# Windows

FILTER = noise(2, 2, 3, 3)
add("conv2d", Input=IMAGE, Filter=FILTER)
add(
    "conv2d same",
    Input=IMAGE,
    Filter=FILTER,
    strides=[2, 2],
    dilations=[2, 2],
    padding_algorithm="SAME",
)
add("conv2d any layout", Input=IMAGE, Filter=FILTER, paddings=[1, 0, 0, 2], data_format="AnyLayout")
add("depthwise_conv2d", Input=IMAGE, Filter=FILTER[:, :1], groups=2)
add("conv3d", Input=VOLUME, Filter=noise(1, 2, 2, 2, 2))
SMALL = noise(1, 2, 2, 3)
add("conv2d_transpose", Input=SMALL, Filter=FILTER)
add("conv2d_transpose same", Input=SMALL, Filter=FILTER, strides=[2, 2], padding_algorithm="SAME")
add("conv2d_transpose tensor", Input=SMALL, Filter=FILTER, strides=[2, 2], output_size=ints(6, 7))
add("conv3d_transpose", Input=noise(1, 2, 1, 2, 2), Filter=noise(2, 1, 2, 2, 2))
for way in ("max", "avg"):
    pool = {"X": IMAGE[:, :1], "pooling_type": way, "ksize": [3, 2]}
    add(f"pool2d {way}", **pool)
    add(f"pool2d {way} ceil", strides=[2, 2], paddings=[1, 1], ceil_mode=True, **pool)
    add(
        f"pool2d {way} inclusive",
        strides=[3, 2],
        paddings=[1, 0],
        ceil_mode=True,
        exclusive=False,
        **pool,
    )
    add(f"pool2d {way} same", strides=[2, 2], padding_algorithm="SAME", exclusive=False, **pool)
    add(f"pool2d {way} global", global_pooling=True, paddings=[1, 1], **pool)
    add(f"pool3d {way}", X=VOLUME, pooling_type=way, ksize=[2, 3, 3])
add("pool2d adaptive", X=IMAGE, pooling_type="avg", ksize=[3, 2], adaptive=True, exclusive=False)
add("pool2d tensor", X=IMAGE, pooling_type="avg", ksize=ints(2, 3), adaptive=True)
add("pool2d tensor window", X=IMAGE, pooling_type="max", ksize=ints(2, 3))
add("max_pool2d_with_index", "Out Mask", X=IMAGE, ksize=[3, 3])
add("max_pool2d_with_index global", "Out Mask", X=IMAGE, ksize=[3, 3], global_pooling=True)
add("max_pool3d_with_index", "Out Mask", X=VOLUME, ksize=[2, 3, 3])
UNPOOL = {
    "X": noise(1, 1, 1, 2),
    "Indices": ints([[[1, 5]]]),
    "ksize": [2, 2],
    "unpooling_type": "max",
}
add("unpool", strides=[2, 2], output_size=[2, 4], **UNPOOL)

# Detection

BOXES = floats([0, 0, 4, 4], [0.5, 0, 4, 4.5], [2, 1, 6, 4], [5, 3, 6, 4.5])
REGIONS = {"X": IMAGE, "ROIs": BOXES, "RoisNum": ints(4)}
add("roi_align", **REGIONS)
add(
    "roi_align aligned",
    aligned=True,
    pooled_height=2,
    spatial_scale=0.5,
    sampling_ratio=2,
    **REGIONS,
)
add("roi_align offsets", X=noise(2, 1, 5, 7), ROIs=BOXES, RoisLod=longs(0, 1, 4))
add("roi_pool", **REGIONS)
add("roi_pool offsets", X=noise(2, 1, 5, 7), ROIs=BOXES, RoisLod=longs(0, 1, 4))
add("psroi_pool", output_channels=2, **REGIONS)
NMS = {"BBoxes": BOXES[None], "Scores": shares(1, 3, 4), "score_threshold": 0.1}
NMS.update(nms_top_k=10, keep_top_k=10)
add("multiclass_nms", **NMS)
add("multiclass_nms none", **dict(NMS, score_threshold=2.0))
add("multiclass_nms2", "Out Index", **NMS)
add("multiclass_nms3", "Out Index NmsRoisNum", **NMS)
add("multiclass_nms3 none", "Out NmsRoisNum", **dict(NMS, score_threshold=2.0))
add("matrix_nms", "Out Index", **NMS)
add("nms", Boxes=BOXES)
add(
    "yolo_box",
    "Boxes Scores",
    X=noise(1, 6, 2, 2),
    ImgSize=ints([50, 60]),
    anchors=[10, 13],
    class_num=1,
)
PRIORS = {"Input": SMALL, "Image": IMAGE, "min_sizes": [2.0], "variances": [0.1, 0.1, 0.2, 0.2]}
add("prior_box", "Boxes Variances", aspect_ratios=[2.0], **PRIORS)
add("box_coder", PriorBox=BOXES, TargetBox=BOXES[:2])
add(
    "box_coder decoding",
    PriorBox=BOXES,
    TargetBox=noise(4, 1, 4) / 3,
    code_type="decode_center_size",
    axis=1,
    box_normalized=False,
    variance=[0.1, 0.1, 0.2, 0.2],
)
add(
    "generate_proposals_v2",
    "RpnRois RpnRoiProbs",
    Scores=shares(1, 1, 2, 2),
    BboxDeltas=noise(1, 4, 2, 2) / 9,
    ImShape=floats([50, 60]),
    Anchors=BOXES.reshape(2, 2, 1, 4) * 9,
    Variances=shares(2, 2, 1, 4),
    pre_nms_topN=4,
    post_nms_topN=4,
    nms_thresh=0.7,
    min_size=1.0,
    eta=1.0,
)
add(
    "distribute_fpn_proposals",
    "MultiFpnRois MultiFpnRois RestoreIndex MultiLevelRoIsNum MultiLevelRoIsNum",
    FpnRois=BOXES,
    RoisNum=ints(4),
    min_level=3,
    max_level=4,
    refer_level=4,
    refer_scale=4,
)
DEFORMED = {"Input": IMAGE, "Offset": noise(1, 18, 3, 5), "Filter": FILTER, "im2col_step": 1}
add("deformable_conv_v1", **DEFORMED)
add("deformable_conv", Mask=shares(1, 9, 3, 5), **DEFORMED)

# Control flow, as Paddle 1.8 writes it


def branch(paddle, x):
    layers = paddle.fluid.layers
    return layers.cond(layers.reduce_sum(x) > 0, lambda: x * 2, lambda: x - 1)


def loop(paddle, x):
    layers = paddle.fluid.layers
    return layers.while_loop(lambda x: layers.reduce_max(x) < 20, lambda x: [x * 2], [x + 0])


add("branch taken", call=branch, x=MATRIX)
add("branch not taken", call=branch, x=-MATRIX)
add("loop", call=loop, x=MATRIX)

# Quantisation. With a range of 127, the levels are the whole numbers.

HALVES = floats(-200, -127.6, -2.5, -1.5, -0.5, 0, 0.3, 0.5, 1.5, 2.5, 126.5, 127.5, 200)
LEVELS, FULL, ZERO = noise(3, 4).round() * 40, floats(127), floats(0)
for op in (
    "fake_quantize_range_abs_max fake_quantize_moving_average_abs_max "
    "fake_quantize_dequantize_moving_average_abs_max"
).split():
    add(op, X=HALVES, InScale=FULL, is_test=True)
    add(f"{op} 4 bits", X=MATRIX, InScale=floats(2.1), is_test=True, bit_length=4)
    add(f"{op} no range", X=MATRIX, InScale=ZERO, is_test=True)
for op in ("fake_quantize_abs_max", "fake_quantize_dequantize_abs_max"):
    add(op, "Out OutScale", X=HALVES[2:-3] * floats(1, 1, 1, 1, 1, 1, 1, 50.8))
    add(f"{op} zeros", "Out OutScale", X=MATRIX * 0)
for op in ("fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max"):
    add(op, "Out OutScale", X=IMAGE.reshape(2, 5, 7, 1))
    add(f"{op} columns", "Out OutScale", X=MATRIX, quant_axis=1, bit_length=6)
add("fake_dequantize_max_abs", X=LEVELS, Scale=floats(0.7), max_range=127.0)
add("dequantize_abs_max", X=LEVELS.astype("int8"), Scale=floats(0.7), max_range=127.0)
op = "fake_channel_wise_dequantize_max_abs"
add(op, X=LEVELS, Scales=[shares(3)])
add(f"{op} columns", X=LEVELS, Scales=[shares(4)], quant_axis=1, quant_bits=[6])
add(f"{op} of a convolution", X=IMAGE * 999, Scales=[shares(2), floats(3)], quant_bits=[8, 7])
add(
    f"{op} of a product",
    X=CUBE * 999,
    Scales=[shares(4), floats(3)],
    quant_bits=[8, 8],
    quant_axis=1,
    x_num_col_dims=2,
)
add("moving_average_abs_max_scale", X=MATRIX, is_test=True)
for op in ("quantize_linear", "dequantize_linear"):
    add(op, X=HALVES, Scale=FULL, ZeroPoint=ZERO, quant_axis=-1)
    add(f"{op} away", X=HALVES, Scale=FULL, ZeroPoint=ZERO, quant_axis=-1, round_type=1)
    add(f"{op} 4 bits", X=MATRIX, Scale=floats(2.1), ZeroPoint=ZERO, quant_axis=-1, bit_length=4)
    add(f"{op} rows", X=MATRIX, Scale=shares(3) * 3, ZeroPoint=floats(0, 0, 0))
    add(f"{op} columns", X=MATRIX, Scale=shares(4) * 3, ZeroPoint=floats(0, 0, 0, 0), quant_axis=1)
    add(f"{op} zero point", X=MATRIX, Scale=floats(2.1), ZeroPoint=floats(5), quant_axis=-1)
    add(f"{op} observer", X=MATRIX, Scale=FULL, ZeroPoint=ZERO, quant_axis=-1, only_observer=True)
add("dequantize_linear int8", X=LEVELS.astype("int8"), Scale=shares(3), ZeroPoint=floats(0, 0, 0))

# Ops that no function of Paddle 3 writes

add("lrn", X=noise(1, 6, 2, 3), alpha=0.1)
add("lrn channels last", X=IMAGE, n=3, k=1.0, alpha=0.3, beta=0.6, data_format="NHWC")
add(
    "anchor_generator",
    "Anchors Variances",
    open=True,
    Input=noise(1, 1, 2, 3),
    anchor_sizes=[32.0, 50.0],
    aspect_ratios=[0.5, 1.0, 3.0],
    variances=[0.1, 0.1, 0.2, 0.2],
    stride=[16.0, 12.0],
)
for flat in (False, True):
    add(
        f"density_prior_box {flat}",
        "Boxes Variances",
        Input=noise(1, 1, 2, 3),
        Image=noise(1, 1, 20, 33),
        variances=[0.1, 0.1, 0.2, 0.2],
        fixed_sizes=[8.0, 15.0],
        fixed_ratios=[1.0, 2.0],
        densities=[2, 1],
        flatten_to_2d=flat,
        clip=flat,
    )
add("fc", Input=CUBE, W=noise(12, 2), Bias=noise(2))
add("fc relu", Input=CUBE, W=noise(4, 2), Bias=noise(2), in_num_col_dims=2, activation_type="relu")
add("space_to_depth", X=noise(1, 4, 2, 4), blocksize=2)
add("cos_sim", X=MATRIX, Y=noise(1, 4))
add("squared_l2_norm", X=MATRIX)
add("clip_by_norm", X=MATRIX, max_norm=2.0)
add("crf_decoding", Emission=CUBE, Transition=noise(6, 4, seed=1), Length=longs(3, 2))
add("spectral_norm", Weight=CUBE, U=noise(3), V=noise(8), dim=1, power_iters=2)

# Recordings that are left out, by release or format, since there Paddle does not do what the
# program says.
FAULTY = {
    # Its kernel rounds halves one way in blocks of eight elements, and another in the rest.
    "round": "1.8",
    "fake_quantize_range_abs_max": "1.8",
    "fake_quantize_moving_average_abs_max": "1.8",
    "fake_quantize_dequantize_moving_average_abs_max": "1.8",
    "fake_quantize_abs_max": "1.8",
    # Its formulas hold only for usual arguments.
    "mish threshold": "1.8",
    "hard_shrink negative": "1.8",
    "elu negative": "1.8",
    "sign of nan": "1.8",
    # It has no 0-D tensors, and gives these results an empty shape all the same.
    "squeeze2 all": "1.8",
    "arg_max vector": "1.8",
    # It stops one element early.
    "strided_slice -1:-5:-1": "2.6",
    # They run the later op in place of this one, which they never write.
    "hard_swish numbers": "2.6 3.0 3.3",
    "bilinear_interp centres": "3.0 3.3",
    "bilinear_interp tensor": "3.0 3.3",
    # The translation to PIR loses an attribute, or gives an op that nothing else writes.
    "elementwise_sub smaller first": "pir",
    "fill_constant text": "pir",
    "uniform_random diagonal": "pir",
    "one_hot_v2 dtype": "pir",
    "reduce_sum all": "pir",
    "reverse": "pir",
}
