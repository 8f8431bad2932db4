"""The process-wide switches of both capture routes."""

import dataclasses
import os
import sys
from typing import Any


@dataclasses.dataclass
class Switches:
    # False runs every compiled function as plain Python.
    compile: bool = os.environ.get("SAMPAN_EAGER", "0") in ("", "0")
    # From 1, each capture is logged; from 2 with its graph; from 3 with its guard.
    verbosity: int = 0
    # Each function is logged as the source route rewrites it.
    show_code: bool = False
    log_to_stdout: bool = False
    # For tests of the bytecode route: a break after this many instructions, or an error for any.
    segment_steps: int | None = None
    forbid_breaks: bool = False
    # While this is a list, it gets the report of each function that is compiled.
    reports: list[Any] | None = None


SWITCHES = Switches()


def log(text: str) -> None:
    """Write a message that one of the switches asked for."""
    print(text, file=sys.stdout if SWITCHES.log_to_stdout else sys.stderr)
