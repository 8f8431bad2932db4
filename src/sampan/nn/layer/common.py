"""Linear maps, embeddings and changes of shape."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.layer.arguments import check_positive
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """input @ weight + bias, with a weight of [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        rows, columns = self.weight.dims
        name = f", name={self.name}" if self.name else ""
        return f"in_features={rows}, out_features={columns}, dtype={self._dtype}{name}"


class Bilinear(Layer):
    """x1 @ weight[k] @ x2 + bias[k] for each output feature k."""

    _repr_template = (
        "in1_features={_in1_features}, in2_features={_in2_features}, "
        "out_features={_out_features}, dtype={_dtype}"
    )

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label())
        self._in1_features, self._in2_features = in1_features, in2_features
        self._out_features, self._name = out_features, name
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)


class Embedding(Layer):
    """Looks up a row of the weight for each index. `padding_idx` gives zeros, and never learns."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_label(dtype))
        check_positive(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise invalid(
                ValueError, f"padding_idx={padding_idx} is not among {num_embeddings} rows"
            )
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        self._size, self._weight_attr, self._name = (
            [num_embeddings, embedding_dim],
            weight_attr,
            name,
        )
        if _weight is None:
            self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
            if padding_idx is not None and self.weight._is_initialized():
                with no_grad():
                    self.weight[padding_idx] = 0
        elif _weight.shape == self._size:
            self.weight = Parameter(_weight)
        else:
            raise invalid(ValueError, f"_weight must be {self._size}, but is {list(_weight.dims)}")
        self.weight._is_sparse_table = sparse
        if _freeze:
            self.weight.stop_gradient = True

    @property
    def padding_idx(self) -> int | None:
        """The index that gives zeros."""
        return self._padding_idx

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        options = f"sparse={self._sparse}, scale_grad_by_freq={self._scale_grad_by_freq}"
        return f"{self._num_embeddings}, {self._embedding_dim}{padding}, {options}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits `axis` into axes of the sizes `shape`."""

    _repr_template = "axis={axis}, shape={shape}"

    def __init__(self, axis: int, shape: Any, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.axis, self.shape)
