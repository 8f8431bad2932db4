"""Programs as models for inference, with their weights in scopes."""

import numpy as np
import pytest
from pytest import approx

import sampan
from sampan import static
from sampan.optimizer import SGD
from sampan.pir_utils import OldIrGuard
from saved_models import FOLDER, assert_arrays, recorded
from static_programs import FEED, firsts, held, run, start, summed


@pytest.mark.filterwarnings("error")
def test_models_of_the_same_names_load_into_two_scopes(main, tmp_path):
    x, y = summed()
    SGD(0.25).minimize(y.sum())
    start()
    loaded = []
    for name in "ab":
        with static.scope_guard(static.Scope()):
            start()
            for _ in loaded:
                run(main, FEED)
            static.save_inference_model(tmp_path / name, x, y, None)
        with static.scope_guard(scope := static.Scope()):
            loaded.append((scope, *static.load_inference_model(tmp_path / name, None)))
    assert [held("w", scope) for scope, *_ in loaded] == [1, 0.75]
    for _, program, _, targets in loaded:
        assert [run(program, FEED, targets, scope=each[0])[0].item() for each in loaded] == [2, 1.5]


def test_a_legacy_file_keeps_the_names_of_variables(main, tmp_path):
    x, hidden = summed()
    y = sampan.exp(-hidden)
    start()
    with OldIrGuard():
        static.save_inference_model(tmp_path / "net", x, y, None, program=main)
        program, _, targets = static.load_inference_model(tmp_path / "net", None)
    results = run(program, FEED, ["fc_0.tmp_0", y.name, "w", "x", *targets])
    assert firsts(results) == approx([2, np.exp(-2), 1, 1, np.exp(-2)])


def test_an_update_that_a_file_loses_is_reported(main, tmp_path):
    x, count = static.data("x", [1]), static.create_global_var([1], 0, "float32", name="count")
    y = x + sampan.increment(count)
    with pytest.warns(UserWarning, match=r"updates \['count'\]"):
        static.save_inference_model(tmp_path / "net", x, y, None)


def test_every_variable_of_paddles_file_can_be_fetched(main):
    program, names, targets = static.load_inference_model(FOLDER / "legacy/while_decoder", None)
    inputs, outputs = next(iter(recorded("legacy/while_decoder")))
    results = run(program, dict(zip(names, inputs)), [*targets, *program.vars])
    assert_arrays(results[: len(outputs)], outputs)
    assert len(results) > len(outputs) + len(inputs) + len(program.all_parameters()) + 1


def test_a_program_is_cut_at_any_variable(main, tmp_path):
    _, hidden = summed()
    y = hidden.reshape([-1]) * 2
    SGD(0.1).minimize(y.sum())
    start()
    feed = {hidden.name: np.float32([[3], [4]])}
    assert run(static.normalize_program(main, hidden, y), feed, [y])[0].tolist() == [6, 8]
    static.save_inference_model(tmp_path / "tail", hidden, y, None)
    program, _, targets = static.load_inference_model(tmp_path / "tail", None)
    assert run(program, feed, targets)[0].tolist() == [6, 8] and held("w") == 1


def test_a_program_and_its_weights_as_bytes(main, tmp_path):
    x, y = summed()
    start()
    static.save_to_file(tmp_path / "program", static.serialize_program(x, y))
    weights = static.serialize_persistables(x, y, None)
    program = static.deserialize_program(static.load_from_file(tmp_path / "program"))
    with static.scope_guard(static.Scope()):
        with pytest.raises(RuntimeError, match="no value in this scope"):
            run(program, FEED, [y.name])
        static.deserialize_persistables(program, weights, None)
        assert firsts(run(program, FEED, [y.name])) == [2]
    with pytest.raises(ValueError, match="the serialized weights"):
        static.deserialize_persistables(program, weights[:-1], None)
