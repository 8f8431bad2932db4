"""Streams the calls of a trace file, in constant memory."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TextIO

from sampan.api_tracer.parsing import MAX_LINE_LENGTH, Call, TraceSyntaxError, parse_line

# Traces repeat themselves. Longer lines are not remembered, which bounds the caches' bytes too.
REMEMBERED_LENGTH = 1000
_parse_remembered = lru_cache(maxsize=4096)(parse_line)


class Line(NamedTuple):
    """A line that holds a call."""

    number: int
    text: str
    call: Call


class BadLine(NamedTuple):
    """A line that does not, and why."""

    number: int
    reason: str


def read_trace(file: TextIO) -> Iterator[Line | BadLine]:
    """Each line of `file` that is not blank, numbered from 1."""
    number = 0
    while text := file.readline(MAX_LINE_LENGTH + 1):
        number += 1
        if len(text) > MAX_LINE_LENGTH:
            while text and not text.endswith("\n"):
                text = file.readline(MAX_LINE_LENGTH)
            yield BadLine(number, f"it is longer than {MAX_LINE_LENGTH:,} characters")
        elif "\ufffd" in text or "\0" in text:
            yield BadLine(number, "it is not UTF-8 text")
        elif text := text.lstrip("\ufeff").strip():  # joined files have a BOM in the middle
            parse = _parse_remembered if len(text) <= REMEMBERED_LENGTH else parse_line
            try:
                yield Line(number, text, parse(text))
            except TraceSyntaxError as error:
                yield BadLine(number, str(error))
