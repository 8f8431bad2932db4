"""An OCR web service: POST an image to /ocr, and get its text. See docs/serving.md."""

import os
from pathlib import Path

import flask
from PIL import Image, ImageOps
from reader import Reader
from werkzeug.exceptions import HTTPException

MAX_BYTES, MAX_PIXELS = 20 * 2**20, 40_000_000
FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")


def decoded(upload):
    """Return an upload as it looks on white paper: upright, and in RGB."""
    try:
        image = Image.open(upload, formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):
            image = image.convert("I").point(lambda level: level / 257)
        image = image.convert("RGBA")
    except Image.DecompressionBombError:
        flask.abort(413, f"the image has more than {MAX_PIXELS:,} pixels")
    except (OSError, SyntaxError, ValueError):
        flask.abort(400, f"the upload is not a whole image in one of {', '.join(FORMATS)}")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def serving(read):
    """Return the application around a function from an image to its lines."""
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES

    @app.post("/ocr")
    def ocr():
        if "image" not in flask.request.files:
            flask.abort(400, "send the file as the form field 'image': curl -F image=@page.png")
        lines = read(decoded(flask.request.files["image"].stream))
        return {"text": "\n".join(line["text"] for line in lines), "lines": lines}

    @app.errorhandler(HTTPException)
    def refuse(error):
        return {"error": error.description}, error.code

    return app


def create():
    """Load the models of the folder OCR_MODELS. Under --preload, workers share their memory."""
    if "OCR_MODELS" not in os.environ:
        raise SystemExit("set OCR_MODELS to the folder of the models; see docs/serving.md")
    per_thread = os.environ.get("OCR_CLONE_PER_THREAD") == "1"
    return serving(Reader(Path(os.environ["OCR_MODELS"]), per_thread))
