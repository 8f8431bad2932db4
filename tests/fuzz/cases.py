"""A case is a program, its inputs and a way to compile it, as plain data that prints as a test."""

import ast
import inspect
from typing import NamedTuple

import numpy as np

import programs
import sampan as paddle
import sampan.nn.functional as F
from sampan.compiler.backends import BACKENDS

ENGINES = tuple(name for name in BACKENDS if name != "auto")
COMPILING, SAVING = ("source", "bytecode"), ("pir", "legacy", "onnx")
SPECIAL_VALUES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0, 1.0, 1.0, -1.0, 0.5, 20.0, -20.0)


class Case(NamedTuple):
    """`source` defines `f(x, w)`, which is called once for each of `shapes`."""

    source: str
    shapes: tuple[tuple[int, ...], ...]
    route: str = "source"
    engine: str = "numpy"
    dtype: str = "float32"
    # Whether an InputSpec opens the sizes that vary. Otherwise the calls show which do.
    declared: bool = False
    gradients: bool = False
    # The share of the inputs' elements that are SPECIAL_VALUES.
    special: float = 0.0
    # Whether the signs of zeros must agree, which they need not after a sum or an extreme.
    signs: bool = False
    seed: int = 0

    def arrays(self, call):
        """Return `x` and `w` for a call."""
        rng, shape = np.random.default_rng([self.seed, call]), (2, *self.shapes[call])
        plain, odd = rng.uniform(-1.5, 1.5, shape), rng.choice(SPECIAL_VALUES, shape)
        both = np.where(rng.random(shape) < self.special, odd, plain).astype(self.dtype)
        return [both[0, ...], both[1, ...]]

    def specs(self):
        """Return the InputSpec of `x` and of `w`."""
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*self.shapes)]
        return [paddle.static.InputSpec(shape, self.dtype, name) for name in "xw"]

    def define(self):
        """Run the source, and return its globals."""
        return programs.define(self.source, **names(self.dtype))

    def words(self):
        """Return the APIs and the kinds of statement that the program uses."""
        found = set()
        for node in ast.walk(ast.parse(self.source)):
            if isinstance(node, ast.Attribute):
                found.add(node.attr)
            elif isinstance(node, (ast.BinOp, ast.AugAssign)):
                found.add(type(node.op).__name__)
            elif isinstance(node, ast.Subscript):
                found.add("write" if isinstance(node.ctx, ast.Store) else "index")
            elif isinstance(node, (ast.If, ast.IfExp, ast.For, ast.While, ast.Compare)):
                found.add(type(node).__name__)
        return frozenset(found)

    def as_test(self):
        """Return the source of a test that fails for as long as this case does."""
        settings = {"shapes": self.shapes, "route": self.route, "engine": self.engine}
        settings |= {k: v for k, v in self._asdict().items() if v != self._field_defaults.get(k, v)}
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return inspect.cleandoc(_TEST).format(self.seed, self.source, arguments) + "\n"


_TEST = '''
    from fuzz.cases import Case
    from fuzz.judging import check


    def test_seed_{}():
        source = """
    {}"""
        check(Case(source, {}))
'''


def names(dtype):
    """Return the globals that every program can use."""

    def weight(seed, *shape):
        values = np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)
        initializer = paddle.nn.initializer.Assign(values)
        return paddle.create_parameter(shape, dtype, default_initializer=initializer)

    return {"paddle": paddle, "F": F, "State": programs.State, "weight": weight}
