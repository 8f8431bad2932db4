"""Layers, writes and tensor arrays inside the branches and loops of static programs."""

import numpy as np
import pytest
from pytest import approx

import sampan
from sampan import nn, static, tensor
from sampan.optimizer import SGD, Momentum
from saved_models import assert_arrays
from static_programs import FEED, dense, firsts, held, run, start, summed


def counter():
    return sampan.zeros([1], "int64")


def test_layers_inside_cond_train_as_in_paddle(main):
    _, y = summed()
    z = static.nn.cond(
        static.data("c", [1], "bool"),
        lambda: dense(y, 2.0, "a"),
        lambda: nn.Linear(1, 1, sampan.ParamAttr("b", nn.initializer.Constant(3.0)), False)(y),
    )
    Momentum(0.1).minimize(z.sum())
    start()
    for taken in (True, False):
        run(main, {**FEED, "c": np.array([taken])})
    assert list(map(held, "wab")) == approx([0.32, 1.62, 2.84])


def test_a_loop_makes_its_layers_once(main):
    (_, y), runs = summed(), []
    turns = static.create_global_var([1], 0, "float32", name="turns")

    def body(i, h):
        runs.append(None)
        return i + 1, dense(h, 2.0)

    def writing(i, h):
        sampan.increment(turns)
        return body(i, h)

    _, y = static.nn.while_loop(lambda i, h: i < 2, body, [counter(), y])
    assert len(runs) == 1
    _, y = static.nn.while_loop(lambda i, h: i < 3, writing, [0, y])
    SGD(0.01).minimize(y.sum())
    start()
    assert firsts(run(main, FEED, [y])) == [64]
    assert [held(p.name) for p in main.all_parameters()] == approx([0.68, 1.36, 1.04])
    assert held("turns") == 3


@pytest.mark.filterwarnings("error")
def test_state_changes_only_on_the_path_taken(main, tmp_path):
    x, which = static.data("x", [None, 2]), static.data("which", [1], "int32")
    norm, out = nn.BatchNorm1D(2, momentum=0.5), x * 1
    view = out[:, 0]

    def overwrite():
        sampan.assign(x * 7, out)
        return view.sum() * x

    y = static.nn.switch_case(which, [lambda: nn.Dropout()(norm(x)), overwrite, lambda: -x])
    start()
    for index, expected in [(1, [7, 7, 0]), (5, [-1, 1, 0]), (0, [0, 1, 0.5])]:
        results = run(main, {**FEED, "which": np.int32([index])}, [y, view, norm._mean])
        assert firsts(results) == approx(expected, abs=1e-3)
    run(main.clone(for_test=True), {**FEED, "which": np.int32([0])}, [y])
    assert held(norm._mean.name) == 0.5
    static.save_inference_model(tmp_path / "net", [x, which], y, None)


def test_a_step_inside_a_branch(main):
    _, y = summed()
    loss = y.sum()
    static.nn.cond(loss > 1.9, lambda: SGD(0.1).minimize(loss) and None)
    start()
    assert [firsts(run(main, FEED, ["w"]))[0] for _ in range(2)] == approx([0.9, 0.9])


def test_mistakes_are_raised_while_building(main):
    x = static.data("x", [None, 2])
    with pytest.raises(ValueError, match="one structure"):
        static.nn.cond(x.sum() > 0, lambda: (x, x), lambda: x)
    with pytest.raises(KeyError):
        static.nn.cond(x.sum() > 0, lambda: {}["x"], lambda: x)
    with pytest.raises(ValueError, match="one element"):
        static.nn.cond(x > 0, lambda: x, lambda: x)


def test_an_array_grows_in_a_loop_and_passes_gradients(main):
    x, count = static.data("x", [None, 2]), static.data("count", [1], "int64")
    x.stop_gradient, array = False, tensor.create_array("float32")

    def body(i, h):
        static.nn.cond(
            i != 1, lambda: tensor.array_write(h, tensor.array_length(array), array) and None
        )
        return i + 1, h * 2

    static.nn.while_loop(lambda i, h: i < count, body, [counter(), x])
    joined, sizes = tensor.tensor_array_to_tensor(array, 1)
    last = tensor.array_read(array, tensor.array_length(array) - 1)
    fetches = [joined, sizes, last, *static.gradients(joined, x), array]
    *results, items = run(main, {**FEED, "count": np.int64([4])}, fetches)
    assert [x.tolist() for x in results] == [[[1, 1, 4, 4, 8, 8]], [2] * 3, [[8, 8]], [[13, 13]]]
    assert firsts(items) == [1, 4, 8]
    with pytest.raises(IndexError, match="outside the array"):
        run(main, {**FEED, "count": np.int64([0])}, [last])


def collected(x):
    array = tensor.array_write(x, counter())
    tensor.array_write(x[:, :1] * 3, counter() + 1, array)
    tensor.array_write(tensor.array_read(array, counter()) * 2, counter(), array)
    return tensor.tensor_array_to_tensor(array, 1)


def test_arrays_of_several_shapes_in_each_mode(main):
    expected = [np.float32([[2, 2, 3]]), np.int32([2, 1])]
    assert_arrays(run(main, FEED, collected(static.data("x", [None, 2]))), expected)
    sampan.disable_static()
    for function in (collected, sampan.jit.to_static(collected, full_graph=True)):
        assert_arrays([x.numpy() for x in function(sampan.ones([1, 2]))], expected)
