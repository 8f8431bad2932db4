"""`Print`, `py_func`, `auc` and `device_guard`. The values are those of Paddle 2.6.2."""

import numpy as np
import pytest
from pytest import approx

import sampan
from sampan import static
from sampan.optimizer import SGD
from static_programs import FEED, firsts, held, run, start, summed


def printed(capsys):
    return [line[10:] for line in capsys.readouterr().out.splitlines() if "- data: " in line]


def test_print_shows_values_and_gradients_on_each_run(main, capsys):
    x, y = summed()
    static.Print(x, summarize=1)
    with static.device_guard("cpu"):
        SGD(0.1).minimize(static.Print(y, first_n=1).sum() * 5)
    start()
    run(main, FEED)
    assert sorted(printed(capsys)) == ["[1.000000]", "[2.000000]", "[5.000000]"]
    run(main, FEED)
    assert printed(capsys) == ["[1.000000]"]
    with pytest.raises(ValueError, match="device_guard"):
        static.device_guard("moon")


def test_print_keeps_to_its_loop_and_is_not_saved(main, capsys, tmp_path):
    x = static.data("x", [None, 2])
    (i,) = static.nn.while_loop(lambda i: i < 2, lambda i: static.Print(i) + 1, [sampan.zeros([])])
    y = static.Print(x * i, print_phase="backward")
    run(main, FEED)
    assert printed(capsys) == ["[0.000000]", "[1.000000]"]
    static.save_inference_model(tmp_path / "net", x, y, None)
    program, _, targets = static.load_inference_model(tmp_path / "net", None)
    assert firsts(run(program, FEED, targets)) == [2] and not printed(capsys)


def test_py_func_runs_forwards_and_backwards(main):
    (_, y), seen = summed(), []
    out = main.current_block().create_var(name="out", dtype="float32", shape=[-1, 1])

    def backward(*arrays):
        seen.append(firsts(arrays))
        return arrays[-1] * 3

    assert static.py_func(lambda a: a * 3, y, out, backward, skip_vars_in_backward_input=y) is out
    SGD(0.1).minimize(out.sum())
    start()
    assert firsts(run(main, FEED, ["out"])) == [6]
    assert seen == [[6, 1]] and held("w") == approx(0.7)
    static.nn.py_func(lambda a: a, y, main.create_var(shape=[5]))
    with pytest.raises(ValueError, match=r"gave the shape \[1, 1\]"):
        run(main, FEED)


def test_auc_counts_all_runs_and_the_latest(main):
    scores, labels = static.data("scores", [None, 2]), static.data("labels", [None, 1], "int64")
    total, recent, states = static.auc(scores, labels, num_thresholds=3, slide_steps=2)
    start()
    source = np.random.RandomState(0)
    for _ in range(3):
        chances = source.rand(6, 1).astype("float32")
        feed = {
            "scores": np.hstack([1 - chances, chances]),
            "labels": source.randint(2, size=(6, 1)),
        }
        *areas, ring = run(main, feed, [total, recent, states[0]])
    assert areas == approx([0.5740740740740741, 0.359375])
    assert ring.tolist() == [0, 1, 3, 0, 1, 2, 1, 0, 1, 3, 4, 0, 3]
