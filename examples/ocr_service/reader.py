"""Reads level lines of text in an image, with a PP-OCR detection model and a recognition model."""

import math
import os
import threading

import numpy as np
from paddle import inference
from PIL import Image
from scipy import ndimage

LONGEST_SIDE, STRIDE = 960, 32
LINE_HEIGHT, NARROWEST_LINE, WIDEST_LINE = 48, 320, 3200
MAX_LINES = 1000
# A pixel is text above the first, and a line is kept above the second.
PIXEL_SCORE, LINE_SCORE = 0.3, 0.5
# The detector marks the core of a line. Its margin is this times its area over its perimeter.
MARGIN = 1.6


class Model:
    """One predictor for all threads. Paddle itself needs `per_thread`, a clone for each."""

    def __init__(self, weights, per_thread):
        graph = weights.with_suffix(".json")
        graph = graph if graph.exists() else weights.with_suffix(".pdmodel")
        config = inference.Config(str(graph), str(weights))
        config.disable_glog_info()
        config.enable_memory_optim()
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(10)
        if threads := os.environ.get("OCR_THREADS"):
            config.set_cpu_math_library_num_threads(int(threads))
        self.predictor = inference.create_predictor(config)
        self.clones = threading.local() if per_thread else None

    def __call__(self, image, width=0):
        """Run on one image, padded to `width`."""
        predictor = self.predictor
        if self.clones is not None:
            if not hasattr(self.clones, "own"):
                self.clones.own = predictor.clone()
            predictor = self.clones.own
        # The models were trained on blue, green and red in [-1, 1].
        planes = np.asarray(image, np.float32).transpose(2, 0, 1)[None, ::-1] / 127.5 - 1
        planes = np.pad(planes, [(0, 0)] * 3 + [(0, max(0, width - image.width))])
        handle = predictor.get_input_handle(predictor.get_input_names()[0])
        handle.copy_from_cpu(np.ascontiguousarray(planes))
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()[0]


def only_file(folder, *patterns):
    found = sorted({file for pattern in patterns for file in folder.rglob(pattern)})
    if len(found) != 1:
        wanted = " or ".join(patterns)
        raise ValueError(f"expected one {wanted} in {folder}, but found {list(map(str, found))}")
    return found[0]


class Reader:
    """The models and the list of characters in a folder. Call it on an RGB image."""

    def __init__(self, folder, per_thread=False):
        self.detector = Model(only_file(folder, "*det*/*.pdiparams"), per_thread)
        self.recognizer = Model(only_file(folder, "*rec*/*.pdiparams"), per_thread)
        listed = only_file(folder, "*keys*.txt", "*dict*.txt").read_text("utf-8-sig")
        self.characters = ["", *listed.removesuffix("\n").split("\n"), " "]

    def __call__(self, image):
        lines = [{"box": box, **self.read_line(image.crop(box))} for box in self.find_lines(image)]
        return [line for line in lines if line["score"] > LINE_SCORE]

    def find_lines(self, image):
        """Return (left, top, right, bottom) of each line, in reading order."""
        scale = min(1, LONGEST_SIDE / max(image.size))
        size = [max(1, round(side * scale / STRIDE)) * STRIDE for side in image.size]
        scores = self.detector(image.resize(size, Image.Resampling.BILINEAR))[0]
        boxes = []
        for rows, columns in ndimage.find_objects(ndimage.label(scores > PIXEL_SCORE)[0]):
            height, width = scores[rows, columns].shape
            if min(height, width) >= 3 and scores[rows, columns].mean() > LINE_SCORE:
                margin = MARGIN * height * width / (2 * (height + width))
                corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
                corners = (corners + [[-margin], [margin]]) * image.size / size
                corners = [np.floor(corners[0]), np.ceil(corners[1])]
                boxes.append(np.clip(corners, 0, image.size).astype(int).ravel().tolist())
        return in_reading_order(boxes[:MAX_LINES])

    def read_line(self, image):
        width = min(WIDEST_LINE, math.ceil(LINE_HEIGHT * image.width / image.height))
        line = image.resize((width, LINE_HEIGHT), Image.Resampling.BILINEAR)
        scores = self.recognizer(line, NARROWEST_LINE)
        if scores.shape[1] != len(self.characters):
            counts = f"{scores.shape[1] - 2} characters, but the list {len(self.characters) - 2}"
            raise ValueError(f"the recognition model has {counts}")
        best = scores.argmax(1)
        # CTC: 0 is a blank, and a repeat is the same character still.
        kept = (best != 0) & (np.diff(best, prepend=0) != 0)
        text = "".join(self.characters[index] for index in best[kept])
        return {"text": text.strip(), "score": float(scores.max(1)[kept].mean()) if text else 0.0}


def in_reading_order(boxes):
    rows = []
    for box in sorted(boxes, key=lambda box: box[1]):
        if not rows or (box[1] + box[3]) / 2 > rows[-1][0][3]:
            rows.append([])
        rows[-1].append(box)
    return [box for row in rows for box in sorted(row)]
