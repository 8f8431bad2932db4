"""Reading pickles of plain data and numeric arrays without running anything that they name."""

import collections
import functools
import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from sampan.runtime import dtypes

_OTHER_FILES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data; run `git lfs pull`",
    b"PK\x03\x04": "is a zip archive, such as a PyTorch or .npz file, not a Paddle checkpoint",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<": "is a web page or XML, not a checkpoint; its download may have failed",
    b"\0\0\0\0": "is not a checkpoint; for a .pdiparams file use paddle.jit.load on its model",
}


class UnreadableError(ValueError):
    """The message continues a sentence that starts with the name of the file."""


# NumPy's own `__setstate__` methods trust their input, even with pointers. So a pickle only ever
# gets to fill in these stand-ins, and arrays are made from them through checked calls.
class _DType:
    def __init__(self, code: Any, *flags: Any) -> None:
        self.dtype = np.dtype(code if isinstance(code, str) else object)
        if self.dtype.kind not in "biufcSU":
            raise UnreadableError(f"holds an array of {self.dtype.name}; expected numbers or text")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    array: Any = None

    def __init__(self, *placeholders: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: Any, dtype: _DType, shape: Any, order: Any = "C") -> Any:
    data = data.encode("latin1") if isinstance(data, str) else data
    array = np.frombuffer(data, dtype.dtype).reshape(shape, order=order)
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _whole_array(*arguments: Any) -> _Array:
    made = _Array()
    made.array = _from_buffer(*arguments)
    return made


_ALLOWED: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _DType,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
    "numpy.core.numeric._frombuffer": _whole_array,
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),
    "builtins.bytes": lambda: b"",
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "sampan.runtime.dtypes.as_dtype": lambda label: dtypes.DTYPES[label],
    **{
        f"builtins.{kind.__name__}": kind
        for kind in (tuple, list, dict, set, frozenset, int, float, complex)
    },
}


def _full_name(module: str, name: str) -> str:
    return f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace(
        "__builtin__.", "builtins."
    )


def allows(module: str, name: str) -> bool:
    """Whether a pickle may refer to this class or function."""
    return _full_name(module, name) in _ALLOWED


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not allows(module, name):
            raise UnreadableError(
                f"refers to {f'{module}.{name}'[:100]!r}, which could run code; "
                "only tensors, arrays and plain Python data are loaded"
            )
        # A fresh wrapper, because a pickle can set attributes on whatever it is handed.
        return functools.partial(_ALLOWED[_full_name(module, name)])


def load(file: IO[bytes]) -> Any:
    """Read one pickle from the present position of a file."""
    start = file.tell()
    head = file.read(32)
    file.seek(start)
    if not head:
        raise UnreadableError("is empty")
    for signature, problem in _OTHER_FILES.items():
        if head.startswith(signature):
            raise UnreadableError(problem)
    try:
        content = _Unpickler(file, encoding="latin1").load()
        return replaced(content, lambda item: isinstance(item, _Array | _DType), _unwrapped)
    except UnreadableError:
        raise
    except Exception as error:
        cut = isinstance(error, EOFError) or "truncated" in str(error)
        if cut and head.startswith(pickle.PROTO):
            raise UnreadableError("is truncated; copy or download it again") from None
        raise UnreadableError(f"is damaged, or is not a checkpoint: {error!r:.200}") from None


def _unwrapped(stand_in: _Array | _DType) -> Any:
    return stand_in.array if isinstance(stand_in, _Array) else stand_in.dtype


def replaced(value: Any, chosen: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Convert the chosen items in a nest of containers. What was shared stays shared."""
    done: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if id(item) not in done:
            done[id(item)] = rebuild(item)
        return done[id(item)]

    def rebuild(item: Any) -> Any:
        if chosen(item):
            return convert(item)
        if isinstance(item, dict):
            rebuilt: dict[Any, Any] = (
                collections.OrderedDict() if type(item) is collections.OrderedDict else {}
            )
            rebuilt.update((key, visit(part)) for key, part in item.items())
            return rebuilt
        return type(item)(map(visit, item)) if isinstance(item, (list, tuple)) else item

    try:
        return visit(value)
    except RecursionError:
        raise UnreadableError("is nested too deeply, or contains itself") from None
    finally:
        done.clear()  # the two functions form a cycle, which would keep every array alive
