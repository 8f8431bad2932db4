"""Losses with parameters, which avoid a full softmax over many classes."""

import itertools
from collections.abc import Sequence
from typing import Any

from sampan import tensor
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


class HSigmoidLoss(Layer):
    """Binary decisions down a tree whose leaves are the classes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        if num_classes < 2 and not is_custom:
            raise invalid(
                ValueError, f"the default tree needs 2 or more classes, not {num_classes}"
            )
        self._feature_size, self._num_classes = feature_size, num_classes
        self._is_custom, self._is_sparse, self._name = is_custom, is_sparse, name
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        tree = path_table, path_code, self._is_sparse
        return F.hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, *tree)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax over frequent classes, and over clusters of rarer ones with narrower weights."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise invalid(
                ValueError, f"cutoffs must rise from 1 to at most {n_classes - 1}, not {cutoffs}"
            )
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter(
            [self.head_size], bias_attr if head_bias else False, is_bias=True
        )
        self.tail_weights = []
        for cluster, (start, stop) in enumerate(itertools.pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (cluster + 1))
            shapes = {"down": [in_features, width], "up": [width, stop - start]}
            # Paddle leaves these unregistered, and so neither trains nor saves them.
            self.tail_weights.append(
                [
                    self.add_parameter(
                        f"tail_{cluster}_{part}", self.create_parameter(shape, weight_attr)
                    )
                    for part, shape in shapes.items()
                ]
            )

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.head_weight, self.tail_weights
        return F.adaptive_log_softmax_with_loss(
            input, label, *weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probability of every class."""
        head = F.log_softmax(F.linear(input, self.head_weight, self.head_bias))
        parts = [head[:, : self.shortlist_size]]
        for column, (down, up) in enumerate(self.tail_weights, self.shortlist_size):
            parts.append(head[:, column : column + 1] + F.log_softmax(input @ down @ up))
        return tensor.concat(parts, 1)

    def predict(self, input: Tensor) -> Tensor:
        """Return the likeliest class of each sample."""
        return self.log_prob(input).argmax(1)
