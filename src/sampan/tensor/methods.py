"""The tensor functions that are also methods, listed so that IDEs and type checkers see them."""

from sampan.runtime.tensor import extend_tensor
from sampan.tensor import (
    arithmetic,
    attribute,
    creation,
    gathering,
    joining,
    logic,
    pointwise,
    products,
    reduction,
    sampling,
    search,
    shaping,
)


@extend_tensor
class TensorMethods:
    """`x.f(...)` is `paddle.f(x, ...)`."""

    add = arithmetic.add
    add_n = arithmetic.add_n
    clamp = arithmetic.clamp
    clip = arithmetic.clip
    div = arithmetic.div
    divide = arithmetic.divide
    floor_divide = arithmetic.floor_divide
    floor_mod = arithmetic.floor_mod
    fmax = arithmetic.fmax
    fmin = arithmetic.fmin
    heaviside = arithmetic.heaviside
    hypot = arithmetic.hypot
    increment = arithmetic.increment
    ldexp = arithmetic.ldexp
    lerp = arithmetic.lerp
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    mod = arithmetic.mod
    mul = arithmetic.mul
    multiply = arithmetic.multiply
    pow = arithmetic.pow
    remainder = arithmetic.remainder
    scale = arithmetic.scale
    sub = arithmetic.sub
    subtract = arithmetic.subtract
    true_divide = arithmetic.true_divide

    broadcast_shape = attribute.broadcast_shape
    broadcast_shapes = attribute.broadcast_shapes
    cast = attribute.cast
    is_complex = attribute.is_complex
    is_empty = attribute.is_empty
    is_floating_point = attribute.is_floating_point
    is_integer = attribute.is_integer
    is_tensor = attribute.is_tensor
    numel = attribute.numel
    rank = attribute.rank

    clone = creation.clone

    argwhere = gathering.argwhere
    gather = gathering.gather
    gather_nd = gathering.gather_nd
    index_sample = gathering.index_sample
    index_select = gathering.index_select
    masked_select = gathering.masked_select
    multiplex = gathering.multiplex
    nonzero = gathering.nonzero
    shard_index = gathering.shard_index
    take = gathering.take
    take_along_axis = gathering.take_along_axis
    take_along_dim = gathering.take_along_dim
    where = gathering.where

    chunk = joining.chunk
    concat = joining.concat
    dsplit = joining.dsplit
    hsplit = joining.hsplit
    narrow = joining.narrow
    slice = joining.slice
    split = joining.split
    split_with_sizes = joining.split_with_sizes
    stack = joining.stack
    strided_slice = joining.strided_slice
    tensor_split = joining.tensor_split
    unbind = joining.unbind
    unstack = joining.unstack
    vsplit = joining.vsplit

    allclose = logic.allclose
    bitwise_and = logic.bitwise_and
    bitwise_invert = logic.bitwise_invert
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_not = logic.bitwise_not
    bitwise_or = logic.bitwise_or
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_xor = logic.bitwise_xor
    eq = logic.eq
    equal = logic.equal
    equal_all = logic.equal_all
    ge = logic.ge
    greater = logic.greater
    greater_equal = logic.greater_equal
    greater_than = logic.greater_than
    gt = logic.gt
    isclose = logic.isclose
    isfinite = logic.isfinite
    isinf = logic.isinf
    isnan = logic.isnan
    isneginf = logic.isneginf
    isposinf = logic.isposinf
    le = logic.le
    less = logic.less
    less_equal = logic.less_equal
    less_than = logic.less_than
    logical_and = logic.logical_and
    logical_not = logic.logical_not
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    lt = logic.lt
    ne = logic.ne
    not_equal = logic.not_equal

    abs = pointwise.abs
    ceil = pointwise.ceil
    cos = pointwise.cos
    deg2rad = pointwise.deg2rad
    erf = pointwise.erf
    exp = pointwise.exp
    floor = pointwise.floor
    frac = pointwise.frac
    log = pointwise.log
    log10 = pointwise.log10
    log2 = pointwise.log2
    logit = pointwise.logit
    nan_to_num = pointwise.nan_to_num
    neg = pointwise.neg
    negative = pointwise.negative
    rad2deg = pointwise.rad2deg
    reciprocal = pointwise.reciprocal
    round = pointwise.round
    rsqrt = pointwise.rsqrt
    sgn = pointwise.sgn
    sigmoid = pointwise.sigmoid
    sign = pointwise.sign
    sin = pointwise.sin
    sinc = pointwise.sinc
    sqrt = pointwise.sqrt
    square = pointwise.square
    stanh = pointwise.stanh
    tanh = pointwise.tanh
    trunc = pointwise.trunc

    addmm = products.addmm
    baddbmm = products.baddbmm
    bmm = products.bmm
    cdist = products.cdist
    combinations = products.combinations
    cross = products.cross
    dist = products.dist
    dot = products.dot
    inner = products.inner
    kron = products.kron
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer
    renorm = products.renorm
    tensordot = products.tensordot
    vander = products.vander

    all = reduction.all
    amax = reduction.amax
    amin = reduction.amin
    any = reduction.any
    count_nonzero = reduction.count_nonzero
    logsumexp = reduction.logsumexp
    max = reduction.max
    mean = reduction.mean
    min = reduction.min
    nanmean = reduction.nanmean
    nansum = reduction.nansum
    prod = reduction.prod
    reduce_as = reduction.reduce_as
    sum = reduction.sum

    bernoulli_ = sampling.bernoulli_
    cauchy_ = sampling.cauchy_
    exponential_ = sampling.exponential_
    geometric_ = sampling.geometric_
    log_normal_ = sampling.log_normal_
    multinomial = sampling.multinomial
    normal_ = sampling.normal_
    random_ = sampling.random_
    top_p_sampling = sampling.top_p_sampling
    uniform_ = sampling.uniform_

    argmax = search.argmax
    argmin = search.argmin
    argsort = search.argsort
    bucketize = search.bucketize
    kthvalue = search.kthvalue
    mode = search.mode
    msort = search.msort
    sort = search.sort
    topk = search.topk

    atleast_1d = shaping.atleast_1d
    atleast_2d = shaping.atleast_2d
    atleast_3d = shaping.atleast_3d
    broadcast_tensors = shaping.broadcast_tensors
    broadcast_to = shaping.broadcast_to
    expand = shaping.expand
    expand_as = shaping.expand_as
    flatten = shaping.flatten
    flip = shaping.flip
    matrix_transpose = shaping.matrix_transpose
    moveaxis = shaping.moveaxis
    permute = shaping.permute
    ravel = shaping.ravel
    repeat = shaping.repeat
    repeat_interleave = shaping.repeat_interleave
    reshape = shaping.reshape
    reverse = shaping.reverse
    roll = shaping.roll
    rot90 = shaping.rot90
    squeeze = shaping.squeeze
    swapaxes = shaping.swapaxes
    swapdims = shaping.swapdims
    t = shaping.t
    tile = shaping.tile
    transpose = shaping.transpose
    unflatten = shaping.unflatten
    unsqueeze = shaping.unsqueeze
