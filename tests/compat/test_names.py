"""Names that Sampan lacks, and Paddle's private paths, without the alias."""

import importlib
import importlib.util
import sys

import pytest

import sampan
from sampan.api_tracer.parsing import parse_line
from sampan.api_tracer.support import what_is_missing
from sampan.compat.placeholders import placeholder
from sampan.compat.private_paths import PRIVATE_PATHS


@pytest.mark.parametrize(
    "statement, error, name",
    [
        ("sampan.absent", AttributeError, "paddle.absent"),
        ("sampan.nn.functional.absent", AttributeError, "paddle.nn.functional.absent"),
        ("sampan.version.absent", AttributeError, "paddle.version.absent"),
        ("from sampan import absent", ImportError, "paddle.absent"),
        ("from sampan.nn import Absent", ImportError, "paddle.nn.Absent"),
        ("from sampan.version import absent", ImportError, "paddle.version.absent"),
        ("import sampan.absent.deeper", ModuleNotFoundError, "paddle.absent"),
    ],
)
def test_a_missing_name_says_so(statement, error, name):
    with pytest.raises(error, match=f"^{name} is not available: this is Sampan"):
        exec(statement)


def test_probing_for_a_missing_name_does_not_raise():
    assert importlib.util.find_spec("sampan.nn.absent") is None
    assert not hasattr(sampan.nn, "absent")


def test_lazy_names_are_listed_and_load():
    for name in sampan._LAZY:
        assert name in dir(sampan) and getattr(sampan, name) is not None


@pytest.fixture
def rows(monkeypatch):
    for path, original in {
        "private.inner.core": "sampan.compat.placeholders",
        "private.inner.core.below": "sampan.version",
        "version.show": "sampan.compat.placeholders",
    }.items():
        monkeypatch.setitem(PRIVATE_PATHS, path, original)
    yield
    vars(sampan).pop("private", None)
    for name in [name for name in sys.modules if name.startswith("sampan.private")]:
        del sys.modules[name]
    sys.modules.pop("sampan.version.show", None)


def test_a_row_provides_a_private_path(rows):
    assert sampan.private.inner.core.placeholder is placeholder
    assert sampan.private.inner.core.below.cuda is sampan.version.cuda
    with pytest.raises(AttributeError, match=r"^paddle\.private\.inner\.core\.absent is not"):
        sampan.private.inner.core.absent


def test_a_function_survives_the_import_of_its_namesake(rows):
    show = sampan.version.show
    assert importlib.import_module("sampan.version.show").placeholder is placeholder
    assert sampan.version.show is show


def test_a_placeholder_raises_on_use_and_is_not_supported(monkeypatch):
    fused = placeholder("paddle.fused_for_test")

    class Derived(fused):
        pass

    assert not isinstance(1, fused)
    with pytest.raises(NotImplementedError, match="paddle.fused_for_test is not available"):
        Derived(3)
    monkeypatch.setitem(vars(sampan), "fused_for_test", fused)
    assert what_is_missing(parse_line("paddle.fused_for_test()")) == "Sampan has no such API"
