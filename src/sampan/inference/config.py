"""What a predictor is made from: the model's files, a thread count, and Paddle's many switches."""

import dataclasses
import enum
import operator
import os
import warnings
from collections.abc import Callable
from typing import Any

from sampan.compiler.backends.choice import has_bfloat16
from sampan.formats.model import Model, PathLike, load_model, model_from_bytes
from sampan.runtime import gpus
from sampan.runtime.place import name_of_gpu
from sampan.runtime.processors import thread_count


class PrecisionType(enum.IntEnum):
    """The precisions that Paddle's accelerators offer."""

    Float32, Int8, Half, Bfloat16 = range(4)


class PlaceType(enum.IntEnum):
    """The kinds of device."""

    UNK, CPU, GPU, XPU, CUSTOM = -1, 0, 1, 2, 4


def _switch(name: str, fixed: bool | None = None) -> Callable[..., None]:
    def switch(self: "Config", x: bool = True) -> None:
        self._switches[name] = bool(x) if fixed is None else fixed

    return switch


def _state(name: str, default: bool = False) -> Callable[["Config"], bool]:
    return lambda self: self._switches.get(name, default)


def _constant(value: Any) -> Callable[["Config"], Any]:
    return lambda self: value


def _hint(self: object, *args: Any, **kwargs: Any) -> None:
    """Tunes Paddle's own passes, caches or logs and changes no result, so it has no effect here."""


def _absent(what: str) -> Callable[..., None]:
    def refuse(self: "Config", *args: Any, **kwargs: Any) -> None:
        raise RuntimeError(
            f"paddle.inference.Config: {what} is not available, since Sampan's predictor runs on "
            "the CPU, or on a GPU through XLA"
        )

    return refuse


def _lower_precision(what: str) -> Callable[..., None]:
    def warn(self: "Config", *args: Any, **kwargs: Any) -> None:
        warnings.warn(f"Sampan has no {what} mode; the model runs as it was saved", stacklevel=2)

    return warn


class PassBuilder:
    """Paddle's list of passes. Sampan chooses its own, so the list is empty."""

    append_pass = insert_pass = delete_pass = set_passes = turn_on_debug = _hint

    def all_passes(self) -> list[str]:
        """Return no passes."""
        return []


@dataclasses.dataclass
class NativeConfig:
    """The few settings of Paddle's oldest predictor."""

    model_dir: str = ""
    prog_file: str = ""
    param_file: str = ""
    use_gpu: bool = False
    use_xpu: bool = False
    device: int = 0
    fraction_of_gpu_memory: float = 0.0
    specify_input_name: bool = False
    _threads: int = 1

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        return self._threads


