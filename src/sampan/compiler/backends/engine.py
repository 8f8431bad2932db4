"""What an engine is: a folder whose module `engine` has these functions, and a row in `choice`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from sampan.compiler.ir.program import Node, Program
from sampan.runtime.op import Array

Runner = Callable[[Sequence[Array]], list[Array]]
Stored = dict[str, Array]
# Texts, each after its title.
Listings = list[tuple[str, str]]


class GaveUp(Exception):
    """A run has failed and changed nothing. NumPy repeats it, and raises what eager code raises."""


class GuessedWrong(GaveUp):
    """An open size that the engine took not to be broadcast is 1. Compiling `cautious` mends it."""


class Options(NamedTuple):
    """How a graph is to run."""

    # What takes the place of SAMPAN_NUM_THREADS.
    threads: int | None = None
    # Whether products may round their operands to bfloat16.
    bfloat16: bool = False
    gpu: int | None = None
    # Whether the engine may not guess that open sizes which meet in an op are equal.
    cautious: bool = False
    # Whether results may have their axes in any order in memory, as inputs then often have too.
    any_layout: bool = False
    # Pairs of an output and an input of its type. An engine may write the one over the other and
    # give that array back, if it then writes all of them or none.
    overwrites: tuple[tuple[int, int], ...] = ()


class Compiled(NamedTuple):
    """A program that is ready to run."""

    # The engines that have a part in it, joined by "+".
    engines: str
    # None if all of it is left to NumPy.
    run: Runner | None
    # Why each op that went to another engine did.
    fallbacks: dict[str, str]
    # Gives what `restore` needs, unless the disk cache cannot hold this program.
    store: Callable[[], Stored] | None = None


class Timing(NamedTuple):
    """A kernel's share of one run. `node` is None for what the engine has added itself."""

    kernel: str
    node: Node | None
    seconds: float
    # The time that its arithmetic alone, and its memory traffic alone, would take at the machine's
    # best rates. Both are 0 where the engine does not know.
    arithmetic: float = 0
    memory: float = 0


class Engine(Protocol):
    """The first two prepare a program, and the others get one that has been prepared."""

    def passes(self, program: Program) -> None:
        """Run the passes that suit this engine, in place. The shared ones have run."""

    def claims(self, node: Node) -> bool:
        """Whether it takes a node whole. If not, it gets any decomposition in its place."""

    def compile(self, program: Program, options: Options) -> Compiled:
        """Make a program ready to run."""

    def identity(self, options: Options) -> str | None:
        """Describe what a stored program depends on, or give None if it stores none."""

    def restore(self, stored: Stored, options: Options) -> Compiled | None:
        """Make a stored program ready to run, if that can be done."""

    def profile(self, program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
        """Run a program a few times, and return each kernel's median time."""

    def listings(self, program: Program, options: Options) -> Listings:
        """Return what it makes of a program, for people to read. That may be nothing."""
