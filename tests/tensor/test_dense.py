import hashlib

import numpy as np
import pytest

import sampan as paddle


def test_a_loader_hands_its_memory_to_a_parameter():
    layer, loaded = paddle.nn.Linear(2, 1), paddle.full([2, 1], 3.0)
    compiled = paddle.jit.to_static(lambda x: layer(x), backend="numpy")
    compiled(paddle.ones([2]))
    layer.weight.get_tensor()._share_data_with(loaded.value().get_tensor())
    loaded.add_(paddle.ones([1]))
    loaded.get_tensor()._clear()
    assert compiled(paddle.ones([2])).tolist() == [8]
    assert not layer.weight.stop_gradient and layer.weight._is_initialized()
    assert loaded.shape == [2, 1] and not loaded._is_initialized()
    with pytest.raises(ValueError, match="cleared"):
        loaded + 1


def test_zero_copy_shares_an_array():
    array = np.ones(2, "float32")
    shared, copied = paddle.Tensor(array, zero_copy=True), paddle.Tensor(array)
    array[0] = 5
    assert (shared.tolist(), copied.tolist()) == ([5, 1], [1, 1])
    assert shared._md5sum() == hashlib.md5(array.tobytes()).hexdigest()
    bits = paddle.Tensor(np.array([0x3F80], "uint16"), zero_copy=True)
    assert bits.dtype is paddle.bfloat16 and bits.item() == 1


def test_a_parameter_from_a_tensor():
    made = paddle.base.framework.EagerParamBase.from_tensor(paddle.ones([2]), trainable=False)
    assert made.tolist() == [1, 1] and made.stop_gradient
