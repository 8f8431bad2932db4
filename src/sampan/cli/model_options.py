"""What the commands on model files share: MODEL, `--shape`, and turning failures into one line."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from sampan.cli.trace_file import CannotRunError, printable
from sampan.formats.model import Model
from sampan.formats.trials import Shapes

model_argument = click.argument("model", type=click.Path())
shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1x3x48x320",
    help="The shape of an input; repeat it for several. Open sizes default to 2 (batch) and 64.",
)


def parse_shapes(texts: Sequence[str], model: Model) -> Shapes:
    """Read `--shape` options. One without a name is for the input at its position."""
    names, shapes = model.description.input_names, {}
    for position, text in enumerate(texts):
        name, _, sizes = text.rpartition("=")
        name = name or "".join(names[position : position + 1])
        parts = sizes.strip("[]()").lower().replace("x", " ").replace(",", " ").split()
        if name not in names:
            problem = f"{text!r} is for no input; the model's inputs are {names}"
            raise click.BadParameter(problem, param_hint="--shape")
        if not all(part.isdecimal() for part in parts):
            problem = f"expected sizes like 1x3x48x320, but got {sizes!r}"
            raise click.BadParameter(problem, param_hint="--shape")
        shapes[name] = tuple(map(int, parts))
    return shapes


@contextlib.contextmanager
def one_line_errors(context: str = "") -> Iterator[None]:
    """Report a bad file or a failed run without a traceback."""
    try:
        yield
    except (ArithmeticError, LookupError, MemoryError, OSError, ValueError) as error:
        raise CannotRunError(context + printable(" ".join(str(error).split()))) from error


def show(facts: dict[str, Any], lines: dict[str, Any], as_json: bool) -> None:
    """Print a result as JSON, or as labelled lines. A list takes a line for each item."""
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    width = max(map(len, lines)) + 2
    for label, value in lines.items():
        for position, item in enumerate(value if isinstance(value, list) else [value]):
            click.echo(("" if position else label).ljust(width) + printable(str(item)))
