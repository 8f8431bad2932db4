"""Functions that the engine takes as one step, against the same functions op by op."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.compiler import eager_kernels
from sampan.nn import functional as F
from sampan.runtime.composites import fusible
from sampan.runtime.fusion import hook


def numbers(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).uniform(0.1, 0.9, shape).astype("f4"))


@pytest.fixture
def wake(monkeypatch):
    """From its call on, the engine takes the composites of a name. It gives what those answer."""
    answers, find = [], eager_kernels.find

    def start(name):
        def only(function, settings, *rest):
            is_named = getattr(settings[0], "name", None) == name
            if not is_named or not (call := find(function, settings, *rest)):
                return None
            return lambda arrays: answers.append(function.__name__) or call(arrays)

        monkeypatch.setattr(hook, "find", only)
        monkeypatch.setattr(eager_kernels, "LARGE_PATIENCE", 0)
        monkeypatch.setattr(eager_kernels, "SMALL_EFFORT", 0)
        hook.wake()
        return answers

    return start


def labels():
    return paddle.to_tensor([1, 5, 0, 3])


def cell(kind, size=6):
    paddle.seed(0)
    return kind(6, size)


def frozen(layer):
    for parameter in layer.parameters():
        parameter.stop_gradient = True
    return layer


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def derivatives(function):
    x, w = numbers(4, 6) - 0.05, numbers(6)
    x.stop_gradient = w.stop_gradient = False
    y = function(x, w)
    (first,) = paddle.grad((y * y).sum(), x, create_graph=True)
    (y.sum() + (first * first).sum()).backward()
    return [z.numpy() for z in (y, first, x.grad, w.grad) if z is not None]


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("mish", lambda x, w: F.mish(x)),
        ("hard_entropy", lambda x, w: F.cross_entropy(x, labels(), ignore_index=5)),
        slow("hard_entropy", lambda x, w: F.cross_entropy(x, labels(), w, reduction="none")),
        slow("prelu", lambda x, w: F.prelu(x - 0.5, weight=w)),
        ("lstm_gates", lambda x, w: sum(cell(nn.LSTMCell)(x, (x * w, x))[1])),
        slow("lstm_gates", lambda x, w: cell(nn.LSTMCell)(x, (x * w, x))[0]),
        slow("gru_gates", lambda x, w: cell(nn.GRUCell)(x, x * w)[0]),
        slow("share", lambda x, w: cell(nn.SimpleRNNCell)(x, x * w)[0]),
        slow("matmul", lambda x, w: paddle.matmul(x, x * w, transpose_y=True)),
        slow("softsign", lambda x, w: F.softsign(x)),
        slow("rms_norm", lambda x, w: F.rms_norm(x, [6], w)),
        slow("group_norm", lambda x, w: F.group_norm(x, 2, weight=w, bias=w * 2)),
        slow("normalize", lambda x, w: F.normalize(x)),
        slow("cosine_similarity", lambda x, w: F.cosine_similarity(x, w.unsqueeze(0))),
        slow("vector_norm", lambda x, w: x.norm(axis=1)),
        slow("huber", lambda x, w: F.smooth_l1_loss(x, w.expand([4, 6]), delta=0.2)),
        slow("binary_entropy", lambda x, w: F.binary_cross_entropy(x, numbers(6, 4).T, w)),
        slow("logit_loss", lambda x, w: F.binary_cross_entropy_with_logits(x, x * w, w)),
    ],
)
def test_two_derivatives_agree(name, function, wake):
    expected = derivatives(function)
    answers = wake(name)
    for got, wanted in zip(derivatives(function), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, strict=True)
    assert set(answers) == {"_spelled", "_gradients"}


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("top", lambda x: paddle.topk(x, 2)),
        ("one_hot", lambda x: [F.one_hot(labels(), 6)]),
        slow(
            "attended",
            lambda x: [cell(nn.MultiHeadAttention, 2)(x[None], attn_mask=x[:, :4] > 0.2)],
        ),
        slow("affine", lambda x: [x.scale(2.0, 0.5)]),
        slow("layer_norm", lambda x: [F.layer_norm(x, [6], x[0])]),
        slow("logsumexp", lambda x: [x.logsumexp(1)]),
        slow("tril", lambda x: [x.tril(1)]),
        slow("roll", lambda x: [x.roll([1, -2], [0, 1])]),
        slow("flip", lambda x: [x.flip(1)]),
        slow("sort", lambda x: [x.sort(descending=True)]),
        slow("all", lambda x: [(x > 0.2).all(1)]),
        slow("rsqrt", lambda x: [x.rsqrt()]),
        slow("gather_nd", lambda x: [paddle.gather_nd(x, labels().reshape([2, 2]))]),
        slow("repeat_interleave", lambda x: [x.repeat_interleave(2, 1)]),
        slow("avg_pool2d", lambda x: [F.avg_pool2d(x[None, None], 2, padding=[0, 1])]),
        slow("kl_div", lambda x: [F.kl_div(x, x * x, "batchmean")]),
        slow(
            "scaled_dot_product_attention",
            lambda x: [
                F.scaled_dot_product_attention(*[x.reshape([1, 4, 2, 3])] * 3, None, 0, True)
            ],
        ),
    ],
)
@paddle.no_grad()
def test_calls_without_gradients_agree(name, function, wake):
    expected = function(numbers(4, 6))
    answers = wake(name)
    for got, wanted in zip(function(numbers(4, 6)), expected, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-5, 1e-6, strict=True)
    assert answers == ["_spelled"]


def test_a_label_may_change_before_the_backward_pass(wake):
    def gradient():
        x, label = numbers(4, 6), labels()
        x.stop_gradient = False
        loss = F.cross_entropy(x, label, ignore_index=5)
        label[:] = 0
        loss.backward()
        return x.grad.numpy()

    expected = gradient()
    answers = wake("hard_entropy")
    np.testing.assert_allclose(gradient(), expected, 1e-5, 1e-6)
    assert "_gradients" in answers


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "function", "written"),
    [
        ("logit_loss", F.binary_cross_entropy_with_logits, 0),
        ("matmul", lambda x, y: paddle.matmul(y, x, transpose_y=True), 0),
        ("rms_norm", lambda x, y: F.rms_norm(y, [6], x[0]), 1),
        slow("binary_entropy", F.binary_cross_entropy, 0),
        slow("matmul", lambda x, y: paddle.matmul(x, y, transpose_y=True), 0),
        slow("group_norm", lambda x, y: F.group_norm(y, 2, weight=x[0]), 1),
        slow("prelu", lambda x, y: F.prelu(y - 0.5, x[0]), 0),
        slow("share", lambda x, y: frozen(cell(nn.SimpleRNNCell))(x, y)[0], 0),
        slow("gru_gates", lambda x, y: frozen(cell(nn.GRUCell))(x, y)[0], 1),
    ],
)
def test_a_write_that_the_ops_allow_stays_allowed(name, function, written, create_graph, wake):
    def gradient():
        leaf = numbers(4, 6)
        leaf.stop_gradient = False
        operands = leaf * 1, numbers(6, 4).T.clone()
        y = function(*operands)
        with paddle.no_grad():
            operands[written].zero_()
        return paddle.grad(y.sum(), leaf, create_graph=create_graph)[0].numpy()

    expected = gradient()
    answers = wake(name)
    np.testing.assert_allclose(gradient(), expected, 1e-4, 1e-6)
    assert "_spelled" in answers


def test_values_are_still_checked(wake):
    answers = wake("one_hot")
    with pytest.raises(IndexError, match=r"one_hot: ids must be from 0 to 5.*range from -1 to 4"):
        F.one_hot(labels() - 1, 6)
    assert answers


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1], lambda x: (x + 1).T])
def test_a_view_or_an_input_stays_what_it_is(view, wake):
    view.__name__ = "view"
    answers, x = wake("view"), numbers(4, 6)
    y = fusible(1)(view)(x)
    assert not answers
    assert (y.data_ptr() == view(x).data_ptr()) or not y.is_contiguous()


@pytest.mark.parametrize("is_awake", [False, True])
def test_the_profiler_counts_a_call_once(is_awake, wake, capsys):
    x, answers = numbers(4, 6), wake("matmul") if is_awake else []
    with paddle.profiler.Profiler(on_trace_ready=lambda profiler: None) as profiler:
        paddle.matmul(x, x, transpose_y=True)
    profiler.summary()
    (row,) = {line for line in capsys.readouterr().out.splitlines() if line.startswith("matmul")}
    assert row.split()[1] == "1" and len(answers) == is_awake


def test_a_draw_is_not_repeated(wake):
    answers, x = wake("scaled_dot_product_attention"), numbers(1, 8, 2, 3)
    first, second = (F.scaled_dot_product_attention(x, x, x, dropout_p=0.5) for _ in range(2))
    assert not answers and not paddle.equal_all(first, second)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("split", lambda x: x.chunk(2, 1)[1]),
        slow("stack", lambda x: paddle.stack([x, x * x], -2)),
        slow("tile", lambda x: x.tile([2, 1, 1, 3, 1])),
    ],
)
def test_moves_keep_the_layout_that_they_find(name, function, wake):
    def results():
        x = numbers(2, 8, 16, 16)
        x.stop_gradient = False
        y = function(x.transpose([0, 3, 1, 2]))
        (y * y).sum().backward()
        return y.numpy(), x.grad.numpy()

    expected = results()
    answers = wake(name)
    for got, wanted in zip(results(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, strict=True)
    assert "_composed" in answers


def test_arguments_that_are_equal_but_not_the_same_share_no_plan(wake):
    @fusible(10)
    def scaled(x, factor):
        return x * factor

    answers, x = wake("scaled"), paddle.to_tensor([1, 2])
    for factor in (1, 1.0, 0.0, -0.0) * 2:
        got, expected = scaled(x, factor).numpy(), (x * factor).numpy()
        assert (got.dtype, got.tobytes()) == (expected.dtype, expected.tobytes())
    assert len(answers) == 8


def test_a_negative_zero_is_not_taken_for_the_other(wake):
    answers, x = wake("pad"), numbers(1, 2, 40, 40)
    for value in (0.0, -0.0) * 2:
        assert np.signbit(F.pad(x, [1, 1, 1, 1], value=value).numpy()[0, 0, 0, 0]) == np.signbit(
            value
        )
    assert answers
