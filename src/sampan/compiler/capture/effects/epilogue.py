"""Writes the Python that follows a graph: it rebuilds the result, and repeats the effects."""

import collections
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.capture.control import origins
from sampan.compiler.capture.control.paths import check_twins
from sampan.compiler.capture.control.uncertain import (
    Conflict,
    Either,
    OpenRange,
    Records,
    Run,
    Text,
    identified,
    unpack_records,
    unpack_run,
)
from sampan.compiler.capture.effects import rebuilding
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.guards import Code, Source
from sampan.compiler.capture.outside.inputs import follow_recipe, recipe
from sampan.compiler.capture.outside.places import (
    CELL,
    Contents,
    Elements,
    Entry,
    pending,
    set_contents,
    set_entry,
    set_slot,
)
from sampan.compiler.capture.recorder import Capture
from sampan.compiler.errors import CaptureError
from sampan.compiler.generated import load_function
from sampan.compiler.ir.builder import USE_BYTECODE, scalar_tensor
from sampan.runtime.anatomy import in_source, made_by, memory_key, storage_of, view_of
from sampan.runtime.backward import history
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.numpy_scalars import NumPyScalar
from sampan.runtime.strides import links_of, settle_sharing
from sampan.runtime.symbolic import Sym
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Tensor, current, is_dense, is_real, view_chain


class GraphFailed(Exception):
    """The graph raised. Nothing has been changed, so the caller can run the code as Python."""


def _fail(error: Exception) -> None:
    if is_interruption(error):
        raise error
    raise GraphFailed from error


class Unbuildable(CaptureError):
    """An object that the captured code made cannot be made again on later calls."""

    # The object, and then those that hold it.
    culprits: list[Any]


_ITERATORS = {
    *(type(iter([0])), type(iter((0,))), type(iter("")), type(iter(range(0)))),
    *(enumerate, zip, reversed, type(reversed([]))),
}


