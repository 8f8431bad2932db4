"""Devices and places, where there is no GPU."""

import pytest

import sampan as paddle


def test_only_the_cpu_exists():
    assert paddle.set_device("cpu") == paddle.CPUPlace() == paddle.ones([1]).place
    assert paddle.get_default_device() == paddle.device(paddle.CPUPlace()) == "cpu"
    assert not paddle.is_compiled_with_custom_device("npu") and not paddle.device.device_count()
    assert paddle.device.get_available_device() == [] and paddle.get_cudnn_version() is None
    with paddle.device_guard("cpu"):
        paddle.device.synchronize()
    for call in (paddle.set_device, paddle.device.synchronize, paddle.device.cuda.get_device_name):
        with pytest.raises(ValueError, match="'cpu'"):
            call("gpu:0")
    with pytest.raises(RuntimeError, match="CUDAPlace is not available"):
        paddle.CUDAPlace(0)
