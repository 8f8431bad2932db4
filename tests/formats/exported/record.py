"""Exports the cases with real Paddle, into pir.zip (3.3.1) or legacy.zip (2.6.2).

Run it with an interpreter that has Paddle. The archive also holds Paddle's eager results.
"""

import inspect
import json
import tempfile
import zipfile
from pathlib import Path

import cases
import paddle
import samples
from paddle.static import InputSpec

SPECS = [
    InputSpec([None, 4, None, None], "float32", "x"),
    InputSpec([None, None, 4], "float32", "t"),
    InputSpec([None, None], "int64", "i"),
]


class Net(paddle.nn.Layer):
    def __init__(self, function, layer):
        super().__init__()
        self.function, self.m = function, layer()
        uniform = paddle.nn.initializer.Uniform(0.5, 1.5)
        self.w = self.create_parameter([4], default_initializer=uniform)

    def forward(self, x, t, i):
        # Paddle refuses to save a model that leaves an input unused.
        return self.function(self, x, t, i), x[:1, 0, 0, 0] * self.w[0], t[:1, 0, 0], i[:1, 0]


def without_tracebacks(data):
    program = paddle.base.core.ProgramDesc(data)
    for block in map(program.block, range(program.num_blocks())):
        for op in map(block.op, range(block.op_size())):
            op.remove_attr("op_callstack")
    return program.serialize_to_string()


def main():
    paddle.seed(0)
    results, format = {}, "pir" if paddle.__version__ >= "3" else "legacy"
    target = Path(__file__).with_name(f"{format}.zip")
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive,
    ):
        for name, function in inspect.getmembers(cases, inspect.isfunction):
            if name.startswith("_"):
                continue
            net = Net(function, cases.LAYERS.get(name, lambda: None))
            net.eval()
            try:
                calls = [net(*map(paddle.to_tensor, arrays)) for arrays in samples.inputs()]
                paddle.jit.save(net, f"{folder}/{name}", SPECS)
            except Exception as error:
                print(f"Paddle cannot export {name}: {error}")
                continue
            results[name] = [
                [samples.summary(y.numpy()) for y in paddle.utils.flatten(call) if y is not None]
                for call in calls
            ]
        archive.writestr("results.json", json.dumps(results))
        for file in sorted(Path(folder).iterdir()):
            if file.stem in results:
                data = file.read_bytes()
                archive.writestr(
                    file.name, without_tracebacks(data) if file.suffix == ".pdmodel" else data
                )


if __name__ == "__main__":
    main()
