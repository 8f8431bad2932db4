"""Truth, comparisons and arithmetic under capture. A bool that they give may be symbolic."""

import operator
from typing import Any

import numpy as np

from sampan.compiler.capture import numbers
from sampan.compiler.capture.control.choices import with_certain
from sampan.compiler.capture.control.uncertain import (
    Either,
    OpenRange,
    Text,
    Uncertain,
    add_lists,
    is_open_list,
)
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.objects import CONTAINERS, MUTABLE, is_constant
from sampan.compiler.capture.protocols.attributes import special_method
from sampan.compiler.capture.protocols.operations.items import (
    MAX_CHOICES,
    about_to_change,
    as_operand,
    is_unknown,
    length,
    set_item,
)
from sampan.compiler.capture.protocols.operations.iteration import iterate
from sampan.compiler.capture.protocols.operations.text import late_text
from sampan.compiler.capture.recorder import active
from sampan.runtime import ops, symbolic
from sampan.runtime.anatomy import memory_key
from sampan.runtime.numpy_scalars import sample, untyped
from sampan.runtime.parameter import Parameter
from sampan.runtime.sizes import Size
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# Operators go by the names of their special methods, without the underscores.
ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
IN_PLACE = {f"i{name}": name for name in ARITHMETIC}
COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_NUMERIC = {Tensor, int, float, bool, Sym}


def number_of(tensor: Tensor, action: str) -> Any:
    """Return the element of a tensor for Python to use."""
    capture, number = active(), ops.item(tensor)
    capture.tensor_tests += 1
    if isinstance(number, Sym) and number.hint is None and not capture.graph_control:
        hint = "Keep the value in a tensor (paddle.where, say), or use full_graph=True."
        raise capture.refuse("tensor-data", f"{action} needs the value of a tensor", hint)
    return number


def truth(value: Any) -> Any:
    """Return `bool(value)`."""
    if type(value) is bool:
        return value
    if isinstance(value, Parameter) and (guarded := _guarded_truth(value)) is not None:
        return guarded
    if isinstance(value, Tensor):
        value = number_of(value, "a condition")
    if isinstance(value, Sym):
        return symbolic.truth(untyped(value))
    if method := special_method(value, "__bool__"):
        return truth(active().call(method))
    if isinstance(value, (*CONTAINERS, OpenRange)) or special_method(value, "__len__"):
        return length(value) > 0
    if isinstance(value, Uncertain):
        return with_certain(truth, value)
    active().outside.read(value)
    return bool(value)


def _guarded_truth(parameter: Parameter) -> bool | None:
    """Let the guard test a parameter, as in `if self.alpha:`, where that spares a graph break."""
    capture = active()
    if capture.graph_control or any(symbolic.differ(size, 1) for size in parameter.dims):
        return None
    if id(parameter) not in capture.lifted or capture.lifted[id(parameter)].written:
        return None
    name, label = capture.outside.pin(parameter, "a parameter")
    with eagerly():
        holds = bool(parameter)
    capture.guards.require(f"bool({name}) is {holds}", f"bool({label}) is no longer {holds}")
    return holds


def unary(name: str, value: Any) -> Any:
    """Apply a one-operand operator."""
    if isinstance(value, Uncertain):
        return with_certain(lambda plain: unary(name, plain), value)
    if isinstance(value, Sym):
        return numbers.calculate(name, value)
    if method := special_method(value, f"__{name}__"):
        return active().call(method)
    active().outside.read(value)
    return getattr(operator, name)(value)


def binary(name: str, a: Any, b: Any) -> Any:
    """Apply a two-operand operator."""
    native = getattr(operator, f"__{name}__")
    basic = IN_PLACE.get(name, name)
    if (isinstance(a, Sym) and numbers.is_number(b)) or (
        isinstance(b, Sym) and numbers.is_number(a)
    ):
        return numbers.calculate(basic, a, b)
    if type(a) in _NUMERIC and type(b) in _NUMERIC and not _is_patched(name, a, b):
        return native(a, b)
    if (basic == "mod" and type(a) is str) or (basic == "add" and Text in (type(a), type(b))):
        return late_text(native, a, b)
    if basic == "add" and type(a) is type(b) is list and is_open_list(b):
        active().outside.read(a)
        if name == "add":
            return add_lists(a, b)
        set_item(a, slice(None), add_lists(a, b))
        return a
    extends = basic == "add" and type(b) is type(a) and not is_open_list(b)
    if any(isinstance(x, Uncertain) or (is_open_list(x) and not extends) for x in (a, b)):
        return with_certain(lambda a, b: binary(name, a, b), a, b, depth=2)
    methods = [(a, own, b) for own in dict.fromkeys((name, basic))]
    methods.append((b, COMPARISONS.get(name, f"r{basic}"), a))
    if any(_python_method(owner, method) for owner, method, _ in methods):
        return _by_methods(name, methods)
    return native(*_native_operands(name, a, b))


