"""Programs that the source route must capture whole, in the form of the exam's cases."""

import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import math
import operator
import os
import re

import numpy as np

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn

CASES = []


def case(function):
    function.whole = True
    CASES.append(function)
    return function


def T(data, dtype="float32", grad=False):
    return paddle.to_tensor(data, dtype=dtype, stop_gradient=not grad)


def ramp(*shape, grad=False):
    return T(np.sin(np.arange(np.prod(shape)) + 1.0).reshape(shape), grad=grad)


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return error


SIGNS = ([1, 2], [-3, 1], [-1, -2], [5, 4])


def on_signs(function):
    """A case that calls one function of one tensor on both sides of its branches."""

    @functools.wraps(function)
    def run(jit):
        compiled = jit(function)
        for data in SIGNS:
            yield outcome(compiled, T(data))

    return case(run)


# Values of different kinds on different paths.


@on_signs
def none_or_tensor_returned(x):
    if x.sum() > 0:
        return x * 2


@on_signs
def string_chosen(x):
    label = "big" if x.sum() > 5 else "small" if x.sum() > 0 else "negative"
    return x + len(label), label.upper(), f"{label}!"


@on_signs
def int_becomes_tensor(x):
    total = 0
    for item in x:
        if item > 0:
            total = total + item
    return x + 1, total


@on_signs
def int_or_float(x):
    scale = 2 if x.sum() > 0 else 0.5
    return x.astype("int64") * 1, x * scale, scale


@on_signs
def best_so_far(x):
    best = None
    for item in x * 1:
        if item > 0 and (best is None or item > best):
            best = item * 1
    return best


@on_signs
def operand_of_or_is_kept(x):
    return x[0] * (x[0] > 0) or x[1] * 10, (x.sum() > 0) and x * 2


@on_signs
def chained_comparison(x):
    return x * 2 if -1 < x[0] < x[1] <= 2 else x - 1


@on_signs
def rank_differs(x):
    y = x.sum() if x[0] > 0 else x * 2
    return y + 1


@on_signs
def function_chosen(x):
    activation = F.relu if x.sum() > 0 else paddle.tanh
    return activation(x)


@on_signs
def dict_key_added(x):
    found = {"a": x + 1}
    if x.sum() > 0:
        found["b"] = x * 2
    return found, found.get("b", x) + 1, "b" in found


@on_signs
def python_min_max_any(x):
    return max(x[0], x[1]) * 1, min(x * 1) * 1, any(v > 3 for v in x), all(x > 0)


@on_signs
def assertion(x):
    assert x.sum() > 0, f"bad {x}"
    return x.sqrt()


@on_signs
def raise_in_branch(x):
    if x.max() < 0:
        raise KeyError("negative")
    return x + 1


@on_signs
def numbers_from_tensors(x):
    n = int(x.abs().sum())
    return x * n + math.sqrt(float(x.abs().max())), n // 2, float(x[0]) > 0, paddle.arange(n)


@on_signs
def list_indexed_by_tensor(x):
    return [x + 1, x * 3][x.argmax()] * 1, ("no", "yes")[int(x.sum() > 0)]


# Loops.


@on_signs
def while_true_break(x):
    turns = 0
    while True:
        x = x * 2
        turns += 1
        if x.abs().sum() > 40:
            break
    return x, turns


@on_signs
def loop_else(x):
    for i in range(2):
        if x[i] < 0:
            x = x * 10
            break
    else:
        x = x - 1
    n = 0
    while n < 3:
        n += 1
        if x.sum() > n * 3:
            break
    else:
        n = -1
    return x, n, i


@on_signs
def return_from_nested_loops(x):
    for i in range(3):
        j = paddle.zeros([], "int64")
        while j < i + 1:
            if x[0] * j > 1:
                return x * j, i
            j = j + 1
    return x * 0, -1


@on_signs
def long_loop_on_constant_tensor(x):
    i = paddle.zeros([1], "int64")
    while i < 500:
        x, i = x * 0.99 + 0.1, i + 1
    return x


@on_signs
def long_range_with_break(x):
    for step in range(100_000):
        x = x * 1.5 + step % 2
        if x.abs().max() > 100:
            break
    return x, step


@on_signs
def count_with_break(x):
    for step in itertools.count(1):
        if (x * step).abs().sum() > 20:
            break
    return step


@on_signs
def nested_containers_carried(x):
    state = {"pair": (x, [x + 1, 0]), "name": "s"}
    while state["pair"][0].abs().sum() < 50:
        a, (b, n) = state["pair"]
        state = {"pair": (a * 2, [b + a, n + 1]), "name": "s"}
    return state


