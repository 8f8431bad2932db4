"""The machine that runs plans. It is itself a kernel, compiled once for all graphs.

A plan is data: instructions of four words `op a b c` over 64-bit registers, in which `b` and `c`
are registers that are read. It computes sizes, checks them, branches, loops and launches kernels,
all without the GIL. So neither a new graph nor a new size needs machine code for any of that.
"""

import functools
from collections.abc import Callable

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F64, I32, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels import tiles
from sampan.compiler.backends.native.running import scalars
from sampan.compiler.backends.native.running.registers import REGISTER, Stop, declare_registers

WORDS = 4
# A slot has the address and the size of its memory, and the slot that this memory belongs to.
SLOT_WORDS = 3
# A launch is shared from this much work on, or from the second once the run has workers.
_WORTH_WAKING, _WORTH_SHARING = 1_500_000, 200_000
# The machine pauses after this much work, which is some hundredths of a second.
_PATIENCE, _TURN_WORK = 3_000_000_000, 10_000
# What an element counts for in a launch that states no cost.
_UNSHARED_COST = 100
_MAX_TILES = 1 << 30

# Where NumPy's C interface has the fields of an array and of its dtype, which its own inline
# functions read, and the flags of an aligned array in C's order.
_OBJECT = object.__basicsize__
_TYPE, _DATA, _RANK, _SHAPE, _DTYPE, _FLAGS = (_OBJECT + 8 * n for n in (-1, 0, 1, 2, 5, 6))
_ITEM_SIZE, _PLAIN, _WRITEABLE = _OBJECT + 24, 0x101, 0x400


class _State:
    """The current instruction. `k.scratch` is the tuple of arrays that the run was given."""

    def __init__(self, k: Kernel) -> None:
        self.k = k
        self.position, self.patience = k.variable(k["position"]), k.variable(_PATIENCE)
        self.is_committed = k.variable(0)

    def decode(self) -> Expr:
        k, self.here = self.k, self.position.value
        self.words = k["instructions"] + self.here * 8
        op, self.a, b, c = (k.load(I64, self.words + 8 * n) for n in range(WORDS))
        self.b, self.c = self.read(b), self.read(c)
        self.second = b
        self.position.value = self.here + WORDS
        return op

    def read(self, register: Expr | int) -> Expr:
        return self.k.load(I64, self.k["registers"] + register * 8)

    def write(self, register: Expr | int, value: Expr) -> None:
        value = value.to(F64).bits_as(I64) if value.type.kind == "f" else value.to(I64)
        self.k.store(value, self.k["registers"] + register * 8)

    def stop(self, status: Stop | Expr, again: bool = False) -> None:
        """Return to Python. With `again`, the run goes on with this instruction."""
        if again:
            self.position.value = self.here
        self.k.finish(status)

    def spend(self, work: Expr | int) -> None:
        self.patience.value -= work
        with self.k.when(self.patience.value < 0):
            self.stop(Stop.PAUSED)


def _arithmetic(rule: scalars.Rule, type: Type, s: _State) -> None:
    s.write(s.a, rule(s.k, s.b.bits_as(type), s.c.bits_as(type)))


def _on_elements(rule: scalars.Rule, type: Type, s: _State) -> None:
    s.write(s.a, rule(s.k, *(_as_element(register, type) for register in (s.b, s.c))))


def _as_element(register: Expr, type: Type) -> Expr:
    return (register.bits_as(F64) if type.kind == "f" else register).to(type)


def _load(type: Type, s: _State) -> None:
    """a = the element at the address b + c."""
    s.write(s.a, s.k.load(type, s.b + s.c))


def _store(type: Type, s: _State) -> None:
    """The element at the address b = c."""
    s.k.store(_as_element(s.c, type), s.b)


def _move_if(s: _State) -> None:
    """a = c if b."""
    with s.k.when(s.b.differs(0)):
        s.write(s.a, s.c)


def _jump_unless(s: _State) -> None:
    """Go to the word a unless b."""
    with s.k.when(s.b.equals(0)):
        s.position.value = s.a


def _guess(s: _State) -> None:
    """Stop unless b, which only this plan needs and not the graph."""
    with s.k.when(s.b.equals(0)):
        s.stop(Stop.GUESSED_WRONG)


def _commit(s: _State) -> None:
    """From here on the run neither pauses nor asks for threads."""
    s.patience.value, s.is_committed.value = 1 << 62, 1


def _repeat(s: _State) -> None:
    """Go back to the word a."""
    s.position.value = s.a
    s.spend(_TURN_WORK)


