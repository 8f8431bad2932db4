"""Captures a function or a layer from its InputSpec alone, for saving to a file."""

import contextlib
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.autograd.py_layer import PyLayer, PyLayerContext
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.places import Place
from sampan.compiler.capture.source.route import SourceCapture
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir import Node, Program
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.compiler.ir.program import live_nodes
from sampan.compiler.passes.dead_code import remove_dead_code
from sampan.formats.squeezing import Axes, Squeezes
from sampan.framework.input_spec import InputSpec
from sampan.jit import incidentals
from sampan.jit.concrete import concrete
from sampan.jit.interface import Arguments, outputs_of
from sampan.nn import Layer
from sampan.runtime import generator, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.interruptions import see_through, shielded
from sampan.runtime.members import HookHandle
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor, is_real, payload
from sampan.tensor.shaping import reshape

_ONE_GRAPH = "A saved model cannot run Python: use tensor ops here, or move this out of the model."
_APPLY = vars(PyLayer)["apply"].__func__


class Exported(NamedTuple):
    """A program whose first inputs are the user's, and whose others are `parameters`."""

    program: Program
    parameters: dict[int, Tensor]
    input_names: list[str]
    # What the code does and the program does not: the tensors that it updates, by their names
    # in the code, and the owners of custom gradients.
    updates: list[str]
    custom_gradients: list[str]
    # The open axes that outputs lack when their size is 1, by the output's position.
    squeezed: dict[int, Axes]


class Branches:
    """Whether code takes the branches that it has for export, and whether it has any."""

    def __init__(self, taken: bool) -> None:
        self.taken, self.met = taken, False


