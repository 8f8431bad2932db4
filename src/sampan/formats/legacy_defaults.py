"""What an attribute means where a legacy file leaves it out.

These are the defaults of Paddle's ops, which often differ from those of its Python functions.
Empty lists are not listed, and a dtype is its number in the format.
"""

from typing import Any

from sampan.formats.releases import Release

# fmt: off
_SHARED: dict[str, dict[str, Any]] = {
    "fake_quantize_abs_max fake_quantize_dequantize_abs_max": {"bit_length": 8, "round_type": 1},
    "fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max": {
        "bit_length": 8, "round_type": 1, "quant_axis": 0,
    },
    "fake_quantize_range_abs_max fake_quantize_moving_average_abs_max"
    " fake_quantize_dequantize_moving_average_abs_max": {"bit_length": 8, "round_type": 1},
    "fake_channel_wise_dequantize_max_abs": {
        "quant_bits": [8], "quant_axis": 0, "x_num_col_dims": 1,
    },
    "quantize_linear dequantize_linear": {
        "quant_axis": 0, "bit_length": 8, "round_type": 0, "only_observer": False,
    },
    "gru": {
        "activation": "tanh", "gate_activation": "sigmoid", "is_reverse": False,
        "origin_mode": False,
    },
    "lstm": {
        "use_peepholes": True, "is_reverse": False, "gate_activation": "sigmoid",
        "cell_activation": "tanh", "candidate_activation": "tanh",
    },
    "sequence_pool": {"pooltype": "AVERAGE", "pad_value": 0.0},
    "sequence_conv": {"contextStart": 0},
    "sequence_pad": {"padded_length": -1},
    "assert Assert": {"summarize": -1},
    "lod_reset": {"append": False},
    "fc": {"in_num_col_dims": 1, "padding_weights": False},
    "lrn": {"n": 5, "k": 2.0, "alpha": 1e-4, "beta": 0.75, "data_format": "AnyLayout"},
    "spectral_norm": {"dim": 0, "power_iters": 1, "eps": 1e-12},
    "space_to_depth": {"blocksize": 2},
    "anchor_generator": {"stride": [16.0, 16.0], "offset": 0.5},
    "density_prior_box": {
        "clip": True, "flatten_to_2d": False, "step_w": 0.0, "step_h": 0.0, "offset": 0.5,
    },
    "yolov3_loss": {
        "class_num": 1, "ignore_thresh": 0.7, "downsample_ratio": 32, "use_label_smooth": True,
        "scale_x_y": 1.0,
    },
    "warpctc": {"blank": 0, "norm_by_times": False},
    "warprnnt": {"blank": 0, "fastemit_lambda": 0.0},
    "hierarchical_sigmoid": {"num_classes": 2},
    "viterbi_decode": {"include_bos_eos_tag": True},
    "segment_pool": {"pooltype": "SUM"},
    "graph_send_recv graph_send_ue_recv graph_send_uv": {
        "message_op": "ADD", "reduce_op": "SUM", "out_size": [0],
    },
    "fft_c2r": {"last_dim_size": 0},
    "frame overlap_add": {"axis": -1},
    "cholesky cholesky_solve": {"upper": False},
    "triangular_solve": {"upper": True, "transpose": False, "unitriangular": False},
    "qr": {"mode": "reduced"},
    "svd": {"full_matrices": False},
    "eigh eigvalsh": {"UPLO": "L"},
    "lu": {"pivots": True},
    "lu_unpack": {"unpack_ludata": True, "unpack_pivots": True},
    "lstsq": {"rcond": 0.0, "driver": "gels"},
    "matrix_rank": {"tol": 0.0, "hermitian": False, "use_default_tol": True},
    "nanmedian": {"keepdim": True, "mode": "avg"},
    "histogram": {"bins": 100, "min": 0, "max": 0, "density": False},
    "tril_indices": {"rows": 0, "cols": 0, "offset": 0, "dtype": 3},
    "triu_indices": {"row": 0, "col": 0, "offset": 0, "dtype": 3},
    "randperm": {"dtype": 3},
    "shard_index": {"ignore_value": -1},
    "relu6": {"threshold": 6.0},
    "brelu": {"t_min": 0.0, "t_max": 24.0},
    "leaky_relu": {"alpha": 0.02},
    "prelu": {"data_format": "NCHW", "mode": "all"},
    "rrelu": {"lower": 0.125, "upper": 0.33333334, "is_test": False},
    "thresholded_relu": {"threshold": 1.0, "value": 0.0},
    "elu celu": {"alpha": 1.0},
    "selu": {"scale": 1.050701, "alpha": 1.6732632},
    "gelu": {"approximate": False},
    "swish": {"beta": 1.0},
    "mish": {"threshold": 20.0},
    "hard_swish": {"threshold": 6.0, "scale": 6.0, "offset": 3.0},
    "hard_sigmoid": {"slope": 0.2, "offset": 0.5},
    "softplus": {"beta": 1.0, "threshold": 20.0},
    "softshrink": {"lambda": 0.5},
    "hard_shrink": {"threshold": 0.5},
    "maxout flatten2 flatten": {"axis": 1},
    "gumbel_softmax": {"temperature": 1.0, "hard": False, "axis": -1},
    "softmax log_softmax elementwise_add elementwise_sub": {"axis": -1},
    "elementwise_mul elementwise_div elementwise_floordiv": {"axis": -1},
    "elementwise_mod elementwise_pow elementwise_max": {"axis": -1},
    "elementwise_min equal not_equal less_than less_equal": {"axis": -1},
    "greater_than greater_equal": {"axis": -1},
    "scale": {"scale": 1.0, "bias": 0.0, "bias_after_scale": True},
    "increment": {"step": 1.0},
    "pow": {"factor": 1.0},
    "round": {"decimals": 0},
    "logit": {"eps": 1e-06},
    "stanh": {"scale_a": 0.67, "scale_b": 1.7159},
    "isclose allclose": {"rtol": "1e-5", "atol": "1e-8", "equal_nan": False},
    "matmul_v2": {"trans_x": False, "trans_y": False},
    "matmul": {"transpose_X": False, "transpose_Y": False, "alpha": 1.0},
    "mul": {"x_num_col_dims": 1, "y_num_col_dims": 1},
    "cross": {"dim": 9},
    "dist": {"p": 2.0},
    "addmm": {"Beta": 1.0, "Alpha": 1.0},
    "fill_constant": {"value": 0.0, "dtype": 5},
    "fill_any_like": {"value": 0.0, "dtype": -1},
    "fill_any": {"value": 0.0},
    "fill_constant_batch_size_like": {
        "dtype": 5, "value": 0.0, "input_dim_idx": 0, "output_dim_idx": 0,
    },
    "empty unique_consecutive": {"dtype": 5},
    "eye": {"num_columns": -1, "dtype": 5},
    "uniform_random": {
        "min": -1.0, "max": 1.0, "dtype": 5, "seed": 0, "diag_num": 0, "diag_step": 0,
        "diag_val": 1.0,
    },
    "gaussian_random": {"mean": 0.0, "std": 1.0, "seed": 0, "dtype": 5},
    "randint": {"dtype": 3, "seed": 0},
    "multinomial": {"num_samples": 1, "replacement": False},
    "multiclass_nms3 multiclass_nms2 multiclass_nms": {
        "normalized": True, "background_label": 0, "nms_threshold": 0.3, "nms_eta": 1.0,
    },
    "matrix_nms": {
        "normalized": True, "background_label": 0, "post_threshold": 0.0, "use_gaussian": False,
        "gaussian_sigma": 2.0,
    },
    "nms": {"iou_threshold": 1.0},
    "generate_proposals_v2 distribute_fpn_proposals": {"pixel_offset": True},
    "roi_align": {
        "pooled_height": 1, "pooled_width": 1, "spatial_scale": 1.0, "sampling_ratio": -1,
        "aligned": False,
    },
    "roi_pool": {"pooled_height": 1, "pooled_width": 1, "spatial_scale": 1.0},
    "psroi_pool": {
        "pooled_height": 1, "pooled_width": 1, "spatial_scale": 1.0, "output_channels": 1,
    },
    "yolo_box": {
        "class_num": 1, "conf_thresh": 0.01, "downsample_ratio": 32, "clip_bbox": True,
        "scale_x_y": 1.0, "iou_aware": False, "iou_aware_factor": 0.5,
    },
    "prior_box": {
        "flip": True, "clip": True, "step_w": 0.0, "step_h": 0.0, "offset": 0.5,
        "min_max_aspect_ratios_order": False,
    },
    "box_coder": {"code_type": "encode_center_size", "box_normalized": True, "axis": 0},
    "deformable_conv deformable_conv_v1": {
        "strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "deformable_groups": 1,
        "groups": 1,
    },
    "tensor_array_to_tensor": {"axis": 0, "use_stack": False},
    "gather index_add concat stack unbind": {"axis": 0},
    "index_select": {"dim": 0},
    "put_along_axis": {"Reduce": "assign", "Include_self": True},
    "scatter": {"overwrite": True},
    "index_put": {"accumulate": False},
    "lookup_table_v2 lookup_table": {"padding_idx": -1},
    "one_hot_v2": {"depth": -1, "dtype": 5, "allow_out_of_range": False},
    "sequence_mask": {"maxlen": -1},
    "flatten_contiguous_range": {"start_axis": 1, "stop_axis": 1},
    "split unstack": {"axis": 0, "num": 0},
    "repeat_interleave": {"Repeats": 0, "dim": 0},
    "tril_triu": {"diagonal": 0, "lower": False},
    "diag_v2": {"offset": 0, "padding_value": 0.0},
    "diag_embed": {"offset": 0, "dim1": -2, "dim2": -1},
    "diagonal trace": {"offset": 0, "axis1": 0, "axis2": 1},
    "pad": {"pad_value": 0.0},
    "pad2d": {"mode": "constant", "pad_value": 0.0, "data_format": "NCHW"},
    "pad3d": {"mode": "constant", "value": 0.0, "data_format": "NCDHW"},
    "pixel_shuffle": {"upscale_factor": 1, "data_format": "NCHW"},
    "pixel_unshuffle": {"downscale_factor": 1, "data_format": "NCHW"},
    "channel_shuffle": {"data_format": "NCHW"},
    "shuffle_channel": {"group": 1},
    "temporal_shift": {"shift_ratio": 0.25, "data_format": "NCHW"},
    "softmax_with_cross_entropy": {
        "soft_label": False, "use_softmax": True, "ignore_index": -100, "axis": -1,
    },
    "sigmoid_cross_entropy_with_logits": {"normalize": False, "ignore_index": -100},
    "kldiv_loss": {"reduction": "mean", "log_target": False},
    "nll_loss": {"ignore_index": -100, "reduction": "mean"},
    "label_smooth": {"epsilon": 0.0},
    "batch_norm sync_batch_norm": {
        "is_test": False, "momentum": 0.9, "epsilon": 1e-05, "data_layout": "NCHW",
        "use_global_stats": False, "trainable_statistics": False,
    },
    "layer_norm": {"epsilon": 1e-05, "begin_norm_axis": 1},
    "group_norm": {"epsilon": 1e-05, "data_layout": "NCHW"},
    "instance_norm": {"epsilon": 1e-05},
    "affine_channel": {"data_layout": "AnyLayout"},
    "dropout": {
        "dropout_prob": 0.5, "is_test": False, "dropout_implementation": "downgrade_in_infer",
    },
    "rnn": {
        "dropout_prob": 0.0, "is_bidirec": False, "input_size": 10, "hidden_size": 100,
        "num_layers": 1, "mode": "RNN_TANH", "seed": 0, "is_test": False,
    },
    "reduce_sum": {"dim": [0], "out_dtype": -1, "keep_dim": False, "reduce_all": False},
    "reduce_mean reduce_max reduce_min reduce_prod reduce_amax reduce_amin reduce_all": {
        "dim": [0], "keep_dim": False, "reduce_all": False,
    },
    "reduce_any frobenius_norm": {"dim": [0], "keep_dim": False, "reduce_all": False},
    "logsumexp": {"axis": [0], "keepdim": False, "reduce_all": False},
    "p_norm": {"porder": 2.0, "axis": -1, "keepdim": False, "asvector": False},
    "norm": {"epsilon": 1e-10},
    "arg_max arg_min": {"keepdims": False, "flatten": False, "dtype": 3},
    "cumsum logcumsumexp": {"axis": -1, "flatten": False, "exclusive": False, "reverse": False},
    "cumprod": {"exclusive": False, "reverse": False},
    "cummax cummin": {"axis": -1, "dtype": 3},
    "kthvalue": {"k": 1, "axis": -1, "keepdim": False},
    "mode": {"axis": -1, "keepdim": False},
    "argsort": {"axis": -1, "descending": False},
    "top_k_v2": {"k": 1, "axis": -1, "largest": True, "sorted": True},
    "top_k": {"k": 1},
    "unique": {"return_index": False, "return_inverse": False, "return_counts": False,
"dtype": 3, "is_sorted": False},
    "searchsorted": {"out_int32": False, "right": False},
    "bincount": {"minlength": 0},
    "nearest_interp_v2 linear_interp_v2 bilinear_interp_v2 trilinear_interp_v2": {
        "data_layout": "NCHW", "out_d": 0, "out_h": 0, "out_w": 0, "interp_method": "bilinear",
        "align_corners": True, "align_mode": 1,
    },
    "bicubic_interp_v2": {
        "data_layout": "NCHW", "out_d": 0, "out_h": 0, "out_w": 0, "interp_method": "bilinear",
        "align_corners": True, "align_mode": 1,
    },
    "nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp": {
        "data_layout": "NCHW", "out_d": 0, "out_h": 0, "out_w": 0, "scale": 0.0,
        "interp_method": "bilinear", "align_corners": True, "align_mode": 1,
    },
    "grid_sampler": {"mode": "bilinear", "padding_mode": "zeros", "align_corners": True},
    "affine_grid": {"align_corners": True},
    "conv2d depthwise_conv2d conv2d_transpose depthwise_conv2d_transpose": {
        "strides": [1, 1], "paddings": [0, 0], "padding_algorithm": "EXPLICIT", "dilations": [1, 1],
        "groups": 1, "data_format": "NCHW",
    },
    "conv3d": {
        "strides": [1, 1, 1], "paddings": [0, 0, 0], "padding_algorithm": "EXPLICIT",
        "dilations": [1, 1, 1], "groups": 1, "data_format": "NCDHW",
    },
    "conv3d_transpose": {
        "strides": [1, 1, 1], "paddings": [0, 0, 0], "padding_algorithm": "EXPLICIT",
        "dilations": [1, 1, 1], "groups": 1, "data_format": "NCHW",
    },
    "pool2d": {
        "ceil_mode": False, "exclusive": True, "data_format": "NCHW", "global_pooling": False,
        "adaptive": False, "padding_algorithm": "EXPLICIT", "strides": [1, 1], "paddings": [0, 0],
    },
    "pool3d": {
        "ceil_mode": False, "exclusive": True, "data_format": "NCDHW", "global_pooling": False,
        "adaptive": False, "padding_algorithm": "EXPLICIT", "strides": [1, 1, 1],
        "paddings": [0, 0, 0],
    },
    "unpool": {"output_size": [0, 0], "strides": [1, 1], "paddings": [0, 0], "data_format": "NCHW"},
    "unpool3d": {
        "strides": [1, 1, 1], "paddings": [0, 0, 0], "output_size": [0, 0, 0],
        "data_format": "NCDHW",
    },
    "max_pool2d_with_index": {
        "strides": [1, 1], "paddings": [0, 0], "global_pooling": False, "adaptive": False,
        "ceil_mode": False,
    },
    "max_pool3d_with_index": {
        "strides": [1, 1, 1], "paddings": [0, 0, 0], "global_pooling": False, "adaptive": False,
        "ceil_mode": False,
    },
}
# fmt: on
_DEFAULTS = {type: values for types, values in _SHARED.items() for type in types.split()}


def defaults_of(type: str, release: Release) -> dict[str, Any]:
    """Return the defaults of an op in the release that wrote a file."""
    found = _DEFAULTS.get(type, {})
    if type == "trace" and release < (2, 0):
        return found | {"axis1": -2, "axis2": -1}
    if type.endswith("quantize_linear") and release >= (3, 0):
        return found | {"qmin": -128, "qmax": 127}
    if type == "logsumexp" and release >= (3, 2):
        return found | {"axis": []}
    return found
