"""Views and the Tensor class, with the state that eager and captured code share.

A tensor's payload is a NumPy array, or under capture a graph value. Operators and methods are
defined in terms of ops, so later modules add them with `extend_tensor`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.dtypes import DTYPES, DType
from sampan.runtime.mirror import Mirror
from sampan.runtime.op import Op, Shape, TensorType
from sampan.runtime.packing import Packed
from sampan.runtime.storage import Storage, hold
from sampan.runtime.tape import LEAF, Edge, Saved, Step

if TYPE_CHECKING:
    from sampan.runtime.members import TensorAttributes
    from sampan.runtime.operators import TensorOperators
    from sampan.runtime.protocols import TensorProtocols
    from sampan.tensor.methods import TensorMethods

    class _Members(TensorAttributes, TensorOperators, TensorProtocols, TensorMethods):  # type: ignore[misc]
        ...
else:
    _Members = object

T = TypeVar("T", bound=type)
# For each axis, the axis whose elements it continues without a gap, if there is one.
Links = tuple[int | None, ...]
Hook = Callable[["Tensor"], "Tensor | None"]


class View:
    """How a tensor derives from its parent, with the payload as of one version of the storage."""

    __slots__ = ("attrs", "data", "dense", "op", "origin", "parent", "source", "tracks", "version")

    parent: Tensor
    op: Op
    attrs: dict[str, Any]
    data: Any
    held: Any
    version: int
    # What the storage held then. Sharing it may put the same elements into other memory.
    origin: Any
    # The parent's own view and edge when this one was last derived.
    source: tuple[View | None, Edge | None]
    # The elements lie in C order with no gaps, so that a reshape can share them.
    dense: bool
    # Gradients pass from the view to its parent.
    tracks: bool


View.held = vars(View)["data"]


class Tensor(_Members):
    """An n-dimensional array that can track gradients."""

    __slots__ = ("__dict__", "__weakref__", "_edge", "_stop_gradient", "_storage", "_view")

    _storage: Storage
    _view: View | None
    _edge: Edge | None
    _stop_gradient: bool
    # A tensor, None, or a `held_gradient.Cleared`.
    _grad: Any = None
    _hooks: dict[int, Hook] | None = None
    # What this tensor was before an in-place change of shape; older views derive from that.
    _former: Tensor | None = None
    # False on what stands for a view with gaps: an input or a result of a graph.
    _dense = True
    _links: Links | None = None

    @property
    def dims(self) -> Shape:
        """The shape as a tuple, which is cheaper than `shape`."""
        if context.recorder is not None:
            self = context.recorder.stand_in(self)
        return (self._view or self._storage).held.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        """The element type."""
        if context.recorder is not None:
            self = context.recorder.stand_in(self)
        return DTYPES[(self._view or self._storage).held.dtype]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        if context.recorder is not None:
            self = context.recorder.stand_in(self)
        return len((self._view or self._storage).held.shape)

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients stop here. True unless the tensor is, or comes from, a trainable."""
        return current(self)._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self = current(self)
        if context.recorder is not None and bool(stop) is not self._stop_gradient:
            context.recorder.before_change(self, "stop_gradient")
        self._stop_gradient = bool(stop)
        if stop and self._view is not None:
            self._view.tracks = False

    def __hash__(self) -> int:
        return id(self)


def extend_tensor(members: T) -> T:
    """Add the members of a class to Tensor. Type checkers and IDEs see it as a base class."""
    for name, member in vars(members).items():
        if name not in _CLASS_BOOKKEEPING:
            setattr(Tensor, name, member)
    return members


_CLASS_BOOKKEEPING = {*vars(type("Empty", (), {})), "__hash__", "__annotations__"}
_CLASS_BOOKKEEPING |= {"__firstlineno__", "__static_attributes__", "__annotate_func__"}
_new = object.__new__


# The `_former` of a tensor that has let go of its memory, which only older views still hold.
FORGOTTEN = _new(Tensor)


