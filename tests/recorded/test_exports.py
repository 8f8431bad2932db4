"""Reads the files that real Paddle exports for the recorded cases, and compares with its results.

`record_exports.py` makes the files. `refusals/reading.txt` names each op that cannot be read.
"""

import json
import lzma

import pytest

import sampan
from recorded import harness
from sampan.formats.model import ModelGraph, model_from_bytes
from sampan.formats.reading import unsupported_ops
from sampan.formats.trials import graph_runner

EXPORTS = {
    (format, case): recorded
    for format in ("pir", "legacy")
    for case, recorded in json.loads(
        lzma.decompress((harness.HERE / "results" / f"exports_{format}.json.xz").read_bytes())
    ).items()
}
REFUSED = {
    line
    for line in (harness.HERE / "refusals" / "reading.txt").read_text().splitlines()
    if line and not line.startswith("#")
}
# Faults of the kernels of Paddle 2.6: it loses a NaN, or stops a backward slice one element early.
FAULTY = (
    "paddle.maximum(t([1.0, nan",
    "paddle.angle(t([nan",
    "paddle.max(t([[1.0, nan",
    "paddle.strided_slice(f(4), [0], [3], [-1], [-1])",
)


def model_of(format, case):
    return model_from_bytes(EXPORTS[format, case][0].encode("latin-1"), b"")


@pytest.mark.slow
def test_the_list_names_exactly_the_ops_that_cannot_be_read():
    assert {op for key in EXPORTS for op in unsupported_ops(model_of(*key).description)} == REFUSED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "case"), [key for key in EXPORTS if key[0] == "pir" or not key[1].startswith(FAULTY)]
)
def test_case(format, case):
    model = model_of(format, case)
    if unsupported_ops(model.description):
        pytest.skip("it has an op that is listed as unreadable")
    inputs = harness.prepare(sampan, case)[1]
    fed = [inputs[int(name[1:])].numpy() for name in model.description.input_names]
    results = graph_runner(ModelGraph(model))(fed)
    # Paddle hands bfloat16 out as its bits.
    results = [y.view("uint16") if y.dtype.name == "bfloat16" else y for y in results]
    got = [harness._summary(sampan, y) for y in results]
    expected = EXPORTS[format, case][1]
    harness.assert_agree({"results": got}, {"results": expected}, harness.tolerance(case))
