"""Saves and exports the recorded cases, with open sizes, and compares the files with eager code.

`refusals/` names each case that cannot be written so. Run this file to list them anew:

    PYTHONPATH=tests python tests/recorded/test_written.py
"""

import re
import tempfile
from pathlib import Path

import pytest

import sampan
from oracles import leaves
from recorded import harness
from sampan.formats.description import ModelError
from sampan.formats.trials import difference, onnx_runner
from sampan.jit import CaptureError
from sampan.pir_utils import DygraphOldIrGuard, DygraphPirGuard
from sampan.static import InputSpec

# A file is written for inference, and these give what only training or eager mode has.
TRAINING = {
    'paddle.get_default_dtype(), paddle.get_device(), paddle.device("cpu").type, '
    'paddle.device("cuda:1").index, paddle.is_compiled_with_cuda(), paddle.in_dynamic_mode()',
    "[(x.dim(), x.ndimension(), x.is_leaf, x.requires_grad, x.T.contiguous(), x.detach(), x.data)"
    " for x in [f(2, 3)]]  # no gradient",
    "F.dropout(f(3, 4), 1.0)",
    "F.feature_alpha_dropout(f(2, 3, 4), 1.0)",
    "nn.Dropout(1.0)(f(3))",
    "(lambda m, v: (F.batch_norm(f(4, 3, 5), m, v, f(3), f(3), True, 0.7), m, v))"
    "(f(3, grad=False), p(3, grad=False))",
}
# A file takes an open axis that `squeeze` names for 1, and this one is not.
SQUEEZED = "paddle.squeeze(f(1, 2, 1), [0, 1])"
CASES = {
    case: path.stem
    for path in sorted((harness.HERE / "cases").glob("*.txt"))
    for case in harness.cases(path.stem)
    if not any(word in harness.options(case) for word in ("eager only", "raises"))
    and case not in TRAINING
}
GUARDS = {"pir": DygraphPirGuard, "legacy": DygraphOldIrGuard}
# The list of refusals for each format.
LISTS = {"legacy": "saving", "pir": "saving", "onnx": "export"}
ONLY_IN_PIR = r"gammainc|paddle\.binomial|standard_gamma"
# The heading of the cases that need their sizes, and are written once those are fixed.
FIXED = "fixed sizes"


def written(case, format, prefix, opened=True):
    """Return the results of the file, and those of eager code."""
    function, inputs = harness.prepare(sampan, case)
    opened = opened and SQUEEZED not in case
    tensors = [x for x in inputs if isinstance(x, sampan.Tensor)]
    for layer in inputs:
        if isinstance(layer, sampan.nn.Layer):
            layer.eval()

    def spec(x):
        shape = [None if size > 1 and opened else size for size in x.shape]
        return InputSpec(shape, x.dtype)

    def as_tensors(*args):
        results = harness._leaves(function(*args))
        numbers = [y for y in results if isinstance(y, (sampan.Tensor, int, float))]
        return [sampan.to_tensor(y) for y in numbers or [0]]

    specs = [spec(x) if isinstance(x, sampan.Tensor) else x for x in inputs]
    if format == "onnx":
        sampan.onnx.export(as_tensors, prefix, specs)
        got = onnx_runner(prefix.with_suffix(".onnx"))([x.numpy() for x in tensors])
    else:
        with GUARDS[format]():
            sampan.jit.save(as_tensors, prefix, specs)
        with sampan.no_grad():
            got = [y.numpy() for y in leaves(sampan.jit.load(prefix)(*tensors))]
    with sampan.no_grad():
        return got, [y.numpy() for y in as_tensors(*inputs)]


def cause(error):
    """Return the heading under which a refusal is listed."""
    if isinstance(error, CaptureError):
        return f"CaptureError: {error.kind}"
    text = str(error)
    dtype = re.search(r"complex|bfloat16|float8|uint(16|32|64)", text)
    ops = re.findall(r"\n  (\w+):", text) or text.rpartition(": ")[2].split(", ")
    return f"ModelError: {dtype[0] if dtype else ', '.join(sorted(set(ops)))}"


def refusals(name):
    found, heading = {}, None
    for line in (harness.HERE / "refusals" / f"{name}.txt").read_text().splitlines():
        if line.startswith("# "):
            heading = line[2:]
        elif line:
            found[line] = heading
    return found


REFUSALS = {name: refusals(name) for name in set(LISTS.values())}


def test_the_lists_name_only_cases_that_exist():
    assert all(listed.keys() <= CASES.keys() for listed in REFUSALS.values())


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{CASES[case]}: {case}")
@pytest.mark.parametrize("format", LISTS)
def test_case(format, case, prefix):
    refusal = REFUSALS[LISTS[format]].get(case)
    if format == "legacy" and not refusal and re.search(ONLY_IN_PIR, case):
        with pytest.raises(ModelError, match="the legacy format has no op"):
            written(case, format, prefix)
        return
    if refusal == FIXED:
        with pytest.raises(CaptureError):
            written(case, format, prefix)
    if refusal in (None, FIXED):
        assert difference(*written(case, format, prefix, opened=not refusal)) < 1e-3
    else:
        with pytest.raises(ModelError if refusal.startswith("Model") else CaptureError) as caught:
            written(case, format, prefix)
        assert cause(caught.value) == refusal


def heading_of(case, format, opened=True):
    try:
        with tempfile.TemporaryDirectory() as folder:
            written(case, format, Path(folder, "case"), opened)
    except (ModelError, CaptureError) as error:
        sizes_suffice = opened and isinstance(error, CaptureError)
        return FIXED if sizes_suffice and not heading_of(case, format, False) else cause(error)
    return None


if __name__ == "__main__":
    for name, format in {name: format for format, name in LISTS.items()}.items():
        groups = {}
        for case in CASES:
            if heading := heading_of(case, format):
                groups.setdefault(heading, []).append(case)
        parts = ["\n".join([f"# {heading}", *groups[heading], ""]) for heading in sorted(groups)]
        (harness.HERE / "refusals" / f"{name}.txt").write_text("\n".join(parts))
