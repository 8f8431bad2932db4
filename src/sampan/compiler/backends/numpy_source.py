"""The NumPy back end: a program becomes one Python function that calls the ops' kernels."""

import contextlib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import Runner
from sampan.compiler.generated import load_function
from sampan.compiler.ir.program import Node, Program, Value, scalars_in
from sampan.runtime import expressions, symbolic
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.op import Array, TensorType
from sampan.runtime.symbolic import Sym

# Ops whose results have the elements of their first inputs. Nothing is ever written in place, so
# they need no copy.
IDENTITIES = frozenset({"copy", "detach", "redirect", "item", "custom_gradient"})


def numpy_runner(program: Program, conversions: dict[str, Any] | None = None) -> Runner:
    """Return a function from input arrays to output arrays that share memory with nothing.

    `conversions` may replace NumPy's "array" and "asarray", which results pass through.
    """
    writer = _Writer(program)
    writer.namespace.update(conversions or {})
    function = load_function("graph", "\n".join(writer.lines) + "\n", writer.namespace)
    file, calls = function.__code__.co_filename, writer.calls

    def run(arrays: Sequence[Array]) -> list[Array]:
        try:
            return quiet_context().run(function, *arrays)  # type: ignore[no-any-return]
        except Exception as error:
            better = _explain(error, file, calls)
            if better is error:
                raise
            raise better from None

    return run


def _explain(error: Exception, file: str, calls: dict[int, tuple[Node, str]]) -> Exception:
    """Return the error that an eager call raises where a kernel failed, with the user's line."""
    trace: TracebackType | None = error.__traceback__
    failed = None
    while trace is not None:
        if trace.tb_frame.f_code.co_filename == file and trace.tb_lineno in calls:
            failed = trace
        trace = trace.tb_next
    if failed is None:
        return error
    (node, arguments), frame = calls[failed.tb_lineno], failed.tb_frame
    if not node.blocks and node.op.infer is not NotImplemented:
        arrays, attrs = eval(
            f"(lambda *arrays, **attrs: (arrays, attrs))({arguments})",
            frame.f_globals,
            dict(frame.f_locals),
        )
        try:
            node.op.infer(*(TensorType(x.shape, DTYPES[x.dtype]) for x in arrays), **attrs)
        except Exception as better:
            error = better.with_traceback(None)
    if node.location is not None:
        error.add_note(f"In a compiled graph, from:\n  {node.location}\n    {node.location.text}")
    return error


