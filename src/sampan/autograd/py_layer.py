"""PyLayer: a function whose forward and backward passes are both written by the user."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan.runtime import ops
from sampan.runtime.anatomy import storage_of, version_of, view_of
from sampan.runtime.context import call_user, context, eager_only, static_program
from sampan.runtime.custom_gradient import attach_gradient
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.packing import Packed
from sampan.runtime.tensor import Tensor, alias, current, edge_of


class _PackedInput:
    """A saved tensor that hooks keep. Calling it gives the tensor, with its history."""

    def __init__(self, tensor: Tensor) -> None:
        self.packed, self.edge = Packed(tensor.detach()), edge_of(current(tensor))

    def __call__(self) -> Tensor:
        found = current(self.packed.tensor())
        return alias(storage_of(found), view_of(found), self.edge)


def _packed(value: Any) -> Any:
    return _PackedInput(value) if isinstance(value, Tensor) else value


class PyLayerContext:
    """Carries tensors, and any attribute that is set on it, from `forward` to `backward`."""

    container: tuple[Any, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    materialize_grads = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors for `saved_tensor`."""
        packs = context.recorder is None and context.saving_hooks is not None
        self.container = tuple(map(_packed, tensors)) if packs else tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """Return what `save_for_backward` was given."""
        return tuple([x() if isinstance(x, _PackedInput) else x for x in self.container])

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self.saved_tensor()

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Name the outputs through which no gradient passes."""
        self.non_differentiable = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """A hint: an output never shares its history with an input."""

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether the gradient of an unused output arrives as zeros, or as None."""
        self.materialize_grads = bool(value)

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """A hint: each gradient always has the dtype of its output."""


class PyLayer:
    """Subclass with static methods `forward(ctx, ...)` and `backward(ctx, *grads)`; call `apply`.

    `backward` gets a gradient for each tensor output and returns one for each tensor input.
    """

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and give its results the gradient that `backward` computes."""
        # A capture guards what these two read only if it has looked them up itself.
        forward, backward = call_user(getattr, cls, "forward"), call_user(getattr, cls, "backward")
        ctx = PyLayerContext()
        with no_grad():
            result = call_user(forward, ctx, *args, **kwargs)
        return with_backward(result, [*args, *kwargs.values()], backward, ctx, cls.__name__)

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError("a PyLayer must define the static method forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        """Map the gradients of the outputs to those of the inputs."""
        raise NotImplementedError("a PyLayer must define the static method backward(ctx, ...)")


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _flat(items: Iterable[Any]) -> list[Any]:
    return [part for item in items for part in (item if _is_sequence(item) else [item])]


def _tensors(items: Iterable[Any]) -> list[Tensor]:
    return [item for item in _flat(items) if isinstance(item, Tensor)]


def _swapped(value: Any, old: list[Tensor], new: list[Tensor]) -> Any:
    if _is_sequence(value):
        items = [_swapped(item, old, new) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return next((fresh for tensor, fresh in zip(old, new) if tensor is value), value)


def _versions(saved: Iterable[Any]) -> list[int]:
    return [version_of(current(tensor)) for tensor in _tensors(saved)]


class _Rule:
    def __init__(
        self, result: Any, inputs: list[Tensor], backward: Any, ctx: PyLayerContext, name: str
    ) -> None:
        self.inputs, self.backward, self.ctx, self.name = inputs, backward, ctx, name
        self.results = [r for r in (result if _is_sequence(result) else [result]) if _tensors([r])]
        self.outputs: list[Tensor] = []
        for tensor in _tensors(self.results):
            if not any(tensor is other for other in (*self.outputs, *ctx.non_differentiable)):
                self.outputs.append(tensor)
        self.versions = _versions(ctx.container)

    @property
    def sees_unused(self) -> bool:
        """Whether `backward` can tell which outputs were used, which no one graph can follow."""
        return len(self.outputs) > 1 and not self.ctx.materialize_grads

    def attached(self, value: Any) -> Any:
        tracked = context.grad_enabled and not all(x.stop_gradient for x in self.inputs)
        if tracked and self.sees_unused and static_program():
            eager_only(f"{self.name}, with several outputs and set_materialize_grads(False),")
        return _swapped(value, self.outputs, attach_gradient(self.outputs, self.inputs, self))

    def __call__(self, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
        saved = self.ctx.container
        if _versions(saved) != self.versions:
            raise RuntimeError(
                f"{self.name}.backward needs a saved tensor that was overwritten in place "
                "after forward; change a clone() of it, or write to it after the backward pass"
            )
        if context.grad_enabled and context.recorder is None:
            # For a higher derivative, a saved output needs the history that the caller's has.
            self.ctx.container = self.attached(saved)
        try:
            returned = call_user(self.backward, self.ctx, *self.arguments(grads))
        finally:
            self.ctx.container = saved
        found = _flat(returned if _is_sequence(returned) else [returned])
        if len(found) != len(self.inputs) or not all(isinstance(g, Tensor | None) for g in found):
            given = ", ".join(type(gradient).__name__ for gradient in found)
            raise ValueError(
                f"{self.name}.backward must return a tensor or None for each of the "
                f"{len(self.inputs)} tensor inputs of forward, but returned ({given})"
            )
        return found

    def arguments(self, grads: Sequence[Tensor | None]) -> list[Any]:
        unclaimed = dict(zip(map(id, self.outputs), grads))

        def claim(output: Tensor) -> Tensor | None:
            gradient = unclaimed.pop(id(output), None)
            if gradient is None:
                return ops.zeros_like(output) if self.ctx.materialize_grads else None
            # A copy, since the user may change it in place while the walk still holds it.
            return ops.copy(gradient)

        return [
            tuple(map(claim, _tensors(item))) if _is_sequence(item) else claim(item)
            for item in self.results
        ]


def with_backward(
    result: Any, arguments: list[Any], backward: Callable[..., Any], ctx: PyLayerContext, name: str
) -> Any:
    """Return `result` with tensors whose gradients reach `arguments` through `backward`."""
    rule = _Rule(result, _tensors(arguments), backward, ctx, name)
    return rule.attached(result) if rule.outputs else result
