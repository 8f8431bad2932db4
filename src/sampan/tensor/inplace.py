"""The in-place forms, whose names end in an underscore."""

from typing import Any

from sampan.runtime import mutation, ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor import (
    arithmetic,
    attribute,
    cumulative,
    diagonals,
    logic,
    pointwise,
    products,
    scattering,
    shaping,
    special,
)
from sampan.tensor.spellings import in_place

add_ = in_place(arithmetic.add)
clamp_ = in_place(arithmetic.clamp)
clip_ = in_place(arithmetic.clip)
div_ = in_place(arithmetic.div)
divide_ = in_place(arithmetic.divide)
floor_divide_ = in_place(arithmetic.floor_divide)
floor_mod_ = in_place(arithmetic.floor_mod)
hypot_ = in_place(arithmetic.hypot)
ldexp_ = in_place(arithmetic.ldexp)
lerp_ = in_place(arithmetic.lerp)
mod_ = in_place(arithmetic.mod)
mul_ = in_place(arithmetic.mul)
multiply_ = in_place(arithmetic.multiply)
pow_ = in_place(arithmetic.pow)
remainder_ = in_place(arithmetic.remainder)
scale_ = in_place(arithmetic.scale)
sub_ = in_place(arithmetic.sub)
subtract_ = in_place(arithmetic.subtract)

cast_ = in_place(attribute.cast, retypes=True)

cumprod_ = in_place(cumulative.cumprod)
cumsum_ = in_place(cumulative.cumsum, adapts=True)

fill_diagonal_ = in_place(diagonals.fill_diagonal)
fill_diagonal_tensor_ = in_place(diagonals.fill_diagonal_tensor)
tril_ = in_place(diagonals.tril)
triu_ = in_place(diagonals.triu)

bitwise_and_ = in_place(logic.bitwise_and)
bitwise_invert_ = in_place(logic.bitwise_invert)
bitwise_left_shift_ = in_place(logic.bitwise_left_shift)
bitwise_not_ = in_place(logic.bitwise_not)
bitwise_or_ = in_place(logic.bitwise_or)
bitwise_right_shift_ = in_place(logic.bitwise_right_shift)
bitwise_xor_ = in_place(logic.bitwise_xor)
equal_ = in_place(logic.equal, adapts=True)
greater_equal_ = in_place(logic.greater_equal, adapts=True)
greater_than_ = in_place(logic.greater_than, adapts=True)
less_ = in_place(logic.less, adapts=True)
less_equal_ = in_place(logic.less_equal, adapts=True)
less_than_ = in_place(logic.less_than, adapts=True)
logical_and_ = in_place(logic.logical_and, adapts=True)
logical_not_ = in_place(logic.logical_not, adapts=True)
logical_or_ = in_place(logic.logical_or, adapts=True)
logical_xor_ = in_place(logic.logical_xor, adapts=True)
not_equal_ = in_place(logic.not_equal, adapts=True)

abs_ = in_place(pointwise.abs)
ceil_ = in_place(pointwise.ceil)
cos_ = in_place(pointwise.cos)
erf_ = in_place(pointwise.erf)
exp_ = in_place(pointwise.exp)
floor_ = in_place(pointwise.floor)
frac_ = in_place(pointwise.frac)
log10_ = in_place(pointwise.log10)
log2_ = in_place(pointwise.log2)
log_ = in_place(pointwise.log)
logit_ = in_place(pointwise.logit)
nan_to_num_ = in_place(pointwise.nan_to_num)
neg_ = in_place(pointwise.neg)
reciprocal_ = in_place(pointwise.reciprocal)
round_ = in_place(pointwise.round)
rsqrt_ = in_place(pointwise.rsqrt)
sigmoid_ = in_place(pointwise.sigmoid)
sin_ = in_place(pointwise.sin)
sinc_ = in_place(pointwise.sinc)
sqrt_ = in_place(pointwise.sqrt)
square_ = in_place(pointwise.square)
tanh_ = in_place(pointwise.tanh)
trunc_ = in_place(pointwise.trunc)

addmm_ = in_place(products.addmm)
baddbmm_ = in_place(products.baddbmm)
renorm_ = in_place(products.renorm)

index_add_ = in_place(scattering.index_add)
index_fill_ = in_place(scattering.index_fill)
index_put_ = in_place(scattering.index_put)
masked_fill_ = in_place(scattering.masked_fill)
masked_scatter_ = in_place(scattering.masked_scatter)
put_along_axis_ = in_place(scattering.put_along_axis)
scatter_ = in_place(scattering.scatter)
scatter_add_ = in_place(scattering.scatter_add)

flatten_ = in_place(shaping.flatten, retypes=True)
reshape_ = in_place(shaping.reshape, retypes=True)
squeeze_ = in_place(shaping.squeeze, retypes=True)
t_ = in_place(shaping.t, retypes=True)
transpose_ = in_place(shaping.transpose, retypes=True)
unsqueeze_ = in_place(shaping.unsqueeze, retypes=True)

acos_ = in_place(special.acos)
acosh_ = in_place(special.acosh)
asin_ = in_place(special.asin)
asinh_ = in_place(special.asinh)
atan_ = in_place(special.atan)
atanh_ = in_place(special.atanh)
copysign_ = in_place(special.copysign)
cosh_ = in_place(special.cosh)
digamma_ = in_place(special.digamma)
erfinv_ = in_place(special.erfinv)
expm1_ = in_place(special.expm1)
gammainc_ = in_place(special.gammainc)
gammaincc_ = in_place(special.gammaincc)
gammaln_ = in_place(special.gammaln)
gcd_ = in_place(special.gcd)
i0_ = in_place(special.i0)
lcm_ = in_place(special.lcm)
lgamma_ = in_place(special.lgamma)
log1p_ = in_place(special.log1p)
multigammaln_ = in_place(special.multigammaln)
polygamma_ = in_place(special.polygamma)
sinh_ = in_place(special.sinh)
tan_ = in_place(special.tan)


def where_(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Replace the elements of `x` by those of `y` where `condition` does not hold."""
    if not isinstance(x, Tensor) or y is None:
        raise invalid(ValueError, "expected a tensor x to change, and y")
    mutation.assign(x, ops.where(condition, x, y))
    return x
