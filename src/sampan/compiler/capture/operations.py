"""What Python's operators do under capture: truth, items, iteration, arithmetic and formatting."""

import collections
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture import objects
from sampan.compiler.capture.attributes import get_attribute, set_entry, special_method
from sampan.compiler.capture.branches import fork
from sampan.compiler.capture.objects import ABSENT, CONTAINERS, is_constant
from sampan.compiler.capture.paths import check_twins
from sampan.compiler.capture.places import Contents, pending
from sampan.compiler.capture.recorder import active
from sampan.compiler.capture.uncertain import (
    Conflict,
    Either,
    Indexed,
    OpenRange,
    Run,
    Text,
    Uncertain,
    as_run,
    is_open_list,
)
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import ops, symbolic
from sampan.runtime.members import Size
from sampan.runtime.operators import length as tensor_length
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# A list of at most this many items can be indexed by a number that only the graph knows.
MAX_CHOICES = 64
MUTABLE = (list, dict, set, collections.deque)


def narrowed(value: Any) -> Any:
    """Return the value of a variable, without the options that this path has ruled out."""
    if type(value) is Either:
        facts = active().facts
        possible = []
        for position, option in enumerate(value.options):
            test = value.choice == position
            if option is ABSENT:
                error = UnboundLocalError("a variable is read that this path has not set")
                symbolic.require(symbolic.negate(test), error)
            known = facts.get(test.serial) if isinstance(test, Sym) else test
            if known:
                return narrowed(option)
            possible += [option] if known is None and option is not ABSENT else []
        return narrowed(possible[0]) if len(possible) == 1 else value
    if type(value) is Conflict:
        value.refuse()
    if active().twins:
        check_twins(value)
    return value


def with_certain(function: Callable[..., Any], *args: Any, depth: int = 1) -> Any:
    """Call `function` on plain values: once for each option of a choice among the arguments.

    With a `depth` over 1, this also looks inside lists, tuples, dicts and slices.
    """
    path = _find_uncertain(args, depth)
    if path is None:
        return function(*args)
    *steps, found = path
    if type(found) is Either:

        def proceed(option: Any) -> Any:
            if option is ABSENT:
                raise UnboundLocalError("a variable is read that this path has not set")
            return with_certain(function, *_replace(args, steps, option), depth=depth)

        return fork(found, proceed)
    plain = (
        found.now()
        if type(found) is Text
        else found.fixed()
        if type(found) is OpenRange
        else found.refuse()
    )
    return with_certain(function, *_replace(args, steps, plain), depth=depth)


def _find_uncertain(value: Any, depth: int) -> list[Any] | None:
    if isinstance(value, Uncertain):
        return [value]
    if depth and type(value) in (tuple, list, dict, slice):
        items = (
            value.values()
            if type(value) is dict
            else (value.start, value.stop, value.step)
            if type(value) is slice
            else value
        )
        for position, item in enumerate(items):
            if type(item) not in (int, Tensor) and (path := _find_uncertain(item, depth - 1)):
                return [position, *path]
    return None


def _replace(value: Any, steps: list[int], new: Any) -> Any:
    if not steps:
        return new
    apart = objects.take_apart(value)
    assert apart is not None
    apart[1][steps[0]] = _replace(apart[1][steps[0]], steps[1:], new)
    return objects.put_together(*apart)


def with_settled(container: Any, function: Callable[[], Any]) -> Any:
    """Call `function` for each of the contents that a branch may have left in a list or set."""

    def proceed(items: Any) -> Any:
        active().touch(Contents(container))
        Contents(container).set(items)
        return function()

    return fork(pending(container), proceed)


def number_of(tensor: Tensor, action: str) -> Any:
    """Return the element of a tensor for Python to use."""
    capture, number = active(), ops.item(tensor)
    capture.tensor_tests += 1
    if isinstance(number, Sym) and number.hint is None and not capture.graph_control:
        raise capture.refuse("tensor-data", f"{action} needs the value of a tensor", _KEEP_TENSORS)
    return number


_KEEP_TENSORS = "Keep the value in a tensor (paddle.where, say), or use full_graph=True."


def truth(value: Any) -> Any:
    """Return `bool(value)`, which may be symbolic."""
    if type(value) is bool:
        return value
    if isinstance(value, Tensor):
        value = number_of(value, "a condition")
    if isinstance(value, Sym):
        return symbolic.truth(value)
    if type(value) is Either:
        return fork(value, truth)
    if method := special_method(value, "__bool__"):
        return truth(active().call(method))
    if isinstance(value, (*CONTAINERS, OpenRange)) or special_method(value, "__len__"):
        return length(value) > 0
    active().outside.read(value)
    return bool(value.now() if type(value) is Text else value)


