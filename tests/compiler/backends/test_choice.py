"""Which engine "auto" stands for, and how a program is prepared for one."""

import numpy as np
import pytest

from engines import COMPILING, compiled
from sampan.compiler.backends import default_backend
from sampan.compiler.backends.choice import engine_named
from sampan.nn.functional import elu, silu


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


def ops_of(executable):
    return [node.op.name for node in executable.program.nodes]


def test_the_reference_runs_no_passes_when_the_variable_names_it(choose):
    choose("numpy")
    assert ops_of(compiled(lambda x: x.exp() + x.exp(), np.float32([1]))) == ["exp", "exp", "add"]


@pytest.mark.parametrize("name", COMPILING)
def test_an_engine_gets_the_pieces_of_what_it_does_not_claim(name, monkeypatch):
    x, engine = np.float32([-1, 2]), engine_named(name)
    whole, claims = compiled(lambda x: silu(elu(x)), x, backend=name), engine.claims
    monkeypatch.setattr(engine, "claims", lambda node: node.op.name != "silu" and claims(node))
    pieces = compiled(lambda x: silu(elu(x)), x, backend=name)
    assert "silu" in ops_of(whole) and "silu" not in ops_of(pieces)
    assert pieces.backend == whole.backend == name
    np.testing.assert_allclose(pieces.run([x]), whole.run([x]), rtol=1e-5)