class Config:
    """`Config(program, weights)`, `Config(folder, prefix)`, `Config(folder)` or a copy of one."""

    Precision = PrecisionType

    def __init__(self, model: "PathLike | Config" = "", params: PathLike | None = None) -> None:
        self._folder = self._program = self._weights = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads: int | None = None
        self._gpu: int | None = None
        self._bfloat16 = False
        self._pool_megabytes, self._tensorrt_level = 100, 3
        self._switches: dict[str, bool] = {}
        if isinstance(model, Config):
            vars(self).update(vars(model), _switches=dict(model._switches))
        else:
            self.set_model(model, params)

    def set_model(self, model: PathLike, params: PathLike | None = None) -> None:
        """Name the model, in any of the ways that the constructor takes."""
        self._folder = self._program = self._weights = ""
        if params is None:
            self._folder = os.fspath(model)
        elif os.path.isdir(model):
            self._program = os.path.join(model, params)
        else:
            self._program, self._weights = os.fspath(model), os.fspath(params)

    def set_prog_file(self, path: PathLike) -> None:
        """Name the `.json` or `.pdmodel` file."""
        self._program = os.fspath(path)

    def set_params_file(self, path: PathLike) -> None:
        """Name the `.pdiparams` file."""
        self._weights = os.fspath(path)

    def set_model_buffer(
        self, program: bytes | str, program_size: int, params: bytes, params_size: int
    ) -> None:
        """Give the contents of the two files instead of their paths."""
        program = program.encode() if isinstance(program, str) else bytes(program)
        self._buffers = program[:program_size], bytes(params[:params_size])

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._weights

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def _load(self) -> Model:
        if self._buffers is not None:
            return model_from_bytes(*self._buffers)
        if not (self._program or self._folder):
            raise ValueError("paddle.inference.Config names no model; call set_model() first")
        return load_model(self._program or self._folder, self._weights)

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        """Set the threads of one run in place of SAMPAN_NUM_THREADS. The processors cap them."""
        count = operator.index(cpu_math_library_num_threads)
        if count < 1:
            raise ValueError(f"the number of threads must be at least 1, but got {count}")
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        """Return the threads that were asked for, or else the default."""
        return self._threads or thread_count()

    def enable_mkldnn_bfloat16(self) -> None:
        """Let products with weights round to bfloat16, where the processor gains by it."""
        self._bfloat16 = has_bfloat16()
        if not self._bfloat16:
            warnings.warn(
                "this processor has no bfloat16 dot products for Sampan's native engine; "
                "the model runs as it was saved",
                stacklevel=2,
            )

    enable_onednn_bfloat16 = enable_mkldnn_bfloat16

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Run on a GPU, whatever the current device. The size of the pool is a tuning hint."""
        if why := gpus.why_absent(index := operator.index(device_id)):
            raise RuntimeError(
                f"paddle.inference.Config: GPU {index} is not available: {why}; "
                "or ask for the CPU instead (in PaddleOCR: use_gpu=False)"
            )
        if precision_mode != PrecisionType.Float32:
            _lower_precision(PrecisionType(precision_mode).name)(self)
        self._gpu, self._pool_megabytes = index, memory_pool_init_size_mb

    def disable_gpu(self) -> None:
        """Run on the CPU, whatever the current device. This is the default."""
        self._gpu = None

    def use_gpu(self) -> bool:
        """Whether `enable_use_gpu` is in force."""
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        """Return the number of that GPU."""
        return self._gpu or 0

    def memory_pool_init_size_mb(self) -> int:
        """Return the size that `enable_use_gpu` was given."""
        return self._pool_megabytes

    def fraction_of_gpu_memory_for_pool(self) -> float:
        """Return 0: Sampan sets no memory aside for a pool."""
        return 0.0

    def enable_profile(self) -> None:
        """Have each predictor report the times of its runs, when it is dropped or at exit."""
        self._switches["profile"] = True

    profile_enabled = _state("profile")

    def pass_builder(self) -> PassBuilder:
        """Return Paddle's list of passes."""
        return PassBuilder()

    def to_native_config(self) -> NativeConfig:
        """Return a copy of the files' names, the device and the threads."""
        return NativeConfig(
            self._folder,
            self._program,
            self._weights,
            use_gpu=self.use_gpu(),
            device=self.gpu_device_id(),
            specify_input_name=self.specify_input_name(),
            _threads=self.cpu_math_library_num_threads(),
        )

    def summary(self) -> str:
        """Describe the settings that have an effect."""
        model = "in memory" if self._buffers else self._program or self._folder
        device, threads = name_of_gpu(self._gpu), thread_count(self._threads)
        return f"model: {model}\ndevice: {device}\nthreads: {threads}\n"

    # These tune Paddle's own engine. Each is remembered for its getter, and has no other effect.
    enable_mkldnn = enable_onednn = _switch("onednn", True)
    disable_mkldnn = disable_onednn = _switch("onednn", False)
    mkldnn_enabled = onednn_enabled = _state("onednn", True)
    enable_onnxruntime, disable_onnxruntime = _switch("ort", True), _switch("ort", False)
    onnxruntime_enabled = _state("ort")
    switch_ir_optim, ir_optim = _switch("ir_optim"), _state("ir_optim", True)
    enable_new_ir, new_ir_enabled = _switch("new_ir"), _state("new_ir")
    disable_glog_info, glog_info_disabled = _switch("quiet", True), _state("quiet")
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _switch("feed"), _state("feed")
    switch_specify_input_names, specify_input_name = _switch("names"), _state("names")

    enable_memory_optim = delete_pass = enable_custom_passes = _hint
    enable_new_executor = enable_ort_optimization = set_optimization_level = enable_cinn = _hint
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = set_mkldnn_op = set_onednn_op = _hint
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = switch_ir_debug = _hint
    set_optim_cache_dir = use_optimized_model = enable_save_optim_model = set_bfloat16_op = _hint

    enable_mkldnn_int8 = enable_onednn_int8 = _lower_precision("int8")

    enable_xpu, enable_ipu = _absent("an XPU"), _absent("an IPU")
    enable_custom_device, enable_openvino_engine = _absent("this device"), _absent("OpenVINO")
    enable_tensorrt_engine = enable_tuned_tensorrt_dynamic_shape = _absent("TensorRT")
    set_trt_dynamic_shape_info = collect_shape_range_info = _absent("TensorRT")
    set_xpu_config = set_xpu_device_id = xpu_config = _absent("an XPU")
    set_ipu_config = set_ipu_custom_info = load_ipu_config = _absent("an IPU")
    enable_tensorrt_dla = _absent("TensorRT")
    use_xpu = tensorrt_engine_enabled = mkldnn_int8_enabled = _state("absent")
    onednn_int8_enabled = openvino_engine_enabled = shape_range_info_collected = _state("absent")
    tensorrt_dla_enabled = tensorrt_dynamic_shape_enabled = _state("absent")
    tuned_tensorrt_dynamic_shape = trt_allow_build_at_runtime = _state("absent")
    xpu_device_id, shape_range_info_path = _constant(0), _constant("")
    tensorrt_precision_mode = _constant(PrecisionType.Float32)

    # Without TensorRT or a GPU's mixed precision these have no effect in Paddle either.
    enable_tensorrt_inspector = _switch("inspector", True)
    tensorrt_inspector_enabled = _state("inspector")
    enable_tensorrt_varseqlen = _switch("varseqlen", True)
    tensorrt_varseqlen_enabled = _state("varseqlen")
    enable_tensorrt_explicit_quantization = _switch("quantization", True)
    tensorrt_explicit_quantization_enabled = _state("quantization")
    enable_tensorrt_memory_optim = mark_trt_engine_outputs = exp_disable_tensorrt_ops = _hint
    exp_disable_tensorrt_subgraph = exp_disable_tensorrt_dynamic_shape_ops = _hint
    exp_specify_tensorrt_subgraph_precision = exp_enable_use_cutlass = _hint
    exp_disable_mixed_precision_ops = exp_enable_mixed_precision_ops = _hint
    enable_low_precision_io = exp_sparse_conv_using_buffer = _hint

    def set_tensorrt_optimization_level(self, level: int) -> None:
        """Remember the level for its getter."""
        self._tensorrt_level = level

    def tensorrt_optimization_level(self) -> int:
        return self._tensorrt_level
