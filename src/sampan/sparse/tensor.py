"""The sparse tensor: positions in a NumPy array, and a dense tensor of values with the history."""

from __future__ import annotations

import copy
import math
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.anatomy import set_memory, storage_of
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape
from sampan.runtime.tape import Missing
from sampan.runtime.tensor import Tensor, wrap


def _not_dense() -> Exception:
    hint = "use paddle.sparse, or the tensor's to_dense() or values()"
    return invalid(TypeError, f"expected a dense tensor, but got a sparse one; {hint}")


def _later(name: str) -> Callable[..., Any]:
    # The functions are built on this class.
    return lambda x, *args: pkgutil.resolve_name(f"sampan.sparse:{name}")(x, *args)


def _of_values(name: str) -> Any:
    return property(
        lambda x: getattr(x._values, name), lambda x, value: setattr(x._values, name, value)
    )


def _part(position: int) -> Any:
    """No guard covers the parts, so a graph that read one would keep it for every later call."""

    def read(x: SparseTensor) -> Any:
        eager_only("a sparse tensor")
        return x._parts[position]

    return property(read)


class SparseTensor(Tensor):
    """A tensor in COO or CSR format. Both keep a position for each entry, in `_places`.

    The entries of a CSR tensor are in the order of their rows.
    """

    def __init__(
        self, places: Array, values: Tensor, shape: Sequence[int], csr: bool, coalesced: bool
    ) -> None:
        eager_only("a sparse tensor")
        self._parts = places, values, tuple(shape), csr, coalesced
        # A dense op finds the type here, and an error where it looks for elements or history.
        set_memory(self, storage_of(wrap(Missing(self._shape, values.dtype.numpy, _not_dense))))
        self._stop_gradient = False

    _places: Array = _part(0)
    _values: Tensor = _part(1)
    _shape: Shape = _part(2)
    _csr: bool = _part(3)
    _coalesced: bool = _part(4)

    @property
    def _edge(self) -> Any:  # type: ignore[override]
        raise _not_dense()

    @property
    def dims(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    dtype = _of_values("dtype")
    is_leaf = _of_values("is_leaf")
    name = _of_values("name")
    place = _of_values("place")
    stop_gradient = _of_values("stop_gradient")

    def _with(self, values: Tensor) -> SparseTensor:
        """Return other values at the same positions."""
        shape = (*self._shape[: len(self._places)], *values.dims[1:])
        return SparseTensor(self._places, values, shape, self._csr, self._coalesced)

    def _index(self) -> list[Tensor]:
        return [ops.as_tensor(row) for row in self._places]

    def _expect_format(self, csr: bool) -> None:
        if self._csr != csr:
            raise invalid(TypeError, f"expected a tensor in {'CSR' if csr else 'COO'} format")

    def is_sparse(self) -> bool:
        return True

    def is_dense(self) -> bool:
        return False

    def is_sparse_coo(self) -> bool:
        return not self._csr

    def is_sparse_csr(self) -> bool:
        return self._csr

    def is_coalesced(self) -> bool:
        """Whether the positions are known to be in order, with none repeated."""
        self._expect_format(csr=False)
        return self._coalesced

    def nnz(self) -> int:
        """Return the number of entries."""
        return self._places.shape[1]  # type: ignore[no-any-return]

    def sparse_dim(self) -> int:
        """Return the number of axes that positions address."""
        return 2 if self._csr else len(self._places)

    def dense_dim(self) -> int:
        """Return the number of axes of one entry."""
        return self.ndim - len(self._places)

    def values(self) -> Tensor:
        """Return the entries, one after another along the first axis."""
        return self._values

    def indices(self) -> Tensor:
        """Return the positions of a COO tensor: a row for each sparse axis."""
        self._expect_format(csr=False)
        return ops.as_tensor(self._places)

    def crows(self) -> Tensor:
        """Return where each row of a CSR tensor starts. Each matrix of a batch counts from 0."""
        self._expect_format(csr=True)
        sizes = self._shape[:-1]
        counts = np.bincount(flat_places(self._places[:-1], sizes), minlength=math.prod(sizes))
        ends = counts.reshape(math.prod(sizes[:-1]), sizes[-1]).cumsum(1)
        return ops.as_tensor(np.pad(ends, [(0, 0), (1, 0)]).ravel().astype(self._places.dtype))

    def cols(self) -> Tensor:
        """Return the column of each entry of a CSR tensor."""
        self._expect_format(csr=True)
        return ops.as_tensor(self._places[-1])

    def to_dense(self) -> Tensor:
        """Return the dense tensor. As in Paddle, the last entry of a repeated position wins."""
        return ops.scatter(ops.full(self._shape, 0, self.dtype), self._index(), self._values)

    def to_sparse_coo(self, sparse_dim: int | None = None) -> SparseTensor:
        """Return the same entries in COO format, with the sparse axes that they have."""
        return SparseTensor(self._places, self._values, self._shape, False, self._coalesced)

    def to_sparse_csr(self) -> SparseTensor:
        """Return a matrix or a batch of them in CSR format."""
        if self.ndim not in (2, 3) or self.dense_dim():
            counts = f"{len(self._places)} sparse and {self.dense_dim()} dense ones"
            raise invalid(ValueError, f"the CSR format has 2 or 3 sparse axes, not {counts}")
        merged = self if self._csr else self.coalesce()
        return SparseTensor(merged._places, merged._values, self._shape, True, merged._coalesced)

    def coalesce(self, name: str | None = None) -> SparseTensor:
        """Put the entries in order, and add those of one position."""
        if self._coalesced:
            return self._with(self._values)
        places, groups = distinct(self._places)
        values = group_sums(self._values, groups, places.shape[1])
        return SparseTensor(places, values, self._shape, self._csr, True)

    @property
    def grad(self) -> Tensor | None:
        """The gradient of the values, at their positions."""
        return None if self._values.grad is None else self._with(self._values.grad)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        self._values.grad = None if gradient is None else self._picked(gradient)

    def _picked(self, source: Tensor) -> Tensor:
        """Return the elements of a tensor of this shape at these positions."""
        if not isinstance(source, SparseTensor):
            return ops.gather(source, self._index())
        places, groups = distinct(np.concatenate([self._places, source._places], 1))
        sums = group_sums(source._values, groups[self.nnz() :], places.shape[1])
        return rows_of(sums, groups[: self.nnz()])

    def backward(self, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
        seed = None if grad_tensor is None else self._picked(grad_tensor)
        self._values.backward(seed, retain_graph)

    def retain_grads(self) -> None:
        self._values.retain_grads()

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        self._values.clear_gradient(set_to_zero)

    retain_grad, clear_grad = retain_grads, clear_gradient

    def detach(self) -> Tensor:
        return self._with(self._values.detach())

    data = property(detach)  # type: ignore[assignment]

    def clone(self) -> Tensor:  # type: ignore[override]
        return self._with(ops.copy(self._values))

    def astype(self, dtype: dtypes.DTypeLike) -> Tensor:
        return self._with(self._values.astype(dtype))

    __add__ = _later("add")
    __sub__ = _later("subtract")
    __mul__ = __rmul__ = _later("multiply")
    __truediv__ = _later("divide")
    __matmul__ = _later("matmul")
    __neg__ = _later("neg")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return SparseTensor, self._parts

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self._with(copy.deepcopy(self._values, memo))

    def __repr__(self) -> str:
        state = f"dtype={self.dtype}, place={self.place}, stop_gradient={self.stop_gradient}"
        lines = [f"Tensor(shape={list(self._shape)}, {state}"]
        for name in ("crows", "cols", "values") if self._csr else ("indices", "values"):
            start, array = f"       {name}=", ops.elements(getattr(self, name)(), "printing")
            lines.append(start + np.array2string(array, separator=", ", prefix=start))
        return ", \n".join(lines) + ")"


def sparse(x: Any) -> SparseTensor:
    """Check an argument."""
    eager_only("a sparse tensor")
    if not isinstance(x, SparseTensor):
        given = "dense one" if isinstance(x, Tensor) else type(x).__name__
        raise invalid(TypeError, f"expected a sparse tensor, but got a {given}")
    return x


def arranged(like: SparseTensor, places: Array, values: Tensor, shape: Shape) -> SparseTensor:
    """Make a tensor of the format of `like` from entries in any order."""
    result = SparseTensor(places.astype(like._places.dtype), values, shape, False, False)
    return result.to_sparse_csr() if like._csr else result


def flat_places(places: Array, sizes: Shape) -> Array:
    """Number positions in C order."""
    return np.ravel_multi_index(tuple(places), sizes)  # type: ignore[return-value]


def distinct(places: Array) -> tuple[Array, Array]:
    """Return the distinct positions in order, and the number among them of each given one."""
    count = places.shape[1]
    order = np.lexsort(places[::-1]) if len(places) else np.arange(count)
    ordered, starts = places[:, order], np.ones(count, bool)
    starts[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(0)
    groups = np.empty(count, np.int64)
    groups[order] = starts.cumsum() - 1
    return ordered[:, starts], groups


def rows_of(values: Tensor, rows: Array) -> Tensor:
    """Pick entries by their numbers."""
    return ops.gather(values, [ops.as_tensor(rows)])


def group_sums(values: Tensor, groups: Array, count: int) -> Tensor:
    """Add up the entries of each of `count` groups."""
    zeros = ops.full((count, *values.dims[1:]), 0, values.dtype)
    return ops.scatter(zeros, [ops.as_tensor(groups)], values, 0, "add")
