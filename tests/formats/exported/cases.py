"""Functions that real Paddle exports. `net.w` is a vector of 4, and `net.m` is the case's layer.

`x` is float32 [batch, 4, height, width], `t` is float32 [batch, length, 4], and `i` is int64
[batch, length].
"""

import paddle
import paddle.nn.functional as F
from paddle import nn

# What makes the layer of each case that has one.
LAYERS = {
    "conv": lambda: nn.LayerList(
        [
            nn.Conv2D(4, 6, 3, 2, 1),
            nn.Conv2D(4, 4, 3, padding="SAME", stride=2, groups=4),
            nn.Conv2D(4, 4, 3, dilation=2, padding=[1, 2, 0, 1], groups=2, bias_attr=False),
            nn.Conv2DTranspose(4, 2, 3, 2, 1, 1),
            nn.Conv2DTranspose(4, 4, 4, 2, 1, groups=4),
            nn.Conv2D(4, 2, 3, padding=1, padding_mode="reflect"),
            nn.Conv1D(4, 3, 3, padding=1, data_format="NLC"),
            nn.Conv1DTranspose(4, 3, 3, 2, data_format="NLC"),
            nn.Conv3D(4, 2, 3, padding=1),
            nn.Conv2D(4, 2, 3, data_format="NHWC"),
            nn.Conv3DTranspose(4, 2, 2, 2),
        ]
    ),
    "norm": lambda: nn.LayerList(
        [
            nn.BatchNorm2D(4),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2D(4),
            nn.BatchNorm(4, act="relu"),
            nn.ReLU(),
            nn.Dropout(0.3, mode="downscale_in_infer"),
            nn.Sequential(nn.Dropout2D(0.2), nn.ReLU()),
            nn.Dropout(0.2),
            nn.LayerNorm(4),
            nn.BatchNorm1D(4, data_format="NLC"),
            nn.LayerNorm(4, weight_attr=False, bias_attr=False),
        ]
    ),
    "products": lambda: nn.LayerList(
        [nn.Linear(4, 3), nn.Embedding(4, 3, padding_idx=0), nn.Bilinear(4, 4, 2)]
    ),
    "rnn": lambda: nn.LayerList(
        [
            nn.GRU(4, 3, 2, "bidirect"),
            nn.SimpleRNN(4, 3),
            nn.LSTM(4, 3),
            nn.SimpleRNN(4, 3, activation="relu", time_major=True),
        ]
    ),
    "cell": lambda: nn.RNN(nn.GRUCell(4, 3)),
    "both_ways": lambda: nn.BiRNN(nn.LSTMCell(4, 3), nn.LSTMCell(4, 3)),
    "transformer": lambda: nn.Transformer(4, 2, 1, 1, 8),
    "loop_with_list": lambda: nn.LSTMCell(4, 3),
    "yolo": lambda: nn.Conv2D(4, 14, 1),
    "deformable": lambda: nn.LayerList(
        [paddle.vision.ops.DeformConv2D(4, 2, 3, padding=1), nn.Conv2D(4, 18, 1)]
    ),
    "proposals": lambda: nn.Conv2D(4, 10, 1),
}


def activations(net, x, t, i):
    return [
        f(x)
        for f in (
            F.relu,
            F.relu6,
            F.gelu,
            F.silu,
            F.swish,
            F.mish,
            F.hardswish,
            F.hardsigmoid,
            F.hardtanh,
            F.leaky_relu,
            F.elu,
            F.selu,
            F.celu,
            F.softplus,
            F.softsign,
            F.sigmoid,
            F.log_sigmoid,
            F.tanhshrink,
            F.softshrink,
            F.hardshrink,
            F.thresholded_relu,
            F.softmax,
            F.log_softmax,
            paddle.tanh,
            paddle.stanh,
            F.glu,
        )
    ] + [
        F.gelu(x, True),
        F.prelu(x, net.w),
        F.prelu(x, net.w[:1]),
        F.maxout(x, 2),
        F.softmax(x, 1),
        F.rrelu(x, training=False),
    ]