def _array(s: _State) -> None:
    """a, a + 1 = the data and shape of array number b, whose kind must be c."""
    k = s.k
    array = k.load(I64, k.scratch + tuple.__basicsize__ + s.b * 8)
    with k.when(k.load(I64, array + _TYPE).differs(k["array type"])):
        s.stop(Stop.ODD_INPUT)
    size = k.load(I64, k.load(I64, array + _DTYPE) + _ITEM_SIZE)
    flags, rank = (k.load(I32, array + field).to(I64) for field in (_FLAGS, _RANK))
    with k.when(((flags & s.c >> 48) << 48 | rank << 32 | size).differs(s.c)):
        s.stop(Stop.ODD_INPUT)
    s.write(s.a, k.load(I64, array + _DATA))
    s.write(s.a + 1, k.load(I64, array + _SHAPE))


def kind_of_array(rank: int, item_size: int, is_written: bool) -> int:
    """Return what the instruction "array" checks."""
    return (_PLAIN | _WRITEABLE * is_written) << 48 | rank << 32 | item_size


def _reserve(s: _State) -> None:
    """Give the slot a, whose size is in a + 1, at least b bytes. With c it keeps its content."""
    with s.k.when(~s.b.within(s.read(s.a + 1) + 1)):
        s.stop(Stop.NEEDS_MEMORY)


def _swap(s: _State, one: Expr, other: Expr) -> None:
    for part in range(SLOT_WORDS):
        first, second = s.read(one + part), s.read(other + part)
        s.write(one + part, second)
        s.write(other + part, first)


def _exchange(s: _State) -> None:
    """Exchange the memory of the slots a and b."""
    _swap(s, s.a, s.second)


def _send_home(s: _State) -> None:
    """Exchange the memory of the slot a with the slot that it belongs to, until a has its own."""
    home = s.read(s.a + 2)
    with s.k.when(home.differs(s.a)):
        _swap(s, s.a, home)
        s.position.value = s.here


def _launch(s: _State) -> None:
    """Run a launch. The a words of its record follow, each as two registers to add up."""
    k, record = s.k, s.k["record"]
    with k.loop(0, s.a) as word:
        first, second = (s.read(k.load(I64, s.words + (WORDS + n) * 8 + word * 16)) for n in (0, 1))
        k.store(first + second, record + word * 8)
    s.position.value = s.here + WORDS + s.a * 2
    extent = tiles.extent_at(k, record)
    with k.when((extent.rows > 0) & (extent.columns > 0)):
        work = extent.rows * extent.columns * extent.cost
        first = s.is_committed.value.equals(0).where(_WORTH_WAKING, 1 << 62)
        enough = s.read(REGISTER["job"]).equals(0).where(first, _WORTH_SHARING)
        threads = (work > enough).where(k["threads"], 1)
        count = tiles.cut(k, record, extent, work, threads)
        with k.when((threads > 1) & (count > 1) & (count < _MAX_TILES)):
            with k.when(k["pool"].equals(0)):
                s.stop(Stop.NEEDS_THREADS, again=True)
            status = k.call(k["team"], k["registers"], count, k["scratch memory"])
            with k.when(status.differs(0)):
                s.stop(status, again=True)
        with k.otherwise(), k.loop(0, count) as number:
            status = k.call(k["run_tile"], k["registers"], number, k["scratch memory"])
            k.fail_if(status.differs(0))
        s.spend((work > 0).where(work, extent.rows * extent.columns * _UNSHARED_COST))


INSTRUCTIONS: dict[str, Callable[[_State], None]] = {
    "end": lambda s: s.stop(Stop.DONE),
    "check": lambda s: s.k.fail_if(s.b.equals(0)),
    "guess": _guess,
    "commit": _commit,
    "python": lambda s: s.stop(Stop.NEEDS_PYTHON),
    "move_if": _move_if,
    "jump_unless": _jump_unless,
    "repeat": _repeat,
    "array": _array,
    "reserve": _reserve,
    "exchange": _exchange,
    "send_home": _send_home,
    "launch": _launch,
    **{name: functools.partial(_arithmetic, f, I64) for name, f in scalars.ON_INTEGERS.items()},
    **{f"{n}.f": functools.partial(_arithmetic, f, F64) for n, f in scalars.ON_FLOATS.items()},
    **{name: functools.partial(_on_elements, *row) for name, row in scalars.ON_ELEMENTS.items()},
    **{f"load.{name}": functools.partial(_load, type) for name, type in scalars.ELEMENTS.items()},
    **{f"store.{name}": functools.partial(_store, type) for name, type in scalars.ELEMENTS.items()},
}
OPCODES = {name: number for number, name in enumerate(INSTRUCTIONS)}


@generator
def machine(k: Kernel) -> None:
    """Run instructions until one stops, and return why."""
    declare_registers(k)
    state, handlers = _State(k), list(INSTRUCTIONS.values())
    with k.finishing() as outcome, k.forever():
        for case in k.cases(state.decode(), len(handlers)):
            handlers[case](state)
    status = outcome.value
    goes_on = status >= Stop.NEEDS_MEMORY
    state.write(REGISTER["position"], goes_on.where(state.position.value, 0))
    with k.when(state.read(REGISTER["job"]).differs(0)):
        k.call(k["team"], k["registers"], 0, 0)
    k.finish(status)
