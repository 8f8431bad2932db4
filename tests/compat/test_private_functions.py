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