def length(value: Any) -> Any:
    """Return `len(value)`, which may be symbolic."""
    outside = active().outside
    if isinstance(value, Tensor):
        return tensor_length(value)
    if (choice := pending(value)) is not None:
        return fork(choice, length)
    if is_open_list(value):
        return value[0].count + len(value) - 1
    if type(value) is OpenRange:
        return indexed(value).length  # type: ignore[union-attr]
    if isinstance(value, Uncertain):
        return with_certain(length, value)
    if method := special_method(value, "__len__"):
        return active().call(method)
    source = outside.source_of(value)
    if source is None or id(value) in outside.whole:
        outside.read(value if isinstance(value, dict) else None)
        return len(value)
    written = [state for place, state in outside.journal.values() if place.owner is value]
    if written and not isinstance(value, list):
        outside.read(value)
        return len(value)
    before = len(written[0] if written else value)
    label = f"len({source.label})"
    return outside.fetch(before, f"len({source.name})", label) + (len(value) - before)


def is_key(mapping: Any, key: Any) -> bool:
    """Whether one key of an outside dict can be guarded without the others."""
    return (
        isinstance(mapping, dict) and is_constant(key) and bool(active().outside.source_of(mapping))
    )


def get_item(owner: Any, key: Any) -> Any:
    """Return `owner[key]`."""
    capture = active()
    if (choice := pending(owner)) is not None:
        return get_item(choice, key)
    if is_open_list(owner) and type(key) is not Either:
        return _from_open_list(owner, key)
    if isinstance(owner, Uncertain) or _find_uncertain(key, 2):
        if isinstance(owner, Uncertain):
            return with_certain(lambda plain: get_item(plain, key), owner)
        return with_certain(lambda plain: get_item(owner, plain), key, depth=3)
    if method := special_method(owner, "__getitem__"):
        return capture.call(method, key)
    return plain_item(owner, key)


def plain_item(owner: Any, key: Any) -> Any:
    """Return `owner[key]` by the built-in class's own rule."""
    capture = active()
    if isinstance(owner, Tensor):
        return owner[as_operand(key)]
    if isinstance(owner, type):
        return owner[key]  # type: ignore[index]
    if is_key(owner, key) and (value := capture.outside.entry(owner, key)) is not ABSENT:
        return value
    base, source = objects.native_base(type(owner)), capture.outside.source_of(owner)
    if isinstance(key, Tensor) and base in (list, tuple, str, range):
        key = ops.as_int(key)
    untouched = (
        source
        and id(owner) not in capture.outside.whole
        and Contents(owner).key not in capture.outside.journal
    )
    if (
        source
        and untouched
        and type(key) is int
        and type(owner) in (list, tuple)
        and -len(owner) <= key < len(owner)
    ):
        return capture.outside.fetch(owner[key], f"{source.name}[{key}]", f"{source.label}[{key}]")
    capture.outside.read(key)
    if source or base not in (list, tuple, dict):
        capture.outside.read(owner)
    if (
        isinstance(key, Sym)
        and key.hint is None
        and capture.graph_control
        and base in (list, tuple, str, range)
        and 0 < len(owner) <= MAX_CHOICES
    ):
        size = len(owner)
        symbolic.require((key >= -size) & (key < size), IndexError("index out of range"))
        return fork(Either(key % size, list(owner)), lambda item: item)
    if isinstance(owner, dict) and not dict.__contains__(owner, key):
        if missing := special_method(owner, "__missing__"):
            return capture.call(missing, key)
        if isinstance(owner, collections.defaultdict) and owner.default_factory is not None:
            factory = capture.outside.slot(
                owner, vars(collections.defaultdict)["default_factory"], "default_factory"
            )
            set_item(owner, key, capture.call(factory))
    elif source and not isinstance(owner, (*CONTAINERS, np.ndarray)):
        raise capture.refuse(
            "unknown-call", f"a {type(owner).__name__} from outside is indexed", USE_BYTECODE
        )
    return base.__getitem__(owner, key) if special_method(owner, "__getitem__") else owner[key]


def _from_open_list(items: list[Any], key: Any) -> Any:
    if type(key) is int and -len(items) < key < 0:
        return items[key]
    run = as_run(items)
    if type(key) is not slice:
        return run.at(ops.as_int(key))
    if not run.uniform:
        run.refuse()
    return [Run(ops.reshape(run.stacked()[key], (-1,)), run.sizes[key], run.item, run.numbers)]


