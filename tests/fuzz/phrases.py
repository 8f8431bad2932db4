"""What generated programs are made of.

In a phrase, `<a|b>` is one of its options, and `{name}` is a field of `writing.Fields`. A phrase
that does not fit its operands raises in eager code, and is then drawn again.
"""

# These give each element from few others and with one rounding, so even zeros keep their signs.
EXACT = [
    "{t} <+|-|*|/> <{u}|{number}>",
    "{number} <+|-|*|/> {t}",
    "<-{t}|{t}.abs()|{t}.square()|{t}.reciprocal()|{t}.sqrt()|{t} * 1|{t} + 0|{t} - 0>",
    "{t}.<floor|ceil|round|trunc|tanh|sin>()",
    "paddle.where({t} <==|!=|{less}|{more}> <{u}|0>, {t}, {u} * {number})",
    "paddle.where({t}.<isnan|isinf|isfinite>(), {u}, {t})",
    "{t}.astype('<float32|float64>').astype({t}.dtype)",
]
ELEMENTWISE = [
    "{t} <+|-|*> <{u}|{number}|{row}|{channels}>",
    "{t} * {channels} + {channels_again}",
    "{t} / ({u}.abs() + <1|0.5>)",
    "paddle.<maximum|minimum|atan2|logaddexp|fmax>({t}, {u})",
    "{t}.<tanh|sin|cos|erf|sign|abs|atan|sigmoid>()",
    "{t}.clip(<-0.5|-3|0>, <0.75|6|None>)",
    "{t}.clip(-4, 4).<exp|expm1|sinh>()",
    "({t}.abs() + 0.5).<log|log1p|sqrt|rsqrt|reciprocal>()",
    "{t} ** <2|3|1>",
    "({t}.abs() + 0.5) ** <0.5|-1|1.5>",
    "F.<relu|relu6|gelu|silu|hardswish|hardsigmoid|leaky_relu|elu|softplus|mish|log_sigmoid>({t})",
    "F.<selu|celu|softsign|hardtanh|tanhshrink|softshrink|sigmoid>({t})",
    "{t} * <F.sigmoid({t})|F.relu6({t} + 3) / 6>",
    "({t} <{less}|{more}> {u}).astype({t}.dtype)",
    "(({t}.nan_to_num(0, 9, -9) * 4).astype('int<32|64>') <//|%|*|-> <3|-2|7>).astype({t}.dtype)",
    "{t} <//|%> <0.7|-0.4>",
    "{t} * ({size_of} <% 3|// 2|/ 4|- 1>)",
    "{t}.detach() * {u}",
]
VIEWS = [
    "{t}[{key}]",
    "{t}[{key}]",
    "{t}.transpose({perm})",
    "{t}.reshape([<-1|{t}.shape[0], -1|-1, {t}.shape[-1]|1, -1, 1>])",
    "{t}.flatten({axis})",
    "{t}.unsqueeze({axis})",
    "{t}.diagonal(<0|1|-1>, -2, -1)",
]
LAYOUT = [
    *VIEWS,
    "{t}.flip({axis})",
    "{t}.roll(<1|-2|5>, {axis})",
    "{t}.tile([<1|2>, <1|2|3>])",
    "paddle.<concat|stack>([{t}, {u}<|, {t}>], {axis})",
    "{t}.<tril|triu>(<0|1|-1>)",
    "{t}.unsqueeze(0).expand([<2|3>, *{t}.shape])",
    "paddle.split({t}, [1, -1], {axis})[<0|1>]",
    "paddle.concat(paddle.split({t}, [1, -1], {axis})[::-1], {axis})",
    "paddle.stack([part * 2 for part in {t}.<unbind|unstack>({fixed_axis})][<::-1|::2|:>])",
    "{t}.repeat_interleave(2, {axis})",
    "paddle.<zeros_like|ones_like>({t})",
    "{t}[..., : ({t}.shape[-1] <+ 1|* 2|- 1>) // <2|3>]",
]
REDUCTIONS = [
    "{t}.<sum|mean|max|min|amax|logsumexp>(<{axis}|{axis}|{axes}|None>, keepdim=<True|False>)",
    "{t} - {t}.<mean|max>({axis}, keepdim=True)",
    "{t}.tanh().prod({axis})",
    "{t}.var({axis}, unbiased=False)",
    "{t}.cumsum({axis})",
    "{t}.<argmax|argmin>({axis}).astype({t}.dtype)",
    "({t} {more} 0).<any|all|sum>({axis}).astype({t}.dtype)",
    "F.<softmax|log_softmax>({t}, {axis})",
    "F.normalize({t}, axis={axis})",
    "F.layer_norm({t}, [{width}]<|, {row}|, {row}, {row_again}>)",
]
PRODUCTS = [
    "{t} @ {matrix}",
    "F.linear({t}, {matrix}, {bias})",
    "paddle.matmul({t}, {u}, <transpose_x|transpose_y>=True)< * 0.5| / 3|>",
    "F.softmax(paddle.matmul({t}, {u}, transpose_y=True) * 0.5) @ {u}",
    "{t} @ {row}",
]
GATHERING = [
    "{t}.sort({axis}, descending=<True|False>)",
    "{t}.argsort({axis}, descending=<True|False>, stable=True).astype({t}.dtype)",
    "{t}.topk(<1|2>, {axis}, largest=<True|False>)[0]",
    "paddle.<gather|index_select>({t}, paddle.to_tensor({positions}), {axis})",
    "{t}[<|..., >{positions}]",
    "{t}.take_along_axis({u}.argsort({axis}, stable=True), {axis})",
    "{t}.put_along_axis({u}.argmax({axis}, keepdim=True), 2.0, {axis}, '<assign|add>')",
    "{t}[{t} {more} {number}]",
    "{t}.masked_fill({u} {more} 0, {number})",
    "paddle.index_add({t}, paddle.to_tensor([0, 0]), 0, paddle.stack([{u}[0], {u}[-1]]))",
]
_WINDOW = "<1|1|2|[2, 1]|3>, <0|1|[1, 0]|'SAME'>"
# For tensors of four axes.
IMAGES = [
    *[f"F.conv2d({{t}}, {{filters}}, <None|{{bias}}>, {_WINDOW}, <1|1|2>, {{groups}})"] * 4,
    "F.conv2d_transpose({t}, {transposed_filters}, <None|{bias}>, <1|2>, <0|0|1>)",
    f"F.max_pool2d({{t}}, <2|3|[3, 2]>, {_WINDOW}, ceil_mode=<True|False>)",
    f"F.avg_pool2d({{t}}, <2|3|[1, 3]>, {_WINDOW}, <True|False>, <True|False>)",
    "F.adaptive_<avg|max>_pool2d({t}, <1|2|[3, 2]|[1, 5]>)",
    "F.interpolate({t}, <scale_factor=2|scale_factor=0.5|scale_factor=5 / 6|size=[3, 7]>)",
    "F.interpolate({t}, <scale_factor=2|scale_factor=1.5|size=[5, 2]|size=x.shape[-2:]>, "
    "mode='<bilinear|bilinear|bicubic>', <align_corners=True|align_mode=0|align_mode=1>)",
    "F.pad({t}, [<0|1|2>, <0|1>, <0|1>, <0|2>], '<constant|constant|reflect|replicate|circular>')",
    "F.pad({t}, [0, -{t}.shape[3] % 4, 0, (3 - {t}.shape[2] % 3) % 3])",
    "F.batch_norm({t}, {statistic}.detach(), {statistic}.detach().abs() + 0.5, {scale}, {shift})",
    "F.<instance_norm({t}|group_norm({t}, 1>, weight={scale}, bias={shift})",
    "{t} * F.hardsigmoid({t}.mean([2, 3], keepdim=True))",
    "F.prelu({t}, {scale})",
]
WRITES = [
    "{t}[{key}] = <{number}|{u}[{key}] * 2|{u}[{key}]|{u}.mean()>",
    "{t}[{key}] <+=|*=> <{number}|{u}[{key}] * 0.5>",
    "{t}[{u} {more} 0] = {number}",
    "{t}[{positions}] = {number}",
    "{t}.<add_|subtract_|multiply_>({u} * 0.5)",
    "{t}.<scale_(0.5, 1)|clip_(-0.5, 0.5)|tanh_()|zero_()|fill_(2)>",
]
CONDITIONS = [
    "{t}.<sum|mean>() {more} <0.13|-0.21>",
    "{t}.max() {less} {u}.max() + 0.01",
    "({t} {more} 1.2).any()",
    "paddle.isfinite({t}).all()",
    "{size_of} <% 2 == 0|{more} 3|!= 1>",
]
_TURNS = "range(<2|{size_of}|{size_of} % 3|({u} {more} 0.5).sum() % 4>)"
_NEXT = "<({new} * {u}).tanh()|{new} * 0.5 + {u}|{new}.flip(0) - i|F.softmax({new} + {u})>"
# Each sets `{new}`.
CONTROL = [
    "if {condition}:\n    {new} = {expression}\nelse:\n    {new} = {t} * {number}",
    "{new} = {t} * 1\nif {condition}:\n    {new}[{key}] = {number}",
    "{new} = {t} if {condition} else {u}",
    f"{{new}} = {{t}}\nfor i in {_TURNS}:\n    {{new}} = {_NEXT}",
    f"{{new}}, i = {{t}}, 0\nwhile i {{less}} 3 and {{new}}.mean() {{less}} 0.37:\n"
    f"    {{new}}, i = {_NEXT}, i + 1",
    f"rows = [{{t}}]\nfor i in {_TURNS}:\n"
    "    <|if i % 2 == 0: >rows.append(<rows[-1]|{t}> * {u}.sin() + i)\n"
    "{new} = paddle.<stack|concat>(rows<|, -1>)",
    "{new} = {t} * 1\nfor i in range({t}.shape[0]):\n"
    "    {new}[<i|-1 - i|i // 2>] <=|+=> <{u}[i]|({new}[i - 1] * 0.5)> * {t}[<i|0>]",
    "{new} = {t}[0] * 0\nfor row in {t}:\n    {new} = ({new} + row).tanh()",
    "{new} = {t}[:1]\nfor i in range({t}.shape[0] % 4):\n"
    "    {new} = paddle.concat([{new}, {t}[i : i + 1] * {new}[-1]], 0)",
]
# For programs whose inputs need gradients.
DERIVATIVES = ["paddle.grad({t}.sin().sum(), x, retain_graph=True<|, create_graph=True>)[0]"]
