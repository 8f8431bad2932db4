"""Cuts a model down to the outputs and the inputs that `jit.save` is asked to keep."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from sampan.compiler.ir import Node, Program
from sampan.compiler.ir.program import Value
from sampan.compiler.passes.dead_code import remove_dead_code
from sampan.jit.concrete import Variable, concrete
from sampan.jit.export import Exported
from sampan.runtime.symbolic import symbols_in
from sampan.runtime.tensor import Tensor


def pruned(found: Exported, output_spec: Any, input_names: Sequence[str] | None) -> Exported:
    """Keep the outputs of `output_spec` in its order, and the named inputs. None keeps all."""
    whole = concrete(found.program, found.input_names, None)
    chosen = whole.outputs if output_spec is None else _chosen(output_spec, whole.outputs)
    names = found.input_names if input_names is None else list(input_names)
    if unknown := [name for name in names if name not in found.input_names]:
        raise ValueError(f"the model has no inputs {unknown}; it has {found.input_names}")
    computing = [node for node in found.program.nodes if node.outputs]
    needed = dataclasses.replace(whole.main_program, nodes=computing)._prune(chosen)
    if lacking := [name for name in needed.vars if name not in names]:
        raise ValueError(f"input_names_after_prune lacks {lacking}, on which the outputs depend")
    inputs = found.program.inputs
    unread = [inputs[x.position] for x in whole.inputs if x.name not in needed.vars]
    program = Program(inputs, _without(found.program.nodes, unread), needed.outputs)
    remove_dead_code(program)
    read = {*program.outputs, *(value for node in program.nodes for value in node.inputs)}
    kept = [x.position for x in whole.inputs if x.name in names]
    kept += [position for position in found.parameters if inputs[position] in read]
    program.inputs = [inputs[position] for position in kept]
    weights, squeezed = found.parameters, found.squeezed
    return found._replace(
        program=program,
        parameters={new: weights[old] for new, old in enumerate(kept) if old in weights},
        input_names=[name for name in found.input_names if name in names],
        squeezed={n: squeezed[y.position] for n, y in enumerate(chosen) if y.position in squeezed},
    )


def _chosen(output_spec: Any, outputs: list[Variable]) -> list[Variable]:
    if not isinstance(output_spec, list):
        raise TypeError(f"output_spec must be a list, but got a {type(output_spec).__name__}")
    if not output_spec:
        raise ValueError("output_spec must name at least one output")
    return [_output(item, outputs) for item in output_spec]


def _output(item: Any, outputs: list[Variable]) -> Variable:
    if type(item) is int:
        if not -len(outputs) <= item < len(outputs):
            raise ValueError(f"output_spec has the position {item}, of {len(outputs)} outputs")
        return outputs[item]
    if isinstance(item, Variable):
        fitting = [y for y in outputs if y.name == item.name]
    elif isinstance(item, Tensor):
        fitting = [y for y in outputs if y.dtype is item.dtype and _fits(item.dims, y.shape)]
    else:
        expected = "positions, items of the compiled function's `outputs`, or results of a call"
        raise TypeError(f"output_spec takes {expected}, but got a {type(item).__name__}")
    if len(fitting) != 1:
        raise ValueError(
            f"the {item.dtype.label}{list(item.shape)} in output_spec stands for {len(fitting)} of "
            "the model's outputs; give the position of the one to keep"
        )
    return fitting[0]


def _fits(dims: Sequence[int], shape: Sequence[int]) -> bool:
    return len(dims) == len(shape) and all(size in (-1, own) for own, size in zip(dims, shape))


def _without(nodes: list[Node], inputs: list[Value]) -> list[Node]:
    """Drop all that depends on some inputs, such as the check of a label."""
    gone = set(inputs)
    sizes = {size.serial for value in inputs for _, size in value.binds}
    kept = []
    for node in nodes:
        read = (size.serial for scalar in node.symbols() for size in symbols_in(scalar, set()))
        if gone.isdisjoint(node.inputs) and sizes.isdisjoint(read):
            kept.append(node)
        else:
            gone.update(node.outputs)
            sizes.update(size.serial for value in node.outputs for _, size in value.binds)
    return kept
