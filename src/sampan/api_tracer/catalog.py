"""Which dotted names are tensor APIs: the ones that are recorded unasked, and may be replayed."""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

TENSOR_NAMESPACES = (
    "paddle",
    "paddle.Tensor",
    "paddle.audio.functional",
    "paddle.fft",
    "paddle.geometric",
    "paddle.incubate",
    "paddle.incubate.nn.functional",
    "paddle.linalg",
    "paddle.nn.functional",
    "paddle.nn.quant",
    "paddle.signal",
    "paddle.sparse",
    "paddle.sparse.nn.functional",
    "paddle.vision.ops",
)

# The subpackages in which Sampan defines them.
_SAMPAN_HOMES = ("tensor", *(name.split(".")[1] for name in TENSOR_NAMESPACES[2:]))

# Their constructors are recorded, so that `check` sees them, and never replayed.
CLASS_NAMESPACES = (
    "paddle.io",
    "paddle.metric",
    "paddle.nn",
    "paddle.nn.initializer",
    "paddle.optimizer",
    "paddle.optimizer.lr",
    "paddle.vision.ops",
    "paddle.vision.transforms",
)

# Paddle's own convolution layers bypass the public function, so the layer's call stands for it.
HIDDEN_CONVOLUTIONS = {
    "paddle.nn.Conv2D.forward": "paddle.nn.functional.conv2d",
    "paddle.nn.Conv3D.forward": "paddle.nn.functional.conv3d",
}

# Functions that share those namespaces, and act on files, settings, devices or the tape.
_NOT_ON_TENSORS = re.compile(
    r"""_.* | (async_)?save | load | read_file | clear_.* | install | (manual_)?seed
    | (get|enable|disable|monkey_patch|in|is_compiled|register|use)_.* | set_(?!value$).+
    | is_\w+_enabled | no_grad | autocast | (new|original)_init | .*dlpack | sdp_kernel
    | summary | flops | batch | check_shape | [if]info | create_(parameter|tensor)
    | grad | gradient | backward | retain_grads | requires_grad_ | apply_? | data_ptr
    | is_dist | cuda | pin_memory | value""",
    re.VERBOSE,
)
_OPERATOR = re.compile(
    r"""__( r?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)
    | eq|ne|lt|le|gt|ge | neg|pos|abs|invert | getitem|setitem|len
    | bool|nonzero|int|long|float|complex|index )__""",
    re.VERBOSE,
)


def names_tensor_api(api: str) -> bool:
    """Whether the name alone allows `api` to be a function of tensors."""
    namespace, _, name = api.rpartition(".")
    if namespace == "paddle.Tensor" and _OPERATOR.fullmatch(name):
        return True
    return (
        namespace in TENSOR_NAMESPACES
        and not name[:1].isupper()
        and not _NOT_ON_TENSORS.fullmatch(name)
    )


def names_class(api: str) -> bool:
    namespace, _, name = api.rpartition(".")
    return namespace in CLASS_NAMESPACES and name[:1].isupper()


def is_tensor_api(api: str, function: Any) -> bool:
    """Whether `function`, found under the name `api`, is a tensor API.

    A module's attributes include whatever it imported, so the function's home counts too.
    """
    if not (names_tensor_api(api) and inspect.isroutine(function)):
        return False
    if api.startswith("paddle.Tensor."):
        return True
    package, _, home = (getattr(inspect.unwrap(function), "__module__", None) or "").partition(".")
    homes = ("compat", *_SAMPAN_HOMES) if api.startswith("paddle.incubate.") else _SAMPAN_HOMES
    return package == "paddle" or (package == "sampan" and home.startswith(homes))


def resolve(paddle: ModuleType, name: str) -> Any:
    """What `name` (`paddle.nn.Linear`) stands for in `paddle`, or None."""
    root, *parts = name.split(".")
    if root != "paddle" or any(part.startswith("_") for part in parts[:-1]):
        return None
    found: Any = paddle
    for part in parts:
        if not isinstance(found, ModuleType | type):
            return None
        found = getattr(found, part, None)
        if isinstance(found, ModuleType) and found.__name__.split(".")[0] != paddle.__name__:
            return None
    return found


def recordable_names(paddle: ModuleType) -> Iterator[str]:
    """Every tensor API and every class of the listed namespaces that `paddle` has."""
    if paddle.__name__ == "paddle":
        yield from HIDDEN_CONVOLUTIONS
    for namespace in dict.fromkeys(TENSOR_NAMESPACES + CLASS_NAMESPACES):
        owner = resolve(paddle, namespace)
        for name in dir(owner) if owner is not None else ():
            api = f"{namespace}.{name}"
            found = getattr(owner, name, None)
            if is_tensor_api(api, found) or (
                names_class(api) and _is_own_class(found, name, paddle)
            ):
                yield api


def _is_own_class(found: Any, name: str, paddle: ModuleType) -> bool:
    return (
        isinstance(found, type)
        and found.__name__ == name  # one name for a class that has two
        and found.__module__.split(".")[0] == paddle.__name__
        and found.__init__ is not object.__init__  # type: ignore[misc]
        and name not in ("Layer", "Parameter")
    )
