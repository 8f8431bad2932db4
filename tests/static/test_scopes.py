"""Variables live in a scope by name. The values are those of Paddle 2.6.2 and 3.3.1."""

import copy

import numpy as np
import pytest
from pytest import approx

import sampan
from sampan import nn, static
from sampan.optimizer import SGD, Adam
from sampan.pir_utils import IrGuard
from sampan.utils import unique_name
from static_programs import FEED, dense, firsts, held, run, start, summed


def test_each_scope_has_its_own_parameters_and_optimizer_state(main):
    _, y = summed()
    Adam(0.1).minimize(y.sum())
    other = static.Scope()
    start()
    start(scope=other)
    run(main, FEED, scope=other)
    assert [held("w"), held("w_moment1_0")] == [1, 0]
    assert [held("w", other), held("w_moment1_0", other)] == approx([0.9, 0.1])
    (weight,) = main.all_parameters()
    with static.scope_guard(other):
        assert firsts([weight.numpy(), main.state_dict()["w"]]) == approx([0.9, 0.9])
    assert firsts([weight.numpy(), weight.get_value(other)]) == approx([1, 0.9])
    run(main, FEED, scope=static.global_scope().new_scope())
    assert held("w") == approx(0.9)
    with pytest.raises(RuntimeError, match="'w' has no value in this scope"):
        run(main, FEED, [y], scope=static.Scope())


def test_a_scope_is_written_through_its_tensors(main):
    _, y = summed()
    assert static.global_scope().find_var("w") is None
    start()
    tensor = static.global_scope().find_var("w").get_tensor()
    for value in (3, 4):
        tensor.set(np.full([2, 1], value, "float32"), sampan.CPUPlace())
        assert firsts(run(main, FEED, [y])) == [2 * value]
    tensor.set(np.ones(3), sampan.CPUPlace())
    with pytest.raises(ValueError, match=r"the scope has a float64\[3\]"):
        run(main, FEED, [y])


def test_parameters_of_one_name_are_one(main):
    x, y = summed()
    SGD(0.1).minimize((y + dense(x * 2, 5.0, "w")).sum())
    with pytest.raises(ValueError, match=r"'w' is a float32\[2, 1\]"):
        static.nn.fc(x, 3, weight_attr="w")
    with static.program_guard(test := static.Program(), static.Program()):
        _, tested = summed()
    start()
    run(main, FEED)
    assert firsts(run(test, FEED, [tested])) == approx([1.4])


def test_a_layers_name_names_its_parameters(main):
    x = static.nn.conv2d(static.data("x", [None, 2, 4, 4]), 2, 1, name="c")
    x = static.nn.layer_norm(static.nn.batch_norm(x, name="b"), name="l")
    static.nn.fc(static.nn.conv2d(x, 2, 1, bias_attr=False), 2, name="f")
    expected = "c.w_0 c.b_0 b.w_0 b.b_0 b.w_1 b.w_2 l.w_0 l.b_0 conv2d_0.w_0 f.w_0 f.b_0"
    assert [parameter.name for parameter in main.all_parameters()] == expected.split()


def test_a_program_runs_unstarted_in_the_default_scope():
    with IrGuard(), static.program_guard(static.Program(), static.Program()):
        y = dense(static.data("x", [None, 2]), 3.0, "never_started")
        assert firsts(run(None, FEED, [y])) == [6]


def test_startup_follows_the_seed(main):
    sampan.seed(1)
    layer, drawn = nn.Linear(2, 2), []
    twin = copy.deepcopy(layer)
    for seed in (None, None, 1):
        with static.scope_guard(static.Scope()):
            seed and sampan.seed(seed)
            start()
            drawn.append(held(layer.weight.name))
            assert held(twin.weight.name) == drawn[0]
    assert drawn[0] == drawn[2] != drawn[1]
    with static.program_guard(static.Program(), startup := static.Program()), unique_name.guard():
        sampan.seed(2)
        nn.Linear(2, 2)
    startup.random_seed = 1
    run(startup)
    assert held(layer.weight.name) == drawn[0]


def test_state_is_saved_from_one_scope_and_loaded_into_another(main, tmp_path):
    layer = nn.Linear(2, 1)
    y = layer(static.data("x", [None, 2]))
    optimizer = Adam(0.1)
    optimizer.minimize(y.sum())
    start()
    with static.scope_guard(static.Scope()):
        start()
        optimizer.set_lr(0.5)
        run(main, FEED)
        static.save(main, tmp_path / "state")
        sampan.save(layer.state_dict(), tmp_path / "layer")
        assert sampan.load(tmp_path / "layer")["bias"].numpy() == approx([-0.5], abs=1e-4)
        expected = [run(main, FEED, [y]) for _ in range(2)]
    optimizer.set_lr(0.1)
    with static.scope_guard(static.Scope()):
        static.load(main, tmp_path / "state")
        assert [run(main, FEED, [y]) for _ in range(2)] == expected
    assert held(layer.bias.name) == 0
    Adam(0.1).minimize(y.sum())
    with pytest.warns(UserWarning, match="no values for .*moment1_1"):
        static.load(main, tmp_path / "state")


def test_a_state_that_does_not_fit_changes_nothing(main):
    dense(summed()[1], 2.0, "v")
    start()
    with pytest.raises(ValueError, match="'v' is a float32"):
        main.set_state_dict({"w": np.zeros([2, 1], "float32"), "v": np.zeros(3, "float32")})
    assert held("w") == 1


def test_a_persistable_result_stays_in_the_scope(main):
    _, y = summed()
    y.persistable = True
    start()
    run(main, FEED, [y * 2])
    assert held(y.name) == 2
