"""`sampan convert`: a model in another format."""

import tempfile
from pathlib import Path

import click

from sampan.cli.model_options import one_line_errors, parse_shapes, shape_option, show
from sampan.cli.trace_file import json_option, printable
from sampan.compiler.backends.onnx.schema import OLDEST_OPSET, OPSET
from sampan.compiler.backends.onnx.session import is_engine_error
from sampan.formats import trials
from sampan.formats.model import SUFFIXES, ModelGraph, load_model
from sampan.formats.saving import Export, export_of_model, save_model, save_onnx
from sampan.runtime.op import Array

_FORMATS = {suffix: format for format, suffix in SUFFIXES.items()} | {".onnx": "onnx"}


def _save(export: Export, path: Path, opset: int | None) -> None:
    if path.suffix == ".onnx":
        save_onnx(export, path, opset or OPSET)
    else:
        save_model(export, path.with_suffix(""), _FORMATS[path.suffix])


def _results(path: Path, inputs: list[Array]) -> list[Array]:
    if path.suffix != ".onnx":
        return trials.graph_runner(ModelGraph(load_model(path)))(inputs)
    try:
        return trials.onnx_runner(path)(inputs)
    except Exception as error:
        if not is_engine_error(error):
            raise
        raise click.ClickException(
            "ONNX Runtime fails on made-up inputs that the source takes, so nothing was written; "
            f"give --shape or --no-check: {printable(str(error))}"
        ) from error


@click.command()
@click.argument("src", type=click.Path())
@click.argument("dst", type=click.Path(dir_okay=False, path_type=Path))
@shape_option
@click.option(
    "--opset-version",
    "opset",
    type=click.IntRange(OLDEST_OPSET),
    help=f"The opset of an ONNX file; by default {OPSET}.",
)
@click.option("--check/--no-check", default=True, help="Compare both models on made-up inputs.")
@json_option
def convert(
    src: str, dst: Path, shapes: tuple[str, ...], opset: int | None, check: bool, as_json: bool
) -> None:
    """Write the model SRC as DST, whose suffix is .pdmodel, .json or .onnx.

    SRC is a .pdmodel or .json file, its path without the suffix, or its folder. Nothing is written
    unless both give the same results; the exit status is then 1.
    """
    if dst.suffix not in _FORMATS:
        raise click.BadParameter(
            f"its suffix must be one of {', '.join(_FORMATS)}", param_hint="DST"
        )
    if opset and dst.suffix != ".onnx":
        raise click.BadParameter("only an ONNX file has one", param_hint="--opset-version")
    with one_line_errors():
        model = load_model(src)
        export, gap = export_of_model(model), None
        if check:
            with one_line_errors("the check cannot run; give --shape or --no-check: "):
                inputs = trials.sample_inputs(model, parse_shapes(shapes, model))
                expected = trials.graph_runner(ModelGraph(model))(inputs)
            with tempfile.TemporaryDirectory() as folder:
                _save(export, draft := Path(folder, f"model{dst.suffix}"), opset)
                gap = trials.difference(_results(draft, inputs), expected)
            if gap > trials.TOLERANCE:
                raise click.ClickException(f"the results differ by {gap:.3g}; nothing was written")
        _save(export, dst, opset)
    format = _FORMATS[dst.suffix]
    facts = {"source": model.source, "file": str(dst), "format": format, "difference": gap}
    verdict = "not run" if gap is None else f"same results (largest difference {gap:.2g})"
    lines = {"Read": f"{model.source} ({model.format})", "Wrote": f"{dst} ({format})"}
    show(facts, lines | {"Check": verdict}, as_json)
