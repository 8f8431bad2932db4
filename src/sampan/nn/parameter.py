"""Describing and creating parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan.nn.initializer import Constant, XavierUniform
from sampan.nn.initializer.defaults import defaults
from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.names import unique_name
from sampan.runtime.op import TensorType
from sampan.runtime.parameter import Parameter


class ParamAttr:
    """How a layer makes one parameter, and how an optimizer treats it."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Callable[..., Any] | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"ParamAttr: name must be a non-empty string or None, but got {name!r}")
        if initializer is not None and not callable(initializer):
            raise TypeError(
                f"ParamAttr: initializer must be an Initializer, but got {initializer!r}"
            )
        self.name, self.initializer = name, initializer
        self.learning_rate, self.regularizer = learning_rate, regularizer
        self.trainable, self.need_clip = trainable, need_clip
        self.do_model_average = do_model_average

    @staticmethod
    def _to_attr(arg: Any) -> Any:
        """Read any of the spellings that `weight_attr` takes. False stays False: no parameter."""
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if arg is None or arg is True:
            return ParamAttr()
        if isinstance(arg, str):
            return ParamAttr(name=arg)
        if isinstance(arg, (list, tuple)):
            return [ParamAttr._to_attr(item) for item in arg]
        if hasattr(arg, "_coeff"):
            return ParamAttr(regularizer=arg)
        if callable(arg):
            return ParamAttr(initializer=arg)
        wanted = "a ParamAttr, a name, an initializer, a regularizer, a bool or None"
        raise invalid(TypeError, f"a parameter is described by {wanted}, but got {arg!r}")


def new_parameter(
    owner: str,
    shape: Sequence[int],
    attr: Any,
    dtype: dtypes.DTypeLike | None,
    is_bias: bool,
    default_initializer: Any,
) -> Any:
    """Make a parameter named after `owner`, or return None if `attr` is False."""
    attr = ParamAttr._to_attr(attr)
    if attr is False:
        return None
    if not (program := static_program()):
        eager_only("creating a parameter")
    sizes = ops.as_ints(shape)
    if any(size < 0 for size in sizes):
        raise invalid(ValueError, f"a parameter's sizes cannot be negative, but got {list(sizes)}")
    dtype = dtypes.as_dtype(dtype or dtypes.default_dtype())
    initializer = attr.initializer or (defaults.bias if is_bias else defaults.weight)
    initializer = initializer or default_initializer or (Constant() if is_bias else None)
    if initializer is None and not dtype.is_floating_point:
        raise invalid(TypeError, f"a parameter of dtype {dtype.label} needs an initializer")
    name = attr.name or unique_name(f"{owner}.{'b' if is_bias else 'w'}")
    make = functools.partial(_made, name, sizes, dtype, attr, initializer)
    if program:
        return program.declare(name, lambda: make(lazy=False), TensorType(tuple(sizes), dtype))
    return make(lazy=defaults.lazy_depth > 0)


def _made(
    name: str,
    sizes: Sequence[int],
    dtype: dtypes.DType,
    attr: ParamAttr,
    initializer: Any,
    lazy: bool,
) -> Parameter:
    parameter = Parameter(
        ops.full(sizes, 0, dtype),
        attr.trainable,
        name=name,
        learning_rate=attr.learning_rate,
        regularizer=attr.regularizer,
        need_clip=attr.need_clip,
        do_model_average=attr.do_model_average,
    )
    parameter._initializer = initializer or XavierUniform()
    if lazy:
        parameter._initialize_on_first_use()
    else:
        parameter.initialize()
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: dtypes.DTypeLike,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Any = None,
) -> Parameter:
    """Make a parameter outside any layer."""
    attr = ParamAttr(name) if attr is None else attr
    owner = name or unique_name("create_parameter")
    return new_parameter(owner, shape, attr, dtype, is_bias, default_initializer)