def as_operand(value: Any) -> Any:
    """Prepare a value that a tensor op will convert: an outside array becomes a graph input."""
    if isinstance(value, np.ndarray):
        value = active().array_input(value)
    active().outside.read(value)
    return value


def set_item(owner: Any, key: Any, value: Any) -> None:
    """Carry out `owner[key] = value`, or `del owner[key]` for ABSENT."""
    given = () if value is ABSENT else (value,)
    if type(owner) is Either:
        fork(owner, lambda option: set_item(option, key, value))
    elif method := special_method(owner, "__setitem__" if given else "__delitem__"):
        active().call(method, key, *given)
    elif isinstance(owner, (Tensor, np.ndarray)):
        with_certain(lambda key, value: set_plain_item(owner, key, value), key, value, depth=3)
    else:
        with_certain(lambda key: set_plain_item(owner, key, value), key, depth=3)


def set_plain_item(owner: Any, key: Any, value: Any) -> None:
    """Set or delete an item by the built-in class's own rule."""
    given = () if value is ABSENT else (value,)
    if isinstance(owner, Tensor):
        (operator.setitem if given else operator.delitem)(
            owner, as_operand(key), *map(as_operand, given)
        )
    elif given and is_key(owner, key):
        set_entry(owner, key, value)
    else:
        if is_open_list(owner) and not (type(key) is int and -len(owner) < key < 0):
            owner[0].refuse()
        active().outside.read(
            (key, given) if isinstance(key, slice) or isinstance(owner, np.ndarray) else key
        )
        about_to_change(owner)
        name = "__setitem__" if given else "__delitem__"
        method = getattr(objects.native_base(type(owner)), name, None)
        (method or getattr(operator, name))(owner, key, *given)


def about_to_change(container: Any) -> None:
    """Prepare for native code that may change a container."""
    capture = active()
    if (choice := pending(container)) is not None:
        choice.refuse()
    if capture.outside.source_of(container):
        capture.outside.read(container)
        if isinstance(container, MUTABLE):
            capture.touch(Contents(container, label=capture.outside.pin(container, "").label))
        elif not isinstance(container, CONTAINERS):
            reason = f"a {type(container).__name__} from outside is changed in place"
            raise capture.refuse("side-effect", reason, USE_BYTECODE)


