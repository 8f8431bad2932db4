"""Discrete Fourier transforms, with NumPy's conventions."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.ops.fourier import dft
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.shaping import roll
from sampan.tensor.spellings import api, named, spelled

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
Function = Callable[..., Tensor]


def _resized(x: Tensor, axis: int, size: int) -> Tensor:
    """Cut an axis to `size`, or fill it up with zeros."""
    if symbolic.same(x.dims[axis], size):
        return x
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, symbolic.maximum(size - x.dims[axis], 0))
    cut = ops.slice_axis(ops.pad(x, widths), axis, 0, size)
    return ops.with_shape(cut, (*x.dims[:axis], size, *x.dims[axis + 1 :]))


def _mirrored(half: Tensor, axis: int, size: int) -> Tensor:
    """Complete a spectrum whose negative frequencies are the conjugates of the positive."""
    half = _resized(half, axis, size // 2 + 1)
    rest = ops.slice_axis(ops.slice_axis(half, axis, 1, (size + 1) // 2), axis, None, None, -1)
    return ops.with_shape(
        ops.concat([half, ops.conjugate(rest)], axis),
        (*half.dims[:axis], size, *half.dims[axis + 1 :]),
    )


def _transform(x: Tensor, sizes: Any, axes: Any, norm: str, inverse: bool, real: str) -> Tensor:
    """Transform along `axes`. `real` is "input", "output" or "", and halves the last of them."""
    one_of(norm, ("backward", "forward", "ortho"), "norm")
    x = ops.as_float(x)
    if real == "input" and x.dtype.is_complex:
        raise invalid(TypeError, f"expected real numbers, but got {x.dtype.label}")
    if axes is None:
        axes = range(-(x.ndim if sizes is None else len(sizes)), 0)
    axes = [ops.normalize_axis(axis, x.ndim) for axis in ops.as_ints(axes)]
    if sizes is None and x.ndim and axes:
        sizes = [x.dims[axis] for axis in axes]
        sizes[-1] = 2 * (sizes[-1] - 1) if real == "output" else sizes[-1]
    if not (x.ndim and axes) or len(set(axes)) != len(axes) or len(sizes) != len(axes):
        raise invalid(
            ValueError, f"expected different axes with a size for each, but got {axes} and {sizes}"
        )
    steps, count = list(zip(axes, ops.as_ints(sizes))), 1
    for axis, size in reversed(steps) if real == "input" else steps:
        symbolic.require(size > 0, invalid(ValueError, f"axis {axis} needs at least one point"))
        halved, count = axis == axes[-1] and real, count * size
        x = dft((_mirrored if halved == "output" else _resized)(x, axis, size), axis, inverse)
        x = ops.slice_axis(x, axis, 0, size // 2 + 1) if halved == "input" else x
    x = ops.cast(x, dtypes.real_of(x.dtype)) if real == "output" else x
    if norm == "ortho":
        return x / ops.sqrt(ops.scalar(count, dtypes.real_of(x.dtype)))
    return x / count if inverse == (norm == "backward") else ops.copy(x)


def _family(stem: str, inverse: bool, real: str, what: str) -> tuple[Function, Function, Function]:
    def one(
        x: Tensor,
        n: int | None = None,
        axis: int = -1,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return _transform(x, None if n is None else [n], [axis], norm, inverse, real)

    def two(
        x: Tensor,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = (-2, -1),
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        if axes is not None and len(axes) != 2:
            raise invalid(ValueError, f"expected two axes, but got {axes}")
        return _transform(x, s, axes, norm, inverse, real)

    def many(
        x: Tensor,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return _transform(x, s, axes, norm, inverse, real)

    def public(function: Function, suffix: str, where: str) -> Function:
        function = named(function, stem + suffix, __name__, f"Return {what}, along {where}.")
        return api(function, aliases={"dim": "axes"} if suffix else None)

    return public(one, "", "one axis"), public(two, "2", "two axes"), public(many, "n", "any axes")


fft, fft2, fftn = _family("fft", False, "", "the spectrum")
ifft, ifft2, ifftn = _family("ifft", True, "", "the signal of a spectrum")
rfft, rfft2, rfftn = _family("rfft", False, "input", "half the spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", True, "output", "the real signal of half a spectrum")
hfft, hfft2, hfftn = _family("hfft", False, "output", "the real spectrum of half a signal")
ihfft, ihfft2, ihfftn = _family("ihfft", True, "input", "half the signal of a real spectrum")


def _frequencies(cycles: Tensor, n: int, d: float, dtype: dtypes.DTypeLike | None) -> Tensor:
    if d * n == 0:
        raise invalid(ValueError, f"neither n nor d may be 0, but got {n} and {d}")
    return ops.cast(cycles, dtypes.as_dtype(dtype or dtypes.default_dtype())) / (n * d)


@api
def fftfreq(
    n: int,
    d: float = 1.0,
    dtype: dtypes.DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequencies of `fft` for `n` samples that lie `d` apart."""
    cycles = ops.iota(n)
    return _frequencies(ops.where(cycles < (n + 1) // 2, cycles, cycles - n), n, d, dtype)


@api
def rfftfreq(
    n: int,
    d: float = 1.0,
    dtype: dtypes.DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequencies of `rfft` for `n` samples that lie `d` apart."""
    return _frequencies(ops.iota(n // 2 + 1), n, d, dtype)


def _shift(x: Tensor, axes: Any, direction: int) -> Tensor:
    axes = ops.normalize_axes(axes, x.ndim)
    return roll(x, [x.dims[axis] // 2 * direction for axis in axes], axes) if axes else ops.copy(x)


@spelled(dim="axes")
def fftshift(x: Tensor, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle."""
    return _shift(x, axes, 1)


@spelled(dim="axes")
def ifftshift(x: Tensor, axes: Any = None, name: str | None = None) -> Tensor:
    """Undo `fftshift`."""
    return _shift(x, axes, -1)
