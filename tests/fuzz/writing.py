"""Draws a case from a seed. Each statement is run eagerly as it is written, to learn its shapes."""

import random
import re
import textwrap

import programs
import sampan as paddle
from fuzz import phrases
from fuzz.cases import COMPILING, ENGINES, SAVING, Case, names

# How often an engine is drawn, where the others have 1. XLA takes ten times as long to compile.
ENGINE_SHARES = {"xla": 0.04, "numpy": 0.6}
ROUTE_SHARES = {"source": 40, "bytecode": 45, "pir": 6, "legacy": 6, "onnx": 3}
SIZES = (1, 2, 3, 3, 4, 5, 5, 7, 9)
# Around the widths of vector registers and of the blocks that kernels work in.
WIDE_SIZES = (8, 15, 16, 17, 24, 33)
MAX_ELEMENTS = 20_000


def draw(seed, engines=ENGINES):
    """Return the case of a seed. The choice of engines does not change its program."""
    rng = random.Random(seed)
    (route,) = rng.choices(list(ROUTE_SHARES), list(ROUTE_SHARES.values()))
    (engine,) = rng.choices(engines, [ENGINE_SHARES.get(name, 1) for name in engines])
    case = Case("", (), route, engine, seed=seed)
    if route in COMPILING and rng.random() < 0.1:
        return _python_program(rng, case)
    images, special = rng.random() < 0.35, rng.choice((0, 0, 0, 0, 0.05, 0.5))
    case = case._replace(
        shapes=_shapes(rng, images),
        # ONNX Runtime has no float64 kernel for a convolution, and so the export refuses it.
        dtype="float64" if rng.random() < 0.15 and route != "onnx" else "float32",
        declared=route in SAVING or rng.random() < 0.8,
        gradients=route != "onnx" and not special and rng.random() < 0.3,
        special=special,
        signs=special > 0.1 and not images and rng.random() < 0.4,
    )
    return _Writer(rng, case).finish(rng.randint(1, 5))


def _shapes(rng, images):
    shape = [rng.choice(SIZES) for _ in range(4 if images else rng.choice((1, 2, 2, 3)))]
    if images:
        shape[0] = rng.choice((1, 1, 2, 3))
    if rng.random() < 0.3:
        shape[rng.randrange(images, len(shape))] = rng.choice(WIDE_SIZES)
    if rng.random() < 0.45:
        return (tuple(shape),) * rng.choice((1, 1, 2))
    varying = [
        axis for axis in range(len(shape)) if rng.random() < 0.6 and (axis, images) != (1, 1)
    ]
    sizes = SIZES if images or rng.random() < 0.9 else (0, 1)

    def other():
        return tuple(rng.choice(sizes) if axis in varying else n for axis, n in enumerate(shape))

    return tuple(shape), other(), other()


def _python_program(rng, case):
    """Return a case of nested branches, loops, exits, and changes to Python objects."""
    writer = programs.Writer(rng)
    body = writer.statement(rng.choice((1, 1, 2)), False) + writer.statement(0, False)
    source = writer.function([f"    {line}" for line in body])
    source = source.replace("def f(x, w, state):", "state = State()\ndef f(x, w):")
    return case._replace(
        source=source + programs.HELPER * ("helper" in source),
        shapes=rng.choice((((3,), (3,)), ((3,), (4,), (5,)))),
        dtype="float64",
        declared=True,
        gradients=rng.random() < 0.3,
    )


class _Writer:
    """Writes a chain of tensor statements, and holds their values in each call."""

    def __init__(self, rng, case):
        self.rng, self.case = rng, case
        self.weights, self.lines, self.tensors = [], [], ["w", "x"]
        self.scopes = [names(case.dtype) for _ in case.shapes]
        for call, scope in enumerate(self.scopes):
            for name, array in zip("xw", case.arrays(call)):
                scope[name] = paddle.to_tensor(array, stop_gradient=not case.gradients)

    def finish(self, length):
        for _ in range(4 * length):
            if len(self.lines) < length and not self._add_statement():
                break
        results = dict.fromkeys([self.tensors[-1], self.rng.choice(self.tensors[1:])])
        body = textwrap.indent("\n".join([*self.lines, f"return {', '.join(results)}"]), "    ")
        return self.case._replace(source="".join([*self.weights, f"def f(x, w):\n{body}\n"]))

    def _phrase(self, fields):
        case, rng = self.case, self.rng
        if case.signs:
            return "{new} = " + rng.choice(
                rng.choice((phrases.EXACT, phrases.EXACT, phrases.LAYOUT))
            )
        # A saved model cannot write to its inputs, nor eager code to a leaf.
        guarded = case.gradients or case.route in SAVING
        tables = [
            (phrases.ELEMENTWISE, 4),
            (phrases.LAYOUT, 2),
            (phrases.VIEWS, 1),
            (phrases.REDUCTIONS, 2),
            (phrases.PRODUCTS, 1.5),
            (phrases.GATHERING, 1.5),
            (phrases.IMAGES, 14 * (fields.rank == 4)),
            (phrases.DERIVATIVES, 0.5 * (case.gradients and case.route in COMPILING)),
            (phrases.WRITES, 3 * (not guarded or not self._is_input(fields["t"]))),
            (phrases.CONTROL, 1.5),
        ]
        (table,) = rng.choices(*zip(*tables))
        phrase = rng.choice(table)
        return phrase if table in (phrases.WRITES, phrases.CONTROL) else "{new} = " + phrase

    def _is_input(self, name):
        return any(s[name]._storage is s[x]._storage for s in self.scopes for x in "xw")

    def _add_statement(self):
        """Try a statement, and return whether the program can go on."""
        fields = Fields(self)
        try:
            line = fields.expand(self._phrase(fields))
        except _Unfit:
            return True
        failed, defines = 0, "new" in fields
        code = compile("".join(fields.weights) + line, "<statement>", "exec")
        for scope in self.scopes:
            try:
                exec(code, scope)
                if defines and scope[fields["new"]].size > MAX_ELEMENTS:
                    return True
            except (ValueError, IndexError, RuntimeError, TypeError, ZeroDivisionError):
                failed += 1
        # Now and then a program raises at some of its sizes, which compiled code must do too.
        raises = 0 < failed < len(self.scopes) and self.case.route in COMPILING
        if not failed or (raises and self.rng.random() < 0.2):
            self.lines.append(line)
            self.weights += fields.weights
            self.tensors += [fields["new"]] * defines
            return not failed
        return True


