"""The tensor functions that are also methods, listed so that IDEs and type checkers see them."""

from sampan.runtime.tensor import extend_tensor
from sampan.tensor import (
    arithmetic,
    attribute,
    complex_numbers,
    counting,
    creation,
    cumulative,
    diagonals,
    gathering,
    inplace,
    joining,
    logic,
    pointwise,
    products,
    reduction,
    sampling,
    scattering,
    search,
    shaping,
    special,
    statistics,
    striding,
)
from sampan.tensor.members import TensorConveniences


@extend_tensor
class TensorMethods(TensorConveniences):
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

    angle = complex_numbers.angle
    as_complex = complex_numbers.as_complex
    as_real = complex_numbers.as_real
    conj = complex_numbers.conj
    imag = complex_numbers.imag
    isreal = complex_numbers.isreal
    polar = complex_numbers.polar
    real = complex_numbers.real
    view_as_complex = complex_numbers.view_as_complex
    view_as_real = complex_numbers.view_as_real

    bincount = counting.bincount
    histogram = counting.histogram
    histogram_bin_edges = counting.histogram_bin_edges
    histogramdd = counting.histogramdd
    isin = counting.isin
    unique = counting.unique
    unique_consecutive = counting.unique_consecutive

    clone = creation.clone
    _copy_to = creation.copied_to

    cummax = cumulative.cummax
    cummin = cumulative.cummin
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    cumulative_trapezoid = cumulative.cumulative_trapezoid
    diff = cumulative.diff
    logcumsumexp = cumulative.logcumsumexp
    trapezoid = cumulative.trapezoid

    block_diag = diagonals.block_diag
    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagflat = diagonals.diagflat
    diagonal = diagonals.diagonal
    diagonal_scatter = diagonals.diagonal_scatter
    fill_diagonal_tensor = diagonals.fill_diagonal_tensor
    trace = diagonals.trace
    tril = diagonals.tril
    triu = diagonals.triu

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

    abs_ = inplace.abs_
    acos_ = inplace.acos_
    acosh_ = inplace.acosh_
    add_ = inplace.add_
    addmm_ = inplace.addmm_
    asin_ = inplace.asin_
    asinh_ = inplace.asinh_
    atan_ = inplace.atan_
    atanh_ = inplace.atanh_
    baddbmm_ = inplace.baddbmm_
    bitwise_and_ = inplace.bitwise_and_
    bitwise_invert_ = inplace.bitwise_invert_
    bitwise_left_shift_ = inplace.bitwise_left_shift_
    bitwise_not_ = inplace.bitwise_not_
    bitwise_or_ = inplace.bitwise_or_
    bitwise_right_shift_ = inplace.bitwise_right_shift_
    bitwise_xor_ = inplace.bitwise_xor_
    cast_ = inplace.cast_
    ceil_ = inplace.ceil_
    clamp_ = inplace.clamp_
    clip_ = inplace.clip_
    copysign_ = inplace.copysign_
    cos_ = inplace.cos_
    cosh_ = inplace.cosh_
    cumprod_ = inplace.cumprod_
    cumsum_ = inplace.cumsum_
    digamma_ = inplace.digamma_
    div_ = inplace.div_
    divide_ = inplace.divide_
    equal_ = inplace.equal_
    erfinv_ = inplace.erfinv_
    exp_ = inplace.exp_
    fill_diagonal_ = inplace.fill_diagonal_
    fill_diagonal_tensor_ = inplace.fill_diagonal_tensor_
    flatten_ = inplace.flatten_
    floor_ = inplace.floor_
    floor_divide_ = inplace.floor_divide_
    floor_mod_ = inplace.floor_mod_
    frac_ = inplace.frac_
    gammainc_ = inplace.gammainc_
    gammaincc_ = inplace.gammaincc_
    gammaln_ = inplace.gammaln_
    gcd_ = inplace.gcd_
    greater_equal_ = inplace.greater_equal_
    greater_than_ = inplace.greater_than_
    hypot_ = inplace.hypot_
    i0_ = inplace.i0_
    index_add_ = inplace.index_add_
    index_fill_ = inplace.index_fill_
    index_put_ = inplace.index_put_
    lcm_ = inplace.lcm_
    ldexp_ = inplace.ldexp_
    lerp_ = inplace.lerp_
    less_ = inplace.less_
    less_equal_ = inplace.less_equal_
    less_than_ = inplace.less_than_
    lgamma_ = inplace.lgamma_
    log10_ = inplace.log10_
    log1p_ = inplace.log1p_
    log2_ = inplace.log2_
    log_ = inplace.log_
    logical_and_ = inplace.logical_and_
    logical_not_ = inplace.logical_not_
    logical_or_ = inplace.logical_or_
    logical_xor_ = inplace.logical_xor_
    logit_ = inplace.logit_
    masked_fill_ = inplace.masked_fill_
    masked_scatter_ = inplace.masked_scatter_
    mod_ = inplace.mod_
    mul_ = inplace.mul_
    multigammaln_ = inplace.multigammaln_
    multiply_ = inplace.multiply_
    nan_to_num_ = inplace.nan_to_num_
    neg_ = inplace.neg_
    not_equal_ = inplace.not_equal_
    polygamma_ = inplace.polygamma_
    pow_ = inplace.pow_
    put_along_axis_ = inplace.put_along_axis_
    reciprocal_ = inplace.reciprocal_
    remainder_ = inplace.remainder_
    renorm_ = inplace.renorm_
    reshape_ = inplace.reshape_
    round_ = inplace.round_
    rsqrt_ = inplace.rsqrt_
    scale_ = inplace.scale_
    scatter_ = inplace.scatter_
    scatter_add_ = inplace.scatter_add_
    sigmoid_ = inplace.sigmoid_
    sin_ = inplace.sin_
    sinc_ = inplace.sinc_
    sinh_ = inplace.sinh_
    sqrt_ = inplace.sqrt_
    square_ = inplace.square_
    squeeze_ = inplace.squeeze_
    sub_ = inplace.sub_
    subtract_ = inplace.subtract_
    t_ = inplace.t_
    tan_ = inplace.tan_
    tanh_ = inplace.tanh_
    transpose_ = inplace.transpose_
    tril_ = inplace.tril_
    triu_ = inplace.triu_
    trunc_ = inplace.trunc_
    unsqueeze_ = inplace.unsqueeze_
    where_ = inplace.where_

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

    index_add = scattering.index_add
    index_fill = scattering.index_fill
    index_put = scattering.index_put
    masked_fill = scattering.masked_fill
    masked_scatter = scattering.masked_scatter
    put_along_axis = scattering.put_along_axis
    scatter = scattering.scatter
    scatter_add = scattering.scatter_add
    scatter_nd = scattering.scatter_nd
    scatter_nd_add = scattering.scatter_nd_add
    scatter_reduce = scattering.scatter_reduce
    select_scatter = scattering.select_scatter
    slice_scatter = scattering.slice_scatter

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

    acos = special.acos
    acosh = special.acosh
    asin = special.asin
    asinh = special.asinh
    atan = special.atan
    atan2 = special.atan2
    atanh = special.atanh
    copysign = special.copysign
    cosh = special.cosh
    digamma = special.digamma
    erfinv = special.erfinv
    expm1 = special.expm1
    frexp = special.frexp
    gammainc = special.gammainc
    gammaincc = special.gammaincc
    gammaln = special.gammaln
    gcd = special.gcd
    i0 = special.i0
    i0e = special.i0e
    i1 = special.i1
    i1e = special.i1e
    lcm = special.lcm
    lgamma = special.lgamma
    log1p = special.log1p
    logaddexp = special.logaddexp
    multigammaln = special.multigammaln
    nextafter = special.nextafter
    polygamma = special.polygamma
    signbit = special.signbit
    sinh = special.sinh
    softmax = special.softmax
    tan = special.tan

    median = statistics.median
    nanmedian = statistics.nanmedian
    nanquantile = statistics.nanquantile
    quantile = statistics.quantile
    std = statistics.std
    var = statistics.var

    as_strided = striding.as_strided
    unfold = striding.unfold
    view = striding.view
    view_as = striding.view_as
