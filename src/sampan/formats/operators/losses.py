"""The ops of losses, which a model exported for evaluation or fine-tuning may hold."""

import functools
from typing import Any

from sampan.formats.operators.table import add_rows
from sampan.nn import functional
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import Tensor


def _cross_entropy(
    x: Tensor, label: Tensor, use_softmax: bool = True, axis: int = -1, **attrs: Any
) -> tuple[Tensor, Tensor]:
    if not use_softmax:
        logs = ops.log(x)
        if attrs["soft_label"]:
            return x, -ops.reduce_sum(label * logs, axis, True)
        counted = label != attrs["ignore_index"]
        picked = ops.take_along_axis(logs, ops.where(counted, label, 0), axis)
        return x, ops.where(counted, -picked, 0)
    loss = functional.softmax_with_cross_entropy(x, label, axis=axis, **attrs)
    return functional.softmax(x, axis), loss


def _logistic(
    x: Tensor,
    label: Tensor,
    pos_weight: Any,
    normalize: bool = False,
    ignore_index: int = -100,
    weighs_by_size: bool = False,
) -> Tensor:
    counted = ops.cast(label != ignore_index, x.dtype)
    loss = functional.binary_cross_entropy_with_logits(x, label, reduction="none")
    if pos_weight is not None:
        # Unlike the API's argument of this name, it scales one term of the loss, for any label.
        loss = loss + (pos_weight - 1) * functional.softplus(-(abs(x) if weighs_by_size else x))
    loss = loss * counted
    return loss / ops.reduce_sum(counted).clip(min=1) if normalize else loss


def _ctc(x: Tensor, labels: Tensor, lengths: Any, label_lengths: Any, **attrs: Any) -> Tensor:
    if lengths is None:
        raise ValueError("it takes the lengths from nested sequences, and Sampan needs tensors")
    loss = functional.ctc_loss(x, labels, lengths, label_lengths, reduction="none", **attrs)
    return ops.reshape(loss, (x.dims[1], 1))


def _hierarchical(
    x: Tensor, label: Tensor, weight: Tensor, bias: Any, table: Any, code: Any, num_classes: int
) -> Tensor:
    return functional.hsigmoid_loss(x, label, num_classes, weight, bias, table, code)


def _accuracy(_: Tensor, best: Tensor, label: Tensor) -> tuple[Tensor, ...]:
    hits = ops.reduce_any(ops.equal(best, ops.reshape(label, (-1, 1))), 1)
    correct = ops.cast(ops.reduce_sum(ops.cast(hits, dtypes.int32)), dtypes.int32)
    total = ops.scalar(best.dims[0], dtypes.int32)
    return ops.cast(correct, dtypes.float32) / best.dims[0], correct, total


add_rows(
    {
        "cross_entropy_with_softmax=softmax_with_cross_entropy(Logits Label; soft_label"
        " use_softmax ignore_index axis) -> Softmax Loss": _cross_entropy,
        "sigmoid_cross_entropy_with_logits(X Label pos_weight; normalize ignore_index) -> Out": (
            _logistic
        ),
        "bce_loss(X Label) -> Out": lambda x, label: functional.binary_cross_entropy(
            x, label, reduction="none"
        ),
        "huber_loss(X Y; delta) -> Out": lambda x, y, delta: functional.smooth_l1_loss(
            x, y, "none", delta
        ),
        "kldiv_loss(X Target; reduction log_target) -> Loss": functional.kl_div,
        "nll_loss(X Label Weight; ignore_index reduction) -> Out": functional.nll_loss,
        "log_loss(Predicted Labels; epsilon) -> Loss": functional.log_loss,
        "warpctc(Logits Label LogitsLength LabelLength; blank norm_by_times) -> Loss WarpCTCGrad": (
            _ctc
        ),
        "warprnnt(input label input_lengths label_lengths; blank fastemit_lambda)"
        " -> loss warprnntgrad": functools.partial(functional.rnnt_loss, reduction="none"),
        "hsigmoid_loss=hierarchical_sigmoid(X Label W Bias PathTable PathCode; num_classes)"
        " -> Out": _hierarchical,
        "class_center_sample(Label; num_classes num_samples)"
        " -> RemappedLabel SampledLocalClassCenter": functional.class_center_sample,
        "accuracy(Out Indices Label) -> Accuracy Correct Total": _accuracy,
        "label_smooth(X PriorDist; epsilon) -> Out": functional.label_smooth,
    }
)
