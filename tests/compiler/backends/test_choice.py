"""Which engine "auto" stands for."""

import numpy as np
import pytest

from engines import COMPILING, compiled
from sampan.compiler.backends import default_backend


@pytest.fixture
def choose(monkeypatch):
    default_backend.cache_clear()
    yield lambda name: monkeypatch.setenv("SAMPAN_BACKEND", name)
    default_backend.cache_clear()


@pytest.mark.parametrize("name", ["numpy", *COMPILING])
def test_auto_follows_the_variable_and_a_named_engine_does_not(name, choose):
    choose(name)
    x = np.float32([1, 2])
    assert compiled(lambda x: x * x, x).backend == name
    assert compiled(lambda x: x * x, x, backend="onnxruntime").backend == "onnxruntime"


def test_an_unknown_engine_is_refused(choose):
    choose("fastest")
    with pytest.raises(ValueError, match=r"SAMPAN_BACKEND must be one of .* but is 'fastest'"):
        compiled(lambda x: x * x, np.float32([1, 2]))