def unary(net, x, t, i):
    return [
        f(x)
        for f in (
            paddle.exp,
            paddle.expm1,
            paddle.sin,
            paddle.cos,
            paddle.tan,
            paddle.atan,
            paddle.sinh,
            paddle.cosh,
            paddle.asinh,
            paddle.erf,
            paddle.abs,
            paddle.floor,
            paddle.ceil,
            paddle.round,
            paddle.sign,
            paddle.square,
            paddle.neg,
            paddle.reciprocal,
            paddle.trunc,
            paddle.isnan,
            paddle.isinf,
            paddle.isfinite,
        )
    ] + [
        f(F.sigmoid(x))
        for f in (
            paddle.log,
            paddle.log2,
            paddle.log10,
            paddle.log1p,
            paddle.sqrt,
            paddle.rsqrt,
            paddle.asin,
            paddle.acos,
            paddle.atanh,
            paddle.logit,
        )
    ]


def binary(net, x, t, i):
    return (
        x + net.w[:, None, None],
        t - net.w,
        t * net.w,
        t / net.w,
        t**2,
        net.w**t,
        paddle.maximum(t, net.w),
        paddle.minimum(t, net.w),
        i // 2,
        i % 3,
        1 - x,
        2 / x,
        x * 3 + 1,
        paddle.fmax(t, net.w),
        paddle.fmin(t, net.w),
        paddle.atan2(t, t + 1),
        paddle.clip(x, -0.5, 0.5),
        paddle.clip(x, min=0.0),
        paddle.clip(i, 1, 2),
        paddle.clip(x, max=net.w[0]),
        paddle.add_n([x, x, x]),
        paddle.scale(x, 2.0, 1.0, False),
        i * 2 + 1,
        i / 2,
        paddle.lerp(t, t * 2, 0.3),
    )


def logic(net, x, t, i):
    return (
        x > 0,
        x < 0,
        x >= 0,
        x <= 0,
        i == 1,
        i != 1,
        (x > 0) & (x < 1),
        (x > 0) | (x < 1),
        ~(x > 0),
        paddle.logical_and(x > 0, x < 1),
        paddle.logical_or(x > 0, x < -1),
        paddle.logical_xor(x > 0, x < 1),
        paddle.logical_not(x > 0),
        paddle.where(x > 0, x, x * 2),
        (x > 0).any(1),
        (x > 0).all(),
        (x > 0).astype("float32"),
        paddle.masked_fill(x, x > 0, 2.0),
        paddle.equal_all(i, i),
        paddle.allclose(x, x),
        paddle.isclose(x, x),
    )


def reduce(net, x, t, i):
    return (
        x.sum(),
        x.sum(1),
        x.mean([2, 3], keepdim=True),
        x.mean(),
        x.max(1),
        x.min(-1, keepdim=True),
        t.prod(2),
        x.std(1),
        x.var([2, 3]),
        paddle.logsumexp(x, 1),
        x.argmax(1),
        x.argmin(-1, keepdim=True),
        x.argmax(),
        x.cumsum(1),
        t.cumsum(),
        paddle.cumprod(t, 1),
        paddle.norm(x, 2, 1),
        paddle.norm(x),
        paddle.norm(x, 1, -1, True),
        F.normalize(x),
        x.amax(1),
        x.amin(1),
        (x > 0).sum(1),
        paddle.topk(t, 2),
        paddle.topk(t, 3, 1, False),
        paddle.argsort(t, 1),
        paddle.sort(t, -1, True),
        paddle.numel(x),
        F.cosine_similarity(t, t + 1, -1),
    )


