"""`paddle.onnx`: export to ONNX."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.onnx.schema import OLDEST_OPSET, OPSET
from sampan.formats.model import PathLike
from sampan.formats.saving import save_onnx
from sampan.jit.serialization import exported

__all__ = ["export"]


def export(
    layer: Any,
    path: PathLike,
    input_spec: Sequence[Any] | None = None,
    opset_version: int = 9,
    *,
    output_spec: Any = None,
    enable_onnx_checker: bool = True,
) -> None:
    """Save a layer or function as `path.onnx`, with its weights.

    An `opset_version` from 11 up is honoured. A lower one, such as Paddle's default, gives 21.
    """
    opset = opset_version if opset_version >= OLDEST_OPSET else OPSET
    if opset_version not in (9, opset):
        warnings.warn(f"the model gets ONNX opset {opset} instead of {opset_version}", stacklevel=2)
    if not os.path.basename(path):
        raise ValueError(f"expected a path like folder/name, without a suffix, but got {path!r}")
    model, losses = exported(layer, input_spec, "onnx", output_spec)
    for loss in losses:
        warnings.warn(loss, stacklevel=2)
    save_onnx(model, f"{os.fspath(path)}.onnx", opset)
