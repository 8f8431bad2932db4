"""The OCR service, on two tiny models: dark pixels are text, and reds and blues are its letters."""

import importlib
import io
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan

pytest.importorskip("flask")
Image = pytest.importorskip("PIL.Image")


def detect(x):
    return (x[:, 1:2] < 0.5).astype("float32")


def recognize(x):
    blue, green, red = x[:, 0, 24], x[:, 1, 24], x[:, 2, 24]
    scores = sampan.stack([green + 0.1, red - green - 1, blue - green - 1, green - 9], -1)
    return sampan.nn.functional.softmax(20 * scores)


@pytest.fixture
def service(tmp_path, monkeypatch):
    for name, function in [("det", detect), ("rec", recognize)]:
        layer = sampan.nn.Sequential(sampan.nn.Conv2D(3, 3, 1))
        layer[0].weight.set_value(np.eye(3, dtype="f4")[..., None, None])
        layer.register_forward_post_hook(lambda layer, inputs, y: function(y))
        spec = sampan.static.InputSpec([1, 3, None, None])
        sampan.jit.save(layer, str(tmp_path / name / "inference"), [spec])
    (tmp_path / "keys.txt").write_bytes("\ufeff红\r\nb\r\n".encode())
    monkeypatch.setenv("OCR_MODELS", str(tmp_path))
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/ocr_service")
    monkeypatch.setitem(sys.modules, "paddle", sampan)
    yield importlib.import_module("app")
    del sys.modules["app"], sys.modules["reader"]


def post(app, content):
    return app.test_client().post("/ocr", data={"image": (io.BytesIO(content), "page.png")})


def page():
    image = Image.new("RGBA", (320, 192))
    image.paste("red", (200, 30, 260, 50))
    image.paste("blue", (20, 32, 60, 52))
    image.paste("red", (60, 32, 100, 52))
    image.paste("blue", (20, 120, 100, 140))
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_lines_of_a_transparent_page_come_in_reading_order(service):
    assert post(service.create(), page()).json["text"] == "b红\n红\nb"


def test_bad_uploads_and_folders_are_refused(service, tmp_path, monkeypatch):
    app = service.create()
    assert "form field 'image'" in app.test_client().post("/ocr").json["error"]
    assert [post(app, content).status_code for content in (b"", b"text", page()[:99])] == [400] * 3
    monkeypatch.setattr(service, "MAX_PIXELS", 1000)
    assert post(app, page()).status_code == 413
    (tmp_path / "keys.txt").unlink()
    with pytest.raises(ValueError, match="expected one .*keys"):
        service.create()