class _Writer:
    """Writes the source of `graph(*inputs)` for a program."""

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = expressions.NAMESPACE | {
            "asarray": np.asarray,
            "array": np.array,
        }
        # For each line that calls a kernel: the node, and the source of the arguments.
        self.calls: dict[int, tuple[Node, str]] = {}
        self._names: dict[Value, str] = {}
        self._depth = self._count = 0
        # The variables that hold symbolic expressions at the present line, by serial number.
        self._scalars: ChainMap[int, str] = ChainMap()
        self._used = {
            unknown.serial
            for node in program.walk()
            for scalar in scalars_in(node.attrs)
            for unknown in symbolic.symbols_in(scalar)
        }
        with self._function("graph", program):
            self._line(f"return [{', '.join(self._private(program.outputs))}]")

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}_{self._count}"

    def _global(self, stem: str, value: Any) -> str:
        name = self._fresh(stem)
        self.namespace[name] = value
        return name

    def _declare(self, values: Sequence[Value]) -> list[str]:
        self._names.update((value, self._fresh("v")) for value in values)
        return self._read(values)

    def _read(self, values: Sequence[Value]) -> list[str]:
        return [self._names[value] for value in values]

    def _assign(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        self._line(f"{', '.join(targets)} = {', '.join(sources)}" if targets else "pass")

    @contextlib.contextmanager
    def _indented(self, header: str) -> Iterator[None]:
        self._line(header)
        outer, self._scalars = self._scalars, self._scalars.new_child()
        self._depth += 1
        yield
        self._depth -= 1
        self._scalars = outer

    @contextlib.contextmanager
    def _function(self, name: str, program: Program) -> Iterator[None]:
        parameters = self._declare(program.inputs)
        with self._indented(f"def {name}({', '.join(parameters)}):"):
            self._block(program, parameters)
            yield

    def _private(self, outputs: Sequence[Value]) -> Iterator[str]:
        """Yield the source of each output, copied unless its memory is new and its alone."""
        taken: set[Value] = set()
        for value in outputs:
            base = value
            while base.node and base.node.op.name in ("reshape", *IDENTITIES):
                base = base.node.inputs[base.node.outputs.index(base)]
            op = base.node and base.node.op
            shared = not op or op.restore or op.name in ("constant", "if", "while") or base in taken
            taken.add(base)
            name = self._names[value]
            yield f"array({name}, order='C')" if shared else f"asarray({name}, None, 'C')"

    def _block(self, program: Program, inputs: Sequence[str]) -> None:
        self._names.update(zip(program.inputs, inputs, strict=True))
        self._bind(program.inputs)
        last = {v: node for node in program.nodes for v in (*node.inputs, *node.outputs)}
        for value in (*program.inputs, *program.outputs):
            last.pop(value, None)
        for node in program.nodes:
            if node.op.name == "constant":
                self._names[node.outputs[0]] = self._global("constant", node.attrs["value"])
                last.pop(node.outputs[0], None)
            elif node.op.name in IDENTITIES:
                sources = self._read(node.inputs[: len(node.outputs)])
                self._assign(self._declare(node.outputs), sources)
            else:
                {"if": self._if, "while": self._while}.get(node.op.name, self._call)(node)
            self._bind(node.outputs)
            touched = dict.fromkeys((*node.inputs, *node.outputs))
            if dead := [value for value in touched if last.get(value) is node and value.shape]:
                self._line(f"del {', '.join(self._read(dead))}")

    def _bind(self, values: Sequence[Value]) -> None:
        for value in values:
            for axis, unknown in value.binds:
                if unknown.serial in self._used:
                    part = "item()" if axis is None else f"shape[{axis}]"
                    self._line(f"{expressions.variable(unknown)} = {self._names[value]}.{part}")

    def _if(self, node: Node) -> None:
        test, *inputs = self._read(node.inputs)
        split, results = node.attrs["split"], self._declare(node.outputs)
        sides = (f"if {test}:", "then", inputs[:split]), ("else:", "otherwise", inputs[split:])
        for header, side, operands in sides:
            with self._indented(header):
                self._block(node.attrs[side], operands)
                self._assign(results, self._read(node.attrs[side].outputs))

    def _while(self, node: Node) -> None:
        inputs, body = self._read(node.inputs), node.attrs["body"]
        state = [self._fresh("again"), *self._declare(node.outputs)]
        self._assign(state, inputs[: len(state)])
        with self._indented(f"while {state[0]}:"):
            self._block(body, state[1:] + inputs[len(state) :])
            self._assign(state, self._read(body.outputs))

    def _call(self, node: Node) -> None:
        attrs = [f"{name}={self._attribute(attr)}" for name, attr in node.attrs.items()]
        arguments = ", ".join(self._read(node.inputs) + attrs)
        call = f"{self._global(node.op.name, node.op.kernel)}({arguments})"
        results = self._declare(node.outputs)
        self._line(
            f"[{', '.join(results)}] = {call}" if node.op.multiple else f"{results[0]} = {call}"
        )
        self.calls[len(self.lines)] = node, arguments
        for name, value in zip(results, node.outputs):
            if not value.shape:
                # NumPy gives a scalar where kernels expect a 0-D array.
                self._line(f"{name} = asarray({name})")

    def _attribute(self, attr: Any) -> str:
        if isinstance(attr, Program):
            name = self._fresh("block")
            with self._function(name, attr):
                self._line(f"return [{', '.join(self._read(attr.outputs))}]")
            return name
        if isinstance(attr, Sym) or type(attr) in (bool, int, float):
            return self._scalar(attr)
        if attr is None or type(attr) is str:
            return repr(attr)
        if isinstance(attr, slice) and next(scalars_in(attr), None) is not None:
            return f"slice{self._attribute((attr.start, attr.stop, attr.step))}"
        if type(attr) in (tuple, list):
            items = ", ".join(map(self._attribute, attr))
            return f"[{items}]" if type(attr) is list else f"({items}{',' * (len(attr) == 1)})"
        return self._global("attribute", attr)

    def _scalar(self, scalar: Any) -> str:
        lines, (text,) = expressions.straight_line([scalar], known=self._scalars)
        for line in lines:
            self._line(line)
        return text