class Epilogue(Code):
    """The source of `finish(t, o)`, where `t` has the graph's outputs and `o` outside objects."""

    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self.capture, self.outside = capture, capture.outside
        self.outputs: list[Tensor] = []
        # The guard's expressions for the items of `o`.
        self.needs: dict[str, int] = {}
        # The outside tensors that are written, by the position of their new elements in `t`.
        self.written: dict[int, Tensor] = {}
        # Whether the function may raise GraphFailed, after which Python does the call again.
        self.can_fail = False
        self._made: dict[int, str | None] = {}
        self._tensors: dict[int, tuple[Tensor, str]] = {}
        # For each list of tensors with an open length, the expressions for its items and marks.
        self._runs: list[tuple[str, str]] = []
        self._cells: list[types.CellType] = []
        self._holders: list[Any] = []
        self._late: list[str] = []
        # What has to follow the writes, since it saves tensors for a backward pass.
        self._last: list[str] = []
        self._twins = {id(twin): source for twin, source, _ in self.outside.cells.values()}

    def build(self, result: Any) -> Callable[..., Any]:
        """Return the function. This must be called while the capture still records."""
        capture = self.capture
        final = (
            [f"{self.constant(rebuilding.perform)}({self.value(tuple(capture.effects))})"]
            if capture.effects
            else []
        )
        changes = self._heap_changes()
        answer = self.value(result)
        changes = self._tensor_changes() + changes
        if context.grad_enabled is not capture.grad_enabled:
            changes.append(f"{self.constant(context)}.grad_enabled = {context.grad_enabled}")
        body, self.lines = self.lines, []
        with enable_grad():
            self._define_tensors()
        # A view is taken again here, which can fail for a size or an index that was left open.
        failure = f"except Exception as error: {self.constant(_fail)}(error)"
        tensors = ["try:", *(f"    {line}" for line in self.lines), failure] if self.lines else []
        lines = [*tensors, *body, *final, *changes, *self._last, f"return {answer}"]
        source = "def finish(t, o):\n" + "".join(f"    {line}\n" for line in lines)
        return load_function("finish", source, self.namespace)

    def _need(self, expression: str) -> str:
        return f"o[{self.needs.setdefault(expression, len(self.needs))}]"

    def _output(self, tensor: Tensor) -> str:
        self.outputs.append(tensor)
        return f"t[{len(self.outputs) - 1}]"

    def _call(self, function: Any, *args: Any) -> str:
        return f"{self.constant(function)}({', '.join(map(self.value, args))})"

    def _refuse(
        self, value: Any, problem: str = "cannot be made again on later calls"
    ) -> Exception:
        reason = f"a {type(value).__name__} that the captured code makes outlives it, and {problem}"
        error = Unbuildable(
            "escaping-object",
            reason,
            USE_BYTECODE if self.capture.graph_control else "",
            self.capture.locate(),
        )
        error.culprits = [value, *self._holders[::-1]]
        return error

    def value(self, value: Any) -> str:
        """Return an expression for a value of the captured code."""
        if type(value) is Source:
            # A slot of a frame that the segment has not looked at.
            return self._need(value.name)
        if type(value) is NumPyScalar:
            return self._call(value.cls, value.original)
        if isinstance(value, Sym):
            if value.hint is not None:
                return self._need(self.capture.spell(value))
            return f"{self._output(scalar_tensor(value))}.item()"
        if objects.is_constant(value):
            return self.literal(value)
        if source := self.outside.source_of(value) or self._twins.get(id(value)):
            return self._need(source.name)
        if isinstance(value, Tensor):
            return self._tensor(value)
        if id(value) in self._made:
            if (name := self._made[id(value)]) is None:
                raise self._refuse(value, "contains itself")
            return name
        check_twins(value)
        self.capture.kept.append(value)
        name, self._made[id(value)] = f"r{len(self._made)}", None
        if type(value) is types.CellType:
            # A cell is filled after it is made, since a function may refer to itself through one.
            self._made[id(value)] = name
            self.lines.append(f"{name} = {self.constant(types.CellType)}()")
            self._cells.append(value)
        else:
            self._holders.append(value)
            self.lines.append(f"{name} = {self._construct(value)}")
            self._holders.pop()
            self._made[id(value)] = name
        return name

    def _item(self, item: Any) -> str:
        if type(item) is Records:
            form, columns = self.constant(item.form), self.value(item.columns)
            return f"*{self.constant(unpack_records)}({form}, {columns})"
        if type(item) is Run:
            items = self._call(unpack_run, item.flat, item.sizes, item.numbers)
            if item.marks is not None:
                self._runs.append((items, self.value(item.marks)))
                items = f"l{len(self._runs)}"
            return f"*{items}"
        return self.value(item)

    def _construct(self, value: Any) -> str:
        kind = type(value)
        if (choice := pending(value)) is not None:
            return self._call(kind, choice)
        if kind is tuple:
            return f"({''.join(f'{self._item(item)}, ' for item in value)})"
        if kind is list:
            return f"[{', '.join(map(self._item, value))}]"
        if kind is dict and any(type(item) is Either for item in value.values()):
            return self._call(rebuilding.present_entries, list(value.items()))
        if kind is dict:
            return f"{{{', '.join(f'{self.value(k)}: {self.value(v)}' for k, v in value.items())}}}"
        if kind is Conflict:
            value.refuse()
        if kind is Either:
            return f"{self.value(tuple(value.options))}[{self.value(value.choice)}]"
        if kind is Text:
            return f"{self.value(value.function)}(*{self.value(value.parts)})"
        if kind is OpenRange:
            return self._call(range, value.start, value.stop, value.step)
        if kind is np.ndarray:
            shared = (x for x, _ in self.outside.objects.values() if isinstance(x, np.ndarray))
            if value.dtype == object or any(np.may_share_memory(value, array) for array in shared):
                raise self._refuse(value, "shares memory with an array from outside")
            return f"{self.constant(value.copy())}.copy()"
        if kind is types.FunctionType:
            if value.__closure__ and str(value.__module__).startswith("sampan.compiler"):
                raise self._refuse(value)
            own = {name: getattr(value, name) for name in functools.WRAPPER_ASSIGNMENTS} | vars(
                value
            )
            self.outside.namespace(value.__globals__)
            return self._call(
                rebuilding.make_function,
                value.__code__,
                value.__globals__,
                value.__defaults__,
                value.__kwdefaults__,
                value.__closure__,
                own,
            )
        if kind is functools.partial:
            function, args, named = map(self.value, (value.func, value.args, value.keywords))
            return f"{self.constant(kind)}({function}, *{args}, **{named})"
        if kind in (types.BuiltinMethodType, types.MethodWrapperType):
            return self._call(getattr, value.__self__, value.__name__)
        if kind is collections.deque:
            return self._call(kind, list(value), value.maxlen)
        if kind in _ITERATORS and id(value) not in self.capture.overrun:
            return self._call(rebuilding.resume_iterator, *value.__reduce__())
        apart = None if kind.__module__.startswith("sampan.compiler") else objects.take_apart(value)
        if apart is None:
            raise self._refuse(value)
        make, form = map(self.constant, (objects.put_together, apart[0]))
        return f"{make}({form}, {self.value(apart[1])})"

    def _tensor(self, tensor: Tensor) -> str:
        if is_real(tensor):
            return self._need(self.outside.pin(tensor, "a tensor").name)
        lifted = self.capture.real.get(memory_key(tensor))
        if lifted and lifted.stand_in is tensor:
            return self._tensor(lifted.tensor)
        if id(tensor) not in self._tensors:
            self.capture.check_fresh(tensor)
            self._tensors[id(tensor)] = tensor, f"x{len(self._tensors)}"
            name = self._tensors[id(tensor)][1]
            for attribute, held in vars(tensor).items():
                if attribute not in ("_dense", "_former") and held is not None:
                    self._late.append(f"{name}.__dict__[{attribute!r}] = {self.value(held)}")
        return self._tensors[id(tensor)][1]

    def _define_tensors(self) -> None:
        """Give each storage to the graph once, and derive the tensors that share it."""
        roots, related = self._shared_roots()
        groups: dict[int, list[tuple[Tensor, str]]] = {}
        for tensor, name in self._tensors.values():
            groups.setdefault(memory_key(tensor), []).append((current(tensor), name))
        needing = [x for x, _ in self._tensors.values() if not x._stop_gradient]
        inputs = [lifted.stand_in for lifted in self.capture.lifted.values()]
        settle_sharing([x for x, _ in self._tensors.values()], inputs)
        mains = {}
        for key, group in groups.items():
            if lifted := self.capture.real.get(key):
                self.capture.guard_density(lifted)
                mains[key] = lifted.stand_in, self._tensor(lifted.stand_in)
                continue
            bases = [roots[key]] if key in roots else []
            bases += [view_chain(tensor)[-1] for tensor, _ in group]
            main = min(bases, key=lambda base: base._stop_gradient)
            mains[key] = group[0] if len(group) == 1 else (main, f"b{len(self.outputs)}")
            self._define_output(*mains[key], needing)
        found = self._tensors.values()
        items_read = [(name, origins.token_of(x)) for x, name in found if origins.item_behind(x)]
        if roots or self._runs or items_read:
            self._resolve(roots, related, mains)
        for key, group in groups.items():
            for tensor, name in group:
                if name != mains[key][1]:
                    self._derive(tensor, name, *mains[key], needing)
        for number, (items, marks) in enumerate(self._runs, 1):
            self.lines.append(
                f"l{number} = {self.constant(identified)}({items}, {marks}, resolver)"
            )
        for name, token in items_read:
            self.lines.append(f"{name} = resolver.find({self.value(token)}, {name})")

    def _shared_roots(self) -> tuple[dict[int, Tensor], set[int]]:
        """Find the arguments and results that a tensor branch or loop may have made one.

        Return their roots by storage, and the storages of all that the results may be.
        """
        capture, roots, related = self.capture, {}, set[int]()
        visible = dict.fromkeys(memory_key(tensor) for tensor, _ in self._tensors.values())
        for key in visible:
            others = capture.entangled.get(key, {})
            related.update([key, *others])
            partners = [other for other in others if other in visible or other in capture.real]
            for one in [*partners, key] if partners else ():
                if one in capture.origins:
                    roots[one] = capture.origins[one][0]
                    self._tensor(roots[one])
        return roots, related

    def _resolve(
        self, roots: dict[int, Tensor], related: set[int], mains: dict[int, tuple[Tensor, str]]
    ) -> None:
        """Put in place of each result the argument, or the other result, that it is on this run."""
        capture, tokens, self.can_fail = self.capture, {}, True
        forms = {n: form for n, view, form in capture.forms.values() if memory_key(view) in related}
        # Of equal tokens the first one stands, so those that no merge gave come first.
        for key in sorted(roots, key=lambda key: capture.origins[key][1] is not None):
            if forms and key in capture.real:
                capture.guard_density(capture.real[key])
            main, name = mains.get(key) or (roots[key], self._tensor(roots[key]))
            token = self.value(origins.token_of(roots[key]))
            tokens[key] = token if main is roots[key] else f"{token} | {origins.UNKNOWN_FORM}", name
        known = "".join(f"({token}, {name}), " for token, name in tokens.values())
        resolver = f"{self.constant(origins.Resolver)}({self.value(forms)}, [{known}])"
        self.lines.append(f"resolver = {resolver}")
        for key, (token, name) in tokens.items():
            if key not in capture.real:
                self.lines.append(f"{name} = resolver.find({token}, {name})")

    def _derive(
        self, tensor: Tensor, name: str, main: Tensor, root: str, needing: list[Tensor]
    ) -> None:
        """Define a tensor that shares the storage of `main`, whose expression is `root`."""
        base = view_chain(tensor)[-1]
        found = root if base is main else f"{root}.detach()"
        if tensor is not base:
            self.can_fail = True
            found = f"{self.constant(follow_recipe)}({found}, {self.value(recipe(tensor))})"
        self.lines.append(f"{name} = {found}")
        if tensor is not main:
            self._restore_flag(tensor, name, needing)
        edge = None if tensor is base or tensor._stop_gradient else made_by(tensor)
        if edge is not None and not edge[0].spent:
            # Other results may use this view, which only the graph's own step can tell.
            own, graphs = in_source(name, "edge"), in_source(self._output(tensor), "edge")
            self.lines.append(f"{own} = {graphs} or {own}")
            self._settle_need(tensor, name)

    def _settle_need(self, tensor: Tensor, name: str) -> None:
        if isinstance(needs := origins.needs_gradient(tensor), Sym):
            drop = self.constant(origins.drop_history)
            self.lines.append(f"if not {self.value(needs)}: {drop}({name})")

    def _define_output(self, tensor: Tensor, name: str, needing: list[Tensor]) -> None:
        edge = made_by(tensor)
        spent = not tensor._stop_gradient and edge is not None and edge[0].spent
        when = self._when_spent(tensor) if spent else False
        is_alone = name == self._tensors.get(id(tensor), (None, None))[1]
        later = type(when) is not bool and is_alone and self.capture.postponed_history(tensor)
        is_cut = when is True or later
        own = self._output(tensor.detach() if is_cut else tensor)
        self.lines.append(f"{name} = {own}")
        if later:
            give, program = map(self.constant, later[:2])
            inputs = (self._output(x) if type(x) is Tensor else self.value(x) for x in later[2])
            call = f"{give}({own}, {program}, [{', '.join(inputs)}])"
            self._last.append(f"if not {self.value(when)}: {call}")
        if when is not False:
            test = "" if is_cut else f"if {self.value(when)}: "
            self.lines.append(f"{test}{self.constant(rebuilding.mark_spent)}({name})")
        if not is_dense(tensor):
            self.lines.append(f"{name}._dense, {name}._links = False, {links_of(tensor)}")
        self._settle_need(tensor, name)
        self._restore_flag(tensor, name, needing)

    def _when_spent(self, tensor: Any) -> Any:
        """Return on which runs a result loses the history that a backward pass frees."""
        steps = (step for step in history([tensor]).values() if isinstance(step, Step))
        if not any(step.spent and step.op.saves for step in steps):
            # Ops such as sums keep nothing that could be freed.
            return False
        edge: Any = made_by(tensor)
        return self.capture.spent_on_some_paths.get(edge[0], True)

    def _restore_flag(self, tensor: Tensor, name: str, needing: list[Tensor]) -> None:
        if tensor._stop_gradient and view_of(tensor) is not None:
            self.lines.append(f"{name}.stop_gradient = True")
        elif not tensor._stop_gradient and made_by(tensor) is None:
            if any(edge is not None and not edge[0].spent for edge in map(made_by, needing)):
                raise self._refuse(tensor, "is a leaf that gradients from outside could not reach")
            self.lines.append(f"{name}.stop_gradient = False")

    def _tensor_changes(self) -> list[str]:
        capture, lines = self.capture, []
        for tensor, stand_in, value in list(capture.lifted.values()):
            if storage_of(stand_in).data is not value:
                self.written[len(self.outputs)] = tensor
                capture.guard_density(capture.lifted[id(tensor)])
                taped = (
                    (edge := made_by(stand_in)) is not None
                    and edge[0].values[0] is not value
                    and not stand_in._stop_gradient
                )
                new = self._output(stand_in if taped else stand_in.detach())
                needs = self.value(taped and origins.needs_gradient(stand_in))
                lines.append(
                    f"{self.constant(rebuilding.commit)}({self._tensor(tensor)}, {new}, {needs})"
                )
            elif stand_in._stop_gradient is not tensor._stop_gradient:
                lines.append(f"{self._tensor(tensor)}.stop_gradient = {stand_in._stop_gradient}")
            if id(stand_in) in capture.grads_written:
                lines.append(self._call(rebuilding.commit_gradient, tensor, stand_in._grad))
        while self._cells:
            cell = self._cells.pop()
            self._late.append(self._call(set_slot, cell, CELL, objects.slot_value(CELL, cell)))
        return self._late + lines

    def _heap_changes(self) -> list[str]:
        lines = []
        for key in list(self.capture.twins):
            if key in self.outside.objects:
                check_twins(self.outside.objects[key][0])
        for place, before in list(self.outside.journal.values()):
            owner, state = place.owner, place.get()
            if type(place) is Elements:
                if not place.same(state, before):
                    label = self.outside.pin(owner, "").label
                    reason = f"the array {label} from outside is changed in place"
                    raise self.capture.refuse("side-effect", reason, USE_BYTECODE)
            elif type(place) is not Contents:
                lines.append(
                    self._call(
                        set_entry if type(place) is Entry else set_slot, owner, place.part, state
                    )
                )
            elif id(owner) not in self.outside.whole:
                lines.append(self._call(list.extend, owner, state[len(before) :]))
            elif not place.same(state, before):
                lines.append(self._call(set_contents, owner, state))
        for twin, _, before in list(self.outside.cells.values()):
            if (state := objects.slot_value(CELL, twin)) is not before:
                self.outside.identity_matters = True
                lines.append(self._call(set_slot, twin, CELL, state))
        return lines
