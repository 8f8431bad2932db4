"""Static programs, the default ones, and switching static mode on and off."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sampan.compiler import ir
from sampan.device import set_device
from sampan.framework import mode
from sampan.runtime import dtypes, generator, symbolic
from sampan.runtime.context import context
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Op, TensorType
from sampan.runtime.tensor import Tensor, payload
from sampan.static.listing import Listing
from sampan.static.recorder import TRAIN_OR_TEST, Initialization, StaticRecorder


class Extract(NamedTuple):
    """The part of a static program that some results need, with what each input stands for."""

    program: ir.Program
    sources: list[ir.Value]


class _Chooser(ir.Builder):
    def __init__(self, for_test: bool) -> None:
        super().__init__()
        self._for_test = for_test

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[ir.Value]:
        if op is TRAIN_OR_TEST:
            return [self.value_of(inputs[self._for_test])]
        return super().record(op, inputs, attrs)


class Program:
    """A graph that ops are added to while it is the main program, and that an Executor runs."""

    def __init__(self) -> None:
        self._recorder = StaticRecorder()
        self._initializations: list[Initialization] = []
        self._for_test = False
        # A clone keeps the updates and the length that its original had.
        self._cloned: tuple[dict[ir.Value, ir.Value], int] | None = None
        self._runners: dict[Any, Any] = {}

    def clone(self, for_test: bool = False) -> Program:
        """Return a copy that later ops do not reach. It shares variables and parameters.

        With `for_test`, dropout and batch norm act as in eval mode, and no parameter is updated.
        """
        twin, updates = copy.copy(self), self._updates()
        if for_test:
            state = self._recorder.lifted.get(id(generator.STATE))
            updates = {old: new for old, new in updates.items() if state and old is state.value}
        twin._for_test, twin._runners = for_test or self._for_test, {}
        twin._cloned = updates, len(self._nodes())
        return twin

    def _updates(self) -> dict[ir.Value, ir.Value]:
        return self._recorder.updates() if self._cloned is None else self._cloned[0]

    def _nodes(self) -> list[ir.Node]:
        return self._recorder.top.nodes[: self._cloned and self._cloned[1]]

    def _value(self, variable: Tensor | str) -> ir.Value:
        variable = self.var(variable) if isinstance(variable, str) else variable
        if not isinstance(variable, Tensor):
            raise TypeError(f"expected a variable or its name, but got a {type(variable).__name__}")
        with self._recorder:
            value: ir.Value = payload(variable)
        if value.scope is not self._recorder.top:
            raise ValueError(f"the variable {variable.name!r} belongs to another program")
        return value

    def _extract(self, outputs: Sequence[ir.Value], kept: Sequence[ir.Value] = ()) -> Extract:
        """Return what computes `outputs`. Its inputs are `kept`, and the others that it needs."""
        top = self._recorder.top
        whole = ir.Program(top.inputs, ir.program.live_nodes(top.nodes, outputs), list(outputs))
        with _Chooser(self._for_test) as builder, no_grad():
            inputs = [builder.add_input(value.type) for value in top.inputs]
            for old, new in zip(top.inputs, builder.top.inputs):
                new.binds = old.binds
            program = builder.finish(ir.replay(whole, inputs))
        used = {value for node in program.nodes for value in node.inputs} | set(program.outputs)
        pairs = dict(zip(top.inputs, program.inputs))
        program.inputs = [new for old, new in pairs.items() if new in used or old in kept]
        free = {unknown.serial for unknown in program.free_symbols()}
        used.update(x for x in pairs.values() if any(s.serial in free for _, s in x.binds))
        sources = [*kept, *(old for old, new in pairs.items() if new in used and old not in kept)]
        program.inputs = [pairs[old] for old in sources]
        return Extract(program, sources)

    def _tensors(self) -> dict[ir.Value, Tensor]:
        return {lifted.value: lifted.tensor for lifted in self._recorder.lifted.values()}

    def list_vars(self) -> list[Tensor]:
        """Return the parameters, the other stored tensors, and the variables that have a name."""
        recorder = self._recorder
        stored = (x for x in self._tensors().values() if x is not generator.STATE)
        return list(dict.fromkeys([*recorder.created, *stored, *recorder.variables.values()]))

    def var(self, name: str) -> Tensor:
        """Return the variable of a name."""
        for variable in reversed(self.list_vars()):
            if vars(variable).get("_name") == name:
                return variable
        raise ValueError(f"the program has no variable named {name!r}")

    def all_parameters(self) -> list[Tensor]:
        """Return the parameters."""
        return self._recorder.all_parameters()

    def state_dict(self, mode: str = "all", scope: Any = None) -> dict[str, Tensor]:
        """Return the stored tensors by name: "param", "opt" (the others) or "all"."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f'mode must be "param", "opt" or "all", but got {mode!r}')
        parameters = set(self.all_parameters())
        stored = dict.fromkeys([*self._recorder.created, *self.all_parameters()])
        return {x.name: x for x in stored if mode in ("all", "param" if x in parameters else "opt")}

    def set_state_dict(self, state_dict: dict[str, Any], scope: Any = None) -> None:
        """Set the stored tensors that `state_dict` names."""
        for name, tensor in self.state_dict().items():
            if name in state_dict:
                self._recorder.set_value(tensor, state_dict[name])

    def global_block(self) -> Program:
        """Return the outermost block, for which the program itself stands."""
        return self

    @property
    def ops(self) -> list[Any]:
        """The ops of the outermost block, under the names of the active IR."""
        return Listing(self).ops()

    def __str__(self) -> str:
        return Listing(self).text()

    __repr__ = __str__