def layout(net, x, t, i):
    return (
        x.reshape([0, -1]),
        x.reshape([x.shape[0], 2, 2, -1]),
        x.reshape(paddle.shape(x)),
        x.flatten(2),
        x.transpose([0, 2, 3, 1]),
        x.unsqueeze([0, 2]),
        x[:, :1].squeeze(1),
        paddle.concat([x, x], 1),
        paddle.stack([t, t], -1),
        paddle.split(x, 2, 1),
        paddle.split(x, [1, -1], 1),
        paddle.chunk(t, 2, -1),
        paddle.unbind(t, 2),
        paddle.unstack(t, 2),
        paddle.tile(t, [1, 2, 1]),
        paddle.tile(net.w, [paddle.shape(x)[0], 1]),
        net.w.expand([paddle.shape(x)[0], -1]),
        paddle.expand_as(net.w, t),
        paddle.flip(x, [2, 3]),
        paddle.roll(x, [1, -2], [2, 3]),
        paddle.roll(t, 2),
        paddle.tril(t),
        paddle.triu(t, 1),
        paddle.repeat_interleave(t, 2, 1),
        paddle.assign(x),
        paddle.broadcast_to(net.w, [3, 4]),
        paddle.split(x, 2, 2),
        paddle.broadcast_tensors([t, t[:, :1]]),
    )


def slices(net, x, t, i):
    return (
        x[:, 1],
        x[:, 1:3, ::2],
        x[..., ::-1],
        x[-1],
        x[:, :, 1:-1, None],
        x[:, :, : paddle.shape(x)[2] // 2],
        x[:, :, paddle.shape(x)[2] - 1],
        paddle.slice(x, [2], [1], [100]),
        paddle.strided_slice(x, [2, 3], [0, 7], [6, 1], [2, -2]),
        t[:, -1, :],
        x[:, :, 0::2, 1::2],
        x[0, 0, 0, 0],
        paddle.crop(x, [1, 2, 3, 3], [0, 1, 1, 1]),
    )


def gathers(net, x, t, i):
    return (
        paddle.gather(t, i[0], 1),
        paddle.gather(net.w, i[0]),
        paddle.index_select(t, i[0], 2),
        paddle.gather_nd(net.w, i.unsqueeze(-1)),
        paddle.take_along_axis(t, i.unsqueeze(-1), 2),
        paddle.index_sample(t[:, 0], i),
        F.one_hot(i, 4),
        paddle.masked_select(x, x > 0),
        paddle.nonzero(x > 1),
        net.w[i],
        t[:, i[0]],
        x[x > 0],
        paddle.scatter(t[0], paddle.to_tensor([2, 0]), t[1, :2].reshape([2, 4])),
        paddle.scatter(t[0], paddle.to_tensor([2, 2]), t[1, :2].reshape([2, 4]), False),
        paddle.scatter_nd_add(net.w, i.reshape([-1, 1]), t[:, :, 0].flatten()),
        paddle.put_along_axis(t, i.unsqueeze(-1), t[:, :, :1] * 2, 2, broadcast=False),
        paddle.searchsorted(net.w.sort(), t),
    )


def counting(net, x, t, i):
    return (
        paddle.unique(i),
        paddle.bincount(i[0]),
        paddle.diag(net.w),
        paddle.diagonal(x, 0, 2, 3),
        paddle.index_add(t, paddle.to_tensor([0, 1]), 2, t[:, :, :2]),
    )


def assignment(net, x, t, i):
    y = x.clone()
    y[:, 0] = 1.0
    y[:, 1:3, ::2] = x[:, :2, ::2] * 2
    y[:, :, paddle.shape(x)[2] - 1] = 3.0
    z = t * 1
    z[z > 0] = 0.0
    u = t * 1
    u[:, :, paddle.to_tensor([0, 2])] = 5.0
    return y, z, u


def creation(net, x, t, i):
    return (
        paddle.zeros_like(x),
        paddle.ones_like(i),
        paddle.full_like(t, 2.5),
        paddle.zeros([paddle.shape(x)[0], 3]),
        paddle.full([paddle.shape(t)[1]], 7, "int32"),
        paddle.arange(paddle.shape(t)[1]),
        paddle.arange(0, paddle.shape(t)[1], 2, dtype="float32"),
        paddle.linspace(0, 1, 5),
        paddle.linspace(-1, 1, paddle.shape(t)[1]),
        paddle.eye(3),
        paddle.to_tensor([1.0, 2.0]),
        paddle.to_tensor([[1, 2]]),
        paddle.to_tensor([True]),
        paddle.meshgrid(paddle.arange(paddle.shape(x)[2]), paddle.arange(paddle.shape(x)[3])),
        paddle.full([2], float("-inf")),
        paddle.full([2], net.w[0]),
        paddle.shape(x).astype("int64"),
        paddle.ones(paddle.shape(t)),
    )


def conv(net, x, t, i):
    return [net.m[k](x) for k in range(6)] + [
        net.m[6](t),
        net.m[7](t),
        net.m[8](x.unsqueeze(2)),
        net.m[9](x.transpose([0, 2, 3, 1])),
        net.m[10](x.unsqueeze(2)),
    ]


def pool(net, x, t, i):
    return (
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, 3, 2, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, exclusive=False),
        F.avg_pool2d(x, 2, padding="SAME"),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, [3, 5]),
        F.adaptive_max_pool2d(x, 2, True)[0],
        F.max_pool2d(x, 2, return_mask=True),
        F.avg_pool1d(t, 2),
        F.adaptive_avg_pool1d(t, 1),
        F.max_pool3d(x.unsqueeze(1), 2),
        F.adaptive_avg_pool3d(x.unsqueeze(1), 1),
        F.max_pool2d(x, 2, data_format="NHWC"),
    )


