"""Shows what a program becomes: its launches, and each kernel as loops and as machine code."""

from collections.abc import Callable, Sequence

from sampan.compiler.backends.engine import Listings, Options
from sampan.compiler.backends.native.code.compiling import Recipe, assembly
from sampan.compiler.backends.native.code.printing import show
from sampan.compiler.backends.native.lowering import lower
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.rewrites import decomposed
from sampan.compiler.backends.native.running.plan import PlanBuilder
from sampan.compiler.ir.program import Program

_DIRECTIVES = (" " * 8 + ".", " " * 8 + "#", ".Lfunc_end")


def list_kernels(program: Program, options: Options) -> Listings:
    """Return the launches, and then the two texts of each kernel. Many launches may share one."""
    names: dict[Recipe, str] = {}
    launches = []

    def name_of(recipe: Recipe) -> str:
        return names.setdefault(recipe, f"{recipe.generator.__name__} {len(names)}")

    def watch(plan: PlanBuilder, works: Sequence[Work], launch: Callable[[], None]) -> None:
        kernels = ", ".join(name_of(stage.recipe) for work in works for stage in work.stages)
        ops = ", ".join(node.op.name for work in works for node in work.nodes)
        launches.append(f"{kernels}: {ops or 'a copy'}")
        launch()

    lower(decomposed(program)[0], options, watch)
    listings = [("Launches", "\n".join(launches))]
    for recipe, name in names.items():
        lines = assembly(recipe).expandtabs().splitlines()
        code = "\n".join(line for line in lines if not line.startswith(_DIRECTIVES))
        listings += [(f"Loops of {name}", show(recipe.loops())), (f"Machine code of {name}", code)]
    return listings
