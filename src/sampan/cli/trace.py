"""`sampan trace`: record a program's API calls, rank them, and check that Sampan has them."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from typing import TextIO

import click
from rich.box import SIMPLE_HEAD
from rich.table import Column, Table

import sampan_launcher as launcher
from sampan.api_tracer.ranking import MAX_DISTINCT, Ranking, rank
from sampan.api_tracer.support import what_is_missing
from sampan.cli.run import PROGRAM_SETTINGS, program_argument
from sampan.cli.trace_file import (
    CannotRunError,
    TraceReader,
    file_argument,
    json_option,
    plain_console,
)
from sampan.cli.trace_replay import replay

INEXACT_NOTE = f"More than {MAX_DISTINCT:,} kinds occur, so rare ones are undercounted."


@click.group(commands=[replay])
def trace() -> None:
    """Record a program's API calls, and find out whether Sampan runs them.

    stats, check and replay exit with 0 if all is well, 1 if a line is bad or a call is
    unsupported or wrong, and 2 if they cannot run.
    """


@trace.command(context_settings=PROGRAM_SETTINGS)
@click.option(
    "--output",
    "-o",
    default="trace.txt",
    show_default=True,
    type=click.Path(dir_okay=False),
    help="The file to append to.",
)
@click.option("--sampan", "on_sampan", is_flag=True, help="Run on Sampan even if Paddle is there.")
@program_argument
def record(output: str, on_sampan: bool, program: tuple[str, ...]) -> None:
    """Run a Python program and write a line for each API call.

    It runs on Paddle if that is installed, and otherwise on Sampan. The exit code is the program's.
    """
    if output.endswith(".py"):
        raise CannotRunError(f"--output names the trace to write, and {output} is a program")
    try:
        with open(output, "ab") as file:
            start = os.fstat(file.fileno()).st_size
    except OSError as error:
        raise CannotRunError(f"cannot write {output}: {error.strerror}") from None
    settings = {launcher.TRACE_VARIABLE: os.path.abspath(output)}
    if on_sampan or importlib.util.find_spec("paddle") is None:
        settings[launcher.ALIAS_VARIABLE] = "1"
    command, environment = launcher.prepare(list(program), settings)
    with subprocess.Popen(command, env=environment) as process:
        # The terminal sends Ctrl-C to the program as well, and the program decides.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    if os.path.isfile(output):
        with open(output, "rb") as written:
            written.seek(start)
            count = sum(1 for line in written if line.strip())
        verb = "Appended" if start else "Wrote"
        click.echo(f"{verb} {count:,} calls to {output}.", err=True)
    sys.exit(process.returncode if process.returncode >= 0 else 128 - process.returncode)


@trace.command()
@file_argument
@click.option("--top", default=20, show_default=True, type=click.IntRange(1), help="Rows a table.")
@json_option
def stats(file: TextIO, top: int, as_json: bool) -> None:
    """Rank the APIs, tensor shapes and dtypes of a trace."""
    reader = TraceReader(file, "Counting")
    rankings = rank(line.call for line in reader)
    if as_json:
        tables = {name: dict(one.counts.most_common(top)) for name, one in rankings.items()}
        is_exact = all(one.is_exact for one in rankings.values())
        print(json.dumps({**reader.as_json(), "exact": is_exact, **tables}, indent=2))
    else:
        headings = [("API", "Calls"), ("Shape", "Tensors"), ("Dtype", "Tensors")]
        for (subject, unit), ranking in zip(headings, rankings.values()):
            plain_console().print(_ranking_table(subject, unit, ranking, top))
        apis = len(rankings["apis"].counts)
        print(f"{reader.calls:,} calls of {apis:,} APIs.{reader.bad_lines_note()}")
    sys.exit(1 if reader.bad_count else 0)


def _ranking_table(subject: str, unit: str, ranking: Ranking, top: int) -> Table:
    table = Table(
        Column(subject, overflow="fold"),
        Column(unit, justify="right"),
        Column("Share", justify="right"),
        box=SIMPLE_HEAD,
        caption=None if ranking.is_exact else INEXACT_NOTE,
    )
    for key, count in ranking.counts.most_common(top):
        table.add_row(key, f"{count:,}", f"{count / ranking.total:.1%}")
    return table


@trace.command()
@file_argument
@json_option
def check(file: TextIO, as_json: bool) -> None:
    """Say which calls of a trace Sampan supports, and what is missing.

    It looks at names, signatures and dtypes, and runs nothing; `replay` runs the calls.
    """
    reader = TraceReader(file, "Checking")
    supported, missing = Ranking(), Ranking()
    first_lines: dict[tuple[str, str], int] = {}
    for line in reader:
        reason = what_is_missing(line.call)
        if reason is None:
            supported.add(line.call.api)
            continue
        missing.add((line.call.api, reason))
        if len(first_lines) < MAX_DISTINCT:
            first_lines.setdefault((line.call.api, reason), line.number)
    rows = [
        {"api": key[0], "calls": count, "first_line": first_lines.get(key), "reason": key[1]}
        for key, count in missing.counts.most_common()
    ]
    if as_json:
        result = {
            **reader.as_json(),
            "exact": supported.is_exact and missing.is_exact,
            "supported_calls": supported.total,
            "supported": dict(supported.counts.most_common()),
            "missing": rows,
        }
        print(json.dumps(result, indent=2))
    else:
        for row in rows:
            print("{api}: {reason} (calls: {calls:,}, first on line {first_line})".format(**row))
        if not missing.is_exact:
            print(INEXACT_NOTE)
        print(
            f"Sampan supports {supported.total:,} of {reader.calls:,} calls, over "
            f"{len(supported.counts):,} APIs.{reader.bad_lines_note()}"
        )
    sys.exit(1 if missing.total or reader.bad_count else 0)
