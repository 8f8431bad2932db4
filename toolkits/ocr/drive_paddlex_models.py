"""PaddleX 3.7's own models, with small made-up weights that `from_pretrained` reads."""

import importlib
import os
import sys
import tempfile
import traceback
import zlib

os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
os.environ["PADDLE_PDX_CACHE_HOME"] = tempfile.mkdtemp()

import numpy as np
import paddle
from safetensors.numpy import save_file


def noise(*shape):
    return np.random.RandomState(0).standard_normal(shape).astype("float32")


def fill(model):
    for key, tensor in model.state_dict().items():
        if not tensor.is_floating_point() or "inv_freq" in key:
            continue
        shape = tuple(tensor.shape)
        draw = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1.7, 1.7, shape)
        if len(shape) > 1:
            draw /= (shape[0] if len(shape) == 2 else np.prod(shape[1:])) ** 0.5
        else:
            draw = 0.03 * draw + (0 if key.endswith(("bias", "mean", "bias_ih", "bias_hh")) else 1)
        tensor.set_value(paddle.to_tensor(np.asarray(draw, "float32")).astype(tensor.dtype))


def reloaded(model):
    folder = tempfile.mkdtemp()
    try:
        turned = model.get_transpose_weight_keys() or []
    except NotImplementedError:
        turned = []
    arrays = {
        k: np.array(v.numpy().T if k in turned else v.numpy(), order="C")
        for k, v in model.get_hf_state_dict().items()
    }
    save_file(arrays, folder + "/model.safetensors", {"format": "pt"})
    return type(model).from_pretrained(
        folder, config=model.config, use_safetensors=True, convert_from_hf=True, dtype="float32"
    )


def plain(model, inputs):
    return model(inputs)


def read_picture(model, inputs):
    ids = paddle.to_tensor([[1, 7, 92, 90, 90, 90, 90, 8, 9]])
    given = {
        "input_ids": ids,
        "attention_mask": paddle.ones_like(ids),
        "pixel_values": paddle.to_tensor(inputs[0]),
    }
    return model.generate(
        given | {"image_grid_thw": paddle.to_tensor([[1, 4, 4]])}, max_new_tokens=5, use_cache=True
    )


def read_chart(model, inputs):
    given = {
        "input_ids": paddle.to_tensor([[1, 7, 90, 90, 90, 90, 8, 9]]),
        "images": paddle.to_tensor(inputs[0]),
    }
    return model.generate(given, max_new_tokens=5, use_cache=True)


PAGE, LINE = [noise(1, 3, 64, 96)], [noise(2, 3, 48, 96)]
BOXES = [np.array([[96, 96]], "float32"), noise(1, 3, 96, 96), np.ones([1, 2], "float32")]
DETR = {"num_queries": 12, "decoder_layers": 1, "num_labels": 4}
VIT = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 64,
    "window_size": 3,
    "global_attn_indexes": [1],
    "mlp_dim": 32,
}
TEXT = {
    "vocab_size": 100,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
MODELS = {
    "v5_det": ("text_detection.PPOCRV5MobileDet", {}, PAGE),
    "v5_server_det": ("text_detection.PPOCRV5ServerDet", {}, PAGE),
    "v6_det": ("text_detection.PPOCRV6SmallDet", {}, PAGE),
    "v5_rec": ("text_recognition.PPOCRV5MobileRec", {}, LINE),
    "v6_rec": ("text_recognition.PPOCRV6SmallRec", {}, LINE),
    "orientation": ("image_classification.PPLCNet", {}, PAGE),
    "unwarp": ("image_unwarping.UVDocNet", {}, PAGE),
    "rt_detr": ("object_detection.RTDETR", DETR, BOXES),
    "layout_v2": (
        "object_detection.PPDocLayoutV2",
        dict(DETR, class_thresholds=[0.3] * 4, class_order=[0, 1, 2, 3]),
        BOXES,
    ),
    "layout_v3": ("object_detection.PPDocLayoutV3", DETR, BOXES),
    "formula": (
        "formula_recognition.PPFormulaNet",
        {
            "vision_config": VIT,
            "text_config": {
                "vocab_size": 50,
                "max_position_embeddings": 6,
                "d_model": 32,
                "decoder_layers": 1,
                "decoder_ffn_dim": 32,
            },
        },
        [noise(1, 3, 64, 64)],
    ),
    "table": ("table_structure_recognition.SLANet", {"max_text_length": 6}, PAGE),
    "table_next": (
        "table_structure_recognition.SLANeXt",
        {"max_text_length": 6, "vision_config": VIT},
        [noise(1, 3, 64, 64)],
    ),
    "ocr_vl": (
        "doc_vlm.PaddleOCRVLForConditionalGeneration",
        dict(
            TEXT,
            head_dim=16,
            image_token_id=90,
            video_token_id=91,
            vision_start_token_id=92,
            rope_scaling={"mrope_section": [2, 3, 3], "rope_type": "default", "type": "default"},
            vision_config={
                "hidden_size": 32,
                "intermediate_size": 32,
                "num_hidden_layers": 1,
                "num_attention_heads": 2,
                "image_size": 56,
            },
        ),
        [noise(16, 3, 14, 14)],
        read_picture,
    ),
    "chart": (
        "doc_vlm.PPChart2TableInference",
        {
            "text_config": TEXT,
            "vision_config": dict(VIT, image_size=128),
            "image_token_index": 90,
            "image_seq_length": 4,
        },
        [noise(1, 3, 128, 128)],
        read_chart,
    ),
}


def describe(value):
    value = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    digest = (
        value.ravel()[:8].tolist()
        if value.dtype.kind == "i"
        else f"{np.abs(value).mean():.3g}/{value.std():.3g}"
    )
    return f"{value.dtype}{list(value.shape)} {digest}"


def drive(name, path, config, inputs, call=plain):
    family, title = path.split(".")
    stage = "import"
    try:
        kind = getattr(
            importlib.import_module(f"paddlex.inference.models.{family}.modeling"), title
        )
        stage = "build"
        model = kind(kind.config_class(**config))
        fill(model)
        stage = "from_pretrained"
        model = reloaded(model)
        model.eval()
        stage = "run"
        with paddle.no_grad():
            print("@@", name, *map(describe, call(model, inputs)), flush=True)
    except Exception as error:
        traceback.print_exc()
        print(
            "@@",
            name,
            "FAILS at",
            stage,
            type(error).__name__,
            str(error)[:160].replace("\n", " "),
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        drive(name, *MODELS[name])
