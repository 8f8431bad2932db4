"""The methods of Tensor that are no function of the same name: conversions, fills and layout."""
# mypy: disable-error-code="misc"

from __future__ import annotations

import builtins
import math
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.device import Device, get_device
from sampan.framework.mode import is_saving
from sampan.runtime import dtypes, mutation, ops, strides
from sampan.runtime.anatomy import storage_of, view_of
from sampan.runtime.context import call_user, eager_only
from sampan.runtime.dtypes import DType, DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array
from sampan.runtime.place import Place, gpu_name
from sampan.runtime.residence import gpu_of, moved
from sampan.runtime.tensor import Tensor, extend_tensor, is_in_order, payload, share, view_chain
from sampan.tensor import creation, logic
from sampan.tensor.checks import one_of
from sampan.tensor.dense import TensorMemory
from sampan.tensor.shaping import flat
from sampan.tensor.spellings import Function, api, named, spelled, store
from sampan.tensor.striding import as_strided


def _converter(name: str, dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return ops.cast(self, dtype)

    return named(convert, name, __name__, f"Convert to {dtype.label}.")


def _sibling(name: str, make: Function) -> Function:
    def new(
        var: Tensor,
        size: Any,
        *,
        dtype: DTypeLike | None = None,
        device: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return make(size, dtype or var.dtype)

    doc = f"`{make.__name__}` with this tensor's dtype."
    return spelled(spread="size")(named(new, name, __name__, doc))


def _elsewhere(module: str, name: str) -> Callable[..., Any]:
    # These modules are built on this package, and load on first use.
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(f"sampan.{module}:{name}")(x, *args, **kwargs)

    return named(method, name, __name__, f"Call `paddle.{module}.{name}` on this tensor.")


def _sparse_only(name: str) -> Callable[..., Any]:
    def method(self: Tensor) -> Any:
        raise invalid(TypeError, f"{name}() needs a sparse tensor, but this one is dense")

    return named(method, name, __name__, "A method of the tensors of `paddle.sparse`.")


def _memory(x: Tensor, action: str) -> Array:
    """Return the elements as they lie in memory once that is shared."""
    eager_only(action)
    if is_in_order(storage_of(x)):
        return payload(x)  # type: ignore[no-any-return]
    *views, base = view_chain(x)
    # Nothing reads it, so it takes no pages.
    array = np.empty(base.dims, base.dtype.numpy)
    for view in (view_of(child) for child in reversed(views)):
        assert view is not None
        array = view.op.kernel(array, **view.attrs)
    return array


def _address(x: Tensor) -> int:
    return int(_memory(x, "a tensor's address").ctypes.data)


def _owner(array: Array) -> Array:
    return array if array.base is None else _owner(array.base)


def _is_dtype(spec: Any) -> bool:
    return not isinstance(spec, (str, Place)) or spec in dtypes.DTYPES


@extend_tensor
class TensorConveniences(TensorMemory):
    """Conversions, fills and facts about memory."""

    @property
    def is_cuda(self: Tensor) -> builtins.bool:
        """Whether a GPU has the elements."""
        return gpu_of(self) is not None

    @property
    def device(self: Tensor) -> Device:
        """The name of the device that holds the elements."""
        return Device(self.place)

    def get_device(self: Tensor) -> builtins.int:
        """Return the number of the GPU, which is -1 for the CPU."""
        return get_device(self)  # type: ignore[no-any-return]

    def to(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Convert to a dtype, a device or both, or to those of another tensor, in any order.

        As in Paddle, a dtype that is given as a string always makes a copy.
        """
        result, device, copy = self, None, kwargs.pop("copy", False)
        for keyword in kwargs:
            one_of(keyword, ("device", "dtype", "other", "blocking", "non_blocking"), "a keyword")
        for spec in (*args, *kwargs.values()):
            if spec is None or isinstance(spec, builtins.bool):
                continue
            if isinstance(spec, Tensor):
                result, device = result.astype(spec.dtype), spec.place
            elif _is_dtype(spec):
                result, copy = result.astype(spec), copy or isinstance(spec, str)
            else:
                device = spec
        result = moved(result, device)
        return ops.copy(self) if copy and result is self else result

    def _to(self: Tensor, device: Any = None, dtype: Any = None, blocking: Any = None) -> Tensor:
        # The in-place conversion on which PaddleNLP builds its own `Parameter.to`.
        dtype = None if dtype is None else dtypes.as_dtype(dtype)
        if (converted := self.to(device=device, dtype=dtype)) is not self:
            self.data = converted
        return self

    def cpu(self: Tensor) -> Tensor:
        """Return the tensor if it is on the host alone, and otherwise a copy that is."""
        return moved(self, "cpu")

    def cuda(self: Tensor, device_id: Any = None, blocking: builtins.bool = True) -> Tensor:
        """Return the tensor if it is on a GPU of this number, and otherwise a copy that is."""
        return moved(self, gpu_name(device_id))

    def pin_memory(self: Tensor, blocking: builtins.bool = True) -> Tensor:
        """Refuse: there is no pinned memory."""
        return self.to("gpu_pinned")

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """Convert to the dtype of `other`."""
        return ops.cast(self, other.dtype)

    def requires_grad_(self: Tensor, requires_grad: builtins.bool = True) -> Tensor:
        """Set `requires_grad`, and return the tensor."""
        self.stop_gradient = not requires_grad
        return self

    new_zeros = _sibling("new_zeros", creation.zeros)
    new_ones = _sibling("new_ones", creation.ones)
    new_empty = _sibling("new_empty", creation.empty)

    @api
    def new_full(
        self: Tensor,
        size: Any,
        fill_value: Any,
        *,
        dtype: DTypeLike | None = None,
        device: Any = None,
        requires_grad: builtins.bool = False,
        pin_memory: builtins.bool = False,
    ) -> Tensor:
        """`full` with this tensor's dtype."""
        return creation.full(size, fill_value, dtype or self.dtype)

    def fill_(x: Tensor, value: Any) -> Tensor:
        """Set every element to one number."""
        # A tensor that needs a gradient keeps its history, through which zeros pass.
        filler = ops.as_tensor(value, x.dtype)
        mutation.assign(x, filler if x.stop_gradient else ops.where(True, filler, x))
        return x

    def zero_(x: Tensor) -> Tensor:
        """Set every element to 0."""
        return x.fill_(0)

    def __lshift__(self: Tensor, y: Any, is_arithmetic: builtins.bool = True) -> Tensor:
        return logic.bitwise_left_shift(self, y, is_arithmetic)

    def __rshift__(self: Tensor, y: Any, is_arithmetic: builtins.bool = True) -> Tensor:
        return logic.bitwise_right_shift(self, y, is_arithmetic)

    def __rlshift__(self: Tensor, y: Any, is_arithmetic: builtins.bool = True) -> Tensor:
        shifted, count = ops.promoted(y, self)
        return logic.bitwise_left_shift(shifted, count, is_arithmetic)

    def __rrshift__(self: Tensor, y: Any, is_arithmetic: builtins.bool = True) -> Tensor:
        shifted, count = ops.promoted(y, self)
        return logic.bitwise_right_shift(shifted, count, is_arithmetic)

    def copy_(
        self: Tensor,
        other: Tensor,
        blocking: builtins.bool = True,
        non_blocking: builtins.bool = False,
    ) -> Tensor:
        """Take the elements and the shape of `other`, but not its history."""
        return store(self, ops.cast(other.detach(), self.dtype))

    def set_(
        self: Tensor,
        source: Tensor | None = None,
        shape: Sequence[Any] | None = None,
        stride: Sequence[Any] | None = None,
        offset: builtins.int = 0,
        name: str | None = None,
    ) -> Tensor:
        """Share the memory of `source`, or the part of its storage that the rest describes."""
        value = creation.zeros([0], self.dtype) if source is None else source.detach()
        if shape is not None or stride is not None or offset:
            shape = value.dims if shape is None else shape
            steps = stride or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            value = as_strided(value, shape, steps, offset)
        mutation.rebind(self, lambda former: value)
        return self

    def resize_(
        self: Tensor,
        shape: Sequence[Any],
        fill_zero: builtins.bool = False,
        name: str | None = None,
    ) -> Tensor:
        """Take a shape of any size, dropping elements at the end or adding zeros."""
        sizes = ops.as_ints(shape)
        count = math.prod(sizes)
        mutation.rebind(
            self, lambda former: ops.reshape(ops.pad(flat(former), [(0, count)])[:count], sizes)
        )
        return self

    def apply(self: Tensor, func: Function) -> Tensor:
        """Return `func(self)`, for a tensor that needs no gradient."""
        # A saved model may be trained, so all its inputs count as needing one.
        if not self.stop_gradient and not is_saving():
            raise invalid(RuntimeError, "the tensor needs a gradient")
        return call_user(func, self)  # type: ignore[no-any-return]

    def apply_(self: Tensor, func: Function) -> Tensor:
        """Replace the elements by `func(self)`."""
        return store(self, self.apply(func))

    def element_size(self: Tensor) -> builtins.int:
        """Return the bytes of one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    def is_contiguous(self: Tensor) -> builtins.bool:
        """Whether the elements lie in C order with no gaps."""
        return strides.is_contiguous(self)

    def contiguous(self: Tensor) -> Tensor:
        """Return the tensor if it is contiguous, and a copy otherwise."""
        return strides.contiguous(self)

    def stride(self: Tensor, dim: builtins.int | None = None) -> Any:
        """Return the distance in elements between neighbours, along one axis or each."""
        steps = [step // self.itemsize for step in _memory(self, "strides").strides]
        return steps if dim is None else steps[dim]

    def get_strides(self: Tensor) -> Any:
        """Return `stride()`."""
        return self.stride()

    strides = property(get_strides)

    @property
    def offset(self: Tensor) -> builtins.int:
        """The bytes from the start of the memory to the first element."""
        array = _memory(self, "a tensor's address")
        if is_in_order(storage_of(self)):
            return _address(self) - _address(view_chain(self)[-1])
        return int(array.ctypes.data - _owner(array).ctypes.data)

    def data_ptr(self: Tensor) -> builtins.int:
        """Return the address of the first element, which stays fixed from now on."""
        eager_only("a tensor's address")
        share(self)
        return _address(self)

    def is_same_shape(self: Tensor, y: Tensor) -> Any:
        """Whether two tensors have one shape."""
        return self.shape == y.shape

    def value(self: Tensor) -> Tensor:
        """Return the tensor itself."""
        return self

    def is_dense(self: Tensor) -> builtins.bool:
        """Whether all elements are stored, as in any tensor but a sparse one."""
        return True

    def is_sparse(self: Tensor) -> builtins.bool:
        """Whether only some elements are stored, as in the tensors of `paddle.sparse`."""
        return False

    is_sparse_coo = is_sparse_csr = is_selected_rows = is_dist = is_sparse

    def to_sparse_coo(self: Tensor, sparse_dim: int) -> Tensor:
        """Keep the slices of the first `sparse_dim` axes that are not all zero, in COO format."""
        eager_only("a sparse tensor")
        return pkgutil.resolve_name("sampan.sparse.creation:from_dense")(self, sparse_dim)

    def to_sparse_csr(self: Tensor) -> Tensor:
        """Keep the elements of a matrix, or of a batch, that are not zero, in CSR format."""
        return self.to_sparse_coo(self.ndim).to_sparse_csr()

    def coalesce(self: Tensor, name: str | None = None) -> Tensor:
        """A method of the tensors of `paddle.sparse`."""
        return _sparse_only("coalesce")(self)

    cols = _sparse_only("cols")
    crows = _sparse_only("crows")
    dense_dim = _sparse_only("dense_dim")
    indices = _sparse_only("indices")
    is_coalesced = _sparse_only("is_coalesced")
    nnz = _sparse_only("nnz")
    sparse_dim = _sparse_only("sparse_dim")
    to_dense = _sparse_only("to_dense")
    values = _sparse_only("values")

    cholesky = _elsewhere("linalg", "cholesky")
    cholesky_inverse = _elsewhere("linalg", "cholesky_inverse")
    cholesky_solve = _elsewhere("linalg", "cholesky_solve")
    cond = _elsewhere("linalg", "cond")
    corrcoef = _elsewhere("linalg", "corrcoef")
    cov = _elsewhere("linalg", "cov")
    eig = _elsewhere("linalg", "eig")
    eigvals = _elsewhere("linalg", "eigvals")
    eigvalsh = _elsewhere("linalg", "eigvalsh")
    householder_product = _elsewhere("linalg", "householder_product")
    inverse = _elsewhere("linalg", "inv")
    lstsq = _elsewhere("linalg", "lstsq")
    lu = _elsewhere("linalg", "lu")
    lu_unpack = _elsewhere("linalg", "lu_unpack")
    matrix_power = _elsewhere("linalg", "matrix_power")
    multi_dot = _elsewhere("linalg", "multi_dot")
    norm = _elsewhere("linalg", "norm")
    ormqr = _elsewhere("linalg", "ormqr")
    pca_lowrank = _elsewhere("linalg", "pca_lowrank")
    pinv = _elsewhere("linalg", "pinv")
    qr = _elsewhere("linalg", "qr")
    slogdet = _elsewhere("linalg", "slogdet")
    solve = _elsewhere("linalg", "solve")
    svd_lowrank = _elsewhere("linalg", "svd_lowrank")
    stft = _elsewhere("signal", "stft")
    istft = _elsewhere("signal", "istft")

    bool = _converter("bool", dtypes.bool_)
    byte = _converter("byte", dtypes.uint8)
    uint8 = _converter("uint8", dtypes.uint8)
    char = _converter("char", dtypes.int8)
    int8 = _converter("int8", dtypes.int8)
    short = _converter("short", dtypes.int16)
    int16 = _converter("int16", dtypes.int16)
    int = _converter("int", dtypes.int32)
    int32 = _converter("int32", dtypes.int32)
    long = _converter("long", dtypes.int64)
    int64 = _converter("int64", dtypes.int64)
    half = _converter("half", dtypes.float16)
    float16 = _converter("float16", dtypes.float16)
    bfloat16 = _converter("bfloat16", dtypes.bfloat16)
    float = _converter("float", dtypes.float32)
    float32 = _converter("float32", dtypes.float32)
    double = _converter("double", dtypes.float64)
    float64 = _converter("float64", dtypes.float64)
    cfloat = _converter("cfloat", dtypes.complex64)
    complex64 = _converter("complex64", dtypes.complex64)
    cdouble = _converter("cdouble", dtypes.complex128)
    complex128 = _converter("complex128", dtypes.complex128)
