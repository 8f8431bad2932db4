"""A seeded few of the programs of `make fuzz`, and that the fuzzer notices and shrinks a fault."""

import collections
import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.cases import ENGINES, Case
from fuzz.judging import check, judge
from fuzz.shrinking import shrink
from fuzz.workers import Worker
from fuzz.writing import ENGINE_SHARES, draw
from sampan.runtime.op import OPS


@pytest.mark.parametrize("engine", ENGINES)
def test_seeded_programs_agree(engine):
    count = max(int(20 * ENGINE_SHARES.get(engine, 1)), 3)
    outcomes = collections.Counter(check(draw(seed, [engine])) for seed in range(count))
    assert outcomes["agreed"] >= 0.6 * count, outcomes


def test_a_seed_gives_one_program_on_any_engine():
    assert {draw(7, [engine])._replace(engine="") for engine in ENGINES} == {
        draw(7)._replace(engine="")
    }


FAULTY = """
def f(x, w):
    v0 = (x + w).tanh()
    if v0.sum() > -100:
        v0 = v0.cumsum(0) * 2
    v1 = paddle.concat([v0, x], 0)
    return v1, w
"""


def test_a_wrong_kernel_is_found_and_shrunk_to_a_test(monkeypatch):
    case = Case(FAULTY, ((3, 5), (4, 5)), engine="onnxruntime", gradients=True)
    kernel = OPS["cumsum"].kernel
    assert check(case) == "agreed"
    monkeypatch.setattr(OPS["cumsum"], "kernel", lambda *xs, **attrs: kernel(*xs, **attrs) + 0.01)
    outcome = judge(case).outcome
    small = shrink(case, lambda candidate: judge(candidate).outcome == outcome)
    assert outcome == "result differs in value"
    assert (small.source, small.shapes) == ("def f(x, w):\n    return x.cumsum(0)\n", ((1, 1),))
    exec(small.as_test(), space := {})
    with pytest.raises(AssertionError, match=outcome):
        space["test_seed_0"]()


@pytest.mark.slow
def test_a_worker_outlives_its_process():
    worker = Worker()
    crash = worker.judge(Case("import os\nos._exit(3)\n", ((1,),)))
    endless = worker.judge(Case("while True: pass\n", ((1,),)))
    agreed = worker.judge(Case(FAULTY, ((1,),)))
    worker.close()
    assert crash.failed and "status 3" in crash.outcome
    assert not endless.failed and agreed.outcome == "agreed"


@pytest.mark.slow
def test_the_command():
    command = [sys.executable, "-m", "fuzz", "--count", "4", "--seed", "1", "--engine", "numpy"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert "4 programs" in output and "0 groups of failures" in output
