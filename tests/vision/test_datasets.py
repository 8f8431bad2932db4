"""The expected kinds, shapes and labels are what Paddle 3.3.1 gives for the same files."""

import gzip
import io
import pickle

import numpy as np
import pytest
import scipy.io
from PIL import Image

import sampan as paddle
from file_server import md5, serving, tar_of
from sampan.vision import datasets

PIXELS = np.arange(2 * 28 * 28).astype("uint8").reshape(2, 28, 28)


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes()
    return gzip.compress(header + array.astype("uint8").tobytes())


def picture(colour, mode="RGB"):
    Image.new(mode, (3, 2), colour).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return str(path)


def test_mnist_from_files(tmp_path):
    files = saved(tmp_path / "x", idx(PIXELS)), saved(tmp_path / "y", idx(np.array([3, 7])))
    image, label = datasets.MNIST(*files)[1]
    assert image.mode == "L" and np.array_equal(image, PIXELS[1])
    assert label.tolist() == [7] and label.dtype == "int64"
    seen = []
    digits = datasets.MNIST(*files, transform=lambda x: seen.append(x) or x, backend="cv2")
    assert digits[0][0].dtype == seen[0].dtype == "float32" and len(digits) == 2


def test_mnist_is_downloaded_when_asked_for(tmp_path, monkeypatch):
    files = {"IMAGE": idx(PIXELS), "LABEL": idx(np.array([3, 7]))}
    monkeypatch.setattr(datasets.published, "DATA_HOME", str(tmp_path))
    with serving(files) as server:
        for kind, content in files.items():
            monkeypatch.setattr(datasets.FashionMNIST, f"TEST_{kind}_URL", f"{server.url}/{kind}")
            monkeypatch.setattr(datasets.FashionMNIST, f"TEST_{kind}_MD5", md5(content))
        with pytest.raises(ValueError, match="image_path"):
            datasets.FashionMNIST(mode="test", download=False)
        assert not server.requests and datasets.FashionMNIST(mode="test")[0][1] == 3
    with pytest.raises(ValueError, match="IDX"):
        datasets.MNIST(*[tmp_path / "fashion-mnist/LABEL"] * 2)


def test_cifar(tmp_path):
    planes = np.arange(3072).astype("uint8")[None]
    batches = {"data_batch_2": 2, "data_batch_1": 1, "test_batch": 9}
    members = {
        f"c/{k}": pickle.dumps({b"data": planes, b"labels": [v]}) for k, v in batches.items()
    }
    file = saved(tmp_path / "c.tar.gz", tar_of(members))
    assert [label.tolist() for _, label in datasets.Cifar10(file)] == [1, 2]
    image, label = datasets.Cifar10(file, "test", backend="cv2")[0]
    assert image.dtype == "float32" and label.shape == () and label.dtype == "int64"
    np.testing.assert_array_equal(image, planes.reshape(3, 32, 32).transpose(1, 2, 0))


def test_flowers(tmp_path):
    images = {f"jpg/image_0000{number}.jpg": picture((number, 0, 9)) for number in (1, 2)}
    scipy.io.savemat(tmp_path / "l.mat", {"labels": [[5, 6]]})
    scipy.io.savemat(tmp_path / "s.mat", {"tstid": [[2]], "trnid": [[1]]})
    files = saved(tmp_path / "f.tgz", tar_of(images)), *(str(tmp_path / f"{n}.mat") for n in "ls")
    image, label = datasets.Flowers(*files, backend="cv2")[0]
    assert image[0, 0].tolist() == [2, 0, 9] and label.tolist() == [6]


def test_voc(tmp_path):
    members = {
        "ImageSets/Segmentation/val.txt": b"a\n",
        "JPEGImages/a.jpg": picture((1, 2, 3)),
        "SegmentationClass/a.png": picture(4, "L"),
    }
    file = saved(tmp_path / "v", tar_of({f"VOCdevkit/VOC2012/{k}": v for k, v in members.items()}))
    image, mask = datasets.VOC2012(file, "valid", backend="cv2")[0]
    assert image[0, 0].tolist() == [1, 2, 3] and mask.tolist() == [[4] * 3] * 2
    assert mask.dtype == "float32"


def test_folders(tmp_path):
    for name in "dog/b.PNG", "dog/a/c.jpg", "cat/z.png", "cat/notes.txt":
        saved(tmp_path / name, picture(5, "L"))
    classes = datasets.DatasetFolder(str(tmp_path), transform=np.array)
    assert classes.class_to_idx == {"cat": 0, "dog": 1} and classes.targets == [0, 1, 1]
    assert [path[-5:] for path, _ in classes.samples] == ["z.png", "b.PNG", "c.jpg"]
    assert classes[0][0].shape == (2, 3, 3)
    assert datasets.ImageFolder(str(tmp_path), len, (".txt",))[0] == [len(str(tmp_path)) + 14]
    with pytest.raises(RuntimeError, match="Found 0"):
        datasets.DatasetFolder(str(tmp_path / "cat"))


def test_image_load_follows_the_backend(tmp_path, monkeypatch):
    monkeypatch.setattr(paddle.vision.image, "_backend", "pil")
    path = saved(tmp_path / "a.png", picture((1, 2, 3)))
    with paddle.vision.image_load(path) as image:
        assert image.size == (3, 2)
    paddle.vision.set_image_backend("tensor")
    assert paddle.vision.image_load(path)[:, 0, 0].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="backend"):
        paddle.vision.set_image_backend("jpeg")
