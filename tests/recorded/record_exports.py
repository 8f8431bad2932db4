"""Records how real Paddle exports each case, and what its file gives.

Run it with Paddle 3.3.1, and with 2.6.2. Layers only call the functions, so their families are left
out. So is a case that Paddle cannot save, or whose file it cannot run.
"""

import json
import lzma
import multiprocessing
import sys
import tempfile
import warnings
from pathlib import Path

import harness
import numpy as np
import paddle

FORMAT = "pir" if paddle.__version__ >= "3" else "legacy"
LEFT_OUT = ("layers", "transforms", "array_transforms")


def program_of(prefix):
    if FORMAT == "pir":
        return prefix.with_suffix(".json").read_text()
    program = paddle.base.core.ProgramDesc(prefix.with_suffix(".pdmodel").read_bytes())
    for block in map(program.block, range(program.num_blocks())):
        for op in map(block.op, range(block.op_size())):
            op.remove_attr("op_callstack")
    return program.serialize_to_string().decode("latin-1")


def export(case, prefix):
    function, inputs = harness.prepare(paddle, case)
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            fed = [paddle.static.data(f"x{n}", x.shape, x.dtype) for n, x in enumerate(inputs)]
            results = harness._leaves(function(*fed))
            executor = paddle.static.Executor()
            paddle.static.save_inference_model(str(prefix), fed, results, executor)
            if prefix.with_suffix(".pdiparams").exists():
                return None
            program, names, fetched = paddle.static.load_inference_model(str(prefix), executor)
            feed = {name: np.array(inputs[int(name[1:])]) for name in names}
            found = executor.run(program, feed, fetched, return_numpy=False)
    finally:
        paddle.disable_static()
    return program_of(prefix), [harness._summary(paddle, np.array(y)) for y in found]


def work(cases, sender):
    warnings.simplefilter("ignore")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                sender.send(export(case, Path(folder, "case")))
            except Exception as error:
                print(f"FAILED {case}\n    {' '.join(str(error).split())[-200:]}", flush=True)
                sender.send(None)


def exports(cases):
    """Yield each case's program. Paddle crashes on some, so a child does the work."""
    while cases:
        receiver, sender = multiprocessing.Pipe(False)
        child = multiprocessing.get_context("fork").Process(target=work, args=(cases, sender))
        child.start()
        sender.close()
        try:
            while cases:
                case, *cases = cases
                yield case, receiver.recv()
        except EOFError:
            print(f"Paddle crashes on {case}", file=sys.stderr)
        child.join()


if __name__ == "__main__":
    cases = [
        case
        for path in sorted((harness.HERE / "cases").glob("*.txt"))
        if not path.stem.startswith(LEFT_OUT)
        for case in harness.cases(path.stem)
        if "raises" not in harness.options(case) and "seeded(" not in case
    ]
    found = {case: program for case, program in exports(cases) if program}
    target = harness.HERE / "results" / f"exports_{FORMAT}.json.xz"
    target.write_bytes(lzma.compress(json.dumps(found).encode()))
    print(f"Paddle exports {len(found)} of {len(cases)} cases")
