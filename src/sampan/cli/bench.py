"""`sampan bench`: how long a model takes to load and to run."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import click

from sampan.cli.model_options import (
    model_argument,
    one_line_errors,
    parse_shapes,
    shape_option,
    show,
)
from sampan.cli.trace_file import json_option
from sampan.compiler.backends import thread_count
from sampan.formats import trials
from sampan.formats.model import ModelGraph, load_model
from sampan.jit import profile


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return (time.perf_counter() - start) * 1000, result


@click.command()
@model_argument
@shape_option
@click.option("--runs", type=click.IntRange(1), default=20, show_default=True, help="Timed runs.")
@click.option("--threads", type=click.IntRange(1), help="Threads for one run.")
@click.option("--profile", "profiled", is_flag=True, help="Also show the time by op.")
@json_option
def bench(
    model: str,
    shapes: tuple[str, ...],
    runs: int,
    threads: int | None,
    profiled: bool,
    as_json: bool,
) -> None:
    """Time MODEL on made-up inputs: loading, the first run, which compiles, and later runs.

    MODEL is a .pdmodel or .json file, its path without the suffix, or its folder.
    """
    with one_line_errors():
        loading, graph = _timed(lambda: ModelGraph(load_model(model), threads))
        inputs = trials.sample_inputs(graph.model, parse_shapes(shapes, graph.model))
        run = trials.graph_runner(graph)
        first, *times = (_timed(lambda: run(inputs))[0] for _ in range(runs + 1))
        found = profile(run, inputs) if profiled else None
    sizes = {name: list(x.shape) for name, x in zip(graph.model.description.input_names, inputs)}
    facts: dict[str, Any] = {
        "file": graph.model.source,
        "shapes": sizes,
        "backend": graph.backend,
        "threads": thread_count(threads),
        "runs": runs,
        "load_ms": loading,
        "first_run_ms": first,
        "median_ms": statistics.median(times),
        "min_ms": min(times),
        "max_ms": max(times),
    }
    lines: dict[str, Any] = {
        "File": graph.model.source,
        "Inputs": [f"{name}: {shape}" for name, shape in sizes.items()],
        "Engine": "{backend}, threads: {threads}".format(**facts),
        "Load": f"{loading:.1f} ms",
        "First run": f"{first:.1f} ms",
        "Later runs": "{median_ms:.3f} ms (median of {runs}; {min_ms:.3f} to {max_ms:.3f})".format(
            **facts
        ),
    }
    if found:
        facts["ms_by_op"] = {op: seconds * 1000 for op, seconds in found.by_op.items()}
        # The only lines behind a model from a file are those that read it.
        lines |= {title: rows for title, rows in found.tables().items() if title != "By line"}
    show(facts, lines, as_json)
