"""`paddle.inference`: running saved models."""

from sampan.inference.config import Config, PlaceType, PrecisionType
from sampan.inference.handles import DataType, Tensor, get_num_bytes_of_data_type
from sampan.inference.predictor import Predictor, PredictorPool, create_predictor
from sampan.version import full_version

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]


def get_version() -> str:
    """Return the release of Paddle that Sampan follows."""
    return f"version: {full_version}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Return (0, 0, 0), as a Paddle without TensorRT does."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
