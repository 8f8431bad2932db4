"""`to_static` and the compiled function that it returns."""

from __future__ import annotations

import functools
import inspect
import pkgutil
import types
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends import BACKENDS, check_backend
from sampan.compiler.capture.bytecode.route import BytecodeRoute
from sampan.compiler.capture.protocols.calls import Transparent
from sampan.compiler.capture.source.convert import convert
from sampan.compiler.capture.source.route import SourceRoute
from sampan.compiler.capture.variants.report import Report
from sampan.compiler.capture.variants.switches import SWITCHES
from sampan.compiler.errors import CaptureError, Location
from sampan.framework.input_spec import matched
from sampan.jit.concrete import ConcreteProgram, MainProgram, Variable, concrete
from sampan.jit.export import trace_for_export
from sampan.nn import Layer
from sampan.runtime.context import context

# Paddle's names for its own compilers mean the default here.
_BACKENDS = {None: "auto", "CINN": "auto", "PHI": "auto"}
_BACKENDS |= {name: name for name in BACKENDS}


def _forward_of_class(layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
    return type(layer).forward(layer, *args, **kwargs)


class StaticFunction(Transparent):
    """A function that is captured as graphs on its first calls, and runs them on later ones."""

    __wrapped__: Any

    def __init__(
        self,
        function: Callable[..., Any],
        input_spec: Sequence[Any] | None,
        backend: str,
        full_graph: bool,
        follows_class: bool = False,
        is_property: bool = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.is_property = is_property
        # Whether it stands for the `forward` of a layer's class, which can be replaced later.
        self._follows_class = follows_class
        self._wrap(function)
        self._input_spec, self._options = input_spec, (backend, full_graph)
        code = getattr(inspect.unwrap(function), "__code__", None)
        name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
        location = code and Location(code.co_filename, code.co_firstlineno, code.co_name)
        self._report = Report(name, "source" if full_graph else "bytecode", location)
        if SWITCHES.reports is not None:
            SWITCHES.reports.append(self._report)
        route = SourceRoute if full_graph else BytecodeRoute
        self._route = route(self._report, backend, functools.partial(_declared_shapes, input_spec))

    def _wrap(self, function: Any) -> None:
        self.__wrapped__ = self._callee = function
        if self._follows_class:
            self._callee = types.MethodType(_forward_of_class, function.__self__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._follows_class:
            layer = self.__wrapped__.__self__
            if type(layer).forward is not self.__wrapped__.__func__:
                self._wrap(types.MethodType(type(layer).forward, layer))
        if context.recorder is not None:
            return context.recorder.call(self.__wrapped__, *args, **kwargs)
        if not SWITCHES.compile:
            return self.__wrapped__(*args, **kwargs)
        try:
            return self._route(self.__wrapped__, args, kwargs)
        except CaptureError as error:
            # The message has the user's line; the compiler's own frames would only hide it.
            error.__traceback__ = error.__context__ = None
            raise

    def __get__(self, instance: Any, owner: type | None = None) -> StaticFunction:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        return self._bound(self.__wrapped__, instance)

    def _bound(self, function: Callable[..., Any], instance: Any) -> StaticFunction:
        # All instances share one cache: a guard never asks which layer `self` is.
        bound = object.__new__(StaticFunction)
        bound.__dict__ = self.__dict__.copy()
        bound._wrap(types.MethodType(function, instance))
        return bound

    def _rebound(self, layer: Layer, twin: Layer) -> StaticFunction:
        """Return what a shallow copy of a layer holds in place of this attribute."""
        method = self.__wrapped__
        own = type(method) is types.MethodType and method.__self__ is layer
        return self._bound(method.__func__, twin) if own else self

    def __reduce__(self) -> Any:
        name = f"{self.__module__}:{getattr(self, '__qualname__', '<locals>')}"
        if "<" not in name and pkgutil.resolve_name(name) is self:
            return self.__qualname__
        options = *self._options, self._follows_class, self.is_property
        return StaticFunction, (self.__wrapped__, self._input_spec, *options)

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        """The function as it was written."""
        return self.__wrapped__

    @property
    def code(self) -> str:
        """The function as the source route rewrites it."""
        function = inspect.unwrap(self.__wrapped__)
        function = getattr(function, "__func__", function)
        converted = convert(function) if isinstance(function, types.FunctionType) else None
        if converted is None:
            raise ValueError(f"the source of {self._report.name} cannot be found")
        return converted.text

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The graph for the `input_spec`, or without one the latest graph."""
        if self._input_spec is None and self._report.graphs:
            program = self._report.graphs[-1].program
            return concrete(program, [value.name for value in program.inputs], self.__wrapped__)
        return self._whole()

    def _whole(self) -> ConcreteProgram:
        if self._input_spec is None and not self._report.graphs:
            raise ValueError(
                f"{self._report.name} has no graph yet: call it, or give an input_spec"
            )
        exported = trace_for_export(self)
        return concrete(exported.program, exported.input_names, self.__wrapped__)

    @property
    def inputs(self) -> list[Variable]:
        """The tensors that the function takes, by its `input_spec` or else its latest call."""
        return self._whole().inputs

    @property
    def outputs(self) -> list[Variable]:
        """The tensors that it returns for those."""
        return self._whole().outputs

    @property
    def main_program(self) -> MainProgram:
        """The program of `concrete_program`."""
        return self.concrete_program.main_program

    def get_traced_count(self) -> int:
        """Return how many graphs are cached."""
        return len(self._report.graphs)

    def rollback(self) -> Callable[..., Any]:
        """Return the original function. A method's object, and its sublayers, go back to theirs."""
        owner = getattr(self.__wrapped__, "__self__", None)
        if owner is not None:
            _restore(owner, self.__wrapped__.__name__, self.__wrapped__)
        for layer in owner.sublayers() if isinstance(owner, Layer) else ():
            if isinstance(layer.forward, StaticFunction):
                _restore(layer, "forward", layer.forward.__wrapped__)
        return self.__wrapped__


def _restore(owner: Any, name: str, method: Any) -> None:
    """Put a method back. The class's own is left to the class, which binds it for copies too."""
    setattr(owner, name, method)
    if getattr(type(owner), name, None) is getattr(method, "__func__", method):
        delattr(owner, name)


def _declared_shapes(specs: Any, function: Any, args: Any, kwargs: Any) -> dict[int, Any]:
    if not specs:
        return {}
    signature = inspect.signature(function)
    given = signature.bind_partial(*args, **kwargs).arguments
    values: list[tuple[str, Any]] = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values += [(f"{name}[{i}]", value) for i, value in enumerate(given.get(name, ()))]
        elif parameter.kind is parameter.VAR_KEYWORD:
            values += given.get(name, {}).items()
        elif values or name not in ("self", "cls"):
            values.append((name, given.get(name)))
    pairs = zip(specs, values)
    return {
        id(x): shape for spec, (name, value) in pairs for x, shape in matched(spec, value, name)
    }


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = None,
    property: bool = False,
) -> Any:
    """Compile a function, a method or a layer. Without one, return a decorator.

    With `full_graph=True` the source is rewritten and becomes one graph, or an error says why it
    cannot. Otherwise the bytecode is interpreted, and what no graph can do runs as Python.
    `property` marks a method that gives a constant of the model, which `jit.save` leaves out.
    """
    if backend not in _BACKENDS:
        known = ", ".join(map(repr, _BACKENDS))
        raise ValueError(
            f"paddle.jit.to_static: backend must be one of {known}, but got {backend!r}"
        )
    check_backend(_BACKENDS[backend])
    if input_spec is not None and not isinstance(input_spec, (list, tuple)):
        raise TypeError(f"paddle.jit.to_static: input_spec must be a list, but got {input_spec!r}")

    def decorate(target: Any, follows_class: bool = False) -> Any:
        if isinstance(target, Layer):
            method = target.forward
            if "forward" in vars(target):
                follows_class = getattr(method, "_follows_class", False)
            else:
                follows_class = getattr(method, "__func__", None) is type(target).forward
            target.forward = decorate(method, follows_class)  # type: ignore[method-assign]
            return target
        if isinstance(target, (staticmethod, classmethod)):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            raise TypeError(f"paddle.jit.to_static takes a function or a Layer, but got {target!r}")
        specs = input_spec
        if isinstance(target, StaticFunction):
            target, specs = target.__wrapped__, specs or target._input_spec
        options = _BACKENDS[backend], bool(full_graph), follows_class, property
        return StaticFunction(target, specs, *options)

    return decorate if function is None else decorate(function)


def report(fn: Any) -> Report:
    """Return the graphs, breaks and recompilations of a compiled function or layer so far."""
    compiled = fn.forward if isinstance(fn, Layer) else fn
    if not isinstance(compiled, StaticFunction):
        raise TypeError(f"jit.report takes what to_static returned, but got {type(fn).__name__}")
    return compiled._report