class _Defaults:
    main, startup = Program(), Program()


def default_main_program() -> Program:
    """Return the program that ops are added to in static mode."""
    return _Defaults.main


def default_startup_program() -> Program:
    """Return the program that initialises the parameters made in static mode."""
    return _Defaults.startup


def switch(static: bool, main: Program, startup: Program) -> None:
    """Set the mode and the default programs."""
    mode.static, _Defaults.main, _Defaults.startup = static, main, startup
    main._recorder.startup, main._recorder.sealed = startup._initializations, bool(main._cloned)
    context.recorder = main._recorder if static else None


@contextlib.contextmanager
def switched(static: bool, main: Program, startup: Program) -> Iterator[None]:
    """Set the mode and the default programs for a while."""
    before = mode.static, _Defaults.main, _Defaults.startup
    switch(static, main, startup)
    try:
        yield
    finally:
        switch(*before)


def enable_static() -> None:
    """From now on, ops in this thread are added to the main program instead of running."""
    switch(True, _Defaults.main, _Defaults.startup)


def disable_static(place: Any = None) -> None:
    """From now on, ops run at once."""
    if place is not None:
        set_device(place)
    if mode.static:
        switch(False, _Defaults.main, _Defaults.startup)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs inside the block."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        raise TypeError("program_guard takes a main Program, and a startup Program or None")
    before = _Defaults.main, _Defaults.startup
    switch(mode.static, main_program, startup_program or _Defaults.startup)
    try:
        yield
    finally:
        switch(mode.static, *before)


def data(
    name: str,
    shape: Sequence[int | None],
    dtype: dtypes.DTypeLike | None = None,
    lod_level: int = 0,
) -> Tensor:
    """Add an input to the main program. A size of None or -1 is open."""
    if not mode.static:
        raise RuntimeError(
            "paddle.static.data needs static mode; call paddle.enable_static() first"
        )
    if lod_level:
        raise NotImplementedError(
            "paddle.static.data: nested sequences (lod_level) are not supported"
        )
    if not isinstance(name, str) or not isinstance(shape, (list, tuple)):
        raise TypeError(f"paddle.static.data takes a name and a shape, but got {name!r}, {shape!r}")
    sizes = tuple(symbolic.open_size() if n is None or n < 0 else int(n) for n in shape)
    recorder, dtype = _Defaults.main._recorder, dtypes.as_dtype(dtype or dtypes.default_dtype())
    variable = recorder.variables[name] = recorder.add_input(TensorType(sizes, dtype), name=name)
    variable.name, recorder.data[payload(variable)] = name, name
    return variable
