"""The statistics of `SyncBatchNorm`: those of one batch that is spread over all ranks."""

import math

from sampan.distributed import arrays
from sampan.distributed.groups import get_group
from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.custom_gradient import attach_gradient, filled
from sampan.runtime.ops import normalization
from sampan.runtime.tensor import Tensor, wrap
from sampan.tensor import stack


def _summed(x: Tensor, purpose: str) -> Tensor:
    """Add up over all ranks. Each rank's loss depends on the sum, so the gradients add up too."""
    total = wrap(arrays.reduced(ops.elements(x, purpose), "SUM", get_group(), purpose))
    gradient = f"the gradient of {purpose}"
    return attach_gradient(
        [total], [x], lambda grads: [_summed(filled(grads, [total])[0], gradient)]
    )[0]


def joint_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance of each channel, which is the second axis."""
    eager_only("SyncBatchNorm, which exchanges statistics between ranks,")
    group, count = get_group(), math.prod(x.dims[:1] + x.dims[2:])
    # A rank without samples must still take part, also in the backward pass.
    moments = normalization.moments(x) if count else [x.sum([0, *range(2, x.ndim)])] * 2
    own = stack(
        [
            ops.full(x.dims[1:2], count, dtypes.float64),
            *(ops.cast(m, dtypes.float64) for m in moments),
        ]
    )
    rows = [own if rank == group.rank else ops.zeros_like(own) for rank in group.ranks]
    counts, means, variances = _summed(stack(rows), "SyncBatchNorm").unbind(1)
    shares = (counts / counts.sum(0)).detach()
    mean = (shares * means).sum(0)
    variance = (shares * (variances + (means - mean) ** 2)).sum(0)
    return ops.cast(mean, x.dtype), ops.cast(variance, x.dtype)