def norm(net, x, t, i):
    return [net.m[k](x) for k in range(8)] + [net.m[k](t) for k in range(8, 11)]


def resize(net, x, t, i):
    return (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, [5, 7], mode="bilinear", align_corners=True),
        F.interpolate(x[:, :, ::2, ::2], paddle.shape(x)[2:], mode="bilinear"),
        F.interpolate(x[:, :, ::2, ::2], x.shape[2:], mode="bilinear", align_mode=1),
        F.interpolate(x, [9, 9], mode="bicubic"),
        F.interpolate(t.transpose([0, 2, 1]), [9], mode="linear", data_format="NCW"),
        F.interpolate(x.unsqueeze(2), scale_factor=2, mode="trilinear", data_format="NCDHW"),
        F.interpolate(x, [5, 7]),
    )


def vision(net, x, t, i):
    return (
        F.pixel_shuffle(x, 2),
        F.pixel_unshuffle(x[:, :, :8, :8].reshape([-1, 4, 8, 8]), 2),
        F.channel_shuffle(x, 2),
        F.pad(x, [1, 2, 0, 1]),
        F.pad(x, [1, 2, 0, 1], "reflect"),
        F.pad(x, [1, 2, 0, 1], "replicate"),
        F.pad(x, [1, 2, 0, 1], "circular"),
        F.pad(t, [0, 0, 1, 1, 2, 0], value=2.0),
        F.unfold(x, 3, 1, 1),
        F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1]).tanh()),
        F.affine_grid(
            t[:, :2, :3].reshape([-1, 2, 3]),
            paddle.concat(
                [paddle.shape(x)[:1].astype("int32"), paddle.to_tensor([1, 4, 5], "int32")]
            ),
        ),
        F.pad(x, paddle.stack([paddle.shape(x)[0]] * 4).astype("int32")),
    )


def products(net, x, t, i):
    return (
        net.m[0](t),
        net.m[1](i),
        paddle.matmul(t, t, transpose_y=True),
        paddle.matmul(t, t, True),
        paddle.bmm(t, t.transpose([0, 2, 1])),
        paddle.matmul(t, net.w),
        paddle.dot(net.w, net.w),
        paddle.mv(t[0], net.w),
        paddle.einsum("bld,bmd->blm", t, t),
        paddle.addmm(net.w[:3], t[0], net.m[0].weight),
        paddle.outer(net.w, net.w),
        net.m[2](t[0], t[1]),
    )


def rnn(net, x, t, i):
    return net.m[0](t), net.m[1](t), net.m[2](t, sequence_length=i[:, 0] + 1), net.m[3](t)


def cell(net, x, t, i):
    return net.m(t)


def both_ways(net, x, t, i):
    return net.m(t)


