import itertools
import json
import sys
import time

import pytest

import sampan as paddle
from sampan import profiler


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def traced(prof):
    prof.export("trace.json")
    with open("trace.json") as file:
        return json.load(file)["traceEvents"]


def test_a_schedule_has_the_states_that_paddle_gives():
    schedule = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [schedule(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]


@pytest.mark.parametrize(
    ("scheduler", "states", "recordings"),
    [
        (None, [2, 2, 2, 2, 2], {5: [0, 1, 2, 3, 4]}),
        ((2, 4), [0, 1, 2, 3, 0], {4: [2, 3]}),
        ((0, 2), [2, 3, 0, 0, 0], {2: [0, 1]}),
        (
            profiler.make_scheduler(closed=0, ready=0, record=2),
            [2, 3, 2, 3, 2],
            {2: [0, 1], 4: [2, 3], 5: [4]},
        ),
    ],
)
def test_only_the_scheduled_steps_are_recorded(scheduler, states, recordings):
    found = {}

    def ready(prof):
        found[prof.step_num] = [int(e["name"]) for e in traced(prof) if e["name"].isdigit()]

    with profiler.Profiler(scheduler=scheduler, on_trace_ready=ready) as prof:
        for step, state in enumerate(states):
            assert prof.current_state.value == state
            profiler.RecordEvent(str(step))(lambda: None)()
            prof.step()
    assert found == recordings


def test_a_training_step_is_recorded_and_the_clocks_are_removed(capsys, tmp_path):
    net = paddle.nn.Sequential(paddle.nn.Linear(4, 3))
    optimizer = paddle.optimizer.Adam(parameters=net.parameters())
    loader = paddle.io.DataLoader(paddle.io.TensorDataset([paddle.ones([4, 4])]), batch_size=2)
    before = sys.getprofile(), type(iter(loader)).__next__
    with profiler.Profiler(with_flops=True, profile_memory=True) as prof:
        for (x,) in loader:
            with profiler.RecordEvent("mine"):
                net(x).sum().backward()
            optimizer.step()
            prof.step()
    assert before == (sys.getprofile(), type(iter(loader)).__next__)
    assert len(list(tmp_path.glob("profiler_log/*.paddle_trace.json"))) == 1
    product = next(event for event in traced(prof) if event["name"] == "matmul")
    assert product["args"]["input_shapes"][:2] == [[2, 4], [4, 3]]
    assert product["args"]["flops"] == 48
    prof.summary(time_unit="us")
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    for name in "Dataloader", "Forward", "Backward", "Optimization", "mine":
        assert [name, "2"] in rows
    prof.summary(views=profiler.SummaryView.MemoryView)
    assert int(capsys.readouterr().out.split()[-1]) > 0


@pytest.mark.parametrize("full_graph", [True, False])
def test_a_compiled_layer_is_timed_as_it_is(full_graph):
    class Net(paddle.nn.Sequential):
        def forward(self, x):
            with profiler.RecordEvent("inside"):
                return self[0](x)

    net, x = paddle.jit.to_static(Net(paddle.nn.ReLU()), full_graph=full_graph), paddle.ones([2])
    net(x)
    with profiler.Profiler() as prof:
        assert net(x).tolist() == [1, 1]
    assert [event["name"] for event in traced(prof)][1:] == ["Net", "compiled graph"]
    assert net.forward.get_traced_count() == 1


def test_the_timer_reports_in_paddles_words(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(time, "perf_counter_ns", itertools.count(0, 10**8).__next__)
    with profiler.Profiler(timer_only=True) as prof:
        assert prof.step_info() == ""
        prof.step()
        assert prof.step_info() == " batch_cost: 0.10000 s ips: 10.000 steps/s"
        for _ in paddle.io.DataLoader(paddle.io.TensorDataset([paddle.ones([12, 1])])):
            prof.step(6)
        expected = " reader_cost: 0.10000 s batch_cost: 0.30000 s ips: 20.000 images/s"
        assert prof.step_info("images") == expected
    assert "Reader Ratio: 33.333%" in capsys.readouterr().out and not list(tmp_path.iterdir())


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="range"):
        profiler.Profiler(scheduler=(3, 3))
    with pytest.raises(RuntimeError, match="start"):
        profiler.Profiler().step()
    with pytest.raises(NotImplementedError, match="json"):
        profiler.Profiler().export("trace.pb", "pb")
    with pytest.warns(UserWarning, match="GPU is not supported"):
        profiler.Profiler(targets=list(profiler.ProfilerTarget)[:2])


def test_an_eager_call_that_the_engine_runs_is_recorded(capsys):
    with profiler.Profiler(with_flops=True) as prof:
        paddle.nn.Linear(64, 64)(paddle.ones([64, 64])).backward()
    prof.summary(op_detail=False, views=profiler.SummaryView.OperatorView)
    assert any(event["args"].get("flops") == 2 * 64**3 for event in traced(prof))
    assert "matmul" in capsys.readouterr().out