class _ExportCapture(SourceCapture):
    """Also what `framework.mode` asks while a model is being saved."""

    opens = False

    def __init__(self, branches: Branches | None, high: bool = False) -> None:
        super().__init__()
        self.is_saving, self._branches, self._high = branches is not None, branches, high
        self.varying: dict[str, Location | None] = {}
        self.custom_gradients: list[str] = []
        self.squeezes = Squeezes(self)
        self._arrays_shown: dict[Node, CaptureError] = {}

    def takes_export_branch(self) -> bool:
        assert self._branches is not None
        self._branches.met = True
        return self._branches.taken

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self.is_saving or type(function) not in incidentals.ROUTINES:
            return super().call(function, *args, **kwargs)
        method = getattr(function, "__func__", None)
        if (method or function) is reshape and incidentals.is_plain(args[method is None :]):
            y = super().call(function, *args, **kwargs)
            if not is_real(y) and not kwargs:
                self.squeezes.reshapes.add(payload(y).node)
            return y
        if method is _APPLY:
            return self._without_backward(function.__self__, args, kwargs)
        if method is Tensor.register_hook:
            self.custom_gradients.append("of a tensor's hook")
            return HookHandle({}, *args, **kwargs)
        if method in (Tensor.numpy, Tensor.tolist) and self._awaits_graph(function.__self__):
            return self._for_display(function.__self__, function.__name__)
        if function is warnings.catch_warnings:
            return contextlib.nullcontext([] if kwargs.get("record") else None)
        if incidentals.is_message(function):
            return None
        varies = incidentals.varies(function)
        if not (varies or incidentals.is_setting(function)) or not self._may_call(
            function, args, kwargs
        ):
            return super().call(function, *args, **kwargs)
        if varies:
            self.varying.setdefault(function.__name__, self.locate())
        with eagerly():
            return incidentals.answer(function, args, kwargs, varies and self._high)

    def array_input(self, array: Any) -> Any:
        """No call fills an outside array anew, so it is a constant of the graph."""
        return array

    def _may_call(self, function: Any, args: Any, kwargs: Any) -> bool:
        # The capture could not take back a shuffle of a list from outside.
        lasts = function.__name__ == "shuffle" and any(map(self.outside.source_of, args))
        return not lasts and incidentals.is_plain((args, [*kwargs.values()]))

    def _awaits_graph(self, x: Tensor) -> bool:
        return self.scope is self.top and payload(x).known is None

    def _for_display(self, x: Tensor, action: str) -> Tensor:
        """Let a tensor stand for its array, which is good enough for a message and no more."""
        reason = f"{action}() needs a tensor's elements, which exist only when the graph runs"
        error = CaptureError("tensor-data", reason, USE_BYTECODE, self.locate())
        self._arrays_shown[payload(y := ops.copy(x.detach())).node] = error
        return y

    def _without_backward(self, layer: Any, args: Any, kwargs: Any) -> Any:
        if context.grad_enabled:
            self.custom_gradients.append(f"{layer.__name__}.backward")
        return self.call(layer.forward, PyLayerContext(), *args, **kwargs)

    def squeeze(self, x: Tensor, axes: Collection[int]) -> Tensor:
        """Like Paddle, take an open axis for 1 if it is named, and else for any other size."""
        dims = x.dims
        if axes:
            ones = [axis for axis in axes if dims and not symbolic.differ(dims[axis], 1)]
            return ops.drop_dims(x, *ones)
        y = ops.drop_dims(x, *(axis for axis, size in enumerate(dims) if symbolic.same(size, 1)))
        self.squeezes.note(y)
        return y

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            with enable_grad(), self:
                yield
            if self.refusal is not None:
                raise self.refusal
        except Exception as failure:
            # Code may well fail on a tensor where it expects an array.
            shown = [] if isinstance(failure, CaptureError) else [*self._arrays_shown.values()]
            error = shown[0] if shown else failure
            if not isinstance(error, CaptureError):
                raise
            error.hint = error.hint.replace(USE_BYTECODE, _ONE_GRAPH)
            raise error.with_traceback(None) from None
        finally:
            see_through(self.close)

    def run(self, target: Any, arguments: Arguments) -> list[Tensor]:
        """Follow one call on new inputs, and return its outputs."""

        def place(spec: InputSpec) -> Tensor:
            shape = tuple(symbolic.open_size() if size == -1 else size for size in spec.shape)
            return ops.copy(self.add_input(TensorType(shape, spec.dtype), True, spec.name or ""))

        args, kwargs = arguments.placed(place)
        function = self.outside.fetch(target, "function", "self")
        outputs = outputs_of(self.call(function, *args, **kwargs))
        self.check_generators()
        return outputs

    def program(self, outputs: Sequence[Tensor]) -> Program:
        for node in live_nodes(self.top.nodes, map(payload, outputs)) if self._arrays_shown else ():
            if node in self._arrays_shown:
                raise self._arrays_shown[node]
        program = self.finish(outputs)
        remove_dead_code(program)
        return program

    def settled(self, outputs: Sequence[Tensor]) -> Program:
        """Return the program with the checks that its squeezes need."""
        self.squeezes.settle(outputs)
        return self.program(outputs)

    def rebound(self) -> list[tuple[Place, Any]]:
        """Return the outside places that now hold a tensor of the graph, with what they held."""
        places = self.outside.journal.values()
        return [(place, old) for place, old in places if _holds_new(place.get())]

    def counters(self) -> list[Place]:
        """Return the outside places whose number has changed."""
        places = self.outside.journal.values()
        return [
            place for place, old in places if type(old) in (int, float) and place.get() is not old
        ]


def _holds_new(state: Any) -> bool:
    items = state.values() if isinstance(state, dict) else state
    if isinstance(state, (dict, list, tuple)):
        return any(map(_holds_new, items))
    return isinstance(state, Tensor) and not is_real(state)


def _used(program: Program) -> list[bool]:
    read = {*program.outputs, *(value for node in program.nodes for value in node.inputs)}
    return [value in read for value in program.inputs]


