"""A compiled function's graph, with the ways in which Paddle's exporters look into one."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from sampan.compiler.ir import Program
from sampan.compiler.ir.program import Value
from sampan.runtime.dtypes import DType
from sampan.runtime.symbolic import Sym, symbols_in


class Variable(NamedTuple):
    """An input or an output, and its position among those. An open size is -1."""

    name: str
    shape: list[int]
    dtype: DType
    position: int


def _variables(names: Sequence[str], values: Sequence[Value]) -> list[Variable]:
    return [
        Variable(name, [-1 if isinstance(size, Sym) else size for size in x.shape], x.dtype, number)
        for number, (name, x) in enumerate(zip(names, values))
    ]


@dataclasses.dataclass(eq=False, repr=False)
class MainProgram(Program):
    """A program that knows the function's inputs by name. It is its own only block."""

    vars: dict[str, Variable] = dataclasses.field(default_factory=dict)

    def clone(self, for_test: bool = False) -> Self:
        """Return a copy. The graph has the mode in which the layers were when it was captured."""
        if for_test:
            raise NotImplementedError("for a graph for tests, call eval() on the layer beforehand")
        return dataclasses.replace(self, nodes=list(self.nodes), vars=dict(self.vars))

    def global_block(self) -> Self:
        """Return the program."""
        return self

    def has_var(self, name: str) -> bool:
        """Whether there is an input of this name."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """Return the input of this name."""
        if name not in self.vars:
            raise ValueError(f"the program has no input {name!r}; it has {list(self.vars)}")
        return self.vars[name]

    def _prune(self, targets: Variable | Sequence[Variable]) -> Self:
        """Return what is needed for some of the function's outputs."""
        chosen = [targets] if isinstance(targets, Variable) else targets
        outputs = [self.outputs[target.position] for target in chosen]
        binders = {size.serial: value for value in self.values() for _, size in value.binds}
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if not node.outputs or needed.intersection(node.outputs):
                nodes.append(node)
                sizes = (size for scalar in node.symbols() for size in symbols_in(scalar, set()))
                needed.update(
                    node.inputs, (binders[s.serial] for s in sizes if s.serial in binders)
                )
        kept = {name: x for name, x in self.vars.items() if self.inputs[x.position] in needed}
        return dataclasses.replace(self, nodes=nodes[::-1], outputs=outputs, vars=kept)


class ConcreteProgram(NamedTuple):
    """One graph of a compiled function."""

    main_program: MainProgram
    inputs: list[Variable]
    outputs: list[Variable]
    function: Callable[..., Any]


def concrete(program: Program, names: Sequence[str], function: Any) -> ConcreteProgram:
    """Describe a graph whose first inputs have these names."""
    inputs = _variables(names, program.inputs)
    outputs = _variables([f"output_{n}" for n in range(len(program.outputs))], program.outputs)
    named = {x.name: x for x in inputs}
    main = MainProgram(program.inputs, program.nodes, program.outputs, vars=named)
    return ConcreteProgram(main, inputs, outputs, function)
