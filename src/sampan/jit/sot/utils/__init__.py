"""Paddle's names for the call table."""

from sampan.jit.sot.utils import paddle_api_config
from sampan.jit.sot.utils.paddle_api_config import (
    get_tensor_methods,
    is_break_graph_tensor_methods,
    is_inplace_api,
    is_not_supported_paddle_layer,
)
