"""Small programs, most with breaks in awkward places. Each is a case as `observing` runs them."""
# ruff: noqa: B007, PIE800, PIE804, PLE0704, RUF021

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import os
import sys
import tempfile
import threading
import traceback
import warnings

import numpy as np

import sampan as paddle
from sampan import nn

PROGRAMS = []
COUNTER = 0


def program(case):
    PROGRAMS.append(case)
    return case


def on_tensors(function):
    """A program that calls `function` on tensors of either sign."""

    @functools.wraps(function)
    def case(jit):
        compiled = jit(function)
        for data in ([1, 2], [-3, 1], [4, 5]):
            yield outcome(compiled, T(data))

    return program(case)


def T(data, grad=False):
    return paddle.to_tensor(data, "float32", stop_gradient=not grad)


def outcome(function, *args):
    """The result of a call, or its exception with the lines of this file in the traceback."""
    try:
        return function(*args)
    except (Exception, KeyboardInterrupt) as error:
        return error, own_lines(error), error.__context__ and own_lines(error.__context__)


def own_lines(error):
    entries = traceback.extract_tb(error.__traceback__)
    return [(entry.name, entry.lineno) for entry in entries if entry.filename == __file__]


# Syntax.


@on_tensors
def operators(x):
    n = 7
    n //= 2
    n **= 2
    n <<= 1
    bits = (n & 6 | 1) ^ 2, ~n, +n, -n, n % 4, n >> 1, 1 < n <= 18 != 3, not n
    return -x @ x, bits, n in (1, 18), n not in [2], x is None, n and 0 or "z"


@on_tensors
def displays(x):
    items = [x, *[1, 2], x + 1]
    named = {"a": 1, **{"b": x}, "c": (*items[1:3], 0)}
    items[1:2] = [5, 6]
    del items[0], named["a"]
    return items[::2], named, {*range(3), 9}, {"k": 1, "l": x * 2}


@on_tensors
def unpacking(x):
    a, b = x
    first, *middle, (p, q) = a, 1, 2, (b, 3)
    a, b = b, a
    [] = ()
    return first + p, middle, q, a - b


@on_tensors
def unpacking_errors(x):
    errors = []
    for value in (3, [x], (x, x * 2, 1), iter([1, 2, 3])):
        try:
            a, b = value
        except (TypeError, ValueError) as error:
            errors.append(error)
    return errors


@on_tensors
def comprehensions(x):
    i = "kept"
    rows = [x * i + j for i in range(2) for j in range(2) if i != j]
    late = [lambda: i for i in range(2)]
    return rows, {k: x + k for k in (1, 2)}, {k % 2 for k in range(3)}, i, late[0]()


