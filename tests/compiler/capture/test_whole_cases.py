"""The programs that must be captured whole, on both routes, against eager code."""

import pytest

from compiler.capture.observing import graphs_run, kinds, observe
from compiler.capture.whole_cases import CASES

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


@each_case
def test_source_route(case):
    steps, reports = observe(case, full_graph=True)
    assert steps == observe(case)[0]
    assert graphs_run(reports) and not kinds(reports, "fallbacks")


@each_case
def test_bytecode_route(case):
    steps, reports = observe(case, full_graph=False)
    assert steps == observe(case)[0]
    assert graphs_run(reports)
