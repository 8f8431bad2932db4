"""Paddle's explicit control flow: blocks in static mode, and else Python to run or capture."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan.runtime.context import call_user, static_program
from sampan.static import blocks

Branch = Callable[[], Any]


def cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """Return `true_fn()` if `pred` holds, and else `false_fn()`. A missing function gives None."""
    return case([(pred, true_fn or _nothing)], false_fn or _nothing)


def case(
    pred_fn_pairs: Sequence[tuple[Any, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Call the function of the first true predicate; with none, `default` or else the last one."""
    if default is None:
        pred_fn_pairs, default = pred_fn_pairs[:-1], pred_fn_pairs[-1][1]
    if not static_program():
        return call_user(_first_true, pred_fn_pairs, default)
    if not pred_fn_pairs:
        return default()
    return blocks.branch(*pred_fn_pairs[0], lambda: case(pred_fn_pairs[1:], default))


def switch_case(
    branch_index: Any, branch_fns: Any, default: Branch | None = None, name: str | None = None
) -> Any:
    """Call the function for an index; with none, `default` or else that of the highest index."""
    if not isinstance(branch_fns, dict):
        branch_fns = dict(enumerate(branch_fns) if callable(branch_fns[0]) else branch_fns)
    return case([(branch_index == key, branch_fns[key]) for key in sorted(branch_fns)], default)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and return them."""
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ValueError("while_loop: loop_vars must be a list or tuple that is not empty")
    if static_program():
        return blocks.repeat(cond, lambda *values: _turn(body, values), list(loop_vars))
    return call_user(_repeat, cond, body, list(loop_vars))


def _nothing() -> None:
    return None


def _first_true(pairs: Sequence[tuple[Any, Branch]], default: Branch) -> Any:
    if not pairs:
        return default()
    return pairs[0][1]() if pairs[0][0] else _first_true(pairs[1:], default)


def _repeat(test: Callable[..., Any], body: Callable[..., Any], values: list[Any]) -> list[Any]:
    while test(*values):
        values = _turn(body, values)
    return values


def _turn(body: Callable[..., Any], values: Sequence[Any]) -> list[Any]:
    results = body(*values)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    if len(results) != len(values):
        raise ValueError(
            f"while_loop: body gives {len(results)} values for {len(values)} loop_vars"
        )
    return results