@on_tensors
def break_in_comprehension(x):
    row = "kept"
    try:
        return [row * 2 if row > 0 else 1 // 0 for row in x], row
    except ZeroDivisionError:
        return row


@on_tensors
def text(x):
    width, name = 6, "é"
    return f"{name!a:>{width}} {x.sum().item():.2f} {x.shape!r} {width=}", "%s-%d" % (name, width)  # noqa: UP031


@on_tensors
def call_forms(x):
    def f(a, /, b=2, *rest, c, d=x, **more):
        print(len(rest))
        return a * b + c + d, rest, more

    return f(x, c=1), f(*[x, 3, 4], **{"c": 2}, a=5), functools.partial(f, x, c=3)(d=1)


@on_tensors
def bad_call(x):
    return (lambda a, b: a)(x + 1, a=2)


@on_tensors
def function_keeps_its_attributes(x):
    def documented(a: int = 1) -> float:
        """Text."""

    @functools.wraps(documented)
    def wrapper():
        return x + 1

    print("break")
    return str(documented.__annotations__), wrapper.__doc__, wrapper.__name__, wrapper()


@on_tensors
def loop_else(x):
    for step in range(3):
        x = x + 1
        if x.min() > 4:
            break
    else:
        x = -x
    while step:
        step -= 1
        if step:
            continue
    else:
        x = x * 2
    return x


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Box:
    content: object
    scale: int = 2

    @property
    def scaled(self):
        print("property")
        return self.content * self.scale


class Mode(enum.Enum):
    UP, DOWN = 1, 2


@on_tensors
def records(x):
    box, point = Box(x + 1), Point(x, 2)._replace(y=3)
    box.scale = point.y
    mode = Mode.UP if x.sum() > 0 else Mode(2)
    return box.scaled, box, point, mode, mode.value


def classify(subject):
    match subject:
        case Box(content, scale=2):
            return content * 2
        case {"value": value, **rest}:
            return value + len(rest)
        case [first, *_, last] if first.sum() > 0:
            return first + last
        case Mode.UP | None:
            return "flag"
        case int(number):
            return number
    return "other"


@on_tensors
def match_structures(x):
    return classify(Box(x)), classify({"value": x, "more": 1}), classify([x, 0, 1])


@on_tensors
def match_values(x):
    return classify(None), classify(3) * x, classify("text")


class Base:
    def scale(self, x):
        print("base")
        return x * 2

    @classmethod
    def make(cls):
        return cls()


class Derived(Base):
    def scale(self, x):
        get = lambda: self
        return super().scale(x + 1) + super(Derived, get()).scale(x)

    @classmethod
    def make(cls):
        print("make")
        return super().make()


@on_tensors
def super_after_break(x):
    return Derived.make().scale(x)


@on_tensors
def class_statement(x):
    class Local:
        seen, value = [], x + 1

    Local.seen.append(1)
    return Local.seen, Local.value * 2


@on_tensors
def imports(x):
    import math as renamed
    from os import path

    x = x * renamed.pi
    try:
        from math import missing
    except ImportError as error:
        missing = error.name
    return x, path.basename("a/b"), missing


@on_tensors
def own_frame(x):
    def inner(y):
        z = y + 1
        return sorted(locals()), eval("z * 2")

    return inner(x * 2)


@on_tensors
def exception_group(x):
    def split():
        try:
            raise ExceptionGroup("both", [KeyError(1)])
        except* KeyError:
            print("caught")

    x = x + 1
    split()
    return x * 2


@on_tensors
def assertion(x):
    assert x.min() > 0, f"negative in {x.tolist()}"
    return x + 1


# Variables.


@on_tensors
def closure_shared_across_break(x):
    def bump():
        nonlocal x
        x = x + 1

    def read():
        return x

    bump()
    print("break")
    x = x * 2
    functools.reduce(lambda *_: print(bump()), [0, 0])
    return read(), x


@on_tensors
def deleted_variables(x):
    y, errors = x + 1, []
    read = lambda: y  # noqa: F821
    print("break")
    del x, y
    for late in (read, lambda: missing):  # noqa: F821
        try:
            late()
        except NameError as error:
            errors.append(error)
    return errors, y  # noqa: F821


@program
def global_across_break(jit):
    global COUNTER

    def f(x):
        global COUNTER
        COUNTER += 1
        doubled = COUNTER * 2
        print(doubled)
        COUNTER = doubled
        return x * COUNTER

    COUNTER, compiled = 0, jit(f)
    for _ in range(3):
        yield compiled(T([1])), COUNTER


@on_tensors
def unused_variable_keeps_its_resource(x):
    directory = tempfile.TemporaryDirectory()
    name = directory.name
    print(x + 1)
    warnings.simplefilter("ignore", ResourceWarning)
    return os.path.isdir(name)


class Noisy:
    def __del__(self):
        print("finalised")


@on_tensors
def finaliser_runs_once(x):
    Noisy()
    return x + 1


@program
def identity_of_results(jit):
    def f(x, items):
        shared, y = [x], x + 1
        print("break")
        return x, items, shared, shared, y, y, y[:1]

    compiled = jit(f)
    for _ in range(2):
        x, items = T([1, 2]), [0]
        out = compiled(x, items)
        out[6].add_(T([5]))
        yield out, out[0] is x, out[1] is items, out[2] is out[3], out[2][0] is x, out[4] is out[5]


@program
def arguments_change(jit):
    def f(x, y, items, named):
        x[0] = 7
        items.append(y + 1)
        print(named.pop("old"))
        y.add_(x)
        named["new"] = items.pop(0)

    compiled = jit(f)
    for aliased in (False, True, False):
        x, items, named = T([1, 2]), [0], {"old": 1}
        y = x if aliased else T([3, 4])
        yield compiled(x, y, items, named), x, y, items, named


@on_tensors
def symbolic_number_divides(x):
    n = int(x.sum()) - 9
    try:
        1 / n
    except ZeroDivisionError:
        return "zero"
    return x * n


# Iterators and generators.


@on_tensors
def iterator_across_break(x):
    numbers = iter([1, 2, 3, 4, 5])
    for a, b in zip(numbers, numbers):
        print(a)
        x = x * a + b
    return x, list(numbers)


@on_tensors
def list_grows_while_looped(x):
    todo = [1]
    print("break")
    for item in todo:
        if item == 1:
            print("first")
        if item < 3:
            todo.append(item + 1)
        x = x + item
    return x


@on_tensors
def dict_changes_while_looped(x):
    named = {"a": x, "b": x + 1}
    for key, value in named.items():
        print(key)
        named["b"] = value * 2
    for key in named:
        print(key)
        named[key * 2] = 0


@on_tensors
def loop_left_early_keeps_its_place(x):
    pairs = enumerate(reversed([1, 2, 3, 4]), 5)
    for position, item in pairs:
        if position == 5:
            print("break")
        x = x * item
        if position == 7:
            break
    return x, list(pairs)


@on_tensors
def lazy_builtins(x):
    rows = map(lambda row: row * 2, itertools.chain(x, [x.sum()]))  # noqa: C417
    return [float(row) for row in rows], any(row < 0 for row in x), max(x, key=float)


@on_tensors
def generator_with_break_inside(x):
    def steps(y):
        for _ in range(2):
            print("step")
            y = y * 2
            yield y

    return sum(steps(x + 1))


@on_tensors
def generator_protocol(x):
    def inner():
        got = yield x
        return got * 2

    def outer():
        try:
            yield (yield from inner())
        except KeyError:
            yield "thrown"

    generator = outer()
    return next(generator), generator.send(x + 1), generator.throw(KeyError()), next(generator, 0)


@on_tensors
def generator_dropped_early(x):
    log = []

    def inner():
        try:
            yield x + 1
        finally:
            log.append("inner")

    def outer():
        try:
            yield from inner()
        finally:
            log.append("outer")

    for first in inner():
        break
    log.append("between")
    generator = outer()
    next(generator)
    generator.close()
    return first * 2, log


@on_tensors
def stop_inside_generator(x):
    return list(next(iter(())) for _ in x + 1)  # noqa: C400


@program
def generator_as_result(jit):
    def rows(x):
        yield x + 1
        yield x * 2

    for compiled in jit(rows), jit(lambda x: rows(x - 1)):
        yield list(compiled(T([1]))), list(compiled(T([2])))


# Exceptions and `with`.


def fail_if_negative(x):
    if x.min() < 0:
        raise ValueError("negative")
    return x * 2


@on_tensors
def error_from_nested_call(x):
    return (lambda y: fail_if_negative(y) + 1)(x + 1)


@on_tensors
def try_except_else_finally(x):
    try:
        y = fail_if_negative(x)
    except (KeyError, ValueError) as error:
        print(sys.exception() is error, own_lines(error))
        y = x
    else:
        y = y + 1
    finally:
        print("finally", sys.exception())
    return y


@on_tensors
def chained_errors(x):
    try:
        fail_if_negative(x - 2)
    except ValueError as error:
        if x.min() < 0:
            raise KeyError("explicit") from error
        {}["implicit"]


@on_tensors
def raised_again(x):
    def again():
        raise

    try:
        try:
            fail_if_negative(-x.abs())
        finally:
            x = x + 1
    except ValueError as error:
        if x.min() < 0:
            raise
        if x.max() > 5:
            again()
        raise error


@on_tensors
def handled_without_break(x):
    try:
        try:
            {}["missing"]
        except KeyError:
            raise ValueError("second")  # noqa: B904
    except ValueError as error:
        return x + 1, type(error.__context__).__name__, error.__traceback__.tb_lineno


@program
def called_while_handling(jit):
    def f(x):
        try:
            raise KeyError("inner")
        except KeyError:
            try:
                fail_if_negative(x)
            finally:
                print(repr(sys.exception()))
        raise

    compiled = jit(f)
    for data in ([1], [-1]):
        try:
            raise OSError("outer")
        except OSError:
            result = outcome(compiled, T(data))
        yield result


@on_tensors
def finally_overrides(x):
    for step in range(3):
        try:
            try:
                return fail_if_negative(x)
            finally:
                x = x + 1
        except ValueError:
            print(step)


@on_tensors
def graph_fails_inside_try(x):
    log = ["before"]
    try:
        return paddle.gather(x, x.astype("int64") - 1)
    except (IndexError, ValueError):
        return log


@on_tensors
def shape_error_is_caught(x):
    try:
        return x.reshape([3])
    except ValueError as error:
        return x + 1, error


class Manager:
    def __init__(self, swallows):
        self.swallows, self.seen = swallows, []

    def __enter__(self):
        self.seen.append("enter")
        return self

    def __exit__(self, kind, error, where):
        print("exit", kind, error)
        return self.swallows


@on_tensors
def nested_with(x):
    with Manager(True) as outer, Manager(False):
        x = fail_if_negative(x)
    return x, outer.seen


@on_tensors
def not_a_manager(x):
    with Box(x + 1):
        pass


@contextlib.contextmanager
def logged(log):
    log.append("in")
    try:
        yield log
    except ValueError:
        log.append("error")
    finally:
        log.append("out")


@on_tensors
def generator_as_manager(x):
    with logged([]) as log:
        x = x + 1
    with logged(log), contextlib.suppress(KeyError):
        x = fail_if_negative(x)
    return x, log


@on_tensors
def no_grad_left_by_error(x):
    x.stop_gradient = False
    with paddle.no_grad():
        y = x * 2
        if y.max() > 9:
            raise KeyboardInterrupt
        y = fail_if_negative(y)
    return y, x * 2


@program
def warning_cites_the_line(jit):
    def inner():
        warnings.warn("own", stacklevel=1)
        warnings.warn("caller", stacklevel=2)

    def f(x):
        inner()
        return x + 1

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield jit(f)(T([1])), [(str(one.message), one.filename, one.lineno) for one in caught]


# Recursion, layers and gradients.


@program
def recursion(jit):
    def halve(x):
        return x if x.max() < 2 else compiled(x / 2) + 1

    compiled = jit(halve)
    for data in ([5], [1], [9]):
        yield compiled(T(data))


class Gate(nn.Layer):
    def forward(self, x):
        with paddle.no_grad():
            for row in x:
                if row < 0:
                    return x * 0
        return x * 2


@program
def break_in_loop_in_with_in_layer(jit):
    net = jit(nn.Sequential(Gate(), nn.Linear(2, 2), nn.Tanh()))
    for data in ([1, 2], [1, -2]):
        x = T(data, grad=True)
        net(x).sum().backward()
        yield x.grad, net[1].weight.grad


@program
def forward_hooks(jit):
    inner = nn.ReLU()
    compiled = jit(lambda x: inner(x) + 1)
    yield compiled(T([1, -2]))
    handle = inner.register_forward_post_hook(lambda layer, inputs, y: print(y.tolist()) or y * 2)
    yield compiled(T([1, -2]))
    handle.remove()
    yield compiled(T([1, -2]))


@on_tensors
def hook_on_used_tensor(x):
    x.stop_gradient = False
    y = x * 2
    z = (y * y).sum()
    y.register_hook(lambda grad: grad * 10)
    z.backward()
    return x.grad


@on_tensors
def gradient_of_intermediate_after_break(x):
    x.stop_gradient = False
    y = x * 2
    z = (y * y).sum()
    print("break")
    return paddle.grad(z, y)


@program
def training_step_with_logging(jit):
    layer = nn.Linear(2, 1)
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())

    def step(x):
        loss = layer(x).sum()
        print(f"loss {loss.item():.3f}")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()

    compiled = jit(step)
    for data in ([1, 2], [3, 4]):
        yield compiled(T(data)), layer.weight


