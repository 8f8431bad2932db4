"""What the drivers share: no network, weights that no framework draws, and reports of stages."""

import importlib
import os
import random
import sys
import traceback
import warnings
import zlib

import numpy as np
import paddle

os.environ.update(HF_HUB_OFFLINE="1", NO_ALBUMENTATIONS_UPDATE="1", MPLBACKEND="Agg")
warnings.filterwarnings("ignore")


def _stay_offline(event, args):
    is_remote = event == "socket.connect" and not isinstance(args[1], (str, bytes))
    if is_remote or event in ("socket.getaddrinfo", "socket.sendto"):
        raise OSError("the network is switched off in these drivers")


sys.addaudithook(_stay_offline)


def seed():
    random.seed(0)
    np.random.seed(0)
    paddle.seed(0)


def fix(net):
    """Draw every weight, and every vector that is not constant, from NumPy. Turn dropout off."""
    for name, parameter in net.named_parameters():
        old = parameter.numpy()
        is_constant = old.ndim < 2 and (old == old.flat[0]).all()
        if old.dtype.kind != "f" or is_constant or "proj_conv" in name:
            continue
        fan = np.prod(old.shape[1:]) if old.ndim > 2 else old.shape[0] if old.ndim == 2 else 100
        draw = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(old.shape)
        parameter.set_value((draw / np.sqrt(fan)).astype(old.dtype))
    for layer in net.sublayers():
        if "Drop" in type(layer).__name__ and hasattr(layer, "p"):
            layer.p = 0.0
        for key in ("drop_prob", "dropout", "drop_connect_rate"):
            if isinstance(vars(layer).get(key), float):
                setattr(layer, key, 0.0)
    return net


def show(value):
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (paddle.Tensor, np.ndarray)):
        return show(value.tolist())
    return f"{value:.6g}" if isinstance(value, (float, np.floating)) else str(value)


def stage(name, function, *args, **options):
    """Print the result or the error of a call. Words on the command line pick stages."""
    if sys.argv[1:] and not any(word in name for word in [*sys.argv[1:], "import"]):
        return
    try:
        # Parameters are counted as in a new process, since optimizers' checkpoints name them.
        with paddle.utils.unique_name.guard():
            line = f"ok {show(function(*args, **options))}".removesuffix(" None")
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        line = f"FAILS {type(error).__name__}: {' '.join(str(error).split()):.300}"
    print(f"@@ {name}: {line}", file=sys.__stdout__, flush=True)


def load(*names):
    """A stage that only imports."""
    for name in names:
        importlib.import_module(name)
