"""The part of Layer that saves, loads and converts its tensors."""

from __future__ import annotations

import collections
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from sampan.nn.layer.tree import LayerTree
from sampan.runtime import dtypes, mutation, ops, residence
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.members import HookHandle
from sampan.runtime.op import show_shape
from sampan.runtime.parameter import file_names
from sampan.runtime.place import check_device, gpu_name
from sampan.runtime.tensor import Tensor


class IncompatibleKeys(NamedTuple):
    """The keys that a load found on one side only."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _convert(tensor: Tensor | None, dtype: dtypes.DType) -> None:
    if tensor is not None and tensor.dtype.is_inexact and tensor.dtype is not dtype:
        with no_grad():
            tensor.data = ops.cast(tensor, dtype)
            if tensor.grad is not None:
                tensor.grad = ops.cast(tensor.grad, dtype)


def _from_checkpoints(name: str) -> Any:
    # That package is built on layers, and loads on first use.
    return pkgutil.resolve_name(f"sampan.distributed.checkpoint.weights:{name}")


class LayerState(LayerTree):
    """State dictionaries and changes of dtype."""

    _state_dict_hooks: dict[int, Any]
    # Norms stay in float32 when a model is cast to half precision for speed.
    _needs_precision = False

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook` on each state dictionary; one that it returns is used instead."""
        return HookHandle(self._state_dict_hooks, hook)

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> dict[str, Tensor]:
        """Return the parameters and persistable buffers by dotted path, shared ones under each."""
        prefix = structured_name_prefix or prefix
        return self._state_dict_impl(
            destination, include_sublayers, prefix, False, use_hook, keep_vars
        )

    def to_static_state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """Return `state_dict` with the buffers that are not persistable too."""
        return self._state_dict_impl(
            destination, include_sublayers, structured_name_prefix, True, use_hook, keep_vars
        )

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, Any]:
        """Return the state as `distributed.ShardedWeight`s, in part from each sublayer's method."""
        own = self._state_dict_impl(include_sublayers=False, use_hook=False)
        state = _from_checkpoints("build_sharded_state_dict")(own, None, structured_name_prefix)
        for name, layer in self._sub_layers.items():
            if layer is not None:
                state |= layer.sharded_state_dict(f"{structured_name_prefix}{name}.")
        return state  # type: ignore[no-any-return]

    def full(self, aoa_config: Any = None, **kwargs: Any) -> Iterator[tuple[str, Tensor]]:
        """Yield each weight with its name, after the conversions of `aoa_config`."""
        yield from _from_checkpoints("full_param")(self.sharded_state_dict(), aoa_config, **kwargs)

    def _state_dict_impl(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        include_non_persistable_buffer: bool = False,
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        state = collections.OrderedDict() if destination is None else destination
        left_out = () if include_non_persistable_buffer else self._non_persistable_buffer_names_set
        buffers = [item for item in self._buffers.items() if item[0] not in left_out]
        for name, tensor in [*self._parameters.items(), *buffers]:
            if tensor is not None:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                prefix = f"{structured_name_prefix}{name}."
                state = layer._state_dict_impl(
                    state, True, prefix, include_non_persistable_buffer, use_hook, keep_vars
                )
        for hook in self._state_dict_hooks.values() if use_hook else ():
            replacement = hook(state)
            state = state if replacement is None else replacement
        return state

    def _match(
        self, given: Mapping[str, Any], by_path: bool
    ) -> tuple[dict[str, tuple[Tensor, Tensor]], dict[str, str], list[str]]:
        """Return the pairs that fit, why each other tensor of ours has none, and the keys left."""
        pairs, problems = {}, {}
        own = self._state_dict_impl(use_hook=False)
        names_in_files = {} if by_path else file_names(own.values())
        for path, tensor in own.items():
            key = path if by_path else tensor.name
            if not by_path and key not in given:
                key = names_in_files.get(key, key)
            if key not in given:
                problems[path] = f"{key} is not found in the provided dict"
                continue
            value = given[key] if isinstance(given[key], Tensor) else ops.as_tensor(given[key])
            if value.dims == tensor.dims:
                pairs[key] = tensor, value
            else:
                problems[path] = (
                    f"{key} receives a shape {show_shape(value.dims)}, "
                    f"but the expected shape is {show_shape(tensor.dims)}"
                )
        return pairs, problems, [key for key in given if key not in pairs]

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy tensors or arrays in, and return the missing and the unexpected keys.

        An entry that is absent or has another shape is skipped with a warning.
        Another dtype is an error, and then nothing is changed.
        """
        pairs, problems, unexpected = self._match(state_dict, use_structured_name)
        for key, (tensor, value) in pairs.items():
            if value.dtype is not tensor.dtype:
                raise ValueError(
                    f"{key} is a {tensor.dtype.label} tensor, but got {value.dtype.label}"
                )
        for path, problem in problems.items():
            # Loaders filter these warnings by Paddle's words.
            warnings.warn(f"Skip loading for {path}. {problem}.", stacklevel=2)
        for tensor, value in pairs.values():
            tensor.set_value(value)
        return list(problems), unexpected

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Load with all keys required if `strict`. With `assign`, take the given dtypes too."""
        pairs, problems, unexpected = self._match(state_dict, True)
        faults = [f"{key}: {why}" for key, why in problems.items() if strict or key in state_dict]
        faults += [
            f"{key}: it is unexpected" for key in unexpected if strict and key not in problems
        ]
        if faults:
            raise RuntimeError("\n  ".join([f"cannot load this {type(self).__name__}:", *faults]))
        for tensor, value in pairs.values():
            if assign and value.dtype is not tensor.dtype:
                tensor.data = ops.copy(value)
            else:
                with no_grad():
                    mutation.write(tensor, ops.cast(value, tensor.dtype))
        return IncompatibleKeys(list(problems), unexpected)

    def _cast(self, dtype: dtypes.DTypeLike, excluded: Callable[[Any], bool] | None = None) -> Self:
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_inexact:
            raise ValueError(
                f"a layer needs a floating-point or complex dtype, but got {dtype.label}"
            )
        for layer in self.sublayers(include_self=True):
            if excluded is None or not excluded(layer):
                layer._dtype = dtype.label
                for tensor in (*layer._parameters.values(), *layer._buffers.values()):
                    _convert(tensor, dtype)
        return self

    def _cast_except(self, dtype: dtypes.DType, kinds: Any) -> Self:
        if kinds is None:
            return self._cast(dtype, lambda layer: layer._needs_precision and dtype.itemsize < 4)
        kinds = kinds if isinstance(kinds, type) else tuple(kinds)
        return self._cast(dtype, lambda layer: isinstance(layer, kinds))

    def to(
        self,
        device: Any = None,
        dtype: dtypes.DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the parameters and buffers in place, and convert the floating-point ones."""
        if isinstance(device, Tensor):
            device, dtype = device.place, device.dtype
        elif isinstance(device, (str, dtypes.DType)) and device in dtypes.DTYPES:
            device, dtype = None, device
        check_device(device)
        if dtype is not None:
            self._cast(dtype)
        if device is not None:
            for tensor in (*self.parameters(), *self.buffers()):
                residence.move(tensor, device)
        return self

    def astype(self, dtype: dtypes.DTypeLike | None = None) -> Self:
        """Convert the floating-point parameters and buffers in place."""
        return self.to(dtype=dtype)

    def type(self, dst_type: dtypes.DTypeLike) -> Self:
        """Convert to `dst_type`."""
        return self._cast(dst_type)

    def double(self) -> Self:
        """Convert to float64."""
        return self._cast(dtypes.float64)

    def half(self) -> Self:
        """Convert to float16, batch norms included."""
        return self._cast(dtypes.float16)

    def float(self, excluded_layers: Any = None) -> Self:
        """Convert to float32, except the layers of the given classes."""
        return self._cast_except(dtypes.float32, excluded_layers)

    def float16(self, excluded_layers: Any = None) -> Self:
        """Convert to float16, except the layers of the given classes: by default, batch norms."""
        return self._cast_except(dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: Any = None) -> Self:
        """Convert to bfloat16, except the layers of the given classes: by default, batch norms."""
        return self._cast_except(dtypes.bfloat16, excluded_layers)

    def cpu(self) -> Self:
        """Move the parameters and buffers to the host."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Move the parameters and buffers to a GPU."""
        return self.to(gpu_name(device))

    def xpu(self, device: Any = None) -> Self:
        """Refuse: there is no XPU."""
        return self.to("xpu")
