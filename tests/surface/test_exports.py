"""The public modules export what they mean to, and nothing that they merely import."""

import importlib

import pytest

import sampan as paddle
from surface.names import MISSING, MODULES, find, recorded

PUBLIC = [name.replace("paddle", "sampan") for name in MODULES if name != "paddle.Tensor"]
PUBLIC += [
    f"sampan.{name}"
    for name in """api_tracer device device.cuda distributed geometric hapi.callbacks inference jit
        jit.sot nn.init onnx pir_utils static static.nn tensor text utils vision.models""".split()
]


def star_import(module):
    names = {}
    exec(f"from {module} import *", names)
    return {name: value for name, value in names.items() if name != "__builtins__"}


@pytest.mark.parametrize("module", PUBLIC)
def test_a_public_module_lists_its_own_names(module):
    assert importlib.import_module(module).__all__
    for name, value in star_import(module).items():
        home = getattr(value, "__module__", None) or getattr(value, "__name__", "sampan")
        assert home.startswith("sampan"), name


def test_a_star_import_gives_paddles_names_and_spares_pythons():
    names = star_import("sampan")
    paddles = [name for name in recorded() if name.count(".") == 1]
    assert {n.partition(".")[2] for n in paddles if find(paddle, n) is not MISSING} <= names.keys()
    assert names.keys().isdisjoint({"int", "io", "signal", "compat", "runtime"})


@pytest.mark.parametrize("name", ["add_", "fill_constant", "repeat"])
def test_the_top_level_lacks_what_paddle_has_only_in_its_tensor_module(name):
    assert hasattr(paddle.tensor, name)
    assert not hasattr(paddle, name)


@pytest.mark.parametrize("name", "ParamAttr disable_static enable_static grad load save".split())
def test_framework_repeats_names_of_the_top_level(name):
    assert getattr(paddle.framework, name) is getattr(paddle, name)
