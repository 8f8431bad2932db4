"""Shape arithmetic that the shape rules of many ops share. Sizes may be symbolic."""

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.runtime import symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """Return the shape to which all of `shapes` broadcast."""
    result: list[Any] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            held = result[axis]
            if symbolic.same(held, 1) or symbolic.same(held, size):
                result[axis] = size
            elif symbolic.same(size, 1):
                pass
            elif all(map(symbolic.differ, (held, held, size), (size, 1, 1))):
                listed = " and ".join(map(show_shape, shapes))
                raise invalid(ValueError, f"the shapes {listed} cannot be broadcast together")
            else:
                result[axis] = symbolic.build("broadcast", held, size)
    return tuple(result)


def agreed_size(sizes: Iterable[Any]) -> Any:
    """Return the best known of sizes that must be equal, or None if they cannot be."""
    best, *rest = sorted(sizes, key=lambda size: isinstance(size, symbolic.Sym))
    return None if any(symbolic.differ(best, size) for size in rest) else best


def normalize_axis(axis: Any, ndim: int) -> int:
    """Count an axis from the front. A 0-D tensor accepts 0 and -1."""
    if type(axis) is int and -ndim <= axis < ndim:
        return axis % ndim
    if isinstance(axis, float):
        raise invalid(TypeError, f"an axis must be an integer, but got {axis!r}")
    index, count = int(axis), max(ndim, 1)
    if not -count <= index < count:
        expected = f"expected {-count} to {count - 1}"
        raise invalid(ValueError, f"axis {index} is out of range for {ndim} axes; {expected}")
    return index % count


def normalize_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Turn one axis or several into a sorted tuple. None and an empty list mean every axis."""
    if type(axes) is int and ndim:
        return (normalize_axis(axes, ndim),)
    if axes is None:
        return tuple(range(ndim))
    if hasattr(axes, "tolist"):
        axes = axes.tolist()
    if isinstance(axes, (list, tuple, range)) and not axes:
        return tuple(range(ndim))
    listed = axes if isinstance(axes, (list, tuple, range)) else [axes]
    found = sorted(normalize_axis(axis, ndim) for axis in listed)
    if len(set(found)) < len(found):
        raise invalid(ValueError, f"the axes {list(listed)} name one axis twice")
    return tuple(found) if ndim else ()


def replaced(shape: Sequence[Any], axis: int, *sizes: Any) -> Shape:
    """Return `shape` with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def slice_range(part: slice, size: Any) -> tuple[Any, int, Any]:
    """Return the first position, the step and the length that a slice selects from `size`."""
    step = 1 if part.step is None else int(part.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return symbolic.select(
            bound < 0, symbolic.maximum(bound + size, low), symbolic.minimum(bound, high)
        )

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = clamp(part.start, first), clamp(part.stop, last)
    span = stop - start if step > 0 else start - stop
    return start, step, symbolic.maximum((span + abs(step) - 1) // abs(step), 0)
