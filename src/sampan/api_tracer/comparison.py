"""Compares two lists of results, as workers describe them."""

from typing import Any, Literal

import numpy as np

from sampan.api_tracer.worker import unpack

Depth = Literal["values", "magnitudes", "shapes"]

# Relative to the largest expected value. Paddle keeps many float64 ops' scalars in float32.
TOLERANCES = {
    "float8_e4m3fn": 0.25,
    "float8_e5m2": 0.25,
    "bfloat16": 4e-2,
    "float16": 1e-2,
    "float32": 1e-4,
    "complex64": 1e-4,
}
DOUBLE_TOLERANCE = 1e-6


def difference(
    actual: list[Any], expected: list[Any], input_dtypes: list[str], depth: Depth
) -> str | None:
    """The first way in which `actual` departs from `expected`, or None."""
    if len(actual) != len(expected):
        return f"{len(actual)} results instead of {len(expected)}"
    for number, (one, other) in enumerate(zip(actual, expected), 1):
        if problem := _one_difference(one, other, input_dtypes, depth):
            return problem if len(actual) == 1 else f"number {number} has {problem}"
    return None


def with_zeros_for_none(gradients: list[Any], others: list[Any]) -> list[Any]:
    """`gradients`, with zeros where only `others` has one: None and zeros mean the same."""
    return [
        other | {"bytes": bytes(len(other["bytes"]))} if one is None and other else one
        for one, other in zip(gradients, others)
    ]


def _summary(result: Any) -> str:
    if not isinstance(result, dict):
        return repr(result)
    return f"a {result['dtype']} {result['kind']} of shape {list(result['shape'])}"


def _one_difference(
    actual: Any, expected: Any, input_dtypes: list[str], depth: Depth
) -> str | None:
    if _summary(actual) != _summary(expected):
        return f"{_summary(actual)} instead of {_summary(expected)}"
    if depth == "shapes" or not isinstance(expected, dict):
        return None
    got, wanted = unpack(actual), unpack(expected)
    if wanted.dtype.kind in "fc":
        got, wanted = got + np.zeros((), np.float64), wanted + np.zeros((), np.float64)
        if depth == "magnitudes":
            got, wanted = np.abs(got), np.abs(wanted)
        dtypes = [expected["dtype"], *input_dtypes]
        tolerance = max(TOLERANCES.get(dtype, DOUBLE_TOLERANCE) for dtype in dtypes)
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=0.1)
        agrees = np.isclose(got, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        agrees = got == wanted
    if np.all(agrees):
        return None
    first = tuple(np.argwhere(~agrees)[0].tolist())
    return (
        f"{got[first]} instead of {wanted[first]} at {list(first)} "
        f"({np.sum(~agrees)} of {wanted.size} elements differ)"
    )
