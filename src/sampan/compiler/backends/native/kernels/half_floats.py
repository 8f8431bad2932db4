"""Conversions of float16 and bfloat16, whose bits are held as int16. They round to even."""

from sampan.compiler.backends.native.code.loops import F32, F64, I32, Expr, Kernel, Type

_BITS = Type("i", 16)
_SIGN, _INFINITY = -(2**31), 0x7F800000
# What float32's exponent has more than that of the same number in float16.
_REBIAS = 112 << 23


def from_float16(k: Kernel, x: Expr) -> Expr:
    bits = x.to(I32)
    size = bits & 0x7FFF
    large = (size < 0x7C00).where((size << 13) + _REBIAS, size << 13 | _INFINITY)
    positive = (size < 0x400).where((size.to(F32) * 2.0**-24).bits_as(I32), large)
    return (positive | bits & _SIGN).bits_as(F32)  # type: ignore[no-any-return]


def _rounded_to_odd(k: Kernel, x: Expr) -> Expr:
    """Return a float32 that gives the same float16 as this float64 does."""
    near = x.to(F32)
    is_beyond = k.function("fabs", near.to(F64)) > k.function("fabs", x)
    bits = near.bits_as(I32) - is_beyond.to(I32) | near.to(F64).differs(x).to(I32)
    return bits.bits_as(F32)  # type: ignore[no-any-return]


def _shortened(bits: Expr, count: int) -> Expr:
    return bits + ((1 << count - 1) - 1) + (bits >> count & 1) >> count  # type: ignore[no-any-return]


def to_float16(k: Kernel, x: Expr) -> Expr:
    x = x if x.type.bits == 32 else _rounded_to_odd(k, x)
    size = k.function("fabs", x)
    # Beside one half, the last digit of a float32 is the step of a subnormal float16.
    small = (size + 0.5).bits_as(I32) - 0x3F000000
    large = _shortened(size.bits_as(I32) - _REBIAS, 13).at_most(0x7C00)
    positive = (size < 2.0**-14).where(small, x.differs(x).where(0x7E00, large))
    return (positive | x.bits_as(I32) >> 16 & 0x8000).to(_BITS)  # type: ignore[no-any-return]


def from_bfloat16(k: Kernel, x: Expr) -> Expr:
    return (x.to(I32) << 16).bits_as(F32)  # type: ignore[no-any-return]


def to_bfloat16(k: Kernel, x: Expr) -> Expr:
    bits = x.to(F32).bits_as(I32)
    return x.differs(x).where(bits >> 16 | 0x40, _shortened(bits, 16)).to(_BITS)


CONVERSIONS = from_float16, to_float16, from_bfloat16, to_bfloat16
