"""`paddle.version`: the Paddle release that Sampan follows, as a CPU build, and Sampan's own."""

sampan_version = "0.1.0"

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
commit = f"sampan-{sampan_version}"
is_tagged = True
with_mkl = "OFF"

# Paddle reports a missing toolkit with these strings, and programs compare against them.
cuda_version = cudnn_version = cinn_version = "False"
nccl_version = "0"
tensorrt_version = "None"
hip = hip_version = None


def cuda() -> str:
    """The CUDA version of this build: "False", as for Paddle's CPU builds."""
    return cuda_version


def cuda_archs() -> list[int]:
    """The GPU architectures of this build: none."""
    return []


def cudnn() -> str:
    """The cuDNN version of this build: "False"."""
    return cudnn_version


def cinn() -> str:
    """The CINN version of this build: "False"."""
    return cinn_version


def nccl() -> str:
    """The NCCL version of this build: "0"."""
    return nccl_version


def tensorrt() -> str:
    """The TensorRT version of this build: "None"."""
    return tensorrt_version


def mkl() -> str:
    """Whether this build bundles MKL: "OFF"."""
    return with_mkl


def xpu() -> str:
    """The version of an XPU toolkit in this build: "False"."""
    return "False"


xpu_xre = xpu_xccl = xpu_xhpc = xpu


def show() -> None:
    """Print the Paddle release that Sampan follows, and Sampan's own version."""
    for name in ("full_version", "major", "minor", "patch", "rc", "sampan_version"):
        print(f"{name}: {globals()[name]}")