def transformer(net, x, t, i):
    return net.m(t, t, tgt_mask=net.m.generate_square_subsequent_mask(paddle.shape(t)[1]))


def loop_with_list(net, x, t, i):
    h = paddle.zeros([paddle.shape(t)[0], 3])
    c = paddle.zeros([paddle.shape(t)[0], 3])
    ys = []
    for k in range(paddle.shape(t)[1]):
        y, (h, c) = net.m(t[:, k], (h, c))
        ys.append(y)
    return paddle.stack(ys, 1), paddle.concat(ys, 1)


def loop_with_break(net, x, t, i):
    y = t * net.w
    for _ in range(paddle.shape(t)[1]):
        if y.abs().mean() > 6:
            break
        if y.mean() > 0:
            y = y * 2
        else:
            y = y * 1.5 + 1
    return y


def early_return(net, x, t, i):
    if paddle.shape(x)[0] > 2:
        return x.mean(1) * net.w[0]
    assert paddle.shape(x)[0] > 0
    return x.max(1)


def loop_with_assignment(net, x, t, i):
    y = paddle.zeros_like(t)
    k = paddle.zeros([], "int64")
    while k < paddle.shape(t)[1]:
        y[:, k] = t[:, k] * net.w
        k += 1
    return y, k


def yolo(net, x, t, i):
    return paddle.vision.ops.yolo_box(
        net.m(x),
        (i[:, :2].reshape([-1, 2]) * 10 + 100).astype("int32"),
        [10, 13, 16, 30],
        2,
        0.3,
        8,
    )


def roi(net, x, t, i):
    b = paddle.concat([t[0, :, :2].abs(), t[0, :, :2].abs() + 3], 1)
    return paddle.vision.ops.roi_align(x[:1], b, paddle.shape(b)[:1].astype("int32"), 2)


def nms(net, x, t, i):
    b = paddle.concat([t[0, :, :2].abs(), t[0, :, :2].abs() + 3], 1)
    return paddle.vision.ops.nms(b, 0.5)


def prior(net, x, t, i):
    b, v = paddle.vision.ops.prior_box(x[:, :, ::4, ::4], x, [2.0], [4.0], [2.0], flip=True)
    b = b.reshape([-1, 4])
    return (
        b,
        v,
        paddle.vision.ops.box_coder(b, v.reshape([-1, 4]), b.unsqueeze(0), "decode_center_size"),
    )


def matrix_nms(net, x, t, i):
    b = paddle.concat([t[:, :, :2].abs(), t[:, :, :2].abs() + 3], 2)
    return paddle.vision.ops.matrix_nms(
        b, F.sigmoid(t.transpose([0, 2, 1])), 0.1, 0.1, 10, 10, return_index=True
    )


def deformable(net, x, t, i):
    return net.m[0](x, net.m[1](x)), net.m[0](x, net.m[1](x), F.sigmoid(net.m[1](x)[:, :9]))


def attention(net, x, t, i):
    q = x.transpose([0, 2, 3, 1])
    return F.scaled_dot_product_attention(q, q, q, is_causal=True, training=False)


def random(net, x, t, i):
    return (
        paddle.rand([2, 3]) * 0,
        paddle.randn(paddle.shape(t)) * 0,
        paddle.randint(0, 5, [3]) * 0,
        F.sequence_mask(i[0], 5),
        paddle.empty([2])[:0],
    )


def multiclass_nms(net, x, t, i):
    boxes = paddle.concat([t[:, :, :2].abs(), t[:, :, :2].abs() + 3], 2)
    return _multiclass_nms(boxes, F.sigmoid(t.transpose([0, 2, 1])))


@paddle.jit.not_to_static
def _multiclass_nms(boxes, scores):
    """Paddle has this op, which its detection models use, but no function for it."""
    attrs = {"score_threshold": 0.3, "nms_top_k": 10, "keep_top_k": 6, "nms_threshold": 0.5}
    attrs |= {"normalized": False, "nms_eta": 1.0, "background_label": -1}
    if paddle.in_dynamic_mode() or paddle.__version__ >= "3":
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *attrs.values())
    helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
    types = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    outputs = {slot: helper.create_variable_for_type_inference(t) for slot, t in types.items()}
    inputs = {"BBoxes": boxes, "Scores": scores}
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attrs)
    return list(outputs.values())


