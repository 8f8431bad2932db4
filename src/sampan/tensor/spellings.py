"""Paddle 3.3's other ways to call a function: `dim=`, `x.reshape(3, 2)`, `out=`, `device=`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from sampan.runtime import mutation, ops, symbolic
from sampan.runtime.anatomy import made_by
from sampan.runtime.context import context
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.residence import moved
from sampan.runtime.tensor import Tensor, current

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Tensor]

# Each parameter with the keywords that stand for it, unless the function has those as well.
# `max`, `min`, `sort` and `split` take none, as in Paddle: PyTorch's return something else.
_ALIASES = {
    "x": ("input", "tensors"),
    "y": ("other",),
    "axis": ("dim",),
    "shape": ("size",),
}
# Functions declare these for the sake of their signatures, and `api` carries them out.
_OPTIONS = ("out", "device", "requires_grad", "pin_memory")


def spelled(*, spread: str | None = None, **aliases: str) -> Callable[[F], F]:
    """`api` with further keywords (`alias="parameter"`).

    The parameter `spread` is a list that may also be given as separate arguments.
    """
    return lambda function: api(function, spread, aliases)


def api(function: F, spread: str | None = None, aliases: dict[str, str] | None = None) -> F:
    """Let a function take the usual keyword aliases, and honour the options that it declares."""
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional = names[: code.co_argcount]
    renames = {a: name for name in names for a in _ALIASES.get(name, ()) if a not in names}
    renames |= aliases or {}
    special = frozenset([*renames, *(name for name in _OPTIONS if name in names)])
    plain = next((i for i, name in enumerate(positional) if name in _OPTIONS), 1 << 30)
    start = positional.index(spread) if spread else None
    plain = plain if start is None else start + 1

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= plain and (not kwargs or special.isdisjoint(kwargs)):
            return function(*args, **kwargs)
        if start is not None and len(args) > plain and all(map(_is_size, args[start:])):
            args = (*args[:start], args[start:])
        given = dict(zip(positional, args))
        for keyword, value in kwargs.items():
            name = renames.get(keyword, keyword)
            if name in given:
                raise invalid(ValueError, f"the argument {name!r} was given twice")
            given[name] = value
        result = function(
            *args, **{name: given[name] for name in [*given][len(given) - len(kwargs) :]}
        )
        return _finish(result, given)

    functools.update_wrapper(call, function)
    vars(call).update(keyword_aliases=renames, spread_from=start)  # for `sampan trace check`
    return _reporting_as(call, function.__name__)  # type: ignore[return-value]


def _reporting_as(function: Function, name: str) -> Function:
    # Error messages take the API's name from `co_qualname`; `co_name` must still find the source.
    function.__code__ = function.__code__.replace(co_qualname=name)
    return function


def _is_size(value: Any) -> bool:
    return isinstance(value, Tensor) or hasattr(type(value), "__index__")


def _finish(result: Any, options: dict[str, Any]) -> Any:
    result = moved(result, options.get("device"))
    if options.get("pin_memory"):
        raise invalid(RuntimeError, "pinned memory is not available")
    out = options.get("out")
    if isinstance(out, Tensor):
        result = store(out, result)
    elif out is not None:
        result = tuple(store(target, part) for target, part in zip(out, result, strict=True))
    if options.get("requires_grad"):
        result.stop_gradient = False
    return result


def store(target: Tensor, value: Tensor) -> Tensor:
    """Make `target` hold `value`, whatever shape and dtype it had. A trainable leaf stays one."""
    trainable = not target.stop_gradient and made_by(current(target)) is None
    with set_grad_enabled(context.grad_enabled and not trainable):
        return _replace(target, value)


def _replace(target: Tensor, value: Tensor) -> Tensor:
    if value.dtype is target.dtype and symbolic.same_shape(value.dims, target.dims):
        mutation.write(target, value)
    else:
        mutation.rebind(target, lambda former: ops.copy(value))
    return target


def named(function: F, name: str, module: str, doc: str | None) -> F:
    """Give a function made by a factory its public identity."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = module, doc
    return function


def unary(name: str, compute: Function, doc: str, *, out: bool = True) -> Function:
    """Build the API `name(x, name=None)`, with or without `out=`."""

    def with_out(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return compute(x)

    def without(x: Tensor, name: str | None = None) -> Tensor:
        return compute(x)

    return api(named(with_out if out else without, name, "sampan.tensor", doc))


def binary(name: str, compute: Function, doc: str, *, out: bool = True) -> Function:
    """Build the API `name(x, y, name=None)`, with or without `out=`."""

    def with_out(x: Any, y: Any, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return compute(x, y)

    def without(x: Any, y: Any, name: str | None = None) -> Tensor:
        return compute(x, y)

    return api(named(with_out if out else without, name, "sampan.tensor", doc))


def either(
    name: str, usual: Function, by_dim: Function, marks: tuple[str, ...] = ("dim",)
) -> Function:
    """Build an API that also has PyTorch's form, told by an axis in second place or by `marks`."""

    @functools.wraps(usual)
    def choose(*args: Any, **kwargs: Any) -> Tensor:
        if (len(args) > 1 and isinstance(args[1], int)) or (kwargs and kwargs.keys() & marks):
            return by_dim(*args, **kwargs)
        return usual(*args, **kwargs)

    return named(_reporting_as(choose, name), name, usual.__module__, usual.__doc__)


def in_place(function: Function, *, retypes: bool = False, adapts: bool = False) -> Function:
    """Build `add_` from `add`.

    With `retypes` the tensor becomes the result, as for `reshape_`. With `adapts` it does so only
    where the result has another shape or dtype, and is written to otherwise.
    """
    changed = mutation.in_place(function, retypes=retypes)
    if adapts:
        changed = functools.wraps(changed)(
            lambda x, *args, **kwargs: _replace(x, function(ops.copy(x), *args, **kwargs))
        )
    signature = inspect.signature(function)
    kept = [p for p in signature.parameters.values() if p.name != "out"]

    def call(*args: Any, **kwargs: Any) -> Tensor:
        if not args:
            args = tuple(kwargs.pop(key) for key in {kept[0].name, "input"} & kwargs.keys())
        return changed(*args, **kwargs)

    _reporting_as(call, changed.__name__)
    vars(call)["__signature__"] = signature.replace(parameters=kept)
    vars(call)["keyword_aliases"] = getattr(function, "keyword_aliases", {})
    return named(call, changed.__name__, function.__module__, changed.__doc__)
