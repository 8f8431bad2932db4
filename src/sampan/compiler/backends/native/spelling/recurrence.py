"""A recurrent layer as products over all its steps at once, around the part that goes step by step.

    kept, y, *last = cell_steps(fed, weight_hh, bias_hh, *states, [lengths])
    for_fed, [for_held], *for_states = cell_steps_grad(kept, for_y, weight_hh, *for_last, [lengths])

`fed` and `held` are the input's and the state's shares of the gates. A "recurrent" and a
"recurrent_kept" of the same inputs become one.
"""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.kernels.cells import CELLS
from sampan.compiler.backends.native.spelling.own_ops import own_op
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, is_wide_float
from sampan.runtime import ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import TensorType
from sampan.runtime.ops.recurrent import RECURRENT_KEPT
from sampan.runtime.tensor import Tensor, wrap


def _types(x: TensorType, weight: TensorType, cell: str, parts: Sequence[int]) -> list[TensorType]:
    hidden = weight.shape[1]
    states = [TensorType((x.shape[1], hidden), x.dtype) for _ in CELLS[cell].states]
    return [*(TensorType((*x.shape[:2], n * hidden), x.dtype) for n in parts), *states]


_STEPS = own_op(
    "cell_steps",
    lambda fed, weight, *_, cell, reverse, keeps: _types(
        fed, weight, cell, [keeps * CELLS[cell].kept, 1]
    ),
    multiple=True,
)
_STEPS_GRAD = own_op(
    "cell_steps_grad",
    lambda kept, for_y, weight, *_, cell, reverse: _types(
        kept, weight, cell, [CELLS[cell].gates] * (1 + CELLS[cell].is_split)
    ),
    multiple=True,
)


def _rows(x: Tensor) -> Tensor:
    return ops.with_shape(x, (x.dims[0] * x.dims[1], x.dims[2]))


def _input_rows(x: Value, sweep: Sweep) -> Tensor:
    """It may take a copy, which both directions and their gradients share."""
    if (_rows, x) not in sweep.memo:
        sweep.memo[_rows, x] = _rows(wrap(x))
    return sweep.memo[_rows, x]  # type: ignore[no-any-return]


def _layer(node: Node, sweep: Sweep) -> Any:
    if not is_wide_float(node.inputs[0]):
        return None
    key = _STEPS, *node.inputs, node.attrs["cell"], node.attrs["reverse"]
    if key not in sweep.memo:
        x, weight_ih, weight_hh, bias_ih, *rest = map(wrap, node.inputs)
        width = weight_ih.dims[0]
        fed = ops.matmul(_input_rows(node.inputs[0], sweep), ops.matrix_transpose(weight_ih))
        fed = ops.with_shape(fed + ops.with_shape(bias_ih, (width,)), (*x.dims[:2], width))
        keeps = any(other.op is RECURRENT_KEPT for other in sweep.program.nodes)
        sweep.memo[key] = apply(_STEPS, fed, weight_hh, *rest, **node.attrs, keeps=keeps)
    kept, *results = sweep.memo[key]
    return [*results, kept] if node.op is RECURRENT_KEPT else results


def _gradient(node: Node, sweep: Sweep) -> Any:
    if not is_wide_float(node.inputs[0]):
        return None
    count = len(CELLS[node.attrs["cell"]].states)
    kept, for_y, *for_last = map(wrap, node.inputs[: 2 + count])
    x, weight_ih, weight_hh, *others = node.inputs[2 + count :]
    rows, rest = _input_rows(x, sweep), [*for_last, *map(wrap, others[2 + count :])]
    results = apply(_STEPS_GRAD, kept, for_y, wrap(weight_hh), *rest, **node.attrs)
    shares = [_rows(share) for share in results[:-count]]
    biases, hidden = [ops.reduce_sum(share, 0) for share in shares], weight_hh.shape[1]
    old = ops.with_shape(ops.slice_axis(_rows(kept), 1, 0, hidden), (rows.dims[0], hidden))
    return [
        ops.with_shape(ops.matmul(shares[0], wrap(weight_ih)), x.shape),
        ops.matmul(ops.matrix_transpose(shares[0]), rows),
        ops.matmul(ops.matrix_transpose(shares[-1]), old),
        biases[0],
        biases[-1],
        *results[-count:],
    ]


RULES: Rules = {"recurrent": _layer, "recurrent_kept": _layer, "recurrent_grad": _gradient}
