"""Reads a pickle into plain data and records, which only note the calls that the file asks for."""

import pickle
from typing import IO, Any, NamedTuple

_OTHER_FILES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data; run `git lfs pull`",
    b"PK\x03\x04": "is a zip archive, such as a PyTorch or .npz file, not a Paddle checkpoint",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<": "is a web page or XML, not a checkpoint; its download may have failed",
    b"\0\0\0\0": "is not a checkpoint; for a .pdiparams file use paddle.jit.load on its model",
}


class UnreadableError(ValueError):
    """The message continues a sentence that starts with the name of the file."""


class Record:
    """An object of the file. Each name that the file refers to becomes a subclass."""

    module = qualname = ""
    args: tuple[Any, ...]
    items: list[Any]
    entries: list[tuple[Any, Any]]
    state: Any = None

    def __new__(cls, *args: Any, **keywords: Any) -> "Record":
        self = object.__new__(cls)
        self.args = (*args, keywords) if keywords else args
        self.items, self.entries = [], []
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Any) -> None:
        self.items += list.copy(items)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries.append((key, value))

    def __call__(self, *args: Any) -> "Record":
        return Call(self, *args)


class Call(Record):
    """The result of calling another record, which is the first argument."""

    module, qualname = "operator", "call"


class Parts(NamedTuple):
    """What a record says, with values in place of the records inside it."""

    args: tuple[Any, ...]
    state: Any
    items: list[Any]
    entries: list[tuple[Any, Any]]


# Where one thing has several homes, by the version of Python, NumPy or Paddle.
_HOMES = {"__builtin__": "builtins", "copy_reg": "copyreg", "pathlib._local": "pathlib"}
_HOMES |= {"paddle.fluid.libpaddle": "paddle.base.libpaddle"}
_HOMES |= dict.fromkeys(("UserList", "UserString"), "collections")
_RENAMED = {
    "UserDict.IterableUserDict": "collections.UserDict",
    "builtins.long": "builtins.int",
    "builtins.unicode": "builtins.str",
    "builtins.xrange": "builtins.range",
    "pathlib.WindowsPath": "pathlib.PureWindowsPath",
}


def full_name(kind: type[Record]) -> str:
    """Return the name under which the tables know a class or function."""
    module = _HOMES.get(kind.module, kind.module).replace("numpy._core.", "numpy.core.")
    return _RENAMED.get(name := f"{module}.{kind.qualname}", name)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Record", (Record,), {"module": module, "qualname": name})


def read_records(file: IO[bytes]) -> Any:
    """Read one pickle from the present position of a file."""
    head = _head(file)
    if not head:
        raise UnreadableError("is empty")
    for signature, problem in _OTHER_FILES.items():
        if head.startswith(signature):
            raise UnreadableError(problem)
    try:
        return _Unpickler(file, encoding="latin1").load()
    except Exception as error:
        cut = isinstance(error, EOFError) or "truncated" in str(error)
        if cut and head.startswith(pickle.PROTO):
            raise UnreadableError("is truncated; copy or download it again") from None
        raise UnreadableError(f"is damaged, or is not a checkpoint: {error!r:.200}") from None


def _head(file: Any) -> bytes:
    if hasattr(file, "peek") and not file.seekable():
        return bytes(file.peek(32))
    start = file.tell()
    head: bytes = file.read(32)
    file.seek(start)
    return head