@on_tensors
def arrays_and_random_numbers(x):
    array = x.numpy()
    view = array[:1]
    view += np.random.rand()
    return paddle.to_tensor(array) * paddle.rand([2]), np.exp(array).sum()


# Calls that are no ops.


@on_tensors
def seeding(x):
    before = paddle.rand([2])
    paddle.seed(int(x.shape[0]))
    state, first = paddle.get_rng_state(), paddle.rand([2])
    paddle.set_rng_state(state)
    return before + x, first, paddle.rand([2])


@on_tensors
def default_dtype(x):
    paddle.set_default_dtype("float64")
    try:
        return paddle.ones([1]), x * paddle.finfo(x.dtype).eps, paddle.iinfo("int8").max
    finally:
        paddle.set_default_dtype("float32")


@program
def flags(jit):
    name = "FLAGS_cudnn_deterministic"

    def f(x):
        old = paddle.get_flags(name)[name]
        paddle.set_flags({name: not old})
        return x + old

    compiled = jit(f)
    for _ in range(4):
        yield compiled(T([1]))


@on_tensors
def save_and_load(x):
    with tempfile.TemporaryDirectory() as directory:
        paddle.save(x + 1, f"{directory}/x")
        return paddle.load(f"{directory}/x") * 2


@on_tensors
def layer_made_inside(x):
    layer = nn.Linear(2, 2)
    layer.eval()
    return layer(x), layer.training


