"""Sound files, data sets, and features in compiled code."""

import numpy as np
import pytest
import scipy.io.wavfile

import sampan as paddle
from file_server import md5, serving, tar_of
from sampan import audio


def test_a_saved_file_is_clipped_and_read_back(tmp_path):
    path = tmp_path / "a.wav"
    audio.save(path, paddle.to_tensor([[0.5, -1, 1.5], [0, 0.1, 0.25]], "float64"), 8000)
    assert scipy.io.wavfile.read(path)[1].tolist() == [[16384, 0], [-32768, 3276], [32767, 8192]]
    assert list(vars(audio.info(path)).values()) == [8000, 3, 2, 16, "PCM_S"]
    sound, rate = audio.load(path, 1, 1, normalize=False, channels_first=False)
    assert (sound.tolist(), rate) == ([[-32768, 3276]], 8000)


@pytest.mark.parametrize(
    "samples", [np.uint8([0, 192]), np.int16([-(2**15), 2**14]), np.int32([-(2**31), 2**30])]
)
def test_each_width_is_scaled(samples, tmp_path):
    scipy.io.wavfile.write(tmp_path / "a.wav", 100, samples)
    assert audio.load(tmp_path / "a.wav")[0].tolist() == [[-1, 0.5]]


def test_another_format_is_refused(tmp_path):
    (tmp_path / "a.mp3").write_bytes(b"ID3" + bytes(40))
    with pytest.raises(NotImplementedError, match="no WAV file"):
        audio.load(tmp_path / "a.mp3")


def test_data_sets_are_split_into_folds(tmp_path, monkeypatch):
    monkeypatch.setattr(audio.datasets.dataset, "DATA_HOME", tmp_path)
    esc, tess = audio.datasets.ESC50, audio.datasets.TESS
    names = ["a_x_sad.wav", "a_y_fear.wav", "b_x_angry.wav"]
    for name in names:
        for kind in (esc, tess):
            audio.save(tmp_path / kind.audio_path / name, paddle.rand([1, 64]), 8000)
    (tmp_path / esc.meta).parent.mkdir()
    rows = [f"{name},{fold},{fold + 6}" for fold, name in enumerate(names, 1)]
    (tmp_path / esc.meta).write_text("\n".join(["filename,fold,target", *rows]))
    assert (esc(split=2).labels, esc("dev", 2).labels, len(esc.label_list)) == ([7, 9], [8], 50)
    assert (tess(n_folds=2).labels, tess("dev", 2).labels) == ([2], [6, 0])
    assert esc()[0][0].shape == [64]
    assert tess(feat_type="mfcc", n_fft=32, n_mels=4, n_mfcc=3)[0][0].shape == [3, 9]


def test_a_data_set_is_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(audio.datasets.dataset, "DATA_HOME", tmp_path / "home")
    audio.save(tmp_path / "a.wav", paddle.rand([1, 64]), 8000)
    tess = audio.datasets.TESS
    packed = tar_of({f"{tess.audio_path}/a_x_sad.wav": (tmp_path / "a.wav").read_bytes()})
    with serving({"tess.tgz": packed}) as server:
        archive = {"url": f"{server.url}/tess.tgz", "md5": md5(packed)}
        assert [tess("dev", archive=archive).labels for _ in range(2)] == [[6], [6]]
        with pytest.raises(FileNotFoundError, match="does not have it"):
            audio.datasets.ESC50(archive=archive)
        assert server.requests == ["/tess.tgz"]


def test_features_compile():
    layer, x = audio.features.MFCC(8000, 3, 32, n_mels=5), paddle.rand([2, 60])
    expected = layer(x)
    np.testing.assert_allclose(paddle.jit.to_static(layer, full_graph=True)(x), expected, atol=1e-3)
