"""How time and memory grow with the job: each case at one size, and at ten times that size.

    python benchmarks/growth.py "the title of a case" SIZE

measures one of them, and prints its seconds and megabytes.
"""

import math
import resource
import subprocess
import sys
import tempfile
import time

import rich.box
import rich.table

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.static import InputSpec

FACTOR = 10
# A case fails if it grows more than this. Linear cost gives 10, and quadratic cost 100.
LIMIT = 30
# A smaller figure is noise, and counts as this much.
MIN_MEGABYTES = 4


class SameConv(nn.Layer):
    """A convolution that computes TensorFlow's SAME padding from the sizes of its input."""

    def __init__(self, stride):
        super().__init__()
        self.stride, self.conv = stride, nn.Conv2D(1, 1, 3, stride)

    def forward(self, x):
        sides = []
        for size in (x.shape[3], x.shape[2]):
            total = max((math.ceil(size / self.stride) - 1) * self.stride + 3 - size, 0)
            sides += total // 2, total - total // 2
        return self.conv(F.pad(x, sides))


def _same_convs(depth):
    return nn.Sequential(*[SameConv(1 if layer % 4 else 2) for layer in range(depth)]).eval()


def second_size(depth):
    compiled = paddle.jit.to_static(_same_convs(depth))
    paddle.set_grad_enabled(False)
    compiled(paddle.ones([1, 1, 64, 64]))
    return lambda: compiled(paddle.ones([1, 1, 70, 80])), compiled


def saving(depth):
    def save():
        with tempfile.TemporaryDirectory() as folder:
            paddle.jit.save(net, f"{folder}/net", [InputSpec([1, 1, None, None])])

    net = _same_convs(depth)
    return save, None


def appending(turns):
    def collect(x, count):
        rows = []
        for _ in range(count):
            x = x * 0.999
            rows.append(x)
        return paddle.stack(rows)

    compiled, x = paddle.jit.to_static(collect, full_graph=True), paddle.ones([1024])
    compiled(x, paddle.to_tensor(2))
    return lambda: compiled(x, paddle.to_tensor(turns)), compiled


def _training(decode, turns):
    compiled = paddle.jit.to_static(decode, [InputSpec([32, None, 64])], full_graph=True)

    def step(length):
        compiled(paddle.ones([32, length, 64], requires_grad=True)).sum().backward()

    step(2)
    return lambda: step(turns), compiled


def training_appended(turns):
    def decode(x):
        state, outputs = paddle.zeros([32, 256]), []
        for t in range(x.shape[1]):
            y, state = cell(x[:, t], state)
            outputs.append(y)
        return paddle.stack(outputs, 1)

    cell = nn.GRUCell(64, 256)
    return _training(decode, turns)


def training_written(turns):
    def decode(x):
        state, outputs = paddle.zeros([32, 256]), paddle.zeros([x.shape[1], 32, 256])
        for t in range(x.shape[1]):
            outputs[t], state = cell(x[:, t], state)
        return outputs

    cell = nn.GRUCell(64, 256)
    return _training(decode, turns)


def _doubled_rows(x):
    return paddle.stack([row * 2 for row in paddle.unbind(x)])


def unbinding(rows):
    x = paddle.ones([rows, 512], requires_grad=True)
    return lambda: _doubled_rows(x).sum().backward(), None


def writing_rows(rows):
    def step():
        doubled = paddle.zeros_like(x)
        for t in range(rows):
            doubled[t] = x[t] * 2
        doubled.sum().backward()

    x = paddle.ones([rows, 512], requires_grad=True)
    return step, None


def compiled_unbinding(rows):
    compiled = paddle.jit.to_static(_doubled_rows, full_graph=True)
    x = paddle.ones([rows, 8192], requires_grad=True)
    return lambda: compiled(x).sum().backward(), compiled


# For each title, the smaller size, and what gives the work at a size and its compiled function.
CASES = {
    "sizes: compiling SAME convolutions for a second image size": (12, second_size),
    "sizes: saving SAME convolutions": (12, saving),
    "appending in a compiled loop": (400, appending),
    "training a GRU loop that appends": (40, training_appended),
    "training a GRU loop that writes rows": (40, training_written),
    "writing rows eagerly, and the gradient": (400, writing_rows),
    "unbind and its gradient": (400, unbinding),
    "unbind and its gradient, compiling and the first call": (50, compiled_unbinding),
}


def _peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(title, size):
    """Return the seconds of a case, and how far it raises this process's peak of memory."""
    prepare = CASES[title][1]
    # The first use of anything imports it.
    prepare(2)[0]()
    work, compiled = prepare(size)
    before, began = _peak_megabytes(), time.perf_counter()
    work()
    cost = time.perf_counter() - began, _peak_megabytes() - before
    if compiled is not None:
        report = paddle.jit.report(compiled)
        if not (graph := report.graphs[-1]).calls or graph.executable.reruns:
            raise RuntimeError(f"no graph ran:\n{report}")
    return cost


def _in_new_process(title, size):
    command = [sys.executable, __file__, title, str(size)]
    return map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())


def compare(only, console):
    """Print the cases with `only` in their titles, and return whether any grew too much."""
    title = f"Growth at {FACTOR} times the size"
    table = rich.table.Table("", title=title, title_justify="left", box=rich.box.MARKDOWN)
    for heading in ("sizes", "time", "growth", "memory", "growth"):
        table.add_column(heading, justify="right")
    failed = False
    for title, (size, _) in CASES.items():
        if only in title:
            with console.status(f"Growth: {title}"):
                times, peaks = zip(*(_in_new_process(title, n) for n in (size, size * FACTOR)))
            slower = times[1] / times[0]
            larger = max(peaks[1], MIN_MEGABYTES) / max(peaks[0], MIN_MEGABYTES)
            failed |= max(slower, larger) > LIMIT
            table.add_row(
                title,
                f"{size}, {size * FACTOR}",
                "{:.3f}, {:.3f} s".format(*times),
                f"{slower:.1f}x",
                "{:.0f}, {:.0f} MB".format(*peaks),
                f"{larger:.1f}x",
            )
    console.print(table)
    return failed


if __name__ == "__main__":
    print(*measure(sys.argv[1], int(sys.argv[2])))
