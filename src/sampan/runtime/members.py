"""The attributes and methods of Tensor that concern its identity, shape and gradient."""
# mypy: disable-error-code="misc"

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from sampan.runtime import backward, dtypes, held_gradient, mutation, ops, residence, symbolic
from sampan.runtime.context import context, eager_only, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.names import unique_name
from sampan.runtime.op import Array, show_shape
from sampan.runtime.place import Place
from sampan.runtime.sizes import ElementCount, OpenCount, Size
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Hook, Tensor, adopt, current, extend_tensor, wrap


class HookHandle:
    """Removes a hook from the table that it was added to."""

    _keys = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks, self._hook_id = hooks, next(self._keys)
        hooks[self._hook_id] = hook

    def remove(self) -> bool:
        """Remove the hook, and return whether it was still there."""
        return self._hooks.pop(self._hook_id, None) is not None


def _can_borrow(value: Any) -> bool:
    """Whether a tensor can live in the memory of `value`. Others are copied, as in Paddle."""
    is_array = type(value) is np.ndarray and value.dtype in dtypes.DTYPES
    return is_array and value.flags.c_contiguous and value.flags.writeable


@extend_tensor
class TensorAttributes:
    """The state of a Tensor, and the methods that have no function of the same name."""

    persistable: bool = False
    # Code passes this to initializers; it has a meaning only in Paddle's old static graphs.
    block = None

    def __init__(
        self: Tensor,
        value: Any = (),
        *rest: Any,
        place: Any = None,
        dtype: dtypes.DTypeLike | None = None,
        name: str | None = None,
        stop_gradient: bool = True,
        persistable: bool = False,
        zero_copy: bool = False,
    ) -> None:
        if zero_copy and _can_borrow(value):
            eager_only("zero_copy=True")
            value = wrap(value.view(dtypes.DTYPES[value.dtype].numpy))
            value._storage.shared = True
            place = None if isinstance(place, Place) and place.is_cpu_place() else place
        if all(isinstance(size, int) for size in (value, *rest)):
            value, rest = ops.full((value, *rest), 0, dtypes.default_dtype()), ()
        if dtype is None and isinstance(value, (list, tuple)):
            dtype = dtypes.default_dtype()
        with no_grad():
            converted = ops.as_tensor(value, dtypes.as_dtype(dtype) if dtype else None)
            shares = converted is value and place is None and not rest
            value = mutation.detach(value) if shares else ops.copy(converted)
            for given in (*rest, place):
                value = residence.moved(value, given)
            adopt(self, value)
        self._stop_gradient, self.persistable = stop_gradient, persistable
        if name is not None:
            self.name = name

    @property
    def name(self) -> str:
        """A name that is unique unless the user set it."""
        if "_name" not in vars(self):
            self.name = unique_name("generated_tensor")
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        # A static program finds its variables by name, whichever program is the main one now.
        scope: Any = getattr(getattr(getattr(self, "_storage", None), "held", None), "scope", None)
        if hasattr(scope, "note_name"):
            scope.note_name(self)

    @property
    def shape(self: Tensor) -> Size:
        """The size of each axis. In static mode an open size reads as -1, as in Paddle."""
        if context.recorder is None:
            return Size((self._view or self._storage).held.shape)
        if static_program():
            return Size(-1 if isinstance(size, symbolic.Sym) else size for size in self.dims)
        return Size(self.dims)

    @property
    def size(self: Tensor) -> Any:
        """The number of elements. Calling it gives the shape."""
        dims = self.dims
        total = math.prod(dims)
        count: Any
        if isinstance(total, symbolic.Sym):
            count = object.__new__(OpenCount)
            vars(count).update(vars(total), original=total)
        else:
            count = ElementCount(total)
        count.dims = dims
        return count

    def dim(self: Tensor) -> int:
        """Return the number of axes."""
        return self.ndim

    ndimension = dim

    @property
    def T(self: Tensor) -> Tensor:
        """A view with all axes reversed."""
        return ops.transpose(self, range(self.ndim)[::-1])

    @property
    def mT(self: Tensor) -> Tensor:
        """A view with the last two axes swapped."""
        return ops.matrix_transpose(self)

    @property
    def place(self: Tensor) -> Place:
        """The GPU that has the elements, or else the CPU."""
        return residence.place_of(self)

    @property
    def inplace_version(self: Tensor) -> int:
        """How often the elements have been written in place."""
        eager_only("inplace_version")
        return self._storage.version

    def astype(self: Tensor, dtype: dtypes.DTypeLike) -> Tensor:
        """Convert to `dtype`. A tensor that has it already is returned itself."""
        return ops.cast(self, dtypes.as_dtype(dtype))

    def detach(self: Tensor) -> Tensor:
        """Return a tensor over the same memory, through which no gradient passes."""
        return mutation.detach(self)

    def detach_(self: Tensor) -> Tensor:
        """Cut this tensor off from its history."""
        self.stop_gradient = True
        current(self)._edge = None
        return self

    @property
    def data(self: Tensor) -> Tensor:
        """The same memory, without the history. Assigning to it shares another tensor's."""
        return mutation.detach(self)

    @data.setter
    def data(self: Tensor, value: Tensor) -> None:
        mutation.take_memory(self, value)

    def get_value(self: Tensor, scope: Any = None) -> Tensor:
        """In static mode, return what a scope has for a parameter or another stored variable."""
        if not (program := static_program()):
            raise invalid(RuntimeError, "scopes belong to static mode")
        return program.get_value(self, scope)  # type: ignore[no-any-return]

    @keeps_modes
    def set_value(self: Tensor, value: Any, scope: Any = None) -> None:
        """Replace the elements by those of a tensor or array of the same shape and dtype."""
        if (program := static_program()) and program.set_value(self, value, scope):
            return
        if scope is not None:
            raise invalid(ValueError, "only a stored variable of static mode is set in a scope")
        with no_grad():
            value = ops.as_tensor(value)
            fits = value.ndim == self.ndim and not any(map(symbolic.differ, value.dims, self.dims))
            if not fits or value.dtype is not self.dtype:
                given, held = (x.dtype.label + show_shape(x.dims) for x in (value, self))
                raise invalid(ValueError, f"got {given} for the tensor {self.name}, a {held}")
            mutation.assign(self, value)

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether the tensor has no history, so that `backward` leaves its gradient in `.grad`."""
        return current(self)._edge is None

    @property
    def requires_grad(self: Tensor) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self: Tensor, required: bool) -> None:
        self.stop_gradient = not required

    @property
    def grad(self: Tensor) -> Tensor | None:
        """The gradient that backward passes have accumulated."""
        return held_gradient.read(self)

    @grad.setter
    def grad(self: Tensor, gradient: Tensor | None) -> None:
        self = current(self)
        if context.recorder is not None:
            context.recorder.before_change(self, "grad")
        self._grad = gradient

    def gradient(self: Tensor) -> Array | None:
        """Return `.grad` as an array."""
        return None if self.grad is None else self.grad.numpy()

    def backward(
        self: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False
    ) -> None:
        """Add the gradient of this tensor to `.grad` of every leaf that it depends on."""
        backward.backward([self], [grad_tensor], retain_graph)

    def clear_gradient(self: Tensor, set_to_zero: bool = True) -> None:
        """Reset `.grad` to zeros, or to None."""
        if set_to_zero:
            held_gradient.clear(self)
        else:
            self.grad = None

    clear_grad = clear_gradient

    def register_hook(self: Tensor, hook: Hook) -> HookHandle:
        """Call `hook` on this tensor's gradient; a tensor that it returns takes its place."""
        eager_only("register_hook()")
        if self.stop_gradient:
            raise invalid(RuntimeError, "the tensor has stop_gradient=True, so it has no gradient")
        if self._edge is None:
            hooks = self._hooks = self._hooks or {}
            return HookHandle(hooks, hook)
        step, index = self._edge
        assert isinstance(step, Step)
        step.hooks = step.hooks or {}
        return HookHandle(step.hooks.setdefault(index, {}), hook)

    def retain_grads(self: Tensor) -> None:
        """Keep the latest backward pass's gradient in `.grad`, although the tensor is no leaf."""

        def keep(gradient: Tensor) -> None:
            self.grad = ops.copy(gradient)

        if not self.is_leaf:
            self.register_hook(keep)

    retain_grad = retain_grads
