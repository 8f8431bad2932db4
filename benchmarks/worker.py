"""One contender's process. It answers each line of JSON on its input with one on its output."""

import gc
import importlib
import json
import os
import resource
import statistics
import sys
import time
import traceback
from pathlib import Path

# The ways that run a model's files, not its source.
SAVED = ("inference", "plain", "onnx", "openvino", "reshaped")


def _peak_megabytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # What `getrusage` gives here starts at the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10


class Worker:
    """Each method is a request."""

    def __init__(self, side):
        self.side, self.calls = side, {}

    def start(self):
        """Import the framework, and return the seconds that took."""
        began = time.perf_counter()
        framework = importlib.import_module(self.side)
        self.import_seconds = time.perf_counter() - began
        if self.side == "sampan":
            framework.install()
        return self.import_seconds

    def prepare(self, case, way, arguments, calls, results_file):
        """Build a case and save the results of its first calls. Return what those cost."""
        asked = time.perf_counter()
        import numpy as np

        compilations = []
        if way in SAVED:
            import saved as cases
        elif self.side in ("sampan", "paddle"):
            import cases
            import paddle

            cases.COMPILED.clear()
            paddle.set_grad_enabled(case in ("train", "epoch"))
            compilations = cases.COMPILED
        else:
            import peers as cases
        call = self.calls[way] = getattr(cases, case)(way, *arguments)
        began = time.perf_counter()
        results = [call() for _ in range(calls)]
        ended = time.perf_counter()
        peak = _peak_megabytes()
        np.save(results_file, np.stack([np.array(result).ravel() for result in results]))
        if self.side == "sampan":
            for compiled, _ in compilations:
                report = paddle.jit.report(compiled)
                if not any(graph.calls and not graph.executable.reruns for graph in report.graphs):
                    raise RuntimeError(f"no graph ran:\n{report}")
        return {
            "first": ended - began + sum(seconds for _, seconds in compilations),
            "start": self.import_seconds + ended - asked,
            "memory": peak,
        }

    def call(self, module, function, *arguments):
        return getattr(importlib.import_module(module), function)(*arguments)

    def repeat(self, way, count):
        for _ in range(count):
            self.calls[way]()

    def time(self, way, seconds):
        """Return the median seconds of a call, over batches that last about `seconds` in all."""
        call, count, samples = self.calls[way], 1, []
        end = time.perf_counter() + seconds
        while not samples or time.perf_counter() < end:
            began = time.perf_counter()
            for _ in range(count):
                call()
            taken = time.perf_counter() - began
            if taken < 1e-3:
                count *= 4
            else:
                samples.append(taken / count)
        return statistics.median(samples)

    def forget(self):
        self.calls.clear()
        gc.collect()


def main():
    # Frameworks print from native code too, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    worker = Worker(sys.argv[1])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            answer = {"value": getattr(worker, name)(*arguments)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
