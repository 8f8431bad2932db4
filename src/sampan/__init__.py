"""Sampan runs PaddlePaddle programs and models without Paddle."""

import math as _math
import types as _types
import typing as _typing

# First, because it prepares the API modules that load after it.
from sampan.compat import names as _names

# isort: split
from sampan import device, framework, tensor, version
from sampan.compat.alias import install
from sampan.device import (
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    XPUPinnedPlace,
    XPUPlace,
    device_guard,
    get_cudnn_version,
    get_default_device,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_default_device,
    set_device,
)
from sampan.framework import (
    disable_signal_handler,
    finfo,
    get_default_dtype,
    iinfo,
    in_dynamic_mode,
    set_default_dtype,
)
from sampan.framework.batching import batch
from sampan.framework.flags import get_flags, set_flags
from sampan.framework.random import (
    Generator,
    get_cuda_rng_state,
    get_rng_state,
    manual_seed,
    seed,
    set_cuda_rng_state,
    set_rng_state,
)
from sampan.runtime.dtypes import DType as dtype
from sampan.runtime.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)
from sampan.runtime.dtypes import bool_ as bool
from sampan.runtime.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.runtime.place import CPUPlace
from sampan.runtime.printing import set_printoptions
from sampan.runtime.sizes import Size
from sampan.runtime.tensor import Tensor
from sampan.tensor import *

# Paddle has these only as methods and in `paddle.tensor`.
_NOT_AT_THE_TOP = """
    add_ ceil_ clamp_ clip_ create_tensor erfinv_ exp_ exponential_ fill_constant fill_diagonal_
    fill_diagonal_tensor fill_diagonal_tensor_ floor_ gaussian lerp_ mul_ put_along_axis_ random_
    reciprocal_ repeat round_ rsqrt_ scale_ sigmoid_ split_with_sizes sqrt_ top_p_sampling uniform_
    array_length array_read array_write create_array tensor_array_to_tensor
"""
for _name in _NOT_AT_THE_TOP.split():
    del globals()[_name]

__version__ = version.sampan_version

half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
short, int, long, uint16 = int16, int32, int64, bfloat16
e, pi, inf, nan, newaxis = _math.e, _math.pi, _math.inf, _math.nan, None

# Names that load on first use: "module" or "module:attribute". Each is repeated below for IDEs.
_LAZY = {
    "Model": "sampan.hapi:Model",
    "flops": "sampan.hapi:flops",
    "summary": "sampan.hapi:summary",
    "callbacks": "sampan.hapi.callbacks",
    "audio": "sampan.audio",
    "distribution": "sampan.distribution",
    "profiler": "sampan.profiler",
    "MmapStorage": "sampan.io.mapped:MmapStorage",
    "incubate": "sampan.incubate",
    "sparse": "sampan.sparse",
    "geometric": "sampan.geometric",
    "pir_utils": "sampan.pir_utils",
    "onnx": "sampan.onnx",
    "quantization": "sampan.quantization",
    "disable_static": "sampan.static.program:disable_static",
    "enable_static": "sampan.static.program:enable_static",
    "inverse": "sampan.linalg:inv",
    "static": "sampan.static",
    "eigvalsh": "sampan.linalg:eigvalsh",
    "norm": "sampan.linalg:norm",
    "cholesky": "sampan.linalg:cholesky",
    "signal": "sampan.signal",
    "fft": "sampan.fft",
    "linalg": "sampan.linalg",
    "text": "sampan.text",
    "inference": "sampan.inference",
    "jit": "sampan.jit",
    "get_autocast_gpu_dtype": "sampan.amp:get_autocast_gpu_dtype",
    "get_autocast_cpu_dtype": "sampan.amp:get_autocast_cpu_dtype",
    "get_autocast_dtype": "sampan.amp:get_autocast_dtype",
    "is_autocast_enabled": "sampan.amp:is_autocast_enabled",
    "autocast": "sampan.amp:autocast",
    "DataParallel": "sampan.distributed:DataParallel",
    "distributed": "sampan.distributed",
    "amp": "sampan.amp",
    "metric": "sampan.metric",
    "io": "sampan.io",
    "from_dlpack": "sampan.utils.dlpack:from_dlpack",
    "to_dlpack": "sampan.utils.dlpack:to_dlpack",
    "conv1d": "sampan.nn.functional:conv1d",
    "conv2d": "sampan.nn.functional:conv2d",
    "conv3d": "sampan.nn.functional:conv3d",
    "group_norm": "sampan.nn.functional:group_norm",
    "layer_norm": "sampan.nn.functional:layer_norm",
    "adaptive_avg_pool1d": "sampan.nn.functional:adaptive_avg_pool1d",
    "pdist": "sampan.nn.functional:pdist",
    "utils": "sampan.utils",
    "vision": "sampan.vision",
    "nn": "sampan.nn",
    "ParamAttr": "sampan.nn.parameter:ParamAttr",
    "create_parameter": "sampan.nn.parameter:create_parameter",
    "LazyGuard": "sampan.nn.initializer.defaults:LazyGuard",
    "load": "sampan.formats.checkpoint:load",
    "save": "sampan.formats.checkpoint:save",
    "grad": "sampan.autograd:grad",
    "regularizer": "sampan.regularizer",
    "optimizer": "sampan.optimizer",
    "autograd": "sampan.autograd",
    "api_tracer": "sampan.api_tracer",
}

if _typing.TYPE_CHECKING:
    from sampan import (
        amp,
        api_tracer,
        audio,
        autograd,
        distributed,
        distribution,
        fft,
        geometric,
        incubate,
        inference,
        io,
        jit,
        linalg,
        metric,
        nn,
        onnx,
        optimizer,
        pir_utils,
        profiler,
        quantization,
        regularizer,
        signal,
        sparse,
        static,
        text,
        utils,
        vision,
    )
    from sampan.amp import (
        autocast,
        get_autocast_cpu_dtype,
        get_autocast_dtype,
        get_autocast_gpu_dtype,
        is_autocast_enabled,
    )
    from sampan.autograd import grad
    from sampan.distributed import DataParallel
    from sampan.formats.checkpoint import load, save
    from sampan.hapi import Model, callbacks, flops, summary
    from sampan.io.mapped import MmapStorage
    from sampan.linalg import cholesky, eigvalsh, norm
    from sampan.linalg import inv as inverse
    from sampan.nn.functional import (
        adaptive_avg_pool1d,
        conv1d,
        conv2d,
        conv3d,
        group_norm,
        layer_norm,
        pdist,
    )
    from sampan.nn.initializer.defaults import LazyGuard
    from sampan.nn.parameter import ParamAttr, create_parameter
    from sampan.static.program import disable_static, enable_static
    from sampan.utils.dlpack import from_dlpack, to_dlpack
else:

    def __getattr__(name):
        return _names.missing_attribute(__name__, name)


# A star import leaves out the modules and `int`, as in Paddle: they would hide Python's own.
__all__ = [
    name
    for name, value in {**globals(), **_LAZY}.items()
    if name[0] != "_" and name != "int" and not isinstance(value, _types.ModuleType)
    if ":" in _LAZY.get(name, ":")
]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
