"""A seeded generator of small programs: nested branches, loops, exits, mutation and views."""

import contextlib
import io
import itertools
import linecache

import numpy as np

import sampan as paddle

TENSORS, NUMBERS = ("a", "b", "c"), ("m", "n")
_serials = itertools.count()


class Writer:
    """Writes one function of `x`, `w` and `state` from a `random.Random`."""

    def __init__(self, random):
        self.random, self.names = random, itertools.count()

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def tensor(self, depth=2):
        name = self.pick(*TENSORS, "x", "w", 'box["t"]')
        if not depth:
            return name

        def inner():
            return self.tensor(depth - 1)

        return self.pick(
            name,
            lambda: f"({inner()} {self.pick('+', '-')} {inner()})",
            lambda: f"({inner()} * {inner()}).tanh()",
            lambda: f"({inner()} * 0.5 + {self.number()})",
            lambda: f"{inner()}[::-1]",
            lambda: f"({inner()} - {inner()}[{self.position()}])",
            lambda: f"({inner()} if {self.condition(0)} else {inner()})",
            lambda: f"helper({inner()})",
            "rows[-1]",
        )

    def number(self):
        return self.pick(*NUMBERS, "1", "2", "len(rows)", "state.count", "x.shape[0]")

    def position(self):
        return self.pick("0", "1", "-1", "m % 3")

    def condition(self, depth=1):
        def inner():
            return self.condition(depth - 1)

        simple = (
            lambda: f"{self.tensor(depth)}.sum() > {self.pick('0.1', '1.1', '-0.6')}",
            lambda: f"{self.tensor(0)}[{self.position()}] < {self.tensor(0)}.mean() + 0.01",
            lambda: f"{self.number()} % 2 == 0",
            lambda: f"-0.9 < {self.tensor(0)}[0] < 0.7",
        )
        compound = (
            lambda: f"({inner()} {self.pick('and', 'or')} {inner()})",
            lambda: f"not {inner()}",
        )
        return self.pick(*simple, *compound[: 2 * depth])

    def simple(self, in_loop):
        target, number = self.pick(*TENSORS), self.pick(*NUMBERS)
        return self.pick(
            lambda: f"{target} = {self.tensor()} + 0.25",
            lambda: f"{target} = {self.tensor()} * 0.75",
            lambda: f"{target} = {self.tensor(1)}",
            lambda: f"{number} = ({number} + {self.number()}) % 7",
            lambda: f"{target}[{self.position()}] = {self.tensor(1)}.mean()",
            lambda: f"{target}[1:].scale_(0.5)",
            lambda: f"{target}.add_({self.tensor(1)} * 0.5)",
            lambda: f"rows.append({self.tensor(1)} * 1)",
            lambda: f'box["t"] = {self.tensor(1)} * 0.5',
            "state.count += 1",
            lambda: f"state.last = {self.tensor(1)} * 1",
            lambda: f"state.buffer[0] = {self.tensor(0)}[1].detach()",
            "pass" if in_loop else f"print({number}, {target}.shape[0])",
        )

    def block(self, depth, in_loop, may_exit=False):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, in_loop)
        if may_exit and self.random.random() < 0.4:
            exits = ("break", "continue") * 2 if in_loop else ()
            lines.append(self.pick(*exits, f"return {self.tensor(1)} * 1, {self.number()}"))
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        kind = self.random.random() if depth else 1
        if kind < 0.3:
            lines = [f"if {self.condition()}:", *self.block(depth - 1, in_loop, True)]
            return lines + self.pick([], lambda: ["else:", *self.block(depth - 1, in_loop, True)])
        if kind >= 0.5:
            return [self.simple(in_loop)]
        name = f"i{next(self.names)}"
        head = self.pick(
            [f"for {name} in range({self.pick('2', 'm % 3', '(x > 0).sum()')}):"],
            [f"for {name}, item in enumerate(x * 1):", "    c = c + item"],
            [f"{name} = 0", f"while {name} < 3 and {self.condition(0)}:", f"    {name} += 1"],
        )
        tail = self.pick([], [], lambda: ["else:", *self.block(0, in_loop)])
        return [*head, *self.block(depth - 1, True), *tail]

    def function(self, body=None):
        start = [
            "a, b, c = x * 1, w * 1, x + w",
            "m, n = 0, 1",
            'rows, box = [x * 2], {"t": w * 2}',
        ]
        end = 'return a + b * 2 + c * 3 + box["t"] + paddle.stack(rows).sum(0), m + n * 10'
        body = body or [*self.block(2, False), *self.block(2, False)]
        return "\n".join(
            ["def f(x, w, state):", *(f"    {x}" for x in start), *body, f"    {end}\n"]
        )


HELPER = """
def helper(t):
    if t.max() > 1:
        return t / 2
    return t + 0.125
"""


def define(source, **names):
    """Run source that `inspect` can find, as a notebook does, and return its namespace."""
    file, namespace = f"<program {next(_serials)}>", {"paddle": paddle, "__name__": "program"}
    namespace |= names
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), namespace)
    return namespace


class State:
    def __init__(self):
        self.count, self.last, self.buffer = (
            0,
            paddle.zeros([3], "float64"),
            paddle.zeros([2], "float64"),
        )


def observe(function, seed, gradients):
    """Call a generated function on several inputs, and return all that a user could see."""
    rng, state, seen = np.random.default_rng(seed), State(), []
    for size in (3, 3, 3, 4, 5):
        x, w = (
            paddle.to_tensor(rng.uniform(-1.5, 1.5, size), stop_gradient=not gradients)
            for _ in "xw"
        )
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                result, number = function(x, w, state)
            except (ValueError, IndexError) as error:
                seen.append({"error": type(error).__name__, "count": state.count})
                continue
        step = {"result": result.numpy(), "number": number, "kind": type(number).__name__}
        step |= {"printed": printed.getvalue(), "count": state.count, "x": x.numpy()}
        step |= {"last": state.last.numpy(), "buffer": state.buffer.numpy()}
        if gradients:
            try:
                (result * paddle.arange(1, size + 1)).sum().backward()
            except RuntimeError as error:
                assert "overwritten" in str(error)
            else:
                step |= {
                    f"d{i}": t.grad.numpy() for i, t in enumerate((x, w)) if t.grad is not None
                }
        seen.append(step)
    return seen


def assert_same_observations(compiled, eager, source):
    for got, expected in zip(compiled, eager, strict=True):
        assert got.keys() == expected.keys(), source
        for key, value in expected.items():
            if isinstance(value, np.ndarray):
                assert got[key].shape == value.shape, source
                np.testing.assert_allclose(got[key], value, 1e-6, 1e-8, err_msg=f"{key}\n{source}")
            else:
                assert got[key] == value, f"{key}\n{source}"
