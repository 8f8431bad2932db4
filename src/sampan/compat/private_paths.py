"""Module paths that Paddle has and Sampan's own tree has not, such as `paddle.base.core`.

To provide one, write a module under `sampan/compat/` (or pick an existing one) and add a row:

    "base.core": "sampan.compat.core",

The path is then a module with that module's names, under `paddle` and `sampan` alike, which loads
on first use. A module of Sampan's own tree wins over a row, which then supplies the names that it
lacks, and a function keeps its name when a row shares it (`amp.auto_cast`).

One place is enough for an object that Paddle has in several: `inventory` knows the others. It also
supplies the placeholders, so a name that cannot work needs no line anywhere.
"""


def _homes(public: str, package: str, modules: str) -> dict[str, str]:
    """Paddle defines its public classes in these modules, so pickles and imports name them."""
    return {f"{package}.{module}": f"sampan.{public}" for module in modules.split()}


def _shared(module: str, paths: str) -> dict[str, str]:
    """One module of `sampan.compat` stands for all these paths."""
    return dict.fromkeys(paths.split(), f"sampan.compat.{module}")


# Single names, for a module of Sampan's own tree or a row's.
PRIVATE_NAMES: dict[str, str] = {
    "base.framework.dygraph_only": "sampan.compat.decorators:dygraph_only",
    "base.framework.static_only": "sampan.compat.decorators:static_only",
    "distributed.fleet.utils.hybrid_parallel_util.fused_allreduce_gradients": (
        "sampan.distributed.fleet.job:fused_allreduce_gradients"
    ),
    "base.framework.non_static_only": "sampan.compat.decorators:dygraph_only",
    "base.libpaddle.GeneratorState": "sampan.framework.random:GeneratorState",
    "base.libpaddle.NativeConfig": "sampan.inference.config:NativeConfig",
    "base.libpaddle.default_cpu_generator": "sampan.framework.random:Generator",
    "cuda.is_available": "sampan.device:is_available",
    "distributed.in_auto_parallel_align_mode": (
        "sampan.compat.private_functions:in_auto_parallel_align_mode"
    ),
    "distributed.parallel.ParallelEnv": "sampan.distributed:ParallelEnv",
    "distributed.parallel_helper._is_parallel_ctx_initialized": "sampan.distributed:is_initialized",
    "framework.ParamAttr": "sampan.nn.parameter:ParamAttr",
    "framework.Variable": "sampan.compat.internals:Variable",
    "framework._current_expected_place": "sampan.runtime.place:current_place",
    "framework._current_expected_place_": "sampan.runtime.place:current_place",
    "framework._no_check_dy2st_diff": "contextlib:nullcontext",
    "framework.disable_static": "sampan:disable_static",
    "framework.enable_static": "sampan:enable_static",
    "framework.grad": "sampan:grad",
    "framework.load": "sampan:load",
    "framework.random._manual_program_seed": "sampan:seed",
    "framework.save": "sampan:save",
    "io.reader.use_pinned_memory": "sampan.compat.private_functions:use_pinned_memory",
    "nn.clip._squared_l2_norm": "sampan.compat.private_functions:squared_l2_norm",
    "nn.layer.norm._BatchNormBase": "sampan.nn.layer.batch_norm:_BatchNormBase",
    "nn.spectral_norm": "sampan.nn.utils:spectral_norm",
    "utils.download._get_unique_endpoints": "sampan.compat.private_functions:unique_endpoints",
    "vision.transforms.functional._is_pil_image": "sampan.vision.transforms.images:is_pillow",
    "vision.transforms.functional._is_tensor_image": (
        "sampan.compat.private_functions:is_tensor_image"
    ),
    "vision.transforms.transforms._check_input": "sampan.compat.private_functions:jitter_range",
}

PRIVATE_PATHS: dict[str, str] = {
    **_homes("nn", "nn", "clip decode"),
    **_homes("nn", "nn.layer", "activation common container conv distance layers loss norm"),
    **_homes("nn", "nn.layer", "pooling rnn transformer vision"),
    **_homes("nn.initializer", "nn.initializer", "assign bilinear constant dirac kaiming normal"),
    **_homes("nn.initializer", "nn.initializer", "orthogonal uniform xavier"),
    **_homes("optimizer", "optimizer", "adadelta adagrad adam adamax adamw asgd lamb lbfgs"),
    **_homes("optimizer", "optimizer", "momentum nadam optimizer radam rmsprop rprop sgd"),
    **_homes("io", "io", "reader dataloader.batch_sampler dataloader.dataset dataloader.sampler"),
    **_homes("tensor", "tensor", "linalg manipulation math ops random stat"),
    "callbacks": "sampan.hapi.callbacks",
    "cuda": "sampan.device.cuda",
    "random": "sampan.framework.random",
    "io.dataloader.collate": "sampan.io.collate",
    "io.dataloader.worker": "sampan.io.workers",
    "distributed.communication.group": "sampan.distributed.groups",
    **_homes("distributed.checkpoint.metadata", "distributed.flex_checkpoint.dcp", "metadata"),
    **_homes(
        "distributed.checkpoint.weights",
        "distributed.flex_checkpoint.dcp",
        "full_param sharded_weight",
    ),
    **_homes(
        "distributed.checkpoint.folders",
        "distributed.flex_checkpoint.dcp",
        "load_state_dict save_state_dict",
    ),
    **_homes("amp.casting", "amp", "auto_cast"),
    "profiler.utils": "sampan.profiler",
    "base.executor": "sampan.static",
    "static.amp": "sampan.compat.static_amp",
    "nn.loss": "sampan.nn.layer.loss",
    "nn.modules": "sampan.nn",
    **_homes("nn", "nn.modules", "container module"),
    **_shared("legacy_ops", "_C_ops _legacy_C_ops"),
    **_shared("internals", "common_ops_import framework.io base base.data_feeder base.dygraph"),
    **_shared("internals", "base.framework base.layer_helper base.param_attr"),
    **_shared("core", "base.core base.libpaddle"),
    **_shared("fleet", "distributed.fleet distributed.fleet.fleet distributed.fleet.utils"),
    **_shared("parallel_layers", "distributed.fleet.layers.mpu.random"),
    **_shared("private_functions", "dataset.common incubate.jit utils.cpp_extension"),
    **_shared("decorators", "base.wrapped_decorator"),
    **_shared("timers", "distributed.fleet.utils.timer_helper"),
    **_shared("fused", "incubate incubate.nn incubate.nn.functional"),
    **_shared("fused", "incubate.nn.layer.fused_dropout_add incubate.nn.layer.fused_linear"),
    **_homes("metric", "metric", "metrics"),
    **_homes("vision.transforms", "vision.transforms", "functional transforms"),
}
