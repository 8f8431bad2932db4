"""When flags count, and several steps in one program. The values are those of Paddle 2.6.2."""

import numpy as np
import pytest
from pytest import approx

import sampan
from sampan import nn, static
from sampan.optimizer import SGD, Momentum
from static_programs import FEED, dense, firsts, held, run, start, summed


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("of_weight", [False, True])
def test_stop_gradient_counts_as_it_stands_at_minimize(main, early, late, of_weight):
    x, y = summed()
    flagged = main.var("w") if of_weight else y
    flagged.stop_gradient = early
    side = sampan.matmul(x + dense(x, 0.0), flagged) if of_weight else flagged
    loss = dense(side, 2.0, "v").sum()
    flagged.stop_gradient = late
    SGD(0.1).minimize(loss)
    start()
    run(main, FEED)
    assert [held("w"), held("v")] == approx([1 if late else 0.8, 1.8])


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("looped", [False, True])
def test_a_late_flag_reaches_into_blocks(main, late, looped):
    x, _ = summed()
    weight, h = main.var("w"), x * dense(x, 0.5, "v")
    weight.stop_gradient = not late
    if looped:
        start_of = [sampan.zeros([1]), h[:, :1]]
        _, y = static.nn.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, h @ weight), start_of)
    else:
        y = static.nn.cond(h.sum() > 0, lambda: h @ weight, lambda: -h @ weight)
    weight.stop_gradient = late
    SGD(0.1).minimize(y.sum())
    start()
    run(main, FEED)
    assert [held("w"), held("v")] == approx([1 if late else 0.9, 0.3])


def test_an_input_gets_a_gradient_after_its_use(main):
    x, y = summed()
    loss = (y * y).sum()
    x.stop_gradient = False
    start()
    assert firsts(run(main, FEED, static.gradients(loss, x))) == [4]


def test_no_grad_set_stops_at_a_result(main):
    _, y = summed()
    SGD(0.1).minimize(dense(y, 2.0, "v").sum(), no_grad_set={y})
    start()
    run(main, FEED)
    assert [held("w"), held("v")] == approx([1, 1.8])


def test_later_steps_take_their_gradients_at_the_first_weights(main):
    x, y = summed()
    first, second = (y * y).sum(), (y * y * y).sum()
    Momentum(0.1).minimize(first)
    Momentum(0.01).minimize(second)
    after = y + sampan.matmul(x, main.var("w"))
    start()
    assert firsts(run(main, FEED, [after, "w@GRAD", f"{y.name}@GRAD"])) == approx([2.96, 12, 12])
    assert firsts(main.state_dict()[f"w_velocity_{n}"] for n in (0, 1)) == [4, 12]


def test_use_prune_chooses_among_the_steps(main):
    _, y = summed()
    small = SGD(0.1).minimize(y.sum())
    SGD(0.5).minimize((y * static.data("factor", [1])).sum())
    start()
    assert firsts(run(main, FEED, [small, y], use_prune=True)) == [2]
    assert held("w") == approx(0.9)
    with pytest.raises(ValueError, match="needs the input 'factor'"):
        run(main, FEED, [y])


def test_minimize_finds_the_program_of_its_loss(main):
    with static.program_guard(other := static.Program(), startup := static.Program()):
        loss = summed()[1].sum()
    Momentum(0.1).minimize(loss, startup)
    run(startup)
    assert firsts(run(other, FEED, [loss.name, "w"])) == approx([2, 0.9])


def test_clones_go_their_own_ways(main):
    x, y = summed()
    sampan.increment(static.create_global_var([1], 0, "float32", True, name="runs"))
    loss = nn.functional.cross_entropy(sampan.concat([y, -y], 1), static.data("y", [None], "int64"))
    plain, bold = main.clone(), main.clone()
    SGD(0.1).minimize(loss)
    with static.program_guard(bold):
        SGD(0.5).minimize(y.sum())
    start()
    for program in (plain, main.clone(for_test=True)):
        assert firsts(run(program, FEED, [y, "w"])) == [2, 1]
    run(bold, FEED)
    assert [held("w"), held("runs")] == [0.5, 3]
    with pytest.raises(ValueError, match="another program"):
        run(plain, FEED, [x + np.float32(1)])
