"""Third-party networks, built from their own source with random weights."""

import importlib
import sys
import types

import sampan

PADDLECLAS = {
    "resnet50_vd": ("legendary_models.resnet", "ResNet50_vd", {}),
    "mobilenet_v3": ("legendary_models.mobilenet_v3", "MobileNetV3_small_x1_0", {}),
    "pplcnet": ("legendary_models.pp_lcnet", "PPLCNet_x1_0", {}),
    "vit": ("model_zoo.vision_transformer", "ViT_small_patch16_224", {"img_size": 64}),
}


def _only_the_backbones(wheels):
    """Skip the `__init__` files and the downloader, which import a dozen other packages."""
    backbones = "ppcls.arch.backbone"
    for name in ("ppcls", "ppcls.utils", "ppcls.arch", backbones, f"{backbones}.legendary_models"):
        sys.modules[name] = package = types.ModuleType(name)
        package.__path__ = [str(wheels.joinpath("paddleclas", *name.split(".")))]
    sys.modules["ppcls.utils.save_load"] = types.SimpleNamespace(load_dygraph_pretrain=None)
    importlib.import_module("ppcls.utils.logger").init_logger()


def networks(wheels):
    """Yield each network's name and layer. All take images of 3x64x64."""
    sampan.install()
    _only_the_backbones(wheels)
    sampan.seed(0)
    yield "resnet18", sampan.vision.models.resnet18()
    for name, (module, function, options) in PADDLECLAS.items():
        source = importlib.import_module(f"ppcls.arch.backbone.{module}")
        yield name, getattr(source, function)(class_num=100, **options)
