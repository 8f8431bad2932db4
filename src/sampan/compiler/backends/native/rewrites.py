"""The native engine's own passes, and the decompositions that it picks."""

from typing import Any

from sampan.compiler.backends.native.kernels.formulas import ROWS
from sampan.compiler.backends.native.lowering.state import RULES
from sampan.compiler.backends.native.spelling import half_floats, rarities, recurrence, unwinding
from sampan.compiler.ir.program import Node, Program, Value, copied
from sampan.compiler.passes import channel_gates, layout, shuffles, weight_folding
from sampan.compiler.passes.decompositions import DECOMPOSITIONS
from sampan.compiler.passes.pipeline import sweep
from sampan.compiler.passes.rewriting import Rule, Sweep, again, constant_of, number_of
from sampan.runtime import dtypes, ops
from sampan.runtime.op import Trait, names_with
from sampan.runtime.symbolic import same
from sampan.runtime.tensor import Tensor, payload, wrap

# The ops whose pieces fuse into the kernels around them, or have kernels.
_DECOMPOSED = (
    *("leaky_relu", "elu", "softplus", "hardtanh", "hardsigmoid", "hardswish", "silu", "gelu"),
    *("softmax", "log_softmax", "layer_norm", "batch_norm", "moments", "mean", "sum_to"),
    *("argmax", "argmin", "resize", "resize_grad", "random"),
)
_WINDOWS = (
    *("conv", "conv_transpose", "conv_weight"),
    *("max_pool", "max_pool_grad", "avg_pool", "avg_pool_grad"),
)
_COMPUTED = (dtypes.float32, dtypes.float64)
_MAX_AREA = 64


def save_work(program: Program) -> None:
    """Run the passes that leave less to compute or to move."""
    if any(map(weight_folding.has_constant_weights, program.walk())):
        sweep(program, {"mean": channel_gates.RULES["mean"]}, weight_folding.RULES)


def is_spelled(node: Node) -> bool:
    """Whether `decomposed` takes a node apart, and tells a profile where its pieces came from."""
    return any(node.op.name in names for names in (_DECOMPOSED, recurrence.RULES, unwinding.RULES))


def _keeping_axes(node: Node, sweep: Sweep) -> Any:
    """A reduction that keeps its axes can be broadcast again inside its kernel."""
    if not node.attrs["axes"]:
        return node.inputs[0]
    if node.attrs["keepdim"]:
        return None
    return ops.with_shape(again(node, *node.inputs, keepdim=True), node.outputs[0].shape)


def _power(node: Node, sweep: Sweep) -> Any:
    x, exponent = wrap(node.inputs[0]), number_of(node.inputs[1])
    if x.dtype not in _COMPUTED or not node.inputs[0].type.same(node.outputs[0].type):
        return None
    match exponent:
        case 3:
            return x * x * x
        case 4:
            return (x * x) * (x * x)
        case -1:
            return 1 / x
        case 0.5:
            return ops.sqrt(x)
        case -0.5:
            # Unlike a root, a power of -0.0 or of minus infinity is positive.
            return 1 / ops.sqrt(ops.where((x == 0) | (x == -float("inf")), ops.absolute(x), x))
    return None


def _thin_product(node: Node, sweep: Sweep) -> Any:
    """With one row or one column, packing the other side would take longer than the product."""
    x, y = map(wrap, node.inputs)
    is_thin = same(x.dims[-2], 1) or same(y.dims[-1], 1)
    if not is_thin or constant_of(node.inputs[1]) is not None or x.dtype not in _COMPUTED:
        return None
    y = ops.with_shape(y, (*y.dims[:-2], x.dims[-1], y.dims[-1]))
    if same(x.dims[-2], 1):
        return ops.reduce_sum(ops.matrix_transpose(x) * y, -2, True)
    return ops.reduce_sum(x * ops.matrix_transpose(y), -1, True)


def _on_images(node: Node, sweep: Sweep) -> Any:
    """Give a window of one axis a second, which the kernel for windows needs."""
    attrs = node.attrs
    if len(attrs["strides"]) != 1 or (attrs.get("groups") == 1 and node.op.name != "conv_weight"):
        return None
    first = {"strides": 1, "dilations": 1, "kernel": 1, "size": 1, "pads": (0, 0)}
    changes = {name: (one, *attrs[name]) for name, one in first.items() if name in attrs}
    y = again(node, *(ops.expand_dims(wrap(x), 2) for x in node.inputs), **changes)
    return ops.drop_dims(y, 2)


def _by_axes(node: Node, sweep: Sweep) -> Any:
    """The mean of a large window is that of its lines' means, whose short sums lose less."""
    attrs, kernel = node.attrs, node.attrs["kernel"]
    if len(kernel) != 2 or any(same(size, 1) for size in kernel):
        return _on_images(node, sweep)
    if (kernel[0] * kernel[1] <= _MAX_AREA) is True or node.inputs[0].dtype not in _COMPUTED:
        return None
    ones = {"kernel": 1, "strides": 1, "pads": (0, 0)}
    y = again(node, *node.inputs, **{name: (attrs[name][0], one) for name, one in ones.items()})
    return again(node, y, **{name: (one, attrs[name][1]) for name, one in ones.items()})


def decomposed(program: Program) -> tuple[Program, dict[Value, Node]]:
    """Return a copy in the ops that have kernels, and the node behind each new result."""
    program, origins = copied(program.inputs, program.nodes, program.outputs), {}

    def decomposing(name: str) -> Rule:
        def rule(node: Node, sweep: Sweep) -> Any:
            dtype = node.inputs[0].dtype
            if dtype.is_inexact and dtype not in _COMPUTED:
                return None
            if name == "gelu" and not node.attrs["approximate"]:
                return None
            result = DECOMPOSITIONS[name](*map(wrap, node.inputs), **node.attrs)
            if isinstance(result, Tensor):
                origins[payload(result)] = node
            return result

        return rule

    names = {node.op.name for node in program.walk()}
    if "while_gradient" in names:
        sweep(program, unwinding.RULES)
        names = {node.op.name for node in program.walk()}
    if "conv_transpose" in names:
        sweep(program, shuffles.rules())
    rules: dict[str, Rule] = dict.fromkeys(names_with(Trait.REDUCES), _keeping_axes)
    rules |= {name: decomposing(name) for name in _DECOMPOSED}
    rules |= dict.fromkeys(_WINDOWS, _on_images)
    rules |= {"power": _power, "matmul": _thin_product, "avg_pool": _by_axes}
    rules |= recurrence.RULES
    half_floats.widen(program, {*ROWS, *RULES, *rules})
    if names & rules.keys():
        sweep(program, rarities.RULES, rules, layout.JOINS)
    return program, origins