@on_tensors
def mixed_precision_across_break(x):
    with paddle.amp.auto_cast(dtype="bfloat16"):
        y = x @ x
        print(y.dtype)
        return (y * x).astype("float32")


@on_tensors
def static_names(x):
    y = paddle.static.setitem(x * 1, 0, paddle.tensor.fill_constant([], "float32", 2))
    return y, paddle.static.accuracy(y[None], paddle.to_tensor([[1]]))


# State that changes between calls, and objects with ways of their own.


class Stack:
    def __init__(self, *items):
        self.items = list(items)

    def __iter__(self):
        return self

    def __next__(self):
        if not self.items:
            raise StopIteration
        return self.items.pop()

    def __getattr__(self, name):
        print("missing", name)
        raise AttributeError(name)


@on_tensors
def own_iterator(x):
    stack = Stack(1, 2, 3)
    for item in stack:
        x = x * item + getattr(stack, "absent", 1)
    return x, stack.items


@on_tensors
def objects_in_a_cycle(x):
    box = Box(x + 1)
    box.scale = [box]
    print("break")
    return box.scale[0] is box, box.content


@on_tensors
def default_argument_is_shared(x):
    def collect(value, seen=[]):  # noqa: B006
        seen.append(value)
        return seen

    collect(x + 1)
    print("break")
    return collect(x * 2)