class _Unfit(Exception):
    """A phrase does not suit the tensor that was drawn for it."""


class Fields(dict):
    """The fields of one phrase. Each is drawn by the method of its name, when first used."""

    def __init__(self, writer):
        super().__init__(less="<", more=">")
        self.writer, self.rng, self.weights = writer, writer.rng, []
        self["t"] = self.rng.choice([writer.tensors[-1]] * 3 * len(writer.tensors) + writer.tensors)
        self.shapes = self._shapes_of(self["t"])
        self.rank = len(self.shapes[0])

    def expand(self, phrase):
        def option(match):
            return self.rng.choice(match[1].split("|"))

        return re.sub("<([^<>]*)>", option, phrase).format_map(self)

    def __missing__(self, name):
        self[name] = getattr(self, name.removesuffix("_again"))()
        return self[name]

    def _shapes_of(self, name):
        return [tuple(scope[name].shape) for scope in self.writer.scopes]

    def _size(self, axis):
        """Return a size that a weight can have: one that is the same in every call."""
        sizes = {shape[axis] if -len(shape) <= axis < len(shape) else 0 for shape in self.shapes}
        if len(sizes) > 1 or 0 in sizes:
            raise _Unfit
        return sizes.pop()

    def _weight(self, *shape):
        number = len(self.writer.weights) + len(self.weights)
        self.weights.append(f"W{number} = weight({number}, {', '.join(map(str, shape))})\n")
        return f"W{number}"

    def new(self):
        return f"v{len(self.writer.lines)}"

    def u(self):
        return self.rng.choice(
            [x for x in self.writer.tensors if self._shapes_of(x) == self.shapes]
        )

    def number(self):
        return self.rng.choice((0, 1, 2, -1, 0.5, -0.25, 1.5, 3, 0.0, -0.0))

    def axis(self):
        if not self.rank:
            raise _Unfit
        return self.rng.randrange(-self.rank, self.rank)

    def fixed_axis(self):
        if self._size(self["axis"]) > 9:
            raise _Unfit
        return self["axis"]

    def axes(self):
        return sorted({self.axis() % self.rank, self.axis() % self.rank})

    def perm(self):
        return self.rng.sample(range(self.rank), self.rank)

    def size_of(self):
        return f"{self['t']}.shape[{self.axis()}]"

    def key(self):
        parts = ("0", "-1", "1", ":", ":", "1:", ":-1", "::2", "::-1", "1:3", "-2::-2", "None")
        key = self.rng.choices(parts, k=self.rng.randint(1, max(self.rank, 1)))
        return ", ".join(["..."] * (self.rng.random() < 0.3) + key)

    def positions(self):
        return self.rng.choices((0, 0, 0, 1, 1, 2), k=self.rng.randint(1, 4))

    def condition(self):
        return self.expand(self.rng.choice(phrases.CONDITIONS))

    def expression(self):
        return self.expand(self.rng.choice(phrases.ELEMENTWISE))

    def width(self):
        return self._size(-1)

    def features(self):
        return self.rng.choice(WIDE_SIZES if self.rng.random() < 0.25 else SIZES)

    def groups(self):
        count = self._size(1)
        groups = self.rng.choice([1, 1, count, *(n for n in (2, 3) if count % n == 0)])
        if groups > 1:
            self["features"] = groups * self.rng.choice((1, 1, 2))
        return groups

    def filters(self):
        window = self.rng.choice(((1, 1), (1, 1), (3, 3), (3, 3), (2, 2), (1, 3), (5, 5)))
        channels = self._size(1) // self["groups"]
        return self._weight(self["features"], channels, *window)

    def transposed_filters(self):
        return self._weight(self._size(1), self["features"], *[self.rng.choice((2, 3))] * 2)

    def matrix(self):
        return self._weight(self["width"], self["features"])

    def bias(self):
        return self._weight(self["features"])

    def row(self):
        return self._weight(self["width"])

    def channels(self):
        return self._weight(self._size(1), *[1] * (self.rank - 2))

    def statistic(self):
        return self._weight(self._size(1))

    scale = shift = statistic
