"""Generated programs do the same compiled as eager: values, gradients and effects."""

import random

import pytest
from hypothesis import HealthCheck, assume, given, seed, settings
from hypothesis import strategies as st

import programs
from engines import COMPILING
from sampan import jit
from sampan.compiler.ir import verify


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])
@pytest.mark.parametrize("backend", ["numpy", *COMPILING])
@seed(2026)
@settings(max_examples=10, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(number=st.integers(0, 2**31), gradients=st.booleans())
def test_no_difference(full_graph, backend, number, gradients):
    source = programs.Writer(random.Random(number)).function()
    function = programs.define(source + programs.HELPER)["f"]
    compiled = jit.to_static(function, full_graph=full_graph, backend=backend)
    try:
        observed = programs.observe(compiled, number, gradients)
    except jit.CaptureError as error:
        # The one refusal that these programs may meet: a write to what may be another tensor.
        assume(not (full_graph and error.kind == "uncertain-alias"))
        raise
    programs.assert_same_observations(
        observed, programs.observe(function, number, gradients), source
    )
    report = jit.report(compiled)
    assert any(graph.calls for graph in report.graphs), source
    for graph in report.graphs:
        verify(graph.program)
