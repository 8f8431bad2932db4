"""Small programs do the same eager and compiled, wherever a break falls."""

import pytest

from compiler.capture.bytecode import programs
from compiler.capture.observing import check_forced_breaks, graphs_run, kinds, observe

each_program = pytest.mark.parametrize("case", programs.PROGRAMS, ids=lambda case: case.__name__)


@each_program
def test_matches_eager(case):
    steps, reports = observe(case, full_graph=False)
    assert steps == observe(case)[0]
    assert graphs_run(reports) or case.__name__ == "graph_fails_inside_try"
    assert set(kinds(reports, "fallbacks")) <= {"graph-failed"}


@each_program
def test_forced_breaks_change_nothing(case):
    check_forced_breaks(case, (1, 4, 17))


@pytest.mark.parametrize(
    "case",
    [programs.global_across_break, programs.chained_errors, programs.iterator_across_break],
    ids=lambda case: case.__name__,
)
def test_a_break_at_each_instruction_in_turn(case):
    check_forced_breaks(case)
