import collections
import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same, leaves

SAMPLES = Path(__file__).parent / "checkpoints"


def saved(value, **options):
    file = io.BytesIO()
    paddle.save(value, file, **options)
    return file.getvalue()


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), **options)


def assert_same_pickle(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(got, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same_pickle(list(got.items()), list(expected.items()))
    elif isinstance(expected, (list, tuple)):
        for pair in zip(got, expected, strict=True):
            assert_same_pickle(*pair)
    else:
        assert got == expected


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_paddles_files_are_read_and_written_back_alike(path):
    content = paddle.load(path)
    assert leaves(content)
    assert_same_pickle(pickle.loads(saved(content)), pickle.loads(path.read_bytes()))


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_round_trip_of_mixed_content(protocol):
    tensors = [paddle.ones([2, 3]).T, paddle.ones([], "bfloat16"), paddle.ones([0], "int64")]
    plain = {"text": "é", "set": {1}, "shape": tensors[0].shape, "best": np.float32(0.5), "z": 1j}
    array = np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    back = loaded(saved([collections.OrderedDict(a=tensors), plain, array], protocol=protocol))
    assert_same(back[0], tensors)
    assert back[1] == plain
    assert isinstance(back[2], np.ndarray)
    assert back[2].tolist() == array.tolist()


def test_options():
    data = saved({"w": paddle.ones([1])})
    assert isinstance(loaded(data, return_numpy=True)["w"], np.ndarray)
    assert list(loaded(data, keep_name_table=True)) == ["w", "StructuredToParameterName@@"]
    with pytest.raises(ValueError, match="unknown option"):
        loaded(data, numpy=True)


def test_arrays_that_paddle_cut_up_are_joined():
    table = {"w": {"OriginShape": (2, 2), "slices": ["w@@.0", "w@@.1"]}}
    content = {"w@@.0": np.arange(3), "w@@.1": np.array([3]), "UnpackBigParamInfor@@": table}
    assert loaded(pickle.dumps(content, 2))["w"].tolist() == [[0, 1], [2, 3]]


def test_a_file_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.warns(UserWarning, match="placeholders.*mkdir"):
        content = loaded(pickle.dumps({"w": np.ones(1), "call": MakesFolder()}))
    assert content["w"].item() == 1
    pickle.loads(saved(content))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"some text", "not a checkpoint"),
        (pickle.dumps(np.ones(3)).replace(b"K\x03\x85", b"K\x04\x85"), "damaged"),
    ],
)
def test_other_files_are_explained(tmp_path, data, message):
    (tmp_path / "m.pdparams").write_bytes(data)
    with pytest.raises(ValueError, match=f"m.pdparams.*{message}"):
        paddle.load(tmp_path / "m.pdparams")


def test_every_truncation_is_noticed():
    data = saved({"w": paddle.ones([3])})
    for length in range(1, len(data)):
        with pytest.raises(ValueError, match="truncated"):
            loaded(data[:length])


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "new" / "m.pdparams"
    paddle.save(paddle.ones([1]), path)
    with pytest.raises(ValueError, match=r"save its state_dict\(\)"):
        paddle.save([paddle.zeros([1]), paddle.nn.Linear(1, 1)], path)
    assert paddle.load(path).item() == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_checkpoint_may_hold_a_scheduler(tmp_path):
    state = {"w": paddle.ones([1]), "schedule": paddle.optimizer.lr.StepDecay(0.5, 2)}
    paddle.save(state, tmp_path / "m")
    with pytest.warns(UserWarning, match="placeholders"):
        loaded = paddle.load(tmp_path / "m")
    assert (loaded["w"].item(), loaded["schedule"].last_lr) == (1, 0.5)
