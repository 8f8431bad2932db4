import types

import pytest

import sampan as paddle


def test_md5file(tmp_path):
    (tmp_path / "file").write_bytes(b"abc")
    assert paddle.dataset.common.md5file(tmp_path / "file") == "900150983cd24fb0d6963f7d28e17f72"


def test_what_describes_a_gpu_says_there_is_none():
    from sampan.utils.cpp_extension.cpp_extension import CUDA_HOME

    paddle.io.reader.use_pinned_memory(False)
    assert CUDA_HOME is None and paddle.io.reader.use_pinned_memory() is False
    assert not paddle.incubate.jit.is_inference_mode(paddle.nn.ReLU())


def test_squared_l2_norm():
    assert paddle.nn.clip._squared_l2_norm(paddle.full([2, 2], 2.0)).tolist() == [16]


def test_what_a_trainer_asks_of_one_process():
    assert not paddle.distributed.in_auto_parallel_align_mode()
    assert not paddle.distributed.parallel.parallel_helper._is_parallel_ctx_initialized()
    assert not paddle.cuda.is_available() and paddle.cuda.device_count() == 0
    assert paddle.framework._current_expected_place_().is_cpu_place()
    assert paddle.framework.core.DataType.BFLOAT16 is paddle.bfloat16
    assert paddle.framework.core.eager.Tensor is paddle.Tensor
    assert paddle.jit.marker.unified(for_sot=False)(len) is len
    endpoints = paddle.utils.download._get_unique_endpoints(["b:2", "a:2", "a:1"])
    assert endpoints == {"a:1", "b:2"}


def test_random_states_are_saved_and_restored():
    from sampan.distributed.fleet.layers.mpu.random import RNGStatesTracker

    tracker = RNGStatesTracker()
    tracker.add("own", 3)
    states = tracker.get_states_tracker(), paddle.framework.core.default_cpu_generator().get_state()

    def draws():
        with tracker.rng_state("own"):
            inner = paddle.rand([2]).tolist()
        return inner, paddle.rand([2]).tolist()

    first = draws()
    tracker.set_states_tracker(states[0])
    paddle.base.core.default_cpu_generator().set_state(states[1])
    assert draws() == first != draws()
    assert tracker.seeds_ == {3}


def test_the_range_of_a_colour():
    check = paddle.vision.transforms.transforms._check_input
    assert (check(0.5, "contrast"), check(0, "contrast")) == ([0.5, 1.5], None)
    assert check(0.2, "hue", 0, (-0.5, 0.5), False) == [-0.2, 0.2]


def test_a_missing_decorator_with_arguments_raises_on_use():
    @paddle.distributed.shard_layer(process_mesh=None)
    def function():
        pass

    with pytest.raises(NotImplementedError, match="shard_layer"):
        function()
    with pytest.raises(NotImplementedError, match="shard_layer"):
        paddle.distributed.shard_layer(process_mesh=None)


def test_timers_exist_once_they_are_set(monkeypatch):
    from sampan.distributed.fleet.utils import timer_helper

    from sampan.compat import timers

    monkeypatch.setattr(timers, "_shared", None)
    monkeypatch.setattr(timers, "time", types.SimpleNamespace(perf_counter=iter([1, 4]).__next__))
    with pytest.raises(AssertionError, match="no timers"):
        timer_helper.get_timers()
    timer_helper.set_timers()
    timer = timer_helper.get_timers()("step")
    timer.start()
    timer.stop()
    assert (timer.elapsed(), timer.elapsed()) == (3, 0)