def indexed(value: Any) -> Indexed | None:
    """Return an iterable by length and position, if it can drive a loop of the graph."""
    if isinstance(value, Tensor):
        return Indexed(tensor_length(value), value.__getitem__)
    if is_open_list(value):
        run = as_run(value)
        return Indexed(run.count, run.at)
    if type(value) in (range, OpenRange):
        start, step = value.start, value.step
        span = value.stop - start if step > 0 else start - value.stop
        count = symbolic.maximum((span + abs(step) - 1) // abs(step), 0)
        return Indexed(count, lambda position: start + position * step)
    return (
        value
        if type(value) is Indexed and not value.position and id(value) not in active().overrun
        else None
    )


def iterate(value: Any) -> Iterator[Any]:
    """Return `iter(value)` as a native iterator that has no unseen reads or effects."""
    capture = active()
    if isinstance(value, Tensor) or is_open_list(value) or type(value) is OpenRange:
        return indexed(value)  # type: ignore[return-value]
    if (choice := pending(value)) is not None:
        value = choice
    if isinstance(value, Uncertain):
        return iter(with_certain(lambda plain: tuple(iterate(plain)), value))
    if method := special_method(value, "__iter__"):
        value = capture.call(method)
    elif (item := special_method(value, "__getitem__")) and not hasattr(type(value), "__iter__"):
        return _until(IndexError, lambda position: capture.call(item, position))
    if type(value) is not Indexed and (advance := special_method(value, "__next__")):
        return _until(StopIteration, lambda position: capture.call(advance))
    if isinstance(value, Iterator):
        check_iterator(value)
    elif capture.outside.source_of(value) and not isinstance(
        value, (*CONTAINERS, np.ndarray, collections.abc.MappingView)
    ):
        raise capture.refuse(
            "iterator", f"a {type(value).__name__} from outside is iterated", USE_BYTECODE
        )
    capture.outside.read(value)
    return iter(value)


def as_mapping(value: Any) -> Any:
    """Return the operand of `**` as something that native code can read."""
    if special_method(value, "__getitem__"):
        keys = iterate(active().call(get_attribute(value, "keys")))
        return {name: get_item(value, name) for name in keys}
    active().outside.read(value)
    return value


def check_iterator(iterator: Any) -> None:
    """Refuse to advance an iterator where that cannot be taken back."""
    capture = active()
    if capture.outside.source_of(iterator):
        reason = "an iterator from outside the graph is advanced"
        raise capture.refuse("iterator", reason, USE_BYTECODE if capture.graph_control else "")
    if id(iterator) in capture.overrun:
        reason = "an iterator is used after a loop over it that a tensor may have ended early"
        raise capture.refuse("iterator", reason, USE_BYTECODE)
    if capture.regions and id(iterator) in capture.regions[-1].earlier:
        reason = "an iterator from outside a tensor branch or loop is advanced inside it"
        raise capture.refuse("iterator", reason, USE_BYTECODE)


def _until(end: type[Exception], produce: Callable[[int], Any]) -> Iterator[Any]:
    for position in itertools.count():
        try:
            item = produce(position)
        except end:
            return
        yield item


def contains(container: Any, item: Any) -> Any:
    """Return `item in container`, which may be symbolic."""
    capture = active()
    if isinstance(container, Uncertain) or isinstance(item, Uncertain) or is_open_list(container):
        return with_certain(contains, container, item, depth=2)
    if method := special_method(container, "__contains__"):
        return truth(capture.call(method, item))
    if isinstance(container, dict) and is_constant(item):
        return capture.outside.has_key(container, item)
    if isinstance(container, Tensor):
        return truth(ops.reduce_any(container == item))
    by_comparison = isinstance(container, (list, tuple)) and not is_constant((item, *container))
    if by_comparison or not hasattr(type(container), "__contains__"):
        found: Any = False
        for other in iterate(container):
            found = found | (identical(other, item) is True or truth(binary("eq", other, item)))
            if found is True:
                break
        return found
    capture.outside.read(item, deep=bool(special_method(item, "__hash__")))
    iterate(container)
    return item in container


def identical(a: Any, b: Any) -> Any:
    """Return `a is b`, which may be symbolic."""
    if type(a) is Either or type(b) is Either:
        either, other = (a, b) if type(a) is Either else (b, a)
        found: Any = False
        for position, option in enumerate(either.options):
            found = found | ((either.choice == position) & identical(option, other))
        return found
    if isinstance(a, Sym) or isinstance(b, Sym):
        numbers = isinstance(a, (int, float)) and isinstance(b, (int, float))
        return a is b or (numbers and symbolic.kind_of(a) is symbolic.kind_of(b) and a == b)
    capture = active()
    if a is not b and type(a) is type(b):
        sources = capture.outside.source_of(a), capture.outside.source_of(b)
        if sources[0] and sources[1]:
            reason = f"{sources[0].label} is now {sources[1].label}"
            capture.guards.require(f"{sources[0].name} is not {sources[1].name}", reason)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        if a is not b and id(capture.stand_in(a)._storage) in capture.entangled.get(
            id(capture.stand_in(b)._storage), ()
        ):
            raise capture.refuse(
                "uncertain-alias", "whether these are one tensor depends on a tensor branch"
            )
    return a is b


_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_IN_PLACE = {"iadd", "isub", "imul", "imatmul", "itruediv", "ifloordiv", "imod", "ipow"}
_IN_PLACE |= {"iand", "ior", "ixor", "ilshift", "irshift"}


def binary(name: str, a: Any, b: Any) -> Any:
    """Apply the operator whose special method is `__name__`."""
    native = getattr(operator, f"__{name}__")
    if type(a) in _DIRECT and type(b) in _DIRECT:
        return native(a, b)
    capture, plain = active(), name[1:] if name in _IN_PLACE else name
    if plain == "add" and is_open_list(a) and type(b) is list and not is_open_list(b):
        capture.outside.read(b)
        return native(a, b)
    if (plain == "mod" and type(a) is str) or (plain == "add" and Text in (type(a), type(b))):
        return late_text(native, a, b)
    if isinstance(a, Uncertain) or isinstance(b, Uncertain) or is_open_list(a) or is_open_list(b):
        return with_certain(lambda a, b: binary(name, a, b), a, b, depth=2)
    attempts = [
        (a, name, b),
        *([(a, plain, b)] if plain != name else []),
        (b, _REFLECTED.get(name, f"r{plain}"), a),
    ]
    if any(special_method(owner, f"__{method}__") for owner, method, _ in attempts) or (
        name == "ne" and (special_method(a, "__eq__") or special_method(b, "__eq__"))
    ):
        return _by_methods(name, attempts)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        if name in _IN_PLACE and isinstance(a, MUTABLE):
            about_to_change(a)
        return native(
            as_operand(a) if name not in _IN_PLACE or not isinstance(a, np.ndarray) else a,
            as_operand(b),
        )
    if name in _IN_PLACE and isinstance(a, (*MUTABLE, np.ndarray)):
        about_to_change(a)
        b = list(iterate(b)) if isinstance(a, list) and name == "iadd" else b
    if name in ("eq", "ne") and not isinstance(a, (*CONTAINERS, Sym)) and not isinstance(b, Sym):
        identical(a, b)
    capture.outside.read((a, b), deep=name in _REFLECTED and isinstance(a, CONTAINERS))
    if (
        name in ("eq", "ne")
        and type(a) in (list, tuple)
        and type(a) is type(b)
        and any(isinstance(x, Sym) for x in (*a, *b))
    ):
        return native(Size(a), b)
    return native(a, b)


_DIRECT = {Tensor, int, float, bool, Sym}


def _by_methods(name: str, attempts: list[tuple[Any, str, Any]]) -> Any:
    (a, _, b), capture = attempts[0], active()
    if type(a) is not type(b) and isinstance(b, type(a)) and name not in _IN_PLACE:
        attempts = attempts[::-1]
    for owner, method, other in attempts:
        bound = special_method(owner, f"__{method}__")
        if bound is None and method == "ne" and (equal := special_method(owner, "__eq__")):
            result = capture.call(equal, other)
            result = result if result is NotImplemented else symbolic.negate(truth(result))
        elif bound or hasattr(type(owner), f"__{method}__"):
            result = capture.call(bound or getattr(owner, f"__{method}__"), other)
        else:
            continue
        if result is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return identical(a, b) == (name == "eq")
    raise TypeError(
        f"unsupported operand types for {name}: {type(a).__name__} and {type(b).__name__}"
    )


def unary(name: str, value: Any) -> Any:
    """Apply the one-operand operator whose special method is `__name__`."""
    if isinstance(value, Uncertain):
        return with_certain(lambda plain: unary(name, plain), value)
    if method := special_method(value, f"__{name}__"):
        return active().call(method)
    active().outside.read(value)
    return getattr(operator, name)(value)


def snapshot(value: Any) -> Any:
    """Copy what can still change, so that a call made after the graph sees the value of now."""
    if isinstance(value, Tensor):
        capture = active()
        lifted = capture.real.get(id(capture.stand_in(value)._storage))
        untouched = (
            lifted and lifted.tensor is value and lifted.stand_in._storage.data is lifted.value
        )
        return value if untouched else ops.copy(value)
    if isinstance(value, np.ndarray):
        active().outside.read(value)
        return value.copy()
    if type(value) is Either:
        return Either(value.choice, list(map(snapshot, value.options)))
    if isinstance(value, Uncertain) or is_constant(value):
        return value
    active().outside.read(value, deep=not isinstance(value, CONTAINERS))
    apart = objects.take_apart(value)
    if apart is None or (active().outside.source_of(value) and not isinstance(value, CONTAINERS)):
        return value
    return objects.put_together(apart[0], list(map(snapshot, apart[1])))


def _awaits_graph(value: Any, depth: int = 6) -> bool:
    if isinstance(value, (Tensor, Sym, Uncertain)):
        return True
    apart = depth and not is_constant(value) and objects.take_apart(value)
    return bool(apart) and any(_awaits_graph(part, depth - 1) for part in apart[1])  # type: ignore[index]


def late_text(function: Callable[..., str], *parts: Any) -> Any:
    """Return the string `function(*parts)`, put off until the graph has run if it needs that."""
    capture = active()
    if capture.graph_control and _awaits_graph(parts):
        return Text(function, *map(snapshot, parts))
    capture.outside.read(parts, deep=True)
    return function(*parts)


def format_value(value: Any, conversion: Callable[[Any], str] | None, spec: Any) -> Any:
    """Return one field of an f-string."""
    return late_text(format, late_text(conversion, value) if conversion else value, spec)


def concatenate(*parts: str) -> str:
    """Join the pieces of an f-string."""
    return "".join(parts)


def compare(name: str, left: Any, right: Any) -> Any:
    """Apply a comparison: "is", "is not", "in", "not in", or the name of a special method."""
    if name in _REFLECTED:
        return binary(name, left, right)
    result = identical(left, right) if name.startswith("is") else contains(right, left)
    return symbolic.negate(result) if "not" in name else result
