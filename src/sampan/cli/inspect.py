"""`sampan inspect`: what a model file holds."""

from collections import Counter
from typing import Any

import click

from sampan.cli.model_options import model_argument, one_line_errors, show
from sampan.cli.trace_file import json_option, printable
from sampan.formats.description import Declared
from sampan.formats.model import load_model
from sampan.formats.reading import unsupported_ops


def _entry(name: str, type: Declared | None) -> dict[str, Any]:
    return {"name": name, "dtype": type and type.dtype.label, "shape": type and list(type.shape)}


def _entry_lines(entries: list[dict[str, Any]]) -> list[str]:
    return [f"{entry['name']}: {entry['dtype']}{entry['shape']}" for entry in entries]


def _count_lines(counts: dict[str, int]) -> list[str]:
    return [f"{count:>6,} {name}" for name, count in counts.items()]


@click.command()
@model_argument
@click.option("--ir", "with_ir", is_flag=True, help="Also print the program in Sampan's IR.")
@json_option
def inspect(model: str, with_ir: bool, as_json: bool) -> None:
    """Show the format, inputs, outputs, parameters and ops of MODEL.

    MODEL is a .pdmodel or .json file, its path without the suffix, or its folder. The exit status
    is 1 if the model has ops that Sampan does not support.
    """
    with one_line_errors():
        loaded = load_model(model)
        description, arrays = loaded.description, loaded.weights.values()
        missing = unsupported_ops(description)
        program = None if missing else loaded.read().program
    ops = Counter(op.spelling for op in description.body.walk() if op.spelling)
    inputs = zip(description.input_names, description.body.arguments)
    outputs = zip(description.output_names, description.body.yields)
    sizes = {
        "tensors": len(arrays),
        "elements": sum(array.size for array in arrays),
        "bytes": sum(array.nbytes for array in arrays),
    }
    facts: dict[str, Any] = {
        "file": loaded.source,
        "format": loaded.format,
        "version": description.version,
        "inputs": [_entry(name, description.types.get(key)) for name, key in inputs],
        "outputs": [_entry(name, description.types.get(key)) for name, key in outputs],
        "parameters": sizes,
        "ops": dict(ops.most_common()),
        "unsupported_ops": dict(missing.most_common()),
        **({"ir": program and str(program)} if with_ir else {}),
    }
    lines = {
        "File": loaded.source,
        "Format": f"{loaded.format}, version {description.version}",
        "Inputs": _entry_lines(facts["inputs"]),
        "Outputs": _entry_lines(facts["outputs"]),
        "Parameters": "{elements:,} in {tensors:,} tensors, {bytes:,} bytes".format(**sizes),
        "Ops": [f"{ops.total():>6,} in all", *_count_lines(facts["ops"])],
        "Unsupported": _count_lines(facts["unsupported_ops"]) or "none",
    }
    show(facts, lines, as_json)
    if with_ir and program and not as_json:
        click.echo("\n".join(["", *map(printable, str(program).splitlines())]))
    click.get_current_context().exit(bool(missing))
