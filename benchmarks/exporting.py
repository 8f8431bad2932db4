"""Writes models as Paddle's files and, through Paddle2ONNX, as ONNX: exporting.py FOLDER NAME...

It runs on Paddle itself, so that no peer's file has been through Sampan.
"""

import importlib
import os
import re
import sys
from pathlib import Path

import paddle
import paddle2onnx
import workloads
from inputs import DISTILGPT2, SHAPES
from paddle import nn
from paddle.static import InputSpec

_SCALES = re.compile(r'\[[^][]*\]},"N":"scale"')
# The strides of the published mobile recogniser, by block.
_LINE_STRIDES = {3: [2, 1], 5: [1, 2], 10: [2, 1], 12: [2, 1]}


class _Step(nn.Layer):
    """One token of greedy decoding, with the keys and values as inputs and outputs."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, caches):
        scores, grown = self.model(tokens, [caches[at : at + 2] for at in range(0, len(caches), 2)])
        return [scores.argmax(-1, keepdim=True), *[part for pair in grown for part in pair]]


def _decoding_step():
    heads = DISTILGPT2["n_head"]
    shape = [1, heads, None, DISTILGPT2["n_embd"] // heads]
    caches = [InputSpec(shape, name=f"cache{at:02}") for at in range(2 * DISTILGPT2["n_layer"])]
    return _Step(workloads.gpt2()), [InputSpec([1, None], "int64", "ahead"), caches]


def _ocr(size, task):
    """PaddleX has the source of PP-OCRv5. Made-up weights take the same time as trained ones."""
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    family = "text_detection" if task == "det" else "text_recognition"
    module = importlib.import_module(f"paddlex.inference.models.{family}.modeling")
    kind = getattr(module, f"PPOCRV5{size.title()}{task.title()}")
    config = kind.config_class()
    if (size, task) == ("mobile", "rec"):
        # By default it has the detector's backbone, which would leave a line five positions.
        config.backbone_config.scale = 0.95
        blocks = [block for stage in config.backbone_config.block_configs for block in stage]
        for number, block in enumerate(blocks):
            block[3] = _LINE_STRIDES.get(number, 1)
    whole = kind(config)
    # The published files have each layer's parallel branches merged into one convolution.
    for layer in whole.sublayers():
        if hasattr(layer, "conv_symmetric"):
            layer.identity = layer.conv_small_symmetric = None
            layer.conv_symmetric = layer.conv_symmetric[:1]
    shape = [None, 3, None if task == "det" else 48, None]
    return workloads.seeded(nn.Sequential(whole.model, whole.head)), [InputSpec(shape)]


def export(folder, name):
    if name == "distilgpt2":
        model, specs = _decoding_step()
    elif name in workloads.MODELS:
        model, specs = workloads.model_and_input(name)[0], [InputSpec(SHAPES[name])]
    else:
        model, specs = _ocr(*name.split("_")[1:])
    model.eval()
    prefix = folder / name
    paddle.jit.save(model, str(prefix), specs)
    # Paddle2ONNX wants the scales of a resize as float32, and Paddle 3.3 writes them as float64.
    text, copy = Path(f"{prefix}.json").read_text(), Path(f"{prefix}_copy.json")
    copy.write_text(_SCALES.sub(lambda match: match[0].replace("a_f64", "a_f32"), text))
    # Its optimiser would install packages, only to fold constants as the runtimes do.
    files = str(copy), f"{prefix}.pdiparams", f"{prefix}.draft"
    paddle2onnx.export(*files, opset_version=17, optimize_tool=None)
    copy.unlink()
    # The ONNX file comes last and at once, since it shows that the export is whole.
    os.replace(f"{prefix}.draft", f"{prefix}.onnx")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(Path(sys.argv[1]), name)
