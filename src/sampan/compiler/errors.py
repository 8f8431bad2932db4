"""The error for code that cannot become a graph, and the places in user code that it cites."""

import linecache
import sys
from types import FrameType
from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.function}'


def user_location() -> Location | None:
    """Return the innermost running line that is not Sampan's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_globals.get("__name__", "sampan.").startswith(("sampan.", "contextlib")):
            return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return None


class CaptureError(RuntimeError):
    """Something that eager code can do and a graph cannot. `kind` is a stable label for it."""

    def __init__(
        self, kind: str, reason: str, hint: str = "", location: Location | None = None
    ) -> None:
        super().__init__(kind, reason, hint, location)
        self.kind, self.reason, self.hint, self.location = kind, reason, hint, location

    def __str__(self) -> str:
        lines = [f"{self.reason} [{self.kind}]"]
        if self.location is not None:
            lines += [f"  {self.location}", f"    {self.location.text}"]
        return "\n".join(filter(str.strip, [*lines, self.hint]))
