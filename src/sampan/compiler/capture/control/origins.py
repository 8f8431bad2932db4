"""What a graph would forget of a tensor that passes through a branch or a loop.

Beside its elements go two numbers: a token that says which tensor it is, and whether it needs a
gradient on this run. Dead code elimination drops them unless the function's results depend on them.
"""

from collections.abc import Iterable
from typing import Any

from sampan.compiler.capture.numbers import bounded
from sampan.compiler.capture.outside.inputs import follow_recipe, recipe
from sampan.compiler.capture.outside.places import Entry
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.program import scalars_in
from sampan.runtime import symbolic
from sampan.runtime.anatomy import memory_key, set_history
from sampan.runtime.tape import LEAF, Edge, Step
from sampan.runtime.tensor import Tensor, current, edge_of, view_chain

# A token has three digits: the turn of a loop that made the memory, the memory's number in the
# capture, and the form of the tensor. Form 0 is the memory's root, and the others are views of it.
_MEMORIES, _FORMS = 2**20, 2**8
UNKNOWN_FORM = _FORMS - 1
# Whether the view is taken of the root's `detach()`, and its recipe.
Form = tuple[bool, list[Any]]


def next_turn() -> None:
    """Tell the tensors that this turn of a loop makes from those of every other turn."""
    capture = active()
    if capture.serves_calls:
        clock = Entry(capture.clock, "turns")
        for region in capture.regions:
            region.journal.note(clock)
        clock.set(capture.turns.setdefault(capture.scope, bounded(clock.get() + 1)))


def token_of(tensor: Tensor) -> Any:
    """Return the int, which may be symbolic, that identifies a tensor on a run."""
    capture, tensor = active(), current(tensor)
    key, base = memory_key(tensor), view_chain(tensor)[-1]
    if item := item_behind(tensor):
        return _with_form(*item, tensor, item[0])
    if key not in capture.origins:
        capture.origins[key] = capture.real[key].stand_in if key in capture.real else base, None
        capture.memories[key] = len(capture.origins)
    root, token = capture.origins[key]
    if token is None:
        makers = (x.scope for x in capture.regions[::-1] if not x.follows(root))
        turn = next((capture.turns[scope] for scope in makers if scope in capture.turns), 0)
        token = (turn * _MEMORIES + capture.memories[key]) * _FORMS
    return _with_form(root, token, tensor, base)


def _with_form(root: Tensor, token: Any, tensor: Tensor, base: Tensor) -> Any:
    if tensor is root:
        return token
    form = symbolic.select(token % _FORMS == 0, _form_of(tensor, base, root), UNKNOWN_FORM)
    return token // _FORMS * _FORMS + form


def _form_of(tensor: Tensor, base: Tensor, root: Tensor) -> int:
    forms, steps = active().forms, recipe(tensor)[len(recipe(root)) :]
    varies = any(scalar.hint is None for scalar in scalars_in([step[1] for step in steps]))
    if varies or not (base is root or base._stop_gradient) or len(forms) + 1 == UNKNOWN_FORM:
        return UNKNOWN_FORM
    return forms.setdefault(id(tensor), (len(forms) + 1, tensor, (base is not root, steps)))[0]


def identify(tensor: Tensor, token: Any) -> None:
    """Note the token of a tensor that a branch or a loop has given."""
    active().origins[memory_key(tensor)] = tensor, token


def identify_item(item: Tensor, token: Any) -> None:
    """Note the token of an item of an open list, which is a view of all the list's elements."""
    active().items[id(item)] = item, token


def item_behind(tensor: Tensor) -> tuple[Tensor, Any] | None:
    """Return the item of an open list that a tensor is, or is a view of, and its token."""
    items = active().items
    return next((items[id(x)] for x in view_chain(tensor) if id(x) in items), None)


def needs_gradient(tensor: Tensor) -> Any:
    """Return `not tensor.stop_gradient` as eager code would have it, which may be symbolic."""
    capture, edge = active(), edge_of(current(tensor))
    if edge is None or not capture.has_doubts:
        return edge is not None

    def known(edge: Edge) -> Any:
        # Without an entry of its own, a result of a step needs a gradient if any input does.
        entry = capture.needs.get((id(edge[0]), edge[1])) or capture.needs.get((id(edge[0]), None))
        return entry[1] if entry else True if edge[1] == LEAF or not edge[0].parents else None

    pending = [edge]
    while pending:
        if known(pending[-1]) is not None:
            pending.pop()
            continue
        step: Step = pending[-1][0]
        parents = [(parent, known(parent)) for parent in step.parents if parent]
        missing = [parent for parent, needs in parents if needs is None]
        if missing and not any(needs is True for _, needs in parents):
            pending += missing
            continue
        found: Any = False
        for _, needs in parents:
            found = found if needs is None else found | needs
        capture.needs[id(step), None] = step, found
    return known(edge)


def note_need(tensor: Tensor, needs: Any) -> None:
    """Note on which runs a tensor with a history really needs a gradient."""
    capture = active()
    if capture.serves_calls and (edge := edge_of(current(tensor))):
        capture.needs[id(edge[0]), edge[1]] = edge[0], needs
        capture.has_doubts |= needs is not True


def before_flag_change(tensor: Tensor, stop: bool) -> None:
    """Prepare for code that sets `stop_gradient`."""
    capture, tensor = active(), current(tensor)
    root, token = capture.origins.get(memory_key(tensor), (None, None))
    if tensor is root and token is not None:
        for key in capture.entangled.get(memory_key(tensor), ()):
            if key in capture.real and (other := capture.real[key].stand_in).stop_gradient != stop:
                error = RuntimeError("stop_gradient is set on a tensor that a branch chose")
                symbolic.require(token != token_of(other), error)
    if not stop:
        note_need(tensor, True)


def drop_history(tensor: Tensor) -> None:
    """Make a result one that needs no gradient."""
    set_history(tensor, None, True)


class Resolver:
    """Gives the results of one run the identities that they have in eager code."""

    def __init__(self, forms: dict[int, Form], known: Iterable[tuple[int, Tensor]]) -> None:
        self._forms = forms
        # By memory: the first tensor over it, a root if there is one, and that tensor's form.
        self._first: dict[int, tuple[int, Tensor]] = {}
        for token, tensor in sorted(known, key=lambda pair: pair[0] % _FORMS):
            self._first.setdefault(token // _FORMS, (token % _FORMS, tensor))

    def find(self, token: int, own: Tensor) -> Tensor:
        """Return the argument or other result that `own` is a copy of, or else `own`."""
        memory, form = divmod(token, _FORMS)
        held, tensor = self._first.setdefault(memory, (form, own))
        if tensor is own or form == held != UNKNOWN_FORM:
            return tensor
        if held or form not in self._forms:
            raise RuntimeError("a tensor branch or loop gives a view that cannot be taken again")
        detached, steps = self._forms[form]
        return follow_recipe(tensor.detach() if detached else tensor, steps)
