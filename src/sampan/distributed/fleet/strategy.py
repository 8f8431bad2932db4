"""`DistributedStrategy`: it takes all of Paddle's settings, and `check` says which cannot work."""

import copy
from typing import Any

_SPLIT = "it splits a model over devices"
# Switches that are off by default, each with why it has to stay so or what to do instead.
_REFUSED = {
    **dict.fromkeys(["sharding", "pipeline", "tensor_parallel"], _SPLIT),
    **dict.fromkeys(["auto", "semi_auto", "auto_search", "heter_ccl_mode"], _SPLIT),
    **dict.fromkeys(
        ["localsgd", "adaptive_localsgd", "dgc", "fp16_allreduce"],
        "ranks exchange their exact gradients after every backward pass",
    ),
    **dict.fromkeys(["adam_d2sum", "is_fl_ps_mode", "is_with_coordinator"], "it needs servers"),
    **dict.fromkeys(["asp", "qat", "lars"], "it rewrites a static program"),
    "elastic": "the ranks of a job are fixed",
    "amp": "use paddle.amp.auto_cast",
    "lamb": "use paddle.optimizer.Lamb",
    "gradient_merge": "accumulate gradients under the model's no_sync()",
    "sync_batch_norm": "use paddle.nn.SyncBatchNorm.convert_sync_batchnorm",
}
_SPLITTING_DEGREES = [
    f"{axis}_degree"
    for axis in ["mp", "pp", "sharding", "sep", "ep", "moe_sharding", "cp", "cp_sharding"]
]
_TUNED_AXES = """
    mp pp sharding dp sep dp_sep pp_tp ep moe_sharding default_comm_group cp cp_sharding dp_cp cp_mp
"""
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(_REFUSED, False),
    "fuse_grad_size_in_MB": 32,
    "gradient_scale_configs": {"scale_strategy": "avg", "scale_gradient": False},
    "hybrid_configs": {
        "dp_degree": -1,
        **dict.fromkeys(_SPLITTING_DEGREES, 1),
        **{f"{axis}_configs": {} for axis in _TUNED_AXES.split()},
        "enable_optimizer_timer": False,
        "split_norm_comm": False,
    },
    "hybrid_parallel_order": ["dp", "pp", "sharding", "sep", "cp", "mp"],
    # The rest changes no result: it tunes Paddle's engine, or belongs to a refused switch.
    **dict.fromkeys(["a_sync", "sync_nccl_allreduce", "fuse_all_reduce_ops", "split_data"], True),
    **dict.fromkeys(["recompute", "find_unused_parameters", "fuse_grad_merge"], False),
    **dict.fromkeys(["use_hierarchical_allreduce", "_calc_comm_same_stream"], False),
    **dict.fromkeys(["cudnn_exhaustive_search", "cudnn_batchnorm_spatial_persistent"], False),
    **dict.fromkeys(["hierarchical_allreduce_inter_nranks", "nccl_comm_num"], 1),
    **dict.fromkeys(["build_strategy", "execution_strategy"]),
    "without_graph_optimization": True,
    "last_comm_group_size_MB": 1.0,
    "_fuse_grad_size_in_TFLOPS": 50.0,
    "fuse_grad_size_in_num": 8,
    "conv_workspace_size_limit": 512,
    "pipeline_configs": {"micro_batch_size": 1, "accumulate_steps": 1, "schedule_mode": "1F1B"},
    "tensor_parallel_configs": {"tensor_parallel_degree": 1, "tensor_init_seed": -1},
    "gradient_merge_configs": {"k_steps": 1, "avg": True},
    **{
        f"{name}_configs": {}
        for name in ["a_sync", "amp", "qat", "recompute", "sharding", "lars", "lamb"]
    },
    **{f"{name}_configs": {} for name in ("localsgd", "adaptive_localsgd", "dgc")},
}


class DistributedStrategy:
    """Settings as attributes. Assigning to a table of `..._configs` updates the given keys."""

    def __init__(self) -> None:
        vars(self).update({name: copy.deepcopy(value) for name, value in _DEFAULTS.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _DEFAULTS:
            raise TypeError(f"{name} is not a attribute of DistributedStrategy")
        if name == "hybrid_configs":
            value = dict(value)
            self.hybrid_parallel_order = value.pop("order", vars(self)["hybrid_parallel_order"])
            if unknown := sorted(value.keys() - _DEFAULTS[name].keys()):
                raise ValueError(f"DistributedStrategy: hybrid_configs has no keys {unknown}")
        vars(self)[name] = {**vars(self)[name], **value} if name.endswith("_configs") else value

    def __repr__(self) -> str:
        changed = (f"{k}={v!r}" for k, v in vars(self).items() if v != _DEFAULTS[k])
        return f"DistributedStrategy({', '.join(changed)})"


def check(strategy: DistributedStrategy, ranks: int) -> None:
    """Refuse what is no plain data parallelism over `ranks` processes."""
    settings = vars(strategy)
    degrees, scaling = settings["hybrid_configs"], settings["gradient_scale_configs"]
    asked = {f"{name}=True": why for name, why in _REFUSED.items() if settings[name]}
    asked |= {f"{name}={degrees[name]}": _SPLIT for name in _SPLITTING_DEGREES if degrees[name] > 1}
    if scaling["scale_strategy"] != "avg":
        asked[f"scale_strategy={scaling['scale_strategy']!r}"] = "gradients are averaged"
    if asked:
        listed = "; ".join(f"{setting} ({why})" for setting, why in asked.items())
        raise NotImplementedError(
            f"Sampan's fleet has data parallelism only, and the strategy asks for {listed}"
        )
    if degrees["dp_degree"] not in (-1, 1, ranks):
        raise ValueError(f"dp_degree is {degrees['dp_degree']}, but {ranks} ranks were started")
