"""What the `sampan trace` commands share: reading a trace behind a progress bar."""

import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

import click
from rich.console import Console
from rich.progress import Progress

from sampan.api_tracer.reading import BadLine, Line, read_trace

MAX_LISTED_BAD_LINES = 100

file_argument = click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class CannotRunError(click.ClickException):
    """The command could not do its work at all."""

    exit_code = 2


def plain_console(stderr: bool = False) -> Console:
    """A console that prints a trace's text as text, never as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """`text` with control characters escaped, so that it cannot steer a terminal."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


class TraceReader:
    """Yields a file's good lines, and reports each bad one on stderr."""

    def __init__(self, file: TextIO, activity: str) -> None:
        self.file = file
        self.activity = activity
        self.calls = 0
        self.bad_count = 0
        self.bad_lines: list[BadLine] = []

    def __iter__(self) -> Iterator[Line]:
        size = os.path.getsize(self.file.name) if os.path.isfile(self.file.name) else None
        # Results printed under the bar pass through its console, which is right only on a terminal.
        with Progress(
            console=plain_console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
            redirect_stdout=sys.stdout.isatty(),
        ) as progress:
            task = progress.add_task(self.activity, total=size)
            done = 0
            for line in read_trace(self.file):
                if isinstance(line, BadLine):
                    self.report(line)
                    continue
                self.calls += 1
                yield line
                if not progress.disable:
                    done += len(line.text) + 1
                    progress.update(task, completed=done)
        if not (self.calls or self.bad_count):
            raise CannotRunError(f"{self.file.name} holds no calls")

    def report(self, line: BadLine) -> None:
        self.bad_count += 1
        if len(self.bad_lines) < MAX_LISTED_BAD_LINES:
            self.bad_lines.append(line)
        print(printable(f"{self.file.name}: line {line.number}: {line.reason}"), file=sys.stderr)

    def as_json(self) -> dict[str, Any]:
        listed = [{"line": line.number, "reason": line.reason} for line in self.bad_lines]
        return {"calls": self.calls, "bad_line_count": self.bad_count, "bad_lines": listed}

    def bad_lines_note(self) -> str:
        return f" Lines that could not be read: {self.bad_count:,}." if self.bad_count else ""
