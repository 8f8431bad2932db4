"""Connectionist temporal classification: the two passes over one sequence's states, in float64."""

import math

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F64, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.scans import log_add_exp
from sampan.compiler.backends.native.kernels.tiles import tile

# A row of scores has this many impossible states on each side, so that no step needs a test.
MARGIN = 2


def _log_sum(k: Kernel, a: Expr, b: Expr, c: Expr) -> Expr:
    """Return the logarithm of the sum of three exponentials, of which the largest is left out."""
    low, high = (a < b).where(a, b), (a < b).where(b, a)
    middle, top = (high < c).where(high, c), (high < c).where(c, high)
    total = k.variable(top)
    with k.when(top > -math.inf):
        total.value += k.function("log", 1 + sum(k.function("exp", x - top) for x in (low, middle)))
    return total.value


@generator
def ctc(k: Kernel, type: Type, label: Type) -> None:
    """Write each sequence's "loss", and its "slopes" for the emissions "x" [row, time, state].

    "scores" has for each sequence a row for each time, and two for the pass backward. The run fails
    for an emission that is NaN or plus infinity, which NumPy spreads to states that do not count.
    """
    bounds, width, never = tile(k), k["width"], k.literal(-math.inf, F64)

    def at(name: str, *index: Expr) -> Expr:
        return sum((i * k[f"{name}.{n}"] for n, i in enumerate((row, *index))), k[name])

    def score(time: Expr, state: Expr) -> Expr:
        return at("scores", time) + (state + MARGIN) * F64.size  # type: ignore[no-any-return]

    def emission(time: Expr, state: Expr) -> Expr:
        return k.load(type, at("x", time, state)).to(F64)

    def arriving(time: Expr, state: Expr, step: int) -> Expr:
        """Sum the ways from a row: staying, stepping, and skipping a blank where allowed."""
        ways = [k.load(F64, score(time, state + n * step)) for n in range(3)]
        other = (state + 2 * step).at_least(0).at_most(width - 1)
        skips = k.load(label, at("states", state)).differs(k.load(label, at("states", other)))
        return _log_sum(k, ways[0], ways[1], skips.where(ways[2], never))

    with k.loop(bounds.first_row, bounds.end_row) as row:
        length, labels = (k.load(I64, at(name)) for name in ("lengths", "label lengths"))
        k.fail_if(~length.within(k["steps"] + 1) | ~labels.within(width // 2 + 1))
        last = labels * 2
        used = (last + 1).at_most(width)
        with k.loop(0, k["steps"]) as time, k.loop(0, width) as state:
            k.fail_if(~(emission(time, state) < math.inf))
            k.store(k.literal(-0.0, type), at("slopes", time, state))
        with k.loop(0, length + 2) as time, k.loop(-MARGIN, width + MARGIN) as state:
            k.store(never, score(time, state))
        with k.loop(0, length) as time, k.loop(0, used) as state:
            arrived = k.variable((state < 2).where(k.literal(0, F64), never))
            with k.when(time > 0):
                arrived.value = arriving(time - 1, state, -1)
            k.store(arrived.value + emission(time, state), score(time, state))
        ends = (k.load(F64, score((length - 1).at_least(0), last - n)) for n in (0, 1))
        likelihood = log_add_exp(k, *ends)
        is_possible = likelihood > -math.inf
        # Like Paddle, give 0 for a label that does not fit its input.
        k.store(is_possible.where(-likelihood, 0).to(type), at("loss"))
        with k.when(is_possible), k.loop(0, length) as turn, k.loop(0, used) as state:
            time = length - 1 - turn
            ahead = k.variable((state >= last - 1).where(k.literal(0, F64), never))
            with k.when(turn > 0):
                ahead.value = arriving(length + (~turn & 1), state, 1)
            k.store(ahead.value + emission(time, state), score(length + (turn & 1), state))
            paths = k.load(F64, score(time, state)) + ahead.value
            k.store((-k.function("exp", paths - likelihood)).to(type), at("slopes", time, state))