def proposals(net, x, t, i):
    maps = net.m(x[:, :, :2, :3].reshape([-1, 4, 2, 3]))
    corners = paddle.arange(24, dtype="float32").reshape([2, 3, 2, 2]) * 9
    anchors = paddle.concat([corners, corners * 2 + 30], -1)
    sizes = paddle.ones_like(x[:, :2, 0, 0]) * 500
    boxes, scores, counts = paddle.vision.ops.generate_proposals(
        maps[:, :2],
        maps[:, 2:] * 0.2,
        sizes,
        anchors,
        paddle.ones_like(anchors),
        return_rois_num=True,
    )
    levels, order, shares = paddle.vision.ops.distribute_fpn_proposals(
        boxes, 3, 4, 4, 120, rois_num=counts
    )
    return boxes, scores, counts, levels, order, shares


def statistics(net, x, t, i):
    return [
        paddle.cummax(t, 1),
        paddle.cummin(t, -1),
        paddle.logcumsumexp(t, 1),
        paddle.kthvalue(t, 2, 1),
        paddle.mode(i),
        paddle.median(t, 2),
        paddle.unique_consecutive(i.flatten(), True, True),
    ]


def geometry(net, x, t, i):
    return [
        paddle.trace(x, 1, 2, 3),
        paddle.cross(t[:, :, :3].reshape([-1, 3]), t[:, :, 1:].reshape([-1, 3]), 1),
        paddle.dist(t, t * t, 1),
        paddle.diag_embed(t[:2, :3].reshape([6, 4]), 1),
        paddle.multiplex(
            [t[n, :2].reshape([2, 4]) for n in (0, 1)],
            (i[:2, :1] % 2).astype("int32").reshape([2, 1]),
        ),
    ]


def inverse(net, x, t, i):
    return paddle.inverse(t[:, :4] + 5 * paddle.eye(4))


def unpool(net, x, t, i):
    x = x[:2, :, :8, :8].reshape([2, 4, 8, 8])
    return [
        F.max_unpool2d(*F.max_pool2d(x, 3, 2, 1, return_mask=True), 3, 2, 1, output_size=[8, 8]),
        F.max_unpool3d(*F.max_pool3d(x.unsqueeze(0), 2, return_mask=True), 2),
    ]


def losses(net, x, t, i):
    share = F.sigmoid(t * 3)
    return [
        F.cross_entropy(t, i, ignore_index=1),
        F.cross_entropy(t, F.softmax(share), soft_label=True, reduction="none"),
        F.binary_cross_entropy_with_logits(t, share),
        F.binary_cross_entropy(F.sigmoid(t), share),
        F.smooth_l1_loss(t, share, delta=0.5),
        F.kl_div(t, share, "sum"),
        F.nll_loss(t[:, 0], i[:, 0], net.w, 2, "sum"),
        F.label_smooth(share, epsilon=0.2),
    ]


def certain_draws(net, x, t, i):
    chances = F.one_hot(i[:, 0], 4)
    return [
        paddle.bernoulli(chances),
        paddle.multinomial(chances, 2, True),
        F.gumbel_softmax(chances * 100, hard=True),
    ]


def since_paddle_3(net, x, t, i):
    return [
        paddle.copysign(t, t - 1),
        paddle.bitwise_left_shift(i, i),
        paddle.bitwise_right_shift(i * 9, i),
        paddle.incubate.nn.functional.swiglu(t),
        paddle.incubate.nn.functional.swiglu(t, t + 1),
        paddle.median(t, 1, mode="min"),
    ]


def loop_then_pop(net, x, t, i):
    rows = []
    for step in range(paddle.shape(t)[1]):
        rows.append(t[:, step] * 2)
    last = rows.pop()
    return last, paddle.concat(rows)
