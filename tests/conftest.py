"""Settings for the whole suite."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

# Tests neither read nor fill the user's cache of compiled models.
os.environ["SAMPAN_CACHE_DIR"] = ""
# JAX computes on the first, and the others stand in for GPUs.
os.environ["JAX_NUM_CPU_DEVICES"] = "3"


@pytest.fixture(autouse=True)
def _eager_calls_start_on_numpy():
    """What a test computes and compiles must not depend on the tests before it."""
    if module := sys.modules.get("sampan.compiler.eager_kernels"):
        module.forget()
    elif module := sys.modules.get("sampan.runtime.fusion"):
        module.hook.sleep()


@pytest.fixture
def prefix():
    """Where to save a model. For long tables, since each `tmp_path` lists all those before it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "model")
