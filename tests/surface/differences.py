"""Rows of docs/differences.md, each with an expression that is true on Sampan.

The expressions are of the recorded cases' kind.
"""

EVIDENCE = {
    "`as_strided` past the end of the storage": (
        "fails(IndexError, paddle.as_strided, f(3), [4], [1])"
    ),
    "Mixed int and float tensors, or mixed ints": "(i(1) + f(1)).dtype == paddle.float32",
    "`ints ** -1`": "(t([2, 1, -1]) ** -1).tolist() == [0, 1, -1]",
    "`ints + np.float32(1.5)`, `equal(ints, 1.5)`": (
        "t(1) + np.float32(1.5) == 2.5 and not paddle.equal(t(1), 1.5)"
    ),
    "`argmax` and `argmin` with NaN": "t([1.0, np.nan, 2.0]).argmax() == 1",
    "`logsumexp` of only `-inf`": "t([-np.inf]).logsumexp() == -np.inf",
    "`isclose(1.0, inf)`": "not paddle.isclose(t(1.0), t(np.inf))",
    "`masked_scatter` with too few values": (
        "fails(ValueError, f(3).masked_scatter, p(3) > 0, f(2))"
    ),
    "Gradients of `diag_embed`, the weights of `lerp` and `bincount`, the value of `masked_fill`": (
        "slope(paddle.diag_embed, f(2)).tolist() == [1, 1]"
    ),
    "Gradient of complex `acosh`": (
        "slope(lambda x: paddle.complex(x, t(0.1)).acosh().real(), t(-2.0)) < 0"
    ),
    "Gradient of `put_along_axis` for values larger than the indices": (
        "slope(lambda v: f(3).put_along_axis(t([0]), v, 0, broadcast=False), f(2)).shape == [2]"
    ),
    "`inner` with a tensor of one element that has axes": (
        "paddle.inner(f(2, 1), f(1)).shape == [2]"
    ),
    "`var`, `nanmedian`, `quantile`, `vector_norm`, `rad2deg` and `deg2rad` of ints": (
        "i(3).var().dtype == i(3).rad2deg().dtype == paddle.float32"
    ),
    "A 0-D tensor `//` a number": "(f() // 2).shape == []",
    "`maximum` of a 0-D float32 and a float16 vector; `ldexp` of float16": (
        "paddle.maximum(f(), f(2, dtype='float16')).dtype == paddle.float16"
    ),
    "`top_p_sampling`": "paddle.tensor.top_p_sampling(t([[0.0, 1.0]]), t([[0.5]]))[1] == 1",
    "`Layer.to`, `astype`, `half` and their like": (
        "[(layer.register_buffer('n', i(1)), layer.half().n.dtype == paddle.int64)[1] for "
        "layer in [nn.Layer()]][0]"
    ),
    "`set_state_dict` with another dtype": (
        "fails(ValueError, nn.Linear(1, 1).set_state_dict, nn.Linear(1, 1).double().state_dict())"
    ),
    "Two parameters with one `ParamAttr` name": (
        "len({nn.Linear(1, 1, 'twice').weight.name for _ in range(2)}) == 1"
    ),
    "`AdaptiveLogSoftmaxWithLoss`": (
        "'tail_0_up' in nn.AdaptiveLogSoftmaxWithLoss(8, 4, [2]).state_dict()"
    ),
    "`forward(x)`": "fails(TypeError, lambda: nn.ReLU()(input=f(1)))",
    "`jacobian`, `hessian`": (
        "[paddle.is_tensor(paddle.autograd.jacobian(x * x, x)) for x in [f(2)]][0]"
    ),
    "`Beta` of shape `[1]`": "paddle.distribution.Beta(p(1), p(1)).sample([3]).shape == [3, 1]",
    "`Geometric`, `StudentT`": "fails(ValueError, paddle.distribution.Geometric, 1.5)",
    "`is_break_graph_tensor_methods`": (
        "not paddle.jit.sot.utils.paddle_api_config.is_break_graph_tensor_methods('clear_gradient')"
    ),
    "`log_softmax`, and so `cross_entropy`": "F.log_softmax(t([0.0, 100.0]))[0] == -100",
    "`embedding` of the id -1": "fails(IndexError, F.embedding, t([-1]), f(3, 2))",
    "`embedding(sparse=True)`": (
        "slope(lambda w: F.embedding(t([1]), w, sparse=True), f(3, 2)).shape == [3, 2]"
    ),
    "The mean of `cross_entropy` with soft or smoothed labels and `ignore_index >= 0`": (
        "abs(F.cross_entropy(paddle.zeros([2, 4]), t([0, 1]), ignore_index=0, "
        "label_smoothing=0.1) - np.log(4)) < 1e-6"
    ),
    "`instance_norm` with channels last": (
        "F.instance_norm(f(1, 2, 2, 3), data_format='NHWC').mean([1, 2]).abs().max() < 1e-5"
    ),
    '`max_pool` with `"SAME"` and `return_mask`': (
        "F.max_pool2d(f(1, 1, 5, 5), 2, 2, 'SAME', return_mask=True)[0].shape[2:] == [3, 3]"
    ),
    "The gradient of `cross_entropy` with soft labels that do not sum to 1": (
        "abs(slope(lambda x: F.cross_entropy(x, p(1, 3) + 1, soft_label=True), f(1, "
        "3)).sum()) < 1e-5"
    ),
    "The gradient of `binary_cross_entropy_with_logits` at a logit of exactly 0": (
        "slope(lambda x: F.binary_cross_entropy_with_logits(x, t(0.0)), t(0.0)) == 0.5"
    ),
    "The prior of `label_smooth`": (
        "slope(lambda prior: F.label_smooth(p(2, 3), prior), p(1, 3)).min() > 0"
    ),
    "The variance of `gaussian_nll_loss`": (
        "slope(lambda v: F.gaussian_nll_loss(f(3), f(3), v), p(3)).abs().min() > 0"
    ),
    "The gradient for the label of `sigmoid_focal_loss`": (
        "[abs(slope(loss, t(0.5)) - (loss(t(0.51)) - loss(t(0.49))) / 0.02) < 1e-3 for loss "
        "in [lambda label: F.sigmoid_focal_loss(t(1.0), label)]][0]"
    ),
    "`nll_loss` with labels of another shape than the input's": (
        "fails(ValueError, F.nll_loss, f(5, 2), i(5, 5, high=2))"
    ),
    "`hinge_embedding_loss` of 0-D tensors, unreduced": (
        "F.hinge_embedding_loss(f(), t(1.0), reduction='none').shape == []"
    ),
    "`paddle.flops`": "paddle.flops(nn.Linear(5, 3), [2, 7, 5]) == 210",
}