def wrap(data: Any) -> Tensor:
    """Make a tensor that owns `data`: an array that nothing else holds, or a value.

    The array has no gaps. Its axes lie in C's order unless the native engine has made it.
    """
    storage = _new(Storage)
    storage.data = data
    storage.version = 0
    storage.shared = False
    tensor = _new(Tensor)
    tensor._storage = storage
    tensor._view = tensor._edge = None
    tensor._stop_gradient = True
    return tensor


def wrap_mirror(mirror: Mirror) -> Tensor:
    """Make a tensor that owns `mirror`."""
    tensor = wrap(None)
    hold(tensor._storage, mirror)
    return tensor


def is_real(tensor: Tensor) -> bool:
    """Whether a tensor has elements now, on any device, as opposed to a value of a graph."""
    return isinstance(tensor._storage.held, (np.ndarray, Mirror))


def alias(storage: Storage, view: View | None = None, edge: Edge | None = None) -> Tensor:
    """Make a tensor over existing storage, whose gradient goes to `edge`."""
    tensor = _new(Tensor)
    tensor._storage, tensor._view, tensor._edge = storage, view, edge
    tensor._stop_gradient = edge is None
    return tensor


def adopt(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` the same elements, with the same history, as `source`."""
    tensor._storage, tensor._view = source._storage, source._view
    tensor._edge, tensor._stop_gradient = source._edge, source._stop_gradient


def current(tensor: Tensor) -> Tensor:
    """Return the tensor that holds the present state: its stand-in under capture, refreshed."""
    if context.recorder is not None:
        tensor = context.recorder.stand_in(tensor)
    view, storage = tensor._view, tensor._storage
    if view is not None and (
        view.version != storage.version or (storage.shared and view.origin is not storage.held)
    ):
        _refresh(tensor)
    return tensor


def is_in_order(storage: Storage) -> bool:
    """Whether the memory of a storage is laid out as its shape says."""
    held = storage.held
    return type(held) is not np.ndarray or held.flags.c_contiguous


def share(tensor: Tensor) -> None:
    """Fix the memory of a tensor, in C's order, before other code gets hold of it."""
    storage = tensor._storage
    if isinstance(storage.data, np.ndarray) and not storage.data.flags.c_contiguous:
        storage.data = storage.data.copy()
    storage.shared = True


def payload(tensor: Tensor) -> Any:
    """Return the array, or under capture the graph value. The caller must not change it."""
    if tensor._view is None and context.recorder is None:
        return tensor._storage.data
    tensor = current(tensor)
    return (tensor._view or tensor._storage).data


def type_of(tensor: Tensor) -> TensorType:
    """Return the shape and dtype."""
    return TensorType(tensor.dims, tensor.dtype)


def edge_of(tensor: Tensor) -> Edge | None:
    """Return where the gradient of a `current` tensor goes, or None if it needs none."""
    return None if tensor._stop_gradient else tensor._edge or (tensor, LEAF)


def is_dense(tensor: Tensor) -> bool:
    """Whether a reshape of a `current` tensor shares its memory."""
    return tensor._dense if tensor._view is None else tensor._view.dense


def parent_of(tensor: Tensor) -> Tensor:
    """Return the tensor that a view was taken from."""
    view = tensor._view
    assert view is not None
    parent = view.parent
    while parent._former is not None and (
        parent._view is not view.source[0] or parent._storage is not tensor._storage
    ):
        parent = parent._former
    if parent is FORGOTTEN:
        parent = view.parent = alias(tensor._storage, *view.source)
    return parent


def view_chain(tensor: Tensor) -> list[Tensor]:
    """Return the tensor, its parent, and so on, ending with the one that is no view."""
    chain = [tensor]
    while chain[-1]._view is not None:
        chain.append(parent_of(chain[-1]))
    return chain


def make_view(parent: Tensor, op: Op, attrs: dict[str, Any], data: Any) -> Tensor:
    """Make the view of `parent` that `op` computed as `data`."""
    view, storage, earlier = _new(View), parent._storage, parent._view
    view.parent, view.op, view.attrs = parent, op, attrs
    view.data, view.version, view.origin = data, storage.version, storage.held
    view.source, view.tracks = (earlier, parent._edge), context.grad_enabled
    view.dense = op.name == "reshape" and (parent._dense if earlier is None else earlier.dense)
    tensor = _new(Tensor)
    tensor._storage, tensor._view = storage, view
    tensor._edge, tensor._stop_gradient = None, True
    return tensor


def record_view(op: Op, parent: Tensor, attrs: dict[str, Any]) -> Any:
    """Return the graph value of a view."""
    assert context.recorder is not None
    if compose := getattr(op, "compose", None):
        return payload(compose(parent, **attrs))
    return context.recorder.record(op, [parent], attrs)[0]


def tape(
    op: Op,
    attrs: dict[str, Any],
    inputs: list[Tensor] | tuple[Tensor, ...],
    outputs: list[Tensor],
    kept: float = math.inf,
) -> None:
    """Note that `outputs` came from `inputs`, all of them `current`.

    The outputs from the position `kept` on are saved, whatever the op says.
    """
    saves = op.saves
    parents: list[Edge | None] = []
    saved_inputs: list[Saved] = []
    saved_outputs: list[Saved] = []
    step = Step(op, attrs, parents, saved_inputs, saved_outputs)
    keep = saves == "inputs" or saves == "both"
    for tensor in inputs:
        parents.append(None if tensor._stop_gradient else tensor._edge or (tensor, LEAF))
        data = (tensor._view or tensor._storage).held
        saved_inputs.append(
            _kept(tensor, data) if keep else (data.shape, data.dtype, None, None, 0)
        )
    if saves == "outputs" or saves == "both":
        kept = 0
    for tensor in outputs:
        data, index = (tensor._view or tensor._storage).held, len(saved_outputs)
        saved_outputs.append(
            _kept(tensor, data) if index >= kept else (data.shape, data.dtype, None, None, 0)
        )
        if DTYPES[data.dtype].is_inexact:
            tensor._edge, tensor._stop_gradient = (step, index), False
    if context.recorder is not None:
        step.values = [(tensor._view or tensor._storage).data for tensor in outputs]


def _kept(tensor: Tensor, data: Any) -> Saved:
    storage = tensor._storage
    if context.journal is not None and (remade := context.journal.stand_in(tensor)):
        return data.shape, data.dtype, None, remade, 0
    if context.saving_hooks is not None and context.recorder is None:
        return data.shape, data.dtype, None, Packed(alias(storage, tensor._view)), 0
    return data.shape, data.dtype, storage, tensor._view, storage.version


def _refresh(tensor: Tensor) -> None:
    """Derive a view again after a write to its storage, and follow any change of history."""
    chain = view_chain(tensor)
    recorder, enabled = context.recorder, context.grad_enabled
    try:
        for child, parent in zip(chain[-2::-1], chain[::-1], strict=False):
            view = child._view
            assert view is not None
            storage = child._storage
            is_moved = storage.shared and view.origin is not storage.held
            if view.version == storage.version and not is_moved:
                continue
            rewritten = view.tracks and parent._edge is not view.source[1]
            context.grad_enabled = rewritten
            if recorder is None:
                source = (parent._view or parent._storage).data
                view.data = np.asarray(view.op.kernel(source, **view.attrs))
            else:
                recorder.before_change(child, "view")
                view.data = record_view(view.op, parent, view.attrs)
            view.version, view.source = storage.version, (parent._view, parent._edge)
            view.origin = storage.held
            if rewritten and not parent._stop_gradient and view.op.gradient is not None:
                tape(view.op, view.attrs, [parent], [child])
    finally:
        context.grad_enabled = enabled
