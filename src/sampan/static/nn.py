"""`paddle.static.nn`: explicit control flow, and layers as functions."""

from sampan.static.control_flow import case, cond, switch_case, while_loop
from sampan.static.host import py_func
from sampan.static.layers import batch_norm, conv2d, conv3d, embedding, fc, group_norm, layer_norm

__all__ = [
    "batch_norm",
    "case",
    "cond",
    "conv2d",
    "conv3d",
    "embedding",
    "fc",
    "group_norm",
    "layer_norm",
    "py_func",
    "switch_case",
    "while_loop",
]