def _is_patched(name: str, a: Any, b: Any) -> bool:
    """Whether the method of Tensor that an operator on tensors and numbers calls is not its own."""
    basic = IN_PLACE.get(name, name)
    if type(a) is Tensor:
        return any(special_method(a, f"__{own}__") for own in (name, basic))
    reflected = COMPARISONS.get(name, f"r{basic}")
    return type(b) is Tensor and special_method(b, f"__{reflected}__") is not None


def _native_operands(name: str, a: Any, b: Any) -> tuple[Any, Any]:
    """Guard what a built-in operator will read, and note what it will change."""
    if name in IN_PLACE and isinstance(a, (*MUTABLE, np.ndarray)):
        about_to_change(a)
        b = list(iterate(b)) if isinstance(a, list) and name == "iadd" else b
    elif isinstance(a, Tensor) or isinstance(b, Tensor):
        return as_operand(a), as_operand(b)
    compares_items = name in COMPARISONS and isinstance(a, CONTAINERS)
    active().outside.read((a, b), deep=compares_items)
    if name in ("eq", "ne"):
        _guard_distinct(a, b)
        shapes = type(a) in (list, tuple) and type(a) is type(b)
        if shapes and any(isinstance(size, Sym) for size in (*a, *b)):
            return Size(a), b
    return a, b


def _python_method(owner: Any, name: str) -> Any:
    """Return the Python code behind an operator. `!=` falls back to negating `__eq__`."""
    method = special_method(owner, f"__{name}__")
    if method or name != "ne" or not (equal := special_method(owner, "__eq__")):
        return method and (lambda other: active().call(method, other))

    def unequal(other: Any) -> Any:
        result = active().call(equal, other)
        return result if result is NotImplemented else symbolic.negate(truth(result))

    return unequal


def _by_methods(name: str, methods: list[tuple[Any, str, Any]]) -> Any:
    a, _, b = methods[0]
    if type(a) is not type(b) and isinstance(b, type(a)) and name not in IN_PLACE:
        methods.reverse()
    for owner, method, other in methods:
        result = NotImplemented
        if own := _python_method(owner, method):
            result = own(other)
        elif hasattr(type(owner), f"__{method}__"):
            result = active().call(getattr(owner, f"__{method}__"), other)
        if result is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return identical(a, b) == (name == "eq")
    raise TypeError(f"unsupported operands for {name}: {type(a).__name__} and {type(b).__name__}")


def identical(a: Any, b: Any) -> Any:
    """Return `a is b`."""
    if type(b) is Either:
        a, b = b, a
    if type(a) is Either:
        found: Any = False
        for position, option in enumerate(a.options):
            found = found | ((a.choice == position) & identical(option, b))
        return found
    if isinstance(a, Sym) or isinstance(b, Sym):
        return a is b or (type(sample(a)) is type(sample(b)) and untyped(a) == untyped(b))
    capture = active()
    if a is not b and isinstance(a, Tensor) and isinstance(b, Tensor) and capture.entangled:
        first, second = (memory_key(capture.stand_in(x)) for x in (a, b))
        if first in capture.entangled.get(second, ()):
            reason = "whether these are one tensor depends on a tensor branch"
            raise capture.refuse("uncertain-alias", reason)
    _guard_distinct(a, b)
    return a is b


def _guard_distinct(a: Any, b: Any) -> None:
    capture = active()
    first, second = capture.outside.source_of(a), capture.outside.source_of(b)
    if first and second and a is not b and type(a) is type(b):
        reason = f"{first.label} is now {second.label}"
        capture.guards.require(f"{first.name} is not {second.name}", reason)


def contains(container: Any, item: Any) -> Any:
    """Return `item in container`."""
    capture = active()
    if isinstance(container, Uncertain) or isinstance(item, Uncertain) or is_open_list(container):
        return with_certain(contains, container, item, depth=2)
    if method := special_method(container, "__contains__"):
        return truth(capture.call(method, item))
    if isinstance(container, dict) and is_constant(item):
        return capture.outside.has_key(container, item)
    if isinstance(container, Tensor):
        return truth(ops.reduce_any(container == item))
    items = iterate(container)
    compares = isinstance(container, (list, tuple)) and not is_constant((item, *container))
    if is_unknown(item) and isinstance(container, (*CONTAINERS, range)):
        compares = compares or len(container) <= MAX_CHOICES
    if hasattr(type(container), "__contains__") and not compares:
        capture.outside.read(item, deep=bool(special_method(item, "__hash__")))
        return item in container
    found: Any = False
    for other in items:
        found = found | (identical(other, item) is True or truth(binary("eq", other, item)))
        if found is True:
            break
    return found


def compare(name: str, left: Any, right: Any) -> Any:
    """Apply one of COMPARISONS, or "is", "is not", "in" or "not in"."""
    if name in COMPARISONS:
        return binary(name, left, right)
    result = identical(left, right) if name.startswith("is") else contains(right, left)
    return symbolic.negate(result) if "not" in name else result
