"""Winograd's transforms for weights that change from call to call, and for their gradient."""

from collections.abc import Sequence

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.operands import segments
from sampan.compiler.backends.native.kernels.tiles import PRIVATE, tile

Matrix = tuple[tuple[float, ...], ...]


def _applied(k: Kernel, matrix: Matrix, values: Sequence[Expr]) -> list[Expr]:
    results = []
    for row in matrix:
        (factor, total), *rest = [(factor, x) for factor, x in zip(row, values) if factor]
        total = total if factor == 1 else total * factor
        for factor, x in rest:
            total = total + x if factor == 1 else k.fma(x, factor, total)
        results.append(total)
    return results


@generator
def square_transform(k: Kernel, matrix: Matrix, type: Type, vectors: int, rank: int) -> None:
    """Apply a matrix along both axes of small squares of vectors, from "x" to "out".

    A launch's columns are panels of `vectors`, which in "out" are "out.panel" apart. A square's
    lines and pixels are "NAME.line" and "NAME.pixel" apart. What lies past "valid" columns is read
    as 0, and so is, with a `rank` of 3, what lies outside an image of "height" and "width".
    """
    bounds, (new, old), size = tile(k), (len(matrix), len(matrix[0])), type.lanes * type.size
    half = k.scratch + PRIVATE
    with segments(k, bounds, rank) as (index, first, end), k.loop(first, end) as last:
        source, target = (
            sum((i * k[f"{name}.{axis}"] for axis, i in enumerate([*index, last])), k[name])
            for name in ("x", "out")
        )
        lines = (k["height"] - index[1] * old) if rank == 3 else k.literal(old)
        pixels = (k["width"] - last * old) if rank == 3 else k.literal(old)
        with k.loop(bounds.first_column * vectors, bounds.end_column * vectors) as vector:
            valid = (k["valid"] - vector * type.lanes).at_most(type.lanes)
            with k.loop(0, old) as line:
                start, values = source + vector * size + line * k["x.line"], []
                for pixel in range(old):
                    count = (
                        ((line < lines) & (pixels > pixel)).where(valid, 0) if rank == 3 else valid
                    )
                    values.append(
                        k.load(type, start + pixel * k["x.pixel"], k.first_lanes(count, type.lanes))
                    )
                for column, value in enumerate(_applied(k, matrix, values)):
                    k.store(value, half + line * size + column * old * size)
            start = target + vector // vectors * k["out.panel"] + vector % vectors * size
            with k.loop(0, new) as column:
                values = [k.load(type, half + column * (old * size) + n * size) for n in range(old)]
                address = start + column * k["out.pixel"]
                for value in _applied(k, matrix, values):
                    k.store(value, address)
                    address = k.pinned(address + k["out.line"])
