"""Removes the nodes, and the inputs and results of `if` and `while`, that nothing depends on."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.markers import CHECK
from sampan.compiler.ir.program import Node, Program, Value, scalars_in
from sampan.runtime.symbolic import Sym, symbols_in


def remove_dead_code(program: Program) -> None:
    """Edit `program` in place. Its own inputs and outputs stay."""
    _keep(program, _Dependencies(program).live)


def unneeded(program: Program, nodes: Sequence[Node]) -> list[Node]:
    """Return those of `nodes` that neither the program nor an earlier one of them depends on."""
    dependencies, found = _Dependencies(program), []
    for node in nodes:
        if node not in dependencies.live:
            found.append(node)
            dependencies.require([*dependencies.owners[node], node])
    return found


class _Dependencies:
    """What each node and value needs, across the borders of blocks."""

    def __init__(self, program: Program) -> None:
        self.needs: dict[Node | Value, list[Any]] = {}
        self.effects: list[Node] = []
        self._binders: dict[int, Value] = {}
        self._unknowns: dict[int, list[int]] = {}
        self.owners: dict[Node, tuple[Node, ...]] = {}
        self.live: set[Node | Value] = set()
        self.add(program, ())
        self.require([*program.outputs, *self.effects])

    def require(self, pending: list[Node | Value]) -> None:
        while pending:
            item = pending.pop()
            if item not in self.live:
                self.live.add(item)
                pending += self.needs[item]

    def add(self, program: Program, owners: tuple[Node, ...]) -> None:
        self._define(program.inputs, [])
        for node in program.nodes:
            needs = self.needs[node] = self._binding(scalars_in(node.attrs)) if node.attrs else []
            blocks, self.owners[node] = node.blocks, owners
            for block in blocks:
                self.add(block, (*owners, node))
            self._define(node.outputs, [node])
            if node.op is IF:
                self._link_if(node, *blocks)
            elif node.op is WHILE:
                self._link_while(node, *blocks)
            else:
                needs += node.inputs + node.outputs
                needs += [value for block in blocks for value in block.inputs + block.outputs]
            if node.op is CHECK:
                self.effects += (*owners, node)

    def _define(self, values: list[Value], needs: list[Node]) -> None:
        for value in values:
            for _, unknown in value.binds:
                self._binders[unknown.serial] = value
        for value in values:
            self.needs[value] = [*needs, *self._binding(value.shape)]

    def _binding(self, scalars: Iterable[Any]) -> list[Any]:
        found = []
        for scalar in scalars:
            if isinstance(scalar, Sym):
                if scalar.serial not in self._unknowns:
                    self._unknowns[scalar.serial] = [u.serial for u in symbols_in(scalar)]
                found += [self._binders[serial] for serial in self._unknowns[scalar.serial]]
        return found

    def _link_if(self, node: Node, *blocks: Program) -> None:
        self.needs[node].append(node.inputs[0])
        inner = node.attrs["then"].inputs + node.attrs["otherwise"].inputs
        for value, outer in zip(inner, node.inputs[1:], strict=True):
            self.needs[value].append(outer)
        for position, result in enumerate(node.outputs):
            self.needs[result] += [block.outputs[position] for block in blocks]

    def _link_while(self, node: Node, body: Program) -> None:
        self.needs[node] += [node.inputs[0], body.outputs[0]]
        for value, outer in zip(body.inputs, node.inputs[1:], strict=True):
            self.needs[value].append(outer)
        for result, value, following in zip(node.outputs, body.inputs, body.outputs[1:]):
            self.needs[value].append(following)
            self.needs[result].append(value)


def _keep(program: Program, live: set[Node | Value]) -> None:
    program.nodes = [node for node in program.nodes if node in live]
    for node in program.nodes:
        if node.op is IF:
            results = [value in live for value in node.outputs]
            node.outputs = _chosen(node.outputs, results)
            for block in node.blocks:
                block.outputs = _chosen(block.outputs, results)
        elif node.op is WHILE:
            body = node.attrs["body"]
            results = [value in live for value in body.inputs[: len(node.outputs)]]
            node.outputs = _chosen(node.outputs, results)
            body.outputs = _chosen(body.outputs, [True, *results])
        if node.op is IF or node.op is WHILE:
            keep_inputs(node, [value in live for value in block_inputs(node)])
        for block in node.blocks:
            _keep(block, live)


def block_inputs(node: Node) -> list[Value]:
    """Return what the inputs of an `if` or `while`, after the condition, are inside its blocks."""
    if node.op is IF:
        return [*node.attrs["then"].inputs, *node.attrs["otherwise"].inputs]
    return [*node.attrs["body"].inputs]


def keep_inputs(node: Node, kept: Sequence[bool]) -> None:
    """Drop those `block_inputs` that are not `kept`, and the node's inputs that fed them."""
    node.inputs = _chosen(node.inputs, [True, *kept])
    if node.op is IF:
        then, otherwise, split = (node.attrs[name] for name in ("then", "otherwise", "split"))
        then.inputs = _chosen(then.inputs, kept[:split])
        otherwise.inputs = _chosen(otherwise.inputs, kept[split:])
        node.attrs["split"] = len(then.inputs)
    else:
        body = node.attrs["body"]
        body.inputs, node.attrs["count"] = _chosen(body.inputs, kept), len(node.outputs)


def _chosen(values: list[Value], kept: Sequence[bool]) -> list[Value]:
    return list(itertools.compress(values, kept))
