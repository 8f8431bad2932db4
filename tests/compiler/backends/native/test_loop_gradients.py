"""The gradient of loops as machine code: its values, and the memory that it takes."""

import numpy as np
import pytest

from compiler.ir.test_unwinding import LOOPS, gradients, reads_what_it_wrote, static
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.runner import Runner


@pytest.fixture
def memory_of_runs(monkeypatch):
    """Note the bytes of each run's slots. A run may neither call NumPy nor give up."""
    sizes, run = [], Runner.run

    def noting(self, arrays):
        if type(self._idle) is not list:  # the plan of an eager call
            return run(self, arrays)
        sizes.append(None)
        results = run(self, arrays)
        sizes[-1] = None if self.plan.calls else sum(map(len, self._idle[0]._blocks.values()))
        return results

    monkeypatch.setattr(Runner, "run", noting)
    # Blocks only double, or the room that a run never touches would hide how it grows.
    monkeypatch.setattr(memory, "_AMPLE", 0)
    return sizes


@pytest.mark.parametrize(
    "function",
    [pytest.param(x, marks=[pytest.mark.slow] * (x is not reads_what_it_wrote)) for x in LOOPS],
)
def test_it_is_eager_codes_in_linear_memory(function, memory_of_runs):
    compiled, sizes = static(function, "native"), []
    for turns in (2, 20, 80):
        np.testing.assert_allclose(
            gradients(compiled, turns), gradients(function, turns), 1e-7, 1e-12
        )
        sizes.append(memory_of_runs[-1])
    assert None not in memory_of_runs
    assert sizes[2] < 8 * sizes[1]
