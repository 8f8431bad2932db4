"""Cases that run alike on Paddle and on Sampan, and the form in which results are kept.

1. Put one expression a line in cases/FAMILY.txt, over `paddle`, `nn`, `F`, `np` and the makers.
2. Makers (see `makers`) give seeded inputs: `F.relu(f(2, 3))`, `seeded(nn.Linear(3, 2))(f(4, 3))`.
3. Record on real Paddle: `PYTHON tests/recorded/record.py FAMILY`, and commit results/FAMILY.jsonl.
4. Replay on Sampan: `pytest tests/recorded -k FAMILY`. Values, dtypes and gradients must agree.
5. A last comment sets options: `# raises`, `# no gradient`, `# eager only`, `# tolerance=0.01`.
"""

import ast
import json
import linecache
import re
import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
# A larger result is kept as this many evenly spread elements and a weighted mean of all.
SAMPLES = 24


def cases(family):
    lines = (HERE / "cases" / f"{family}.txt").read_text().splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def results_path(family):
    return HERE / "results" / f"{family}.jsonl"


def load_results(family):
    return dict(map(json.loads, results_path(family).read_text().splitlines()))


def options(case):
    return case.partition("  # ")[2]


def tolerance(case):
    given = re.search(r"tolerance=([\d.e-]+)", options(case))
    return float(given[1]) if given else 2e-4


def makers(paddle, rng):
    """The input makers. Floats need a gradient unless `grad=False`."""

    def t(data, dtype=None, grad=True):
        """A tensor of given elements."""
        tensor = paddle.to_tensor(data)
        tensor = tensor if dtype is None else tensor.astype(dtype)
        tensor.stop_gradient = not (grad and (tensor.is_floating_point() or tensor.is_complex()))
        return tensor

    def f(*shape, low=-2, high=2, dtype="float32", grad=True):
        """Floats."""
        return t(np.asarray(rng.uniform(low, high, shape)), dtype, grad)

    def p(*shape, dtype="float32", grad=True):
        """Floats between 0 and 1, clear of both."""
        return f(*shape, low=0.05, high=0.95, dtype=dtype, grad=grad)

    def c(*shape, dtype="complex64", grad=True):
        """Complex numbers."""
        values = rng.uniform(-2, 2, shape) + 1j * rng.uniform(-2, 2, shape)
        return t(np.asarray(values, dtype), None, grad)

    def i(*shape, low=0, high=5, dtype="int64"):
        """Integers from `low` up to but without `high`."""
        return t(np.asarray(rng.integers(low, high, shape)), dtype, False)

    def b(*shape):
        """Booleans."""
        return t(np.asarray(rng.random(shape) < 0.5))

    def seeded(layer):
        """The layer, with seeded parameters whose gradients are compared as well."""
        for _, parameter in sorted(layer.named_parameters(), key=lambda pair: pair[0]):
            values = paddle.to_tensor(np.asarray(rng.uniform(-0.5, 0.5, tuple(parameter.shape))))
            parameter.set_value(values.astype(parameter.dtype))
        return layer

    return {maker.__name__: maker for maker in (t, f, p, c, i, b, seeded)}


def prepare(paddle, case):
    """Split a case into a function and the fresh inputs to call it with."""
    available = makers(
        paddle, np.random.default_rng(zlib.crc32(case.partition("  # ")[0].encode()))
    )
    names = {"paddle": paddle, "np": np, "inf": np.inf, "nan": np.nan}
    if re.search(r"\b(nn|F)\.", case):
        names |= {"nn": paddle.nn, "F": paddle.nn.functional}
    inputs = []

    class Hoist(ast.NodeTransformer):
        def visit_Call(self, node):
            if getattr(node.func, "id", None) not in available:
                return self.generic_visit(node)
            inputs.append(eval(ast.unparse(node), names | available))
            return ast.Name(f"input{len(inputs) - 1}", ast.Load())

    body = ast.unparse(Hoist().visit(ast.parse(case, mode="eval")))
    parameters = ", ".join(f"input{position}" for position in range(len(inputs)))
    source = f"def case({parameters}):\n    return ({body})\n"
    # Registered, so that tracebacks and `to_static` can read it.
    filename = f"<case {zlib.crc32(source.encode())}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), names)
    return names["case"], inputs


def observe(paddle, case, wrap=lambda function: function):
    """Run a case through `wrap`; return summaries of its results and of its inputs' gradients."""
    function, inputs = prepare(paddle, case)
    results = _leaves(wrap(function)(*inputs))
    seen = {"results": [_summary(paddle, result) for result in results]}
    tracked = [r for r in results if isinstance(r, paddle.Tensor) and _has_slope(r)]
    if tracked and "no gradient" not in options(case):
        sum(_loss(paddle, result) for result in tracked).backward()
        sources = [source for given in inputs for source in _sources(paddle, given)]
        seen["gradients"] = [_gradient(paddle, x) for x in sources if _has_slope(x)]
    return seen


def _leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _sources(paddle, given):
    if isinstance(given, paddle.Tensor):
        return [given]
    return [p for _, p in sorted(given.named_parameters(), key=lambda pair: pair[0])]


def _has_slope(x):
    return not x.stop_gradient and (x.is_floating_point() or x.is_complex())


def _weights(shape):
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1.5, shape))


def _loss(paddle, result):
    real = paddle.as_real(result) if result.is_complex() else result
    return (real.astype("float64") * paddle.to_tensor(_weights(tuple(real.shape)))).sum()


def _gradient(paddle, x):
    return _summary(paddle, paddle.zeros_like(x) if x.grad is None else x.grad)


def _summary(paddle, value):
    if isinstance(value, paddle.Tensor):
        label = str(value.dtype).removeprefix("paddle.")
        array = (value.astype("float32") if label == "bfloat16" else value).numpy()
    elif isinstance(value, (np.ndarray, np.generic)):
        label, array = f"numpy.{value.dtype}", np.asarray(value)
    else:
        return value if isinstance(value, (int, float)) else str(value)
    flat = array.ravel()
    flat = np.stack([flat.real, flat.imag], -1).ravel() if flat.dtype.kind == "c" else flat
    numbers = (flat.astype("int64") if flat.dtype.kind == "b" else flat).tolist()
    if flat.size > SAMPLES:
        mean = np.mean(np.nan_to_num(flat, posinf=0, neginf=0) * _weights(flat.size))
        numbers = [numbers[k * (flat.size - 1) // (SAMPLES - 1)] for k in range(SAMPLES)]
        numbers.append(float(mean))
    rounded = [float(f"{n:.6g}") if isinstance(n, float) else n for n in numbers]
    return [label, list(array.shape), rounded]


def assert_agree(got, expected, tolerance):
    """Compare two observations."""
    assert got.keys() == expected.keys()
    for part, summaries in expected.items():
        assert len(got[part]) == len(summaries), part
        for position, (own, recorded) in enumerate(zip(got[part], summaries)):
            where = f"{part}[{position}]"
            if isinstance(recorded, list):
                assert own[:2] == recorded[:2], where
                limit = tolerance if any(isinstance(n, float) for n in recorded[2]) else 0
                np.testing.assert_allclose(own[2], recorded[2], limit, limit / 10, err_msg=where)
            elif isinstance(recorded, float):
                np.testing.assert_allclose(own, recorded, tolerance, err_msg=where)
            else:
                assert own == recorded, where
