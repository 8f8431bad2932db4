"""ONNX's protobuf messages and element types, without the cost of importing `onnx`."""

import functools
import importlib.machinery
import importlib.util
from typing import Any

from sampan.runtime import dtypes

OPSET, IR_VERSION = 21, 10
# The oldest that a model can be exported for.
OLDEST_OPSET = 11
# The ops that only ONNX Runtime has.
ENGINE_DOMAIN = "com.microsoft"

# The dtypes that ONNX Runtime computes with, and their numbers in ONNX.
ELEMENT_TYPES = {
    dtypes.float32: 1,
    dtypes.uint8: 2,
    dtypes.int8: 3,
    dtypes.int16: 5,
    dtypes.int32: 6,
    dtypes.int64: 7,
    dtypes.bool_: 9,
    dtypes.float16: 10,
    dtypes.float64: 11,
}


@functools.cache
def messages() -> Any:
    """Return the module of the generated classes, which are the same objects as `onnx`'s."""
    package: Any = importlib.util.find_spec("onnx")
    finder = importlib.machinery.PathFinder
    spec: Any = finder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