@on_tensors
def views_across_break(x):
    y = x * 2
    head, alias = y[:1], y.detach()
    print("break")
    head.add_(x[:1])
    print("break")
    alias[1] = 0
    return y, head, alias


@on_tensors
def values_from_a_break_as_keys(x):
    counts, seen = collections.defaultdict(int), set()
    for value in x.astype("int64").tolist():
        counts[value] += 1
        seen.add(value % 2)
    n = int(x.max())
    return (
        x * counts[n],
        counts,
        seen,
        {n: n / 2},
        slice(n),
        "ab" * n,
        [0] * n,
        2**n,
        type(n) is int,
    )


@on_tensors
def numbers_from_a_break(x):
    value = x.sum().item()
    zero = value - value
    tests = value.is_integer(), isinstance(value, float), str(-zero), int(value) ** 40
    return x * max(value, 1), min(value, 1), divmod(value, 2), value**-1, round(value / 4), tests


@program
def collections_from_outside(jit):
    queue, counter, seen = collections.deque(maxlen=2), collections.Counter(), set()

    def f(x):
        queue.append(x + 1)
        counter["calls"] += 1
        print(len(queue))
        seen.add(counter["calls"])
        return sum(queue)

    compiled = jit(f)
    for n in range(3):
        yield compiled(T([n])), list(queue), counter, seen


