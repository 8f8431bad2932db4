from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import sampan as paddle
from sampan.distributed import load_state_dict, save_state_dict
from sampan.distributed.checkpoint import metadata

PADDLES = Path(__file__).with_name("paddle_3.3.1")


def state(scale):
    return {
        "net": {"w": paddle.to_tensor([[1.0, 2.0]]) * scale},
        "step": paddle.full([1], 3 * scale, "int64"),
    }


def loaded(path, **options):
    target = state(0)
    load_state_dict(target, path, **options)
    return target["net"]["w"].tolist(), target["step"].item()


def test_a_folder_is_the_same_as_paddles(tmp_path):
    save_state_dict(state(1), tmp_path)
    assert loaded(PADDLES) == loaded(tmp_path) == ([[1, 2]], 3)
    ours, theirs = (metadata.read_metadata(each / "0.metadata") for each in (tmp_path, PADDLES))
    assert ours == theirs
    assert b"sampan" not in (tmp_path / "0.metadata").read_bytes()


@pytest.mark.parametrize("safetensors", [False, True])
def test_the_latest_checkpoint_is_the_default(tmp_path, safetensors):
    for scale in 1, 2:
        save_state_dict(state(scale), tmp_path / "new", safetensors=safetensors)
    assert loaded(tmp_path / "new") == ([[2, 4]], 6)
    assert loaded(tmp_path / "new", unique_id=0) == ([[1, 2]], 3)


def test_parts_from_several_processes_are_joined(tmp_path):
    places = [metadata.LocalTensorMetadata((0, rank), (1, 1)) for rank in (0, 1)]
    files = {metadata.LocalTensorIndex("w", (0, rank)): f"{rank}_0.distcp" for rank in (0, 1)}
    metadata.write_metadata(metadata.Metadata({"w": places}, files), tmp_path / "0.metadata")
    for rank in 0, 1:
        paddle.save({"w": paddle.full([1, 1], rank + 5.0)}, tmp_path / f"{rank}_0.distcp")
    load_state_dict({"w": (target := paddle.zeros([1, 2]))}, tmp_path)
    assert target.tolist() == [[5, 6]]


def test_foreign_safetensors_are_converted(tmp_path):
    save_file({"theirs": np.array([[1, 2]], ml_dtypes.bfloat16)}, tmp_path / "model.safetensors")
    layer = paddle.nn.Linear(2, 1)

    def load(*statements):
        config = {"aoa_statements": statements}
        load_state_dict(layer.sharded_state_dict(), tmp_path, aoa_config=config, safetensors=True)

    with pytest.raises(KeyError, match="lacks bias"):
        load("theirs^T -> weight")
    with pytest.raises(ValueError, match="weight has the shape"):
        load("theirs -> weight", "_ -> bias")
    load("theirs^T -> weight", "_ -> bias")
    assert layer.weight.tolist() == [[1], [2]] and layer.weight.dtype is paddle.float32


def test_bad_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        loaded(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"<html>")
    with pytest.raises(ValueError, match="not a safetensors file"):
        loaded(tmp_path, safetensors=True)


def test_an_optimizer_resumes_by_the_paths_of_the_model(tmp_path):
    def trained(steps):
        layer = paddle.nn.Linear(2, 3)
        optimizer = paddle.optimizer.AdamW(parameters=layer.parameters())
        for _ in range(steps):
            layer(paddle.ones([1, 2])).sum().backward()
            optimizer.step()
        return optimizer, optimizer.sharded_state_dict(layer.sharded_state_dict())

    (first, saved), (second, loaded) = trained(3), trained(1)
    kinds = "moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"
    assert set(saved) == {f"{path}.{kind}_0" for path in ("weight", "bias") for kind in kinds}
    paddle.distributed.save_state_dict(saved, tmp_path)
    load_state_dict(loaded, tmp_path)
    values = [[x.tolist() for x in each.state_dict().values()] for each in (first, second)]
    assert values[0] == values[1]
