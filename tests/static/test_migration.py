"""Checkpoints in which Sampan 0.1 has other names. That release wrote `release/` with `record`."""

from pathlib import Path

import numpy as np
import pytest

import sampan
from sampan import static

RELEASE = Path(__file__).parent / "release"
FEED = {"x": np.linspace(-1, 1, 8, dtype="float32").reshape(2, 1, 2, 2)}


def build(depth=2):
    y = static.nn.conv2d(static.data("x", [2, 1, 2, 2]), 1, 1, name="c")
    for _ in range(depth):
        y = static.nn.conv2d(y, 1, 1).tanh()
    y = static.nn.batch_norm(y, name="n")
    y = static.nn.fc(static.nn.fc(static.nn.fc(y, 2, name="f"), 2), 2, name="f")
    loss = (y - 1).square().mean()
    sampan.optimizer.Adam(0.1).minimize(loss)
    executor = static.Executor()
    executor.run(static.default_startup_program())
    return lambda: executor.run(feed=FEED, fetch_list=[loss])[0].item()


def record():
    sampan.enable_static()
    step = build()
    step()
    static.save(static.default_main_program(), RELEASE / "named")
    return [step() for _ in range(3)]


def through_the_state(program, path):
    static.set_program_state(program, static.load_program_state(path))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [static.load, through_the_state])
def test_training_goes_on_from_a_checkpoint_of_named_layers(main, load):
    step = build()
    load(main, RELEASE / "named")
    assert [step() for _ in range(3)] == pytest.approx([0.48534, 0.11647, 0.0532], rel=1e-3)


def test_a_checkpoint_of_other_layers_is_reported(main):
    build(depth=1)
    with pytest.raises(ValueError, match=r"lacks the parameters \['c.w_0'"):
        static.load(main, RELEASE / "named")
    with pytest.warns(UserWarning, match="no variables .*f_0.w_0"):
        through_the_state(main, RELEASE / "named")