@program
def break_changes_what_comes_after(jit):
    layer, settings = nn.Dropout(0.5), {"scale": 1}

    @paddle.jit.not_to_static
    def toggle():
        print(end="")
        layer.training = not layer.training
        settings["scale"] += 1
        paddle.set_grad_enabled(not paddle.is_grad_enabled())

    def f(x):
        y = layer(x) * settings["scale"]
        toggle()
        return y, layer(x) * settings["scale"]

    compiled = jit(f)
    for _ in range(4):
        yield compiled(T([1, 2, 3], grad=True))


@program
def function_is_patched(jit):
    class Scaler:
        def scale(self, x, factor=2):
            return x * factor

    compiled = jit(lambda x: print("break") or Scaler().scale(x))
    yield compiled(T([1]))
    Scaler.scale.__defaults__ = (3,)
    yield compiled(T([1]))
    Scaler.scale = lambda self, x: -x
    yield compiled(T([1]))


@program
def py_layer_with_break(jit):
    class Clip(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            context.limit = float(x.max())
            return x * 2

        @staticmethod
        def backward(context, grad):
            print("backward")
            return grad * context.limit

    compiled = jit(lambda x: Clip.apply(x + 1) * 3)
    for data in ([1, 2], [3, 4]):
        x = T(data, grad=True)
        compiled(x).sum().backward()
        yield x.grad


@program
def py_layer_with_outside_state(jit):
    calls, factors = [], {"forward": 1, "backward": 1}

    class Scale(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            calls.append("forward")
            return x * factors["forward"]

        @staticmethod
        def backward(context, grad):
            return grad * factors["backward"]

    compiled = jit(lambda x: Scale.apply(x + 1) * 3)
    for changed in ("neither", "neither", "forward", "backward"):
        factors[changed] = 2
        x = T([1, 2], grad=True)
        y = compiled(x)
        y.sum().backward()
        yield y, x.grad, len(calls)


@on_tensors
def leaf_made_before_break(x):
    weight = paddle.ones([2])
    weight.stop_gradient = False
    loss = (weight * x).sum()
    print("break")
    (loss * 2).backward()
    return weight.grad


@program
def thread_started_inside(jit):
    def f(x):
        results = [x + 1]
        worker = threading.Thread(target=lambda: results.append(results[0] * 2))
        with threading.Lock():
            worker.start()
            worker.join()
        return results[-1] + 1

    yield jit(f)(T([1]))


@program
def coroutine_inside(jit):
    async def double(x):
        return x * 2

    def f(x):
        try:
            double(x + 1).send(None)
        except StopIteration as stop:
            return stop.value + 1

    compiled = jit(f)
    yield compiled(T([1])), compiled(T([2]))


@program
def open_number_makes_a_bad_view(jit):
    def f(x, n):
        try:
            return x[n], x.reshape([n, 1]), x + 1
        except (IndexError, ValueError) as error:
            return error

    compiled = jit(f)
    for n in (1, -1, 0, 2, 5):
        yield compiled(T([1, 2, 3, 4]), n)
