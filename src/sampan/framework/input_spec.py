"""InputSpec: the shape and dtype that a compiled function expects of a tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor


class InputSpec:
    """Describes an input. A size of None or -1 is open: one graph serves all its values."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: dtypes.DTypeLike | None = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, (list, tuple)):
            raise TypeError(f"InputSpec: shape must be a list or tuple, but got {shape!r}")
        if not all(n is None or (isinstance(n, (int, np.integer)) and n >= -1) for n in shape):
            raise ValueError(f"InputSpec: sizes must be None, -1 or not negative, but got {shape}")
        self.shape = tuple(-1 if size is None else int(size) for size in shape)
        self.dtype = dtypes.as_dtype(dtype or "float32")
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """Describe a tensor."""
        return cls(tensor.dims, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray[Any, Any], name: str | None = None) -> InputSpec:
        """Describe an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Put an axis in front."""
        (size,) = batch_size if isinstance(batch_size, Sequence) else [batch_size]
        self.shape = InputSpec([size, *self.shape]).shape
        return self

    def unbatch(self) -> InputSpec:
        """Remove the first axis."""
        if not self.shape:
            raise ValueError("InputSpec.unbatch: the shape has no axis to remove")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


def matched(spec: Any, value: Any, label: str) -> Iterator[tuple[Any, tuple[int | None, ...]]]:
    """Check a nest of arguments against a nest of specs. Yield each tensor with its open shape."""
    if isinstance(spec, Tensor):
        spec = InputSpec.from_tensor(spec)
    if isinstance(spec, InputSpec) and isinstance(value, (Tensor, np.ndarray)):
        shape, dtype = tuple(value.shape), dtypes.as_dtype(value.dtype)
        fits = len(shape) == len(spec.shape) and all(
            n in (-1, m) for n, m in zip(spec.shape, shape)
        )
        if not fits or dtype is not spec.dtype:
            given, wanted = (
                dtype.label + show_shape(shape),
                spec.dtype.label + show_shape(spec.shape),
            )
            raise ValueError(f"{label} is a {given} tensor, but its InputSpec says {wanted}")
        yield value, tuple(None if size == -1 else size for size in spec.shape)
    elif isinstance(spec, dict) and isinstance(value, dict):
        for key in spec.keys() & value.keys():
            yield from matched(spec[key], value[key], f"{label}[{key!r}]")
    elif isinstance(spec, (list, tuple)) and isinstance(value, (list, tuple)):
        for position, pair in enumerate(zip(spec, value)):
            yield from matched(*pair, f"{label}[{position}]")