@shielded
def trace_for_export(
    target: Any, input_spec: Sequence[Any] | None = None, branches: Branches | None = None
) -> Exported:
    """Capture `target` as one graph. The spec defaults to that of `to_static` or its last call.

    With `branches` the graph is one for a file, and without them the one that `to_static` runs.
    """
    function = target.forward if isinstance(target, Layer) else target
    arguments = Arguments(function, input_spec)
    try:
        return _trace(target, arguments, branches)
    except KeyError:
        # Exporters leave out the entries of a dict that the code reads but the outputs do not need.
        if input_spec is None or not getattr(function, "_input_spec", None):
            raise
        declared = Arguments(function, None)
        if not set(arguments.names) < set(declared.names):
            raise
    return _with_inputs(_trace(target, declared, branches), arguments.names)


def _with_inputs(exported: Exported, names: list[str]) -> Exported:
    """Drop the other inputs, and what only they lead to."""
    whole = concrete(exported.program, exported.input_names, None)
    pruned = whole.main_program._prune(whole.outputs)
    if lacking := [name for name in pruned.vars if name not in names]:
        raise ValueError(f"input_spec lacks the inputs {lacking}, on which the outputs depend")
    dropped = {x.position for x in whole.inputs if x.name not in names}
    kept = [position for position in range(len(pruned.inputs)) if position not in dropped]
    weights = exported.parameters
    return exported._replace(
        program=Program([pruned.inputs[old] for old in kept], pruned.nodes, pruned.outputs),
        parameters={new: weights[old] for new, old in enumerate(kept) if old in weights},
        input_names=[name for name in exported.input_names if name in names],
    )


def _trace(target: Any, arguments: Arguments, branches: Branches | None) -> Exported:
    capture = _ExportCapture(branches)
    with capture.running():
        outputs = capture.run(target, arguments)
        squeezed = capture.squeezes.settle(outputs)
        program, rebound = capture.program(outputs), capture.rebound()
        counters = capture.counters()
        stored = [x for x in capture.lifted.values() if x.tensor is not generator.STATE]
        replaced = {id(old) for _, old in rebound}
        updates = [x.value.name for x in stored if x.written or id(x.tensor) in replaced]
    if capture.varying:
        _refuse_varying(program, target, arguments, branches, capture.varying)
    state = [place for place, _ in rebound] or counters
    if (
        state
        and not updates
        and _remembers(target, arguments, branches, None if rebound else program)
    ):
        updates = [place.label or str(place.part) for place in state]
    tensors = {lifted.value: lifted.tensor for lifted in capture.lifted.values()}
    kept = [
        (value, tensors.get(source))
        for value, source, used in zip(program.inputs, capture.top.inputs, _used(program))
        if used or source not in tensors
    ]
    program.inputs = [value for value, _ in kept]
    parameters = {position: x for position, (_, x) in enumerate(kept) if x is not None}
    return Exported(
        program, parameters, arguments.names, updates, capture.custom_gradients, squeezed
    )


def _refuse_varying(
    program: Program,
    target: Any,
    arguments: Arguments,
    branches: Branches | None,
    calls: dict[str, Location | None],
) -> None:
    capture = _ExportCapture(branches, high=True)
    with capture.running():
        other = capture.settled(capture.run(target, arguments))
    if not incidentals.same_program(program, other):
        names = " or ".join(f"{name}()" for name in calls)
        reason = f"an output depends on {names}, of which a model file could hold only one answer"
        hint = "Draw with paddle.rand and its like, or make the value an input of the model."
        raise CaptureError("unknown-call", reason, hint, next(iter(calls.values())))


def _remembers(
    target: Any, arguments: Arguments, branches: Branches | None, first: Program | None
) -> bool:
    """Whether a second call uses the inputs of the first, or is another program than `first`.

    A cache of tensors does not do the one, though it may reorder the program.
    """
    capture = _ExportCapture(branches)
    try:
        with capture.running():
            capture.run(target, arguments)
            program = capture.settled(capture.run(target, arguments))
    except Exception:
        # The first call has been followed before, so its state is what the second stumbles on.
        return True
    if first is not None:
        return not incidentals.same_program(first, program)
    return any(_used(program)[: len(arguments.names)])
