"""Layer, the base class of all networks: calling, hooks and modes."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

from sampan.nn.layer.state import LayerState
from sampan.nn.parameter import new_parameter
from sampan.runtime import dtypes, ops, residence
from sampan.runtime.members import HookHandle
from sampan.runtime.names import unique_name
from sampan.runtime.tensor import Tensor

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


def in_declarative_mode() -> bool:
    """False, also under `to_static`, so that code takes its eager path."""
    return False


def dtype_label(dtype: dtypes.DTypeLike | None = None) -> str:
    """Return the name of a dtype, or of the default one."""
    return dtypes.as_dtype(dtype or dtypes.default_dtype()).label


def _numbered_name(scope: str | None, class_name: str) -> str:
    # A function of its own, which a capture calls as it is: `forward` may build a layer.
    return unique_name(scope or _WORD_START.sub("_", class_name).lower())


class _Helper:
    get_default_dtype = staticmethod(dtype_label)


class _Reduced:
    """Makes `copy.copy` treat an object as if it had no `__copy__`."""

    def __init__(self, original: object) -> None:
        self._original = original

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._original.__reduce_ex__(protocol)


def _add_hook(hooks: dict[int, Any], hook: Callable[..., Any], prepend: bool) -> HookHandle:
    earlier = list(hooks) if prepend else []
    handle = HookHandle(hooks, hook)
    for key in earlier:
        hooks[key] = hooks.pop(key)
    return handle


class Layer(LayerState):
    """A part of a network. Subclasses set parameters and sublayers, and define `forward`."""

    _helper = _Helper()
    # What `repr` shows between the parentheses, with attributes named in braces.
    _repr_template = ""

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        vars(self).update(
            training=True,
            _full_name=_numbered_name(name_scope, type(self).__name__),
            _dtype=dtype,
            _parameters={},
            _sub_layers={},
            _buffers={},
            _non_persistable_buffer_names_set=set(),
            _forward_pre_hooks={},
            _forward_post_hooks={},
            _hooks_with_kwargs=set(),
            _hooks_always_called=set(),
            _state_dict_hooks={},
        )

    def __copy__(self) -> Self:
        twin: Any = copy.copy(_Reduced(self))
        # A compiled method is an attribute that is bound to one layer.
        for name, value in vars(self).items():
            if rebound := getattr(type(value), "_rebound", None):
                vars(twin)[name] = rebound(value, self, twin)
        return twin  # type: ignore[no-any-return]

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._dygraph_call_func(*inputs, **kwargs)
        return self.forward(*inputs, **kwargs)

    def _dygraph_call_func(self, /, *inputs: Any, **kwargs: Any) -> Any:
        for key, hook in list(self._forward_pre_hooks.items()):
            if key in self._hooks_with_kwargs:
                replacement = hook(self, inputs, kwargs)
                if replacement is not None:
                    inputs, kwargs = replacement
            else:
                replacement = hook(self, inputs)
                if replacement is not None:
                    inputs = replacement if isinstance(replacement, tuple) else (replacement,)
        if not self._hooks_always_called:
            return self._after_forward(inputs, kwargs, self.forward(*inputs, **kwargs), False)
        try:
            outputs = self.forward(*inputs, **kwargs)
        except Exception:
            self._after_forward(inputs, kwargs, None, True)
            raise
        return self._after_forward(inputs, kwargs, outputs, False)

    def _after_forward(self, inputs: Any, kwargs: Any, outputs: Any, failed: bool) -> Any:
        for key, hook in list(self._forward_post_hooks.items()):
            if failed and key not in self._hooks_always_called:
                continue
            if key in self._hooks_with_kwargs:
                replacement = hook(self, inputs, kwargs, outputs)
            else:
                replacement = hook(self, inputs, outputs)
            if replacement is not None:
                outputs = replacement
        return outputs

    # With both `*inputs` and `**kwargs` typed Any, a subclass may choose any signature.
    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Call the layer itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(layer, inputs)` before `forward`; inputs that it returns are used instead."""
        handle = _add_hook(self._forward_pre_hooks, hook, prepend)
        if with_kwargs:
            self._hooks_with_kwargs.add(handle._hook_id)
        return handle

    def register_forward_post_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook(layer, inputs, outputs)` after `forward`; it may return other outputs."""
        handle = _add_hook(self._forward_post_hooks, hook, prepend)
        if with_kwargs:
            self._hooks_with_kwargs.add(handle._hook_id)
        if always_call:
            self._hooks_always_called.add(handle._hook_id)
        return handle

    register_forward_hook = register_forward_post_hook

    def _set_training(self, training: bool) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = training
        return self

    def train(self, mode: bool = True) -> Self:
        """Put this layer and all below it in training mode, or take them out of it."""
        if not isinstance(mode, bool):
            raise ValueError(f"Layer.train: mode must be a bool, but got {mode!r}")
        return self._set_training(mode)

    def eval(self) -> Self:
        """Put this layer and all below it in inference mode."""
        return self._set_training(False)

    def full_name(self) -> str:
        """Return the unique name that this layer's parameters are named after."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: dtypes.DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Any = None,
        device: Any = None,
    ) -> Any:
        """Make a parameter, or None if `attr` is False. Assigning it registers it."""
        made = new_parameter(self._full_name, shape, attr, dtype, is_bias, default_initializer)
        if made is not None:
            residence.move(made, device)
        return made

    def create_tensor(
        self,
        name: str | None = None,
        persistable: bool | None = None,
        dtype: dtypes.DTypeLike | None = None,
    ) -> Tensor:
        """Make an empty tensor that is named after this layer."""
        tensor = ops.full((0,), 0, dtypes.as_dtype(dtype or dtypes.default_dtype()))
        prefix = self._full_name
        tensor.name = f"{prefix}.{name}" if name else unique_name(f"{prefix}._generated_var")
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Reset the gradient of every trainable parameter to zeros, or to None."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Reset the gradient of every parameter to None, or to zeros."""
        for parameter in self.parameters():
            parameter.clear_gradient(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        own = vars(self)
        name = self._repr_template and (own.get("_name") or own.get("name"))
        return self._repr_template.format_map(own) + (f", name={name}" if name else "")

    def _get_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        settings = self.extra_repr()
        lines = settings.split("\n") if "\n" in settings else []
        head = "" if lines else settings
        lines += [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{self._get_name()}({head}{body}" + ("\n)" if lines else ")")