@on_signs
def cache_starts_as_none(x):
    past = None
    while x.abs().sum() < 30:
        past = [x[None] * 1] if past is None else [paddle.concat([past[0], x[None]])]
        x = x * 2
    return past


@on_signs
def ragged_list(x):
    pieces, y = [], x
    while y.shape[0] < x.abs().sum():
        y = paddle.concat([y, y[-1:] + 1])
        pieces.append(y * 1)
    return paddle.concat(pieces), pieces, len(pieces), pieces[0]


@on_signs
def list_of_numbers(x):
    picked = []
    for i, item in enumerate(paddle.concat([x, -x])):
        if item > 0:
            picked.append(i)
    return picked, paddle.to_tensor(picked), sum(picked)


@on_signs
def loop_over_grown_list(x):
    rows = [x * i for i in range(x.abs().max().astype("int64"))]
    total = x * 0
    for row, other in zip(reversed(rows), rows):
        total = total * 2 + row - other
    return total, paddle.stack(rows[1:], axis=1), paddle.concat(rows)


@on_signs
def tuple_grows(x):
    states = ()
    while x.abs().sum() < 30:
        x = x * 2
        states += (x,)
    return states, paddle.stack(states), states[-1] + states[0], len(states), list(states[1:])


@on_signs
def list_of_records_grows(x):
    steps, turn = [], 0
    while x.abs().sum() < 30:
        x, turn = x * 2, turn + 1
        if x[0] > 0:
            steps.append((turn, {"x": x, "sum": x.sum()}))
    total = x * 0
    for number, record in steps:
        total = total + record["x"] * number
    return steps, total, len(steps)


@on_signs
def buffer_filled_in_loop(x):
    out, i = paddle.zeros([12]), 0
    while i < x.abs().sum():
        out[i] = x[i % 2] * i
        i += 1
    return out


@on_signs
def strings_appended_in_branch(x):
    log = []
    if x[0] > 0:
        log.append("first")
    if x[1] > 0:
        log.append("second")
    return x * len(log), log


@on_signs
def explicit_control_flow(x):
    y = paddle.static.nn.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1)
    start = [paddle.zeros([], "int64"), y]
    return paddle.static.nn.while_loop(
        lambda i, y: y.abs().sum() < 40, lambda i, y: [i + 1, y * 2], start
    )


@on_signs
def random_in_branch_and_loop(x):
    if x.sum() > 0:
        x = x + paddle.rand([2])
    while x.abs().sum() < 12:
        x = x * 2 + F.dropout(x, 0.5) * 0.1
    return x + paddle.randn([2])


@case
def layers_with_early_exit(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.blocks = nn.LayerList([nn.Linear(2, 2) for _ in range(4)])

        def forward(self, x):
            for i in range(len(self.blocks)):
                x = self.blocks[i](x)
                if x.sum() > 0:
                    break
            for block in self.blocks[1:]:
                if x.max() > 1:
                    return x
                x = block(x)
            return x

    net = jit(Net())
    for data in SIGNS:
        yield net(T(data))


@case
def untaken_branch_gets_no_gradient(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2)

        def forward(self, x):
            return self.a(x) if x.sum() > 0 else self.b(x)

    net = jit(Net())
    optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters())
    for data in SIGNS:
        net(T(data)).sum().backward()
        yield [p.grad for p in net.parameters()]
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)


@case
def gradient_through_growing_values(jit):
    def f(x, w, n):
        rows, tail = [], x
        for i in range(n):
            tail = paddle.concat([tail, (tail[-2:] * w).tanh()])
            if i % 2 == 0:
                rows.append(tail[-2:] * w)
        return paddle.stack(rows).sum() + (tail * tail).sum()

    g = jit(f)
    for n in (1, 4, 2):
        x, w = T([1, 2], grad=True), T([0.5, -0.3], grad=True)
        (slope,) = paddle.grad(g(x, w, T(n, "int64")), w, create_graph=True)
        (g(x, w, T(n, "int64")) + slope.sum()).backward()
        yield slope, x.grad, w.grad


# Gradients.


@case
def gradient_taken_inside(jit):
    net = nn.Linear(2, 1)

    def f(x):
        x.stop_gradient = False
        (slope,) = paddle.grad(net(x).tanh().sum(), x, create_graph=True)
        return (slope * slope).sum()

    g = jit(f)
    for scale in (1, 2):
        x = ramp(3, 2) * scale
        g(x).backward()
        yield x.grad, x.stop_gradient, net.weight.grad


