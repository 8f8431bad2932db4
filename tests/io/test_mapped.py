import numpy as np
import pytest

import sampan as paddle


def test_slices_of_a_file_outlive_it(tmp_path):
    np.arange(6, dtype="float32").tofile(path := tmp_path / "weights")
    storage = paddle.MmapStorage(path, 24)
    part = storage.get_slice(dtype=paddle.uint8, start=8, stop=24, step=1)
    assert storage.get_slice("float32", 4, step=2).tolist() == [1, 3, 5]
    assert storage.get_slice(start=24, stop=24).shape == [0]
    with pytest.raises(ValueError, match="24 bytes do not hold 25 uint8"):
        storage.get_slice(stop=25)
    with pytest.raises(ValueError, match="has 24 bytes"):
        paddle.MmapStorage(path, 25)
    path.write_bytes(b"")
    assert part.view(paddle.float32).tolist() == [2, 3, 4, 5]


def test_frombuffer_counts_elements_from_a_byte():
    frombuffer = paddle.base.core.frombuffer
    assert frombuffer(bytes(range(8)), paddle.int16, 2, 2).tolist() == [770, 1284]
    assert frombuffer(b"\x80\x3f", paddle.bfloat16).add_(paddle.ones([1], "bfloat16")).item() == 2
    with pytest.raises(ValueError, match="whole int16"):
        frombuffer(bytes(3), paddle.int16)


def test_copy_to_makes_a_leaf_of_the_same_kind():
    weight = paddle.nn.Linear(2, 2).weight
    twin = weight._copy_to(paddle.CPUPlace(), True)
    assert type(twin) is type(weight) and twin.equal_all(weight) and twin.is_leaf
    assert twin.data_ptr() != weight.data_ptr() and not twin.stop_gradient
    assert (weight * 2)._copy_to(paddle.CPUPlace(), True).stop_gradient
