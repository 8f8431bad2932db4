"""Normalization over the batch, with running statistics."""

import pkgutil
from collections.abc import Sequence
from typing import Any

from sampan.framework.mode import is_saving
from sampan.nn import functional as F
from sampan.nn.functional.norm import batch_norm_by
from sampan.nn.initializer import Constant
from sampan.nn.layer.arguments import activation_named
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.nn.layer.norm import scale_and_shift
from sampan.nn.parameter import ParamAttr
from sampan.runtime import world
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of


class _RunningNorm(Layer):
    _needs_precision = True

    def _create_state(
        self, size: int, weight_attr: Any, bias_attr: Any, dtype: Any, names: Sequence[str | None]
    ) -> None:
        self._dtype = dtype_label(dtype)
        if self._dtype in ("float16", "bfloat16"):
            self._dtype = "float32"
        self.weight, self.bias = scale_and_shift(self, [size], weight_attr, bias_attr, self._dtype)
        self._mean, self._variance = (
            self.create_parameter(
                [size], ParamAttr(name, Constant(value), trainable=False), self._dtype
            )
            for name, value in zip(names, (0.0, 1.0))
        )

    def _normalize(self, x: Tensor, data_format: str, use_global_stats: bool | None) -> Tensor:
        state = self._mean, self._variance, self.weight, self.bias
        return F.batch_norm(
            x, *state, self.training, self._momentum, self._epsilon, data_format, use_global_stats
        )


class _BatchNormBase(_RunningNorm):
    _repr_template = "num_features={_num_features}, momentum={_momentum}, epsilon={_epsilon}"
    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        one_of(data_format, ("NC", "NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC"), "data_format")
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._weight_attr, self._bias_attr, self._name = weight_attr, bias_attr, name
        self._data_format, self._use_global_stats = data_format, use_global_stats
        names = (f"{name}_mean", f"{name}_variance") if name else (None, None)
        self._create_state(num_features, weight_attr, bias_attr, None, names)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{type(self).__name__} needs {ranks} axes, but the input has {input.ndim}"
            )
        return self._normalize(input, self._data_format, self._use_global_stats)

    def extra_repr(self) -> str:
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        return super().extra_repr() + layout


class BatchNorm1D(_BatchNormBase):
    """Normalizes each channel of [N, C] or [N, C, L] over the batch."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(
            num_features, momentum, epsilon, *attrs, data_format, use_global_stats, name
        )


class BatchNorm2D(_BatchNormBase):
    """Normalizes each channel of [N, C, H, W] over the batch."""

    _ranks = (4,)


class BatchNorm3D(_BatchNormBase):
    """Normalizes each channel of [N, C, D, H, W] over the batch."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(
            num_features, momentum, epsilon, *attrs, data_format, use_global_stats, name
        )


def _moments_of_all_ranks(x: Tensor) -> Any:
    return pkgutil.resolve_name("sampan.distributed.moments:joint_moments")(x)


class SyncBatchNorm(_BatchNormBase):
    """Batch norm for any number of axes. Its statistics are those of the batches of all ranks."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(num_features, momentum, epsilon, *attrs, data_format, None, name)
        # Paddle's checkpoints have a frozen parameter in the place of an absent one.
        for label, value in (("weight", 1.0), ("bias", 0.0)):
            if getattr(self, label) is None:
                attr = ParamAttr(initializer=Constant(value), trainable=False)
                setattr(
                    self, label, self.create_parameter([num_features], attr, self._dtype, not value)
                )

    def _normalize(self, x: Tensor, data_format: str, use_global_stats: bool | None) -> Tensor:
        by_batch = self.training if use_global_stats is None else not use_global_stats
        if not by_batch or world.size() == 1 or is_saving():
            return super()._normalize(x, data_format, use_global_stats)
        state = self._mean, self._variance, self.weight, self.bias
        return batch_norm_by(
            _moments_of_all_ranks, x, *state, self._momentum, self._epsilon, data_format
        )

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replace each batch norm in `layer` by one of this class with the same parameters."""
        converted = layer
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, cls):
            converted = cls(
                layer._num_features,
                layer._momentum,
                layer._epsilon,
                layer._weight_attr,
                layer._bias_attr,
                layer._data_format,
                layer._name,
            )
            converted._parameters.update(layer._parameters)
            converted.training = layer.training
            converted._use_global_stats = layer._use_global_stats
        # Unlike `named_children`, this has each name of a layer that stands in several places.
        children = {name: child for name, child in layer._sub_layers.items() if child is not None}
        twins = {id(child): cls.convert_sync_batchnorm(child) for child in children.values()}
        for name, child in children.items():
            converted.add_sublayer(name, twins[id(child)])
        return converted


class BatchNorm(_RunningNorm):
    """The older batch norm: for any number of axes, and followed by the activation `act`."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__()
        self._param_attr, self._bias_attr, self._act = param_attr, bias_attr, act
        self._activation = activation_named(act) if act else None
        self._momentum, self._epsilon, self._data_layout = momentum, epsilon, data_layout
        self._is_test, self._in_place, self.training = is_test, in_place, not is_test
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        names = moving_mean_name, moving_variance_name
        self._create_state(num_channels, param_attr, bias_attr, dtype, names)

    def forward(self, input: Tensor) -> Tensor:
        frozen = self._use_global_stats or not (self.training or self._trainable_statistics)
        output = self._normalize(input, self._data_layout, frozen)
        return output if self._activation is None else self._activation(output)
