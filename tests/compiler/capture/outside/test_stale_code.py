"""A compiled function follows the code that eager calls would run, whatever has been replaced."""

import copy
import importlib.util
import linecache
import os

import pytest

import sampan as paddle

routes = pytest.mark.parametrize("full_graph", [True, False])
X = paddle.ones([1])

SOURCE = """
def scale(x):
    def inner(x):
        return x * 2 if x.sum() > 0 else x
    return inner(x) if x.shape[0] == 1 else x + 1
"""


def imported(path, text):
    path.write_text(text)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("edited", path))
    exec(compile(text, str(path), "exec"), vars(module))
    return module


@pytest.mark.parametrize("edit", [("* 2", "* 7"), ("(x) if", "(-x) if"), ("def", "deaf")])
def test_an_edited_file_is_not_compiled_whatever_its_time(tmp_path, edit):
    scale = imported(path := tmp_path / "edited.py", SOURCE).scale
    path.write_text(SOURCE.replace(*edit))
    os.utime(path, (0, 0))
    assert paddle.jit.to_static(scale)(X).item() == 2
    try:
        assert paddle.jit.to_static(scale, full_graph=True)(X).item() == 2
    except paddle.jit.CaptureError as error:
        assert "its file has changed" in str(error)


def test_a_file_is_read_again_for_a_new_import_but_not_for_an_inner_function(tmp_path):
    path = tmp_path / "edited.py"
    first = paddle.jit.to_static(imported(path, SOURCE).scale, full_graph=True)
    first(paddle.ones([2]))
    second = imported(path, SOURCE.replace("* 2", "* 7")).scale
    assert paddle.jit.to_static(second, full_graph=True)(X).item() == 7
    linecache.clearcache()
    assert first(X).item() == 2


def scaled(x, factor=2, *, shift=0):
    return x * factor + shift


class Scaler(paddle.nn.Layer):
    factor = 2

    def forward(self, x):
        return scaled(x) * self.factor * self.bonus

    @property
    def bonus(self):
        return 1


def assert_follows(compiled, function, *changes):
    for change in (lambda: None, *changes):
        change()
        assert compiled(X).item() == function(X).item()
    assert len(paddle.jit.report(compiled).recompiles) == len(changes)


@routes
def test_new_code_and_defaults_are_followed(full_graph, monkeypatch):
    layer, put = Scaler(), monkeypatch.setattr
    assert_follows(
        paddle.jit.to_static(layer.forward, full_graph=full_graph),
        layer,
        lambda: put(scaled, "__defaults__", (3,)),
        lambda: put(scaled, "__kwdefaults__", {"shift": 1}),
        lambda: put(scaled, "__code__", (lambda x, factor, *, shift: x - factor).__code__),
        lambda: put(Scaler.bonus.fget, "__code__", (lambda self: 5).__code__),
        lambda: put(Scaler.forward, "__code__", (lambda self, x: x * 9).__code__),
    )


@routes
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("abs", lambda x: x.abs()),
        ("twice", lambda x: x.twice() if hasattr(x, "twice") else x + 1),
        ("__mod__", lambda x: x % 2),
        ("__rmod__", lambda x: 5 % x),
        ("__neg__", lambda x: -x),
        ("__getitem__", lambda x: x[0]),
    ],
)
def test_a_patched_method_of_tensor_is_followed(full_graph, name, function, monkeypatch):
    settings = {"factor": 3}

    def patch(method):
        return lambda: monkeypatch.setattr(paddle.Tensor, name, method, raising=False)

    assert_follows(
        paddle.jit.to_static(function, full_graph=full_graph),
        function,
        patch(lambda x, *rest: x * settings["factor"]),
        lambda: settings.update(factor=4),
        patch(lambda x, *rest: x * 11),
    )


@routes
def test_a_shallow_copy_of_a_compiled_layer_has_its_own_attributes(full_graph):
    layer = paddle.jit.to_static(Scaler(), full_graph=full_graph)
    twin = copy.copy(layer)
    twin.factor = 5
    assert (layer(X).item(), twin(X).item()) == (4, 10)
    assert len(paddle.jit.report(twin).graphs) == 2
    layer.forward.rollback()
    twin = copy.copy(layer)
    twin.factor = 7
    assert twin(X).item() == 14


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_compiled_layer_follows_the_forward_of_its_class(full_graph):
    class Net(paddle.nn.Layer):
        def forward(self, x):
            return x * 2

    net, x = paddle.jit.to_static(Net(), full_graph=full_graph), paddle.ones([1])
    outer = paddle.jit.to_static(lambda x: net(x) + 1, full_graph=full_graph)
    calls = outer, net, copy.copy(net), copy.deepcopy(net)
    assert [call(x).item() for call in calls] == [3, 2, 2, 2]
    Net.forward = lambda self, x: x * 5
    assert [call(x).item() for call in calls] == [6, 5, 5, 5]
