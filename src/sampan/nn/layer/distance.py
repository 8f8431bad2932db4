"""Distances between vectors, as layers."""

from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


class CosineSimilarity(Layer):
    """The cosine of the angle between vectors along `axis`."""

    _repr_template = "axis={_axis}, eps={_eps}"

    @spelled(dim="axis")
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self._axis, self._eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self._axis, self._eps)


class PairwiseDistance(Layer):
    """The p-norm of x - y along the last axis."""

    _repr_template = "p={p}"

    @spelled(eps="epsilon")
    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim = p, epsilon, keepdim
        self.name = name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)