@case
def gradient_of_one_result_by_another(jit):
    def f(x):
        hidden = x * x
        return hidden, (hidden * 3).sum()

    g = jit(f)
    x = T([1, 2], grad=True)
    hidden, loss = g(x)
    hidden.register_hook(lambda grad: grad * 10)
    yield paddle.grad(loss, hidden, retain_graph=True)
    loss.backward()
    yield x.grad


@case
def gradient_of_a_result_by_views_among_the_results(jit):
    def f(x):
        y = (x * x).reshape([2, 1])
        row, own = y[0], x[1:]
        return y, row, own, (y * 3).sum() + row.sum() + own.sum()

    *views, loss = jit(f)(T([1, 2], grad=True))
    yield paddle.grad(loss, views)


@case
def sizes_with_a_meaning_stay_special(jit):
    g = jit(lambda x, n: (x.expand([n, 2]), x.tile([2, 2]).reshape([n, -1] if n > 0 else [n, 4])))
    for n in (1, 2, 4, -1, 2):
        yield g(ramp(1, 2), n)


@case
def a_backward_pass_for_each_result(jit):
    g = jit(lambda a, b: ((a * a).sum(), (b * b * b).sum()))
    a, b = T([1, 2], grad=True), T([3, 4], grad=True)
    for loss in g(a, b):
        loss.backward()
        yield a.grad, b.grad


@case
def norm_in_both_modes_before_backward(jit):
    norm = nn.BatchNorm1D(2)
    g = jit(lambda x: norm.eval()(x).sum() + (norm.train()(x) ** 3).sum())
    g(x := ramp(3, 2, grad=True)).backward()
    yield x.grad, norm.weight.grad


@case
def parameter_clipped_under_no_grad(jit):
    w = paddle.create_parameter([2], "float32", default_initializer=nn.initializer.Constant(3))

    def f(x):
        with paddle.no_grad():
            w.clip_(max=float(2))
        return (w * w * x).sum()

    g = jit(f)
    for _ in range(2):
        g(T([1, 2])).backward()
        yield w, w.grad


@case
def tracked_argument_written(jit):
    def f(y, w):
        y[0] = w[1] * 3
        return y[1:]

    g = jit(f)
    for _ in range(2):
        x, w = T([1, 2], grad=True), T([3, 4], grad=True)
        y = x * 2
        (g(y, w).sum() + (y * y).sum()).backward()
        yield y, x.grad, w.grad


