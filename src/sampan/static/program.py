"""Static programs, the default ones, and switching static mode on and off."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler import ir
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.device import set_device
from sampan.framework import mode
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.names import unique_name
from sampan.runtime.op import TensorType
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, is_real, payload, type_of
from sampan.static.declarations import Declaration, Startup, declaration_of
from sampan.static.extraction import Extract, extract
from sampan.static.host import TURN
from sampan.static.listing import Listing
from sampan.static.migration import migrated
from sampan.static.recorder import StaticRecorder, constant_of
from sampan.static.scope import Scope, Slot, chosen


class Program:
    """A graph that ops are added to while it is the main program, and that an Executor runs."""

    def __init__(self) -> None:
        self._recorder = StaticRecorder(self)
        self._contents, self._startup = self._recorder.contents, Startup()
        self._for_test = False
        # Set on a program that is cut down for inference: the names of its inputs, and its outputs.
        self._interface: tuple[dict[ir.Value, str], list[ir.Value]] | None = None
        self._plans: dict[Any, Any] = {}
        # Unless it is 0, what a startup program draws its values from.
        self.random_seed = 0

    def clone(self, for_test: bool = False) -> Program:
        """Return a copy that later ops do not reach. It shares variables and parameters.

        With `for_test`, dropout and batch norm act as in eval mode, and optimizers do nothing.
        """
        twin = copy.copy(self)
        with self._shown():
            twin._contents = self._recorder.show(self._contents).copy()
        twin._startup = copy.copy(self._startup)
        twin._startup.declarations = dict(self._startup.declarations)
        twin._for_test, twin._plans = for_test or self._for_test, {}
        return twin

    @contextlib.contextmanager
    def _shown(self) -> Iterator[StaticRecorder]:
        """Make the recorder show this program, and not one of its clones, for a while."""
        recorder = self._recorder
        with recorder.lock:
            former = recorder.contents
            if former is not self._contents:
                recorder.show(self._contents)
            try:
                yield recorder
            finally:
                if former is not self._contents:
                    recorder.show(former)

    def _as_main(self, startup: Program | None) -> contextlib.AbstractContextManager[None]:
        main = default_main_program()
        return program_guard(main if main._recorder is self._recorder else self, startup)

    def _start(self, scope: Scope, only_missing: bool = False) -> None:
        with eagerly():
            self._startup.run(scope, self.random_seed, only_missing)

    def _size(self) -> int:
        return len(self._contents.values)

    def _value(self, variable: Tensor | str) -> ir.Value:
        variable = self.var(variable) if isinstance(variable, str) else variable
        if not isinstance(variable, Tensor):
            raise TypeError(f"expected a variable or its name, but got a {type(variable).__name__}")
        with self._shown() as recorder:
            value = recorder.value_in_program(variable)
        if value is None:
            raise ValueError(f"the variable {variable.name!r} belongs to another program")
        return value

    def _feeds(self) -> dict[ir.Value, str]:
        """Return the name of each input."""
        if self._interface is not None:
            return self._interface[0]
        return {x: name for x, name in self._recorder.data.items() if x in self._contents.values}

    def _tensors(self) -> dict[ir.Value, Tensor]:
        return {lifted.value: lifted.tensor for lifted in self._recorder.lifted.values()}

    def _lasting(self, fetched: Sequence[Tensor]) -> list[Tensor]:
        """Return the results of ops that were marked `persistable`, which runs leave in a scope."""
        if self._interface is not None:
            return []
        recorder = self._recorder
        known = [*fetched, *(x for named in recorder.names.values() for x in named)]
        known += [use.tensor for uses in recorder.taping.uses.values() for use in uses]
        marked = dict.fromkeys(x for x in known if x.persistable and not is_real(x))
        return [x for x in marked if recorder.value_in_program(x) is not None]

    def _extract(
        self,
        outputs: Sequence[ir.Value],
        given: Sequence[ir.Value],
        *,
        updates: bool = False,
        steps: Collection[int] = (),
        prune: bool = False,
    ) -> Extract:
        """Return what computes `outputs` from the `given` inputs and the stored tensors.

        If there are `steps`, those of other optimizers are left out.
        """

        def trains(step: int) -> bool:
            return not self._for_test and (not step or not steps or step in steps)

        with self._shown() as recorder:
            whole = ir.Program(recorder.top.inputs, recorder.top.nodes, list(outputs))
            written = recorder.updates() if updates and self._interface is None else {}
            absent = [value for value in recorder.data if value not in given]
            turn = None if updates else recorder.lifted.get(id(TURN))
            return extract(whole, trains, written, absent, given, prune, turn and turn.value)

    def _stored(self) -> dict[str, Tensor]:
        started = (declaration.tensor for declaration in self._startup.declarations.values())
        return {x.name: x for x in (*started, *self._contents.stored.values())}

    @property
    def vars(self) -> dict[str, Tensor]:
        """The parameters, the other stored tensors, and the variables that have a name."""
        with self._shown() as recorder:
            named = {name: recorder.find(name) for name in recorder.names}
        return self._stored() | {name: x for name, x in named.items() if x is not None}

    def list_vars(self) -> list[Tensor]:
        """Return the values of `vars`."""
        return list(self.vars.values())

    def var(self, name: str) -> Tensor:
        """Return the variable of a name. `x@GRAD` is the gradient of the latest loss for `x`."""
        with self._shown() as recorder:
            found, loss = recorder.find(name), self._contents.loss
            source = recorder.find(name.removesuffix("@GRAD"))
            if found is None and source is not None and loss is not None:
                with recorder:
                    (found,) = recorder.gradients([loss], [source], [None], (), again=False)
        found = self._stored().get(name) if found is None else found
        if found is None:
            raise ValueError(f"the program has no variable named {name!r}")
        return found

    def has_var(self, name: str) -> bool:
        """Whether there is a variable of a name."""
        return name in self.vars

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] = (),
        dtype: dtypes.DTypeLike = "float32",
        persistable: bool = False,
    ) -> Tensor:
        """Add a variable that an op such as `py_func` fills, or with `persistable` the scope."""
        name = name or unique_name("_generated_var")
        with self._shown() as recorder:
            if not persistable:
                return _input(recorder, name, shape, dtype)
            with eagerly():
                variable = ops.full(ops.as_ints(shape), 0, dtypes.as_dtype(dtype))
                variable.name, variable.persistable = name, True
                recorder.add_stored(Declaration(variable, None))
            return variable

    def all_parameters(self) -> list[Tensor]:
        """Return the parameters."""
        return [x for x in self._stored().values() if isinstance(x, Parameter)]

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Tensor]:
        """Return what a scope has for the stored tensors: "param", "opt" (the others) or "all"."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f'mode must be "param", "opt" or "all", but got {mode!r}')
        return {
            name: self._recorder.get_value(x, scope)
            for name, x in self._stored().items()
            if mode in ("all", "param" if isinstance(x, Parameter) else "opt")
        }

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Set the stored tensors that `state_dict` names. Nothing changes unless all fit."""
        scope, state_dict = chosen(scope), migrated(state_dict, self._stored())
        with eagerly():
            stored = [x for name, x in self._stored().items() if name in state_dict]
            values = [_fitted(x, self._recorder.held(state_dict[x.name])) for x in stored]
            for x, value in zip(stored, values):
                if declaration := declaration_of(x):
                    declaration.write(scope, value)
                else:
                    x.set_value(value)

    def global_block(self) -> Program:
        """Return the outermost block, for which the program itself stands."""
        return self

    current_block = global_block
    # A branch or a loop belongs to its op, and is not listed beside the outermost block.
    num_blocks = 1

    @property
    def blocks(self) -> list[Program]:
        """The outermost block, in a list."""
        return [self]

    @property
    def ops(self) -> list[Any]:
        """The ops of the outermost block, under the names of the active IR."""
        return Listing(self).ops()

    def __str__(self) -> str:
        return Listing(self).text()

    __repr__ = __str__


def _fitted(variable: Tensor, given: Any) -> Tensor:
    if isinstance(given, Tensor) and not is_real(given):
        given = constant_of(given)
    value = ops.as_tensor(np.asarray(given) if isinstance(given, Slot) else given)
    # Files mix up the shapes [] and [1].
    if value.dims in ((), (1,)) and variable.dims in ((), (1,)):
        value = ops.reshape(value, variable.dims)
    if not type_of(value).same(type_of(variable)):
        types = f"a {type_of(variable)}, but got a {type_of(value)}"
        raise ValueError(f"the variable {variable.name!r} is {types}")
    return value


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
    main._recorder.startup = startup._startup
    with main._recorder.lock:
        main._recorder.show(main._contents)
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
    return _input(_Defaults.main._recorder, name, shape, dtype or dtypes.default_dtype())


def _input(
    recorder: StaticRecorder, name: str, shape: Sequence[int | None], dtype: dtypes.DTypeLike
) -> Tensor:
    sizes = tuple(symbolic.open_size() if n is None or n < 0 else int(n) for n in shape)
    with recorder, recorder.inside(recorder.top):
        variable = recorder.add_input(TensorType(sizes, dtypes.as_dtype(dtype)), name=name)
        variable.name, recorder.data[payload(variable)] = name, name
    return variable
