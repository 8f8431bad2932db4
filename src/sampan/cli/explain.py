"""`sampan explain`: run a program, then show what became of each compiled function."""

import ast
import contextlib
import json
import linecache
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import sampan
from sampan.cli.model_options import one_line_errors, parse_shapes, shape_option
from sampan.cli.run import PROGRAM_SETTINGS
from sampan.cli.trace_file import json_option, printable
from sampan.compiler.capture.variants.report import Event, Report
from sampan.compiler.capture.variants.switches import SWITCHES
from sampan.formats import trials
from sampan.formats.model import ModelGraph, load_model

LEGEND = "+ captured   ! graph break"
_MODEL_SUFFIXES = (".pdmodel", ".json", ".pdiparams", ".onnx")
_EVENTS = {"breaks": "break", "recompiles": "recompile", "fallbacks": "plain Python"}
_COLORS = {"+": "green", "!": "yellow", " ": None}


@click.command(context_settings=PROGRAM_SETTINGS)
@json_option
@click.option("--stages", is_flag=True, help="Also show each stage, from source to machine code.")
@shape_option
@click.argument("script", type=click.Path())
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def explain(
    as_json: bool, stages: bool, shapes: tuple[str, ...], script: str, args: tuple[str, ...]
) -> None:
    """Run a script, and show the graphs, breaks and recompilations of each compiled function.

    SCRIPT may also be a saved model, which is run on made-up inputs.
    With --json, what the script prints goes to stderr. The exit code is the script's.
    """
    reports: list[Report] = []
    is_model = script.endswith(_MODEL_SUFFIXES) or not os.path.isfile(script)
    if is_model and script.endswith(".py"):
        raise click.UsageError(f"there is no script {script!r}")
    if args if is_model else shapes:
        raise click.UsageError("a model takes no arguments" if args else "--shape is for models")
    if is_model:
        status, reports = 0, [_run_model(script, shapes)]
    else:
        SWITCHES.reports = reports
        with _stdout_to_stderr() if as_json else contextlib.nullcontext():
            status = _run(script, args)
    functions = [_describe(report) for report in reports]
    for function, report in zip(functions, reports if stages else ()):
        function["stages"] = [{"title": title, "text": text} for title, text in _stages(report)]
    if as_json:
        click.echo(json.dumps({"exit_code": status, "functions": functions}, indent=2))
    elif functions:
        click.echo("\n".join([*(line for one in functions for line in _show(one)), "", LEGEND]))
    else:
        click.echo("The script compiled nothing: it never called paddle.jit.to_static.")
    sys.exit(status)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    # By descriptor, so that native code and child processes follow.
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _run(script: str, args: tuple[str, ...]) -> int:
    """Run a script as `python` does, and return its exit code."""
    sampan.install()
    path = os.path.abspath(script)
    sys.argv, sys.path[0] = [script, *args], os.path.dirname(path)
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        start = error.__traceback__
        while start and start.tb_frame.f_code.co_filename != path:
            start = start.tb_next
        traceback.print_exception(type(error), error, start)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _run_model(path: str, shapes: tuple[str, ...]) -> Report:
    with one_line_errors():
        graph = ModelGraph(load_model(path))
        inputs = trials.sample_inputs(graph.model, parse_shapes(shapes, graph.model))
        trials.graph_runner(graph)(inputs)
    return Report(graph.model.source, "file", graphs=[graph])


def _stages(report: Report) -> Iterator[tuple[str, str]]:
    yield from ((title, text) for text, title in report.texts.items())
    for number, graph in enumerate(report.graphs):
        yield f"Graph {number}", str(graph.program)
        yield from graph.executable.listings()


def _describe(report: Report) -> dict[str, Any]:
    graphs = [
        {
            "ops": len(list(graph.program.walk())),
            "engine": graph.backend,
            "calls": graph.calls,
            "left": sorted(graph.executable.fallbacks),
        }
        for graph in report.graphs
    ]
    return {
        "name": report.name,
        "route": report.route,
        "file": report.location and report.location.file,
        "line": report.location and report.location.line,
        "graphs": graphs,
        **{title: list(map(_event, getattr(report, title))) for title in _EVENTS},
        "source": list(_listings(report)),
    }


def _event(event: Event) -> dict[str, Any]:
    fields = ("kind", "file", "line", "reason", "hint", "count")
    return {name: getattr(event, name) for name in fields}


def _listings(report: Report) -> Iterator[dict[str, Any]]:
    """Yield each of the user's functions that has a captured line or a break."""
    # The source route is known by the lines that made ops.
    nodes = (node for graph in report.graphs for node in graph.program.walk())
    made = {node.location[:2] for node in nodes if node.location and report.route == "source"}
    captured = report.lines | made
    broken = {event.location[:2] for event in report.breaks if event.location}
    marked = captured | broken
    for file in sorted(filter(_is_users, {file for file, _ in marked})):
        texts = linecache.getlines(file)
        for span in _spans(texts, {line for own, line in marked if own == file}):
            lines = [
                {
                    "line": line,
                    "text": texts[line - 1].rstrip(),
                    "captured": (file, line) in captured,
                    "break": (file, line) in broken,
                }
                for line in span
            ]
            yield {"file": file, "lines": lines}


def _is_users(file: str) -> bool:
    path, library = Path(file), Path(os.__file__).parent
    standard = path.is_relative_to(library) and "site-packages" not in path.parts
    ours = path.is_relative_to(Path(sampan.__file__).parent)
    return path.is_file() and not standard and not ours


def _spans(texts: list[str], lines: set[int]) -> list[range]:
    """Return the lines of each outermost function that is the innermost one around some line."""
    nodes = ast.walk(ast.parse("".join(texts)))
    functions = [
        range(min(x.lineno for x in (node, *getattr(node, "decorator_list", ()))), end + 1)
        for node in nodes
        if isinstance(node, (ast.FunctionDef, ast.Lambda)) and (end := node.end_lineno)
    ]
    around = ([span for span in functions if line in span] for line in lines)
    spans = {min(found, key=len) for found in around if found}
    outermost = [a for a in spans if not any(a != b and a[0] in b and a[-1] in b for b in spans)]
    return sorted(outermost, key=lambda span: span.start)


def _show(function: dict[str, Any]) -> Iterator[str]:
    yield click.style(f"\n{printable(function['name'])} ({function['route']} route)", bold=True)
    for listing in function["source"]:
        yield f"  {printable(listing['file'])}"
        for line in listing["lines"]:
            mark = "!" if line["break"] else "+" if line["captured"] else " "
            text = printable(line["text"].expandtabs())
            yield click.style(f"  {mark} {line['line']:4} {text}".rstrip(), fg=_COLORS[mark])
    for number, graph in enumerate(function["graphs"]):
        yield f"  graph {number} on {graph['engine']}: ops {graph['ops']}, calls {graph['calls']}"
        if graph["left"]:
            yield f"      ops that the engine left to another: {', '.join(graph['left'])}"
    if not function["graphs"]:
        yield "  no graph"
    for key, title in _EVENTS.items():
        for event in function[key]:
            place = (
                f" at {os.path.basename(event['file'])}:{event['line']}" if event["file"] else ""
            )
            yield printable(f"  {title} [{event['kind']}]{place}: {event['reason']}")
            if event["hint"]:
                yield printable(f"      {event['hint']}")
    for stage in function.get("stages", ()):
        yield click.style(f"\n{stage['title']}:", bold=True)
        yield from (f"    {printable(line)}".rstrip() for line in stage["text"].splitlines())
