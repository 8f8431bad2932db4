"""Where `nn.functional` and the high-level API depart from Paddle, each with what shows it."""

from typing import NamedTuple


class Difference(NamedTuple):
    """`evidence` is an expression of the recorded cases' kind that is true on Sampan."""

    subject: str
    paddle: str
    sampan: str
    evidence: str


DIFFERENCES = [
    Difference(
        "`log_softmax`, and so `cross_entropy`",
        "On a CPU, clips at -64",
        "Does not clip",
        "F.log_softmax(t([0.0, 100.0]))[0] == -100",
    ),
    Difference(
        "`embedding` of the id -1",
        "Gives zeros, and fails in the backward pass",
        "IndexError, as for any id out of range; use `padding_idx`",
        "fails(IndexError, F.embedding, t([-1]), f(3, 2))",
    ),
    Difference(
        "`embedding(sparse=True)`",
        "The gradient holds the rows that were used",
        "The gradient is dense, with the weight's shape",
        "slope(lambda w: F.embedding(t([1]), w, sparse=True), f(3, 2)).shape == [3, 2]",
    ),
    Difference(
        "The mean of `cross_entropy` with soft or smoothed labels and `ignore_index >= 0`",
        "Ignores no sample, and divides by samples times classes",
        "Averages over the samples that are not ignored",
        "abs(F.cross_entropy(paddle.zeros([2, 4]), t([0, 1]), ignore_index=0, label_smoothing=0.1)"
        " - np.log(4)) < 1e-6",
    ),
    Difference(
        "`instance_norm` with channels last",
        "Takes axis 1 for the channels anyway",
        "Honours `data_format`",
        "F.instance_norm(f(1, 2, 2, 3), data_format='NHWC').mean([1, 2]).abs().max() < 1e-5",
    ),
    Difference(
        '`max_pool` with `"SAME"` and `return_mask`',
        "Does not pad",
        "Pads, as it does without the mask",
        "F.max_pool2d(f(1, 1, 5, 5), 2, 2, 'SAME', return_mask=True)[0].shape[2:] == [3, 3]",
    ),
    Difference(
        "The gradient of `cross_entropy` with soft labels that do not sum to 1",
        "Differs from finite differences",
        "Matches them",
        "abs(slope(lambda x: F.cross_entropy(x, p(1, 3) + 1, soft_label=True), f(1, 3)).sum())"
        " < 1e-5",
    ),
    Difference(
        "The gradient of `binary_cross_entropy_with_logits` at a logit of exactly 0",
        "Is too low by 1",
        "Matches finite differences",
        "slope(lambda x: F.binary_cross_entropy_with_logits(x, t(0.0)), t(0.0)) == 0.5",
    ),
    Difference(
        "The prior of `label_smooth`",
        "Gets no gradient",
        "Gets one",
        "slope(lambda prior: F.label_smooth(p(2, 3), prior), p(1, 3)).min() > 0",
    ),
    Difference(
        "The variance of `gaussian_nll_loss`",
        "Gets no gradient",
        "Gets one",
        "slope(lambda v: F.gaussian_nll_loss(f(3), f(3), v), p(3)).abs().min() > 0",
    ),
    Difference(
        "The gradient for the label of `sigmoid_focal_loss`",
        "Differs from finite differences",
        "Matches them",
        "[abs(slope(loss, t(0.5)) - (loss(t(0.51)) - loss(t(0.49))) / 0.02) < 1e-3"
        " for loss in [lambda label: F.sigmoid_focal_loss(t(1.0), label)]][0]",
    ),
    Difference(
        "`nll_loss` with labels of another shape than the input's",
        "Can return a number",
        "ValueError",
        "fails(ValueError, F.nll_loss, f(5, 2), i(5, 5, high=2))",
    ),
    Difference(
        "`hinge_embedding_loss` of 0-D tensors, unreduced",
        "Has the shape [1]",
        "Is 0-D",
        "F.hinge_embedding_loss(f(), t(1.0), reduction='none').shape == []",
    ),
    Difference(
        "`paddle.flops`",
        "Fails with a current NumPy",
        "Counts as Paddle 2.6 does",
        "paddle.flops(nn.Linear(5, 3), [2, 7, 5]) == 210",
    ),
]
