"""A loss curve follows Paddle's."""

import json

import numpy as np
import pytest

import sampan
from engines import DEFAULT
from recorded import curve


def assert_follows(losses):
    expected = json.loads(curve.RESULTS.read_text())
    assert expected[-1] < expected[0] / 4
    np.testing.assert_allclose(losses[:10], expected[:10], 1e-4)
    # Rounding decides which side of a ReLU or which maximum is taken, and that adds up.
    np.testing.assert_allclose(losses, expected, 2e-2)


@pytest.mark.slow
def test_eagerly():
    assert_follows(curve.losses(sampan))


@pytest.mark.slow
def test_compiled():
    steps = []

    def compiled(step):
        steps.append(sampan.jit.to_static(step, full_graph=True))
        return steps[0]

    assert_follows(curve.losses(sampan, compiled))
    (graph,) = sampan.jit.report(steps[0]).graphs
    assert (graph.backend.split("+")[0], graph.calls) == (DEFAULT, curve.STEPS)
