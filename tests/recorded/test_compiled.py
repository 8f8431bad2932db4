"""Runs the recorded cases as one graph each, and compares values and gradients with eager's."""

import pytest

import sampan
from recorded import harness

# The back end, and whether the inputs' sizes are open. `make test` runs the first way.
WAYS = {
    "open sizes": ("auto", True),
    "fixed sizes": ("auto", False),
    "onnxruntime": ("onnxruntime", True),
    "numpy": ("numpy", True),
}
# Each case of these families is a large graph.
LONG = {"distribution"}
CASES = [
    pytest.param(
        case,
        way,
        id=f"{way}: {path.stem}: {case}",
        marks=[pytest.mark.slow] * (at > 0 or path.stem in LONG),
    )
    for path in sorted((harness.HERE / "cases").glob("*.txt"))
    for case in harness.cases(path.stem)
    for at, way in enumerate(WAYS)
    if "eager only" not in harness.options(case)
]


def open_spec(x):
    if not isinstance(x, sampan.Tensor):
        return None
    return sampan.static.InputSpec([None if size > 1 else size for size in x.shape], x.dtype)


@pytest.mark.parametrize(("case", "way"), CASES)
def test_case(case, way):
    backend, opened = WAYS[way]

    def run(function, inputs):
        specs = list(map(open_spec, inputs)) if opened else None
        static = sampan.jit.to_static(function, specs, backend=backend, full_graph=True)
        results, report = static(*inputs), sampan.jit.report(static)
        assert not report.fallbacks
        # A case that only takes views of its inputs has no graph.
        for graph in report.graphs:
            assert graph.calls == 1
            assert "refused" not in str(graph.executable.fallbacks)
        return results

    def compiled(function):
        def call(*inputs):
            try:
                return run(function, inputs)
            except sampan.jit.CaptureError as error:
                if error.kind != "tensor-state":
                    raise
            # A graph can change the shape or dtype of its own tensors alone.
            return run(lambda *given: function(*[x.clone() for x in given]), inputs)

        return call

    if "raises" in harness.options(case):
        with pytest.raises(Exception) as expected:
            harness.observe(sampan, case)
        with pytest.raises(expected.type):
            harness.observe(sampan, case, compiled)
    else:
        got, expected = harness.observe(sampan, case, compiled), harness.observe(sampan, case)
        harness.assert_agree(got, expected, harness.tolerance(case))
