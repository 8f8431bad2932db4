import random

import numpy as np
import pytest
from PIL import Image

import sampan as paddle
from sampan.vision import ops
from sampan.vision import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomHorizontalFlip(1),
        T.RandomVerticalFlip(1),
        T.RandomCrop((10, 5), 1, pad_if_needed=True, padding_mode="symmetric"),
        T.RandomResizedCrop(7, interpolation="nearest"),
        T.RandomErasing(1),
        T.RandomRotation(40, expand=True),
        T.RandomAffine(20, (0.2, 0.1), (0.8, 1.2), [-5, 5, 0, 9]),
        T.RandomPerspective(1),
        T.BrightnessTransform(0.5),
        T.ContrastTransform(0.5),
        T.SaturationTransform(0.5),
        T.HueTransform(0.4),
        T.ColorJitter(0.2, 0.2, 0.2, 0.1),
        T.Compose([T.Pad(1), T.Grayscale(3), T.CenterCrop(5)]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_each_kind_of_image_is_kept_and_tensors_agree_with_pillow(transform):
    results = []
    for image in (T.to_tensor(PIXELS), PIXELS, Image.fromarray(PIXELS)):
        random.seed(1)
        result = transform(image)
        assert isinstance(result, type(image))
        results.append(T.to_tensor(result).numpy())
    assert not np.array_equal(results[0], T.to_tensor(PIXELS))
    # Pillow picks the nearest pixel by its centre, and Paddle's tensors by its corner.
    if not isinstance(transform, T.RandomResizedCrop):
        assert np.mean(abs(results[2] - results[0]) > 3 / 255) < 0.05


def test_grey_and_palette_images_keep_their_kind():
    assert T.resize(PIXELS[..., 0], 3).shape == (3, 4)
    np.testing.assert_array_equal(
        T.rotate(Image.fromarray(PIXELS), 90, expand=True), np.rot90(PIXELS)
    )
    for mode in ("P", "L", "1", "RGBA", "F"):
        image = Image.fromarray(PIXELS).convert(mode)
        flipped = T.hflip(image)
        assert flipped.mode == mode
        np.testing.assert_array_equal(
            flipped.convert("RGB"), np.array(image.convert("RGB"))[:, ::-1]
        )


def test_the_saturation_of_an_array_goes_by_the_factor():
    blue = np.array([[[200, 0, 0]]], np.uint8)
    changed = [T.functional.adjust_saturation(blue, factor).tolist() for factor in (0, 0.5, 1)]
    assert changed == [[[[22, 22, 22]]], [[[111, 11, 11]]], [[[200, 0, 0]]]]


def test_keys_choose_the_parts_to_transform():
    image, label = T.CenterCrop(2, keys=("image", "label"))((PIXELS, 7))
    assert (image.shape, label) == ((2, 2, 3), 7)
    with pytest.raises(TypeError, match="expected a Pillow image"):
        T.hflip("photo.jpg")


def test_decoding_a_jpeg_file(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg")
    data = ops.read_file(tmp_path / "a.jpg")
    np.testing.assert_array_equal(
        ops.decode_jpeg(data).transpose([1, 2, 0]), Image.open(tmp_path / "a.jpg")
    )
    with pytest.raises(ValueError, match="not a whole JPEG"):
        ops.decode_jpeg(paddle.clone(data[:50]))
