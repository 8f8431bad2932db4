"""The gradients of a block's values so far. A part is added in place, at the cost of that part."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sampan.compiler.ir.program import Value
from sampan.compiler.keeping.frames import Frame
from sampan.runtime import ops
from sampan.runtime.dispatch import apply
from sampan.runtime.ops.layout import INDEX, Piece
from sampan.runtime.pieces import Pieces
from sampan.runtime.tensor import Tensor

_RELABELLING = ("copy", "reshape", "transpose")


class Loan(NamedTuple):
    """The gradient of `owner`, seen as that of a view of it, and how to give it back changed."""

    owner: Value
    tensor: Tensor
    give_back: Callable[[Tensor], None]


class Sums:
    """Values go by the names that their owners have for them."""

    def __init__(self, frame: Frame, given: dict[Value, Tensor]) -> None:
        self._frame = frame
        self._sums: dict[Value, Tensor | Pieces] = {**given}

    def take(self, value: Value) -> Tensor | None:
        """Remove the gradient of a value and return it, if it has any."""
        found = self._sums.pop(value, None)
        return found.total() if isinstance(found, Pieces) else found

    def take_whole(self, value: Value) -> Tensor:
        """Remove the gradient of a value, and return it or zeros."""
        found = self.take(value)
        return ops.full(value.shape, 0, value.dtype) if found is None else found

    def add(self, value: Value, gradient: Tensor | Piece) -> None:
        """Add a gradient of a whole value, or of a part."""
        earlier = self._sums.get(value)
        if isinstance(gradient, Piece):
            self._add_part(value, gradient)
        elif isinstance(earlier, Pieces):
            earlier.add(ops.with_shape(gradient, value.shape))
        else:
            gradient = ops.with_shape(gradient, value.shape)
            self._sums[value] = gradient if earlier is None else earlier + gradient

    def _add_part(self, value: Value, piece: Piece) -> None:
        grad, key = ops.cast(piece.grad, value.dtype), piece.key
        indices = [part for part in key if isinstance(part, Tensor)]
        node = value.node if self._frame.owners[value] is self._frame else None
        if loan := self._loan(value):
            x = loan.tensor
            if indices:
                loan.give_back(ops.scatter(x, indices, grad, len(key) - len(indices), "add"))
            else:
                loan.give_back(ops.index_update(x, ops.index(x, key) + grad, key))
        elif node and node.op is INDEX and not indices and _only_positions(node.attrs["key"]):
            self._add_part(self._frame.source(node.inputs[0]), Piece(grad, node.attrs["key"] + key))
        else:
            pieces = self._sums.setdefault(value, Pieces(value.type))
            assert isinstance(pieces, Pieces)
            pieces.add(piece)

    def _loan(self, value: Value) -> Loan | None:
        """Return a whole gradient that exists: the value's own, or that of what it relabels."""
        own, node = self._sums.get(value), value.node
        if isinstance(own, Tensor):
            return Loan(value, own, lambda changed: self._sums.__setitem__(value, changed))
        if self._frame.owners[value] is not self._frame or not node:
            return None
        if node.op.name not in _RELABELLING:
            return None
        if not (loan := self._loan(self._frame.source(node.inputs[0]))):
            return None
        (owner, whole, give_back), rule = loan, node.op.gradient
        assert rule is not None
        return Loan(
            owner,
            apply(node.op, whole, **node.attrs),
            lambda changed: give_back(rule([changed], [changed], [whole], [True], **node.attrs)[0]),
        )

    def lend(self, values: Sequence[Value]) -> dict[Value, Loan]:
        """Return the gradients that a branch or a loop can go on adding to, each at most once."""
        loans = {loan.owner: (x, loan) for x in values if (loan := self._loan(x))}
        return dict(loans.values())

    def settle(self, values: Sequence[Value], loans: dict[Value, Loan], sums: list[Tensor]) -> None:
        """Take what a branch or a loop has made of the loans, and has found for the others."""
        for value, total in zip(values, sums, strict=True):
            if value in loans:
                loans[value].give_back(ops.with_shape(total, value.shape))
        for value, total in zip(values, sums):
            if value not in loans:
                self.add(value, total)


def _only_positions(key: Sequence[object]) -> bool:
    return not any(isinstance(part, slice) for part in key)