@case
def whole_training_step(jit):
    net = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1D(4), nn.Dropout(0.3), nn.Linear(4, 1))
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1, 0.5)
    optimizer = paddle.optimizer.Momentum(schedule, parameters=net.parameters())

    def step(x):
        loss = (net(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    g = jit(step)
    for scale in range(1, 5):
        yield g(ramp(4, 2) * scale), dict(net.state_dict())
        schedule.step()


# Aliases.


@case
def view_and_base_passed_together(jit):
    def f(base, row):
        row.add_(T(1))
        return base.sum()

    g = jit(f)
    for i in (0, 1, 0):
        x = ramp(2, 2)
        yield g(x, x[i]), x
    yield g(ramp(2, 2), ramp(2))


@case
def results_alias_as_in_eager(jit):
    def f(x):
        y = x * 2
        return x, x[0], y, y.reshape([-1]), y.T, y.detach(), y

    g = jit(f)
    for _ in range(2):
        x = ramp(2, 2)
        results = g(x)
        results[1][0] = 7
        results[3][1] = 9
        results[4].reshape([-1])[0] = 11
        yield x, results, results[0] is x, results[2] is results[6]


@case
def transposed_argument_is_not_reshaped_in_place(jit):
    def f(x):
        x.reshape([-1])[0] = 5
        return x * 1

    g = jit(f)
    for x in (ramp(2, 2), ramp(2, 2).T, ramp(2, 2)):
        yield g(x), x


@case
def lists_that_are_one(jit):
    def f(x, a, b):
        a.append(2)
        return x * len(b)

    g = jit(f)
    shared = [1]
    yield g(T([1]), [1], [1])
    yield g(T([1]), shared, shared), shared


@on_signs
def write_to_one_of_two_locals(x):
    y = x * 1
    if x.sum() > 0:
        y = y * 2
    y[0] = 7
    return y


# Outside state.


class Settings:
    gain = 2
    __slots__ = ("__private", "offset")

    def __init__(self):
        self.offset, self.__private = 1, 5

    def hidden(self):
        return (lambda: self.__private)()


COUNTER = 0


@case
def class_attribute_slot_and_method(jit):
    settings = Settings()

    def f(x):
        settings.offset += 1
        return x * settings.gain + settings.offset + settings.hidden()

    g = jit(f)
    for Settings.gain in (2, 3, 2):
        yield g(T([1])), settings.offset


@case
def parameter_as_a_condition(jit):
    gate = paddle.create_parameter([1], "float32")
    g = jit(lambda x: x * gate if gate else x + gate)
    for value in (2, 0, 3):
        gate.set_value(np.full([1], value, "float32"))
        yield g(T([1, 2]))


@case
def variables_passed_on_by_name(jit):
    def affine(x, gain, **unused):
        return x * gain

    @paddle.jit.not_to_static
    def inner(x, gain=2):
        return affine(**locals())

    def f(x):
        gain = 3
        return inner(affine(**locals()))

    yield jit(f)(T([1, 2]))


@case
def global_counter(jit):
    global COUNTER
    COUNTER = 0

    def f(x):
        global COUNTER
        if x.sum() > 0:
            COUNTER += 1
        return x + COUNTER

    g = jit(f)
    for data in SIGNS * 2:
        yield g(T(data)), COUNTER


@case
def attribute_appears_and_goes(jit):
    layer = nn.Layer()

    def f(x):
        return x * getattr(layer, "gain", 1) + hasattr(layer, "gain")

    g = jit(f)
    yield g(T([1]))
    layer.gain = 4
    yield g(T([1]))
    layer.gain = T([5])
    yield g(T([1]))
    del layer.gain
    yield g(T([1]))


@case
def dict_order_defaults_and_environment(jit):
    table = {"a": 2, "b": 3}

    def f(x, shift=[1]):  # noqa: B006
        for value in table.values():
            x = x * value + 1
        return x + shift[0] + int(os.environ.get("SAMPAN_TEST_SHIFT", "0"))

    g = jit(f)
    yield g(T([1]))
    table["a"] = table.pop("a")
    yield g(T([1]))
    f.__defaults__[0][0] = 7
    yield g(T([1]))
    os.environ["SAMPAN_TEST_SHIFT"] = "100"
    yield g(T([1]))
    del os.environ["SAMPAN_TEST_SHIFT"]


@case
def arrays_from_outside(jit):
    table = np.array([1.0, 2.0], "float32")

    def f(x, batch):
        return x * float(table.sum()) + table[1] + paddle.to_tensor(batch["image"]) + batch["image"]

    g = jit(f)
    for value in (1, 2, 3):
        table[0] = value // 2
        yield g(T([1, 2]), {"image": np.full(2, value, "float32")})


@case
def user_operators_and_protocols(jit):
    class Boxed:
        def __init__(self, *items):
            self.items = list(items)

        def __add__(self, other):
            return Boxed(*(item + other * state["gain"] for item in self))

        __radd__ = __add__

        def __len__(self):
            return len(self.items)

        def __getitem__(self, position):
            return self.items[position]

        @functools.cached_property
        def first(self):
            return self[0] * 1

    state = {"gain": 1}

    def f(box):
        new = 2 + box + 1
        return [*new, new.first, len(new), sum(new)]

    g = jit(f)
    for state["gain"] in (1, 2):
        yield g(Boxed(T([1]), T([2])))


@case
def decorators_and_context_managers(jit):
    events = []

    @contextlib.contextmanager
    def noting(name):
        events.append(name)
        try:
            yield 2
        finally:
            events.append("end")

    def twice(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(function(x))

        return wrapper

    @paddle.no_grad()
    @twice
    def grow(x):
        return x * 2 if x.sum() > 0 else x - 1

    def f(x):
        with noting("start") as gain:
            return grow(x) * gain

    g = jit(f)
    for data in SIGNS:
        yield g(T(data, grad=True)).stop_gradient, g(T(data)), events


@dataclasses.dataclass(frozen=True)
class Config:
    gain: float
    names: tuple = ()


@on_signs
def library_calls(x):
    config = dataclasses.replace(copy.deepcopy(Config(2.0)), names=("a",))
    groups = collections.defaultdict(list)
    for key, item in zip("aba", (x, x + 1, x + 2)):
        groups[key].append(item)
    ordered = sorted(groups.items(), key=lambda pair: len(pair[1]))
    logging.getLogger("quiet").debug("%s", x)
    return [paddle.add_n(items) * config.gain for _, items in ordered], config, list(map(abs, x))


@case
def printing(jit):
    def f(x):
        y = x * 2
        print(y, x.shape, f"{y[0]:.2f} {float(y.sum())}", "%d" % len(x), sep="|")  # noqa: UP031
        y[0] = 0
        if y.sum() > 3:
            print("large", y)
        return y

    g = jit(f)
    for data in (*SIGNS, [1, 2, 3]):
        yield g(T(data))


@case
def closure_returned(jit):
    def f(x):
        y = x * 2
        return lambda z: y + z

    g = jit(f)
    first, second = g(T([1])), g(T([5]))
    yield first(1), second(1)


@case
def nested_compiled_functions(jit):
    inner = jit(lambda x: x * 2 if x.sum() > 0 else x)
    outer = jit(lambda x: inner(x) + inner(-x))
    for data in SIGNS:
        yield outer(T(data)), inner(T(data))


# Errors and open sizes.


@case
def errors_keep_their_type(jit):
    def f(x, i, log):
        log.append("before")
        return x[i] + x.reshape([2, 2]).sum() + 6 // int(i)

    g, log = jit(f), []
    for size, i in ((4, 1), (4, 9), (4, 0), (3, 1), (5, 1), (4, 2)):
        yield outcome(g, ramp(size), T(i, "int64"), log)
        yield log


@case
def python_on_open_sizes(jit):
    def f(x):
        n, width = x.shape
        half = max(1, width // 2)
        sizes = paddle.shape(x)
        assert x.shape == [n, width], f"odd shape {x.shape}"
        y = x[:, :half].sum(1) + paddle.zeros([sizes[0]]) + int(np.prod(x.shape)) * width**-0.5
        return y, [x[i].sum() for i in range(n)], x.shape, int(x.size), math.ceil(width / 3)

    g = jit(f)
    for shape in ((2, 4), (2, 5), (3, 6), (1, 1), (4, 9)):
        yield g(ramp(*shape))


@case
def broadcast_of_open_sizes(jit):
    g = jit(lambda x, y: (x * y).sum())
    for a, b in ((2, 2), (3, 1), (1, 4), (5, 5)):
        x, y = ramp(a, grad=True), ramp(b, grad=True)
        g(x, y).backward()
        yield x.grad, y.grad


# Lists whose length or index only the graph knows.


@on_signs
def grown_list_is_edited(x):
    late, early = [], [x]
    while x.abs().sum() < 30:
        x = x * 2
        late.append(x)
        early.insert(0, x + 1)
    late.extend(early)
    late.reverse()
    late[1] = late.pop(0) * 3
    return late, paddle.add_n(early + late)


@on_signs
def stack_is_popped(x):
    stack, total = [x, x + 1, x + 2], x * 0
    while stack and total.sum() < 5:
        total = total + stack.pop()
    return total


@on_signs
def containers_keyed_by_tensor(x):
    slots = [x * 0] * 6
    for i in range(int(x.abs().max())):
        slots[i] = x + i
    first = int(x[0])
    return paddle.stack(slots) * {0: 1.0, 1: 2.0}[int(first > 0)], first in {1, 5}


@on_signs
def comprehensions_filtered_by_tensor(x):
    return sum(1 for v in x if v > 0), [i * v for i, v in enumerate(x) if v > 0]


@on_signs
def math_on_elements(x):
    value = float(x.sum())
    return math.isfinite(value), math.isinf(value), math.fabs(value), math.pow(value, 2)


# The user's code, called by a library.


@case
def state_read_by_special_methods(jit):
    scale = [1]

    @functools.total_ordering
    @dataclasses.dataclass
    class Item:
        size: int

        def __post_init__(self):
            self.scaled = self.size * scale[0]

        def __lt__(self, other):
            return self.size * scale[0] < other.size * scale[0]

        def __str__(self):
            return str(scale[0])

        def __index__(self):
            return scale[0]

    @functools.singledispatch
    def weight(value):
        return scale[0]

    one, two = Item(1), Item(2)
    readers = [
        lambda: dataclasses.replace(one, size=3).scaled,
        lambda: sorted([one, two])[0].size,
        lambda: one > two,
        lambda: f"{one}",
        lambda: "abc"[one],
        lambda: weight(0),
        lambda: re.sub("a", lambda match: str(scale[0]), "a"),
    ]
    for reader in readers:
        compiled = jit(lambda x, read: (x + 1, read()))
        for scale[0] in (1, 1, -1):
            yield compiled(ramp(2), reader)


@case
def library_containers_are_changed(jit):
    class Settings(dict):
        __getattr__, __setattr__ = dict.get, dict.__setitem__

    settings, counts, log = Settings(step=0), collections.Counter(), []
    table = collections.UserDict(seen=0)

    def step(x):
        settings.step += 1
        counts.update("ab")
        table["seen"] += 1
        operator.methodcaller("append", 1)(log)
        return x * settings.step

    compiled = jit(step)
    for _ in range(3):
        yield compiled(ramp(2)), dict(settings), dict(counts), dict(table), log
