"""Runs in real Paddle: loads each model that is named, and compares it with NAME.npz."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference

SECONDS = 120


def as_layer(file):
    layer = paddle.jit.load(str(file.with_suffix("")))
    layer.eval()

    def run(arrays):
        outputs = layer(*map(paddle.to_tensor, arrays))
        return [y.numpy() for y in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]

    return run


def as_predictor(file):
    config = inference.Config(str(file), str(file.with_suffix(".pdiparams")))
    config.disable_glog_info()
    if hasattr(config, "disable_onednn"):
        # With oneDNN, Paddle 3.3.1 also fails on its own exports if they resize.
        config.disable_onednn()
    predictor = inference.create_predictor(config)

    def run(arrays):
        for name, array in zip(predictor.get_input_names(), arrays):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]

    return run


def compare(run, record):
    for case in sorted({key.partition("_")[0] for key in record.files}):
        inputs, outputs = (
            [record[key] for key in record.files if key.startswith(f"{case}_{side}")]
            for side in ("in", "out")
        )
        results = run(inputs)
        assert len(results) == len(outputs), f"{len(results)} outputs instead of {len(outputs)}"
        for got, wanted in zip(results, outputs):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (got.dtype, got.shape)
            scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1e-3)
            np.testing.assert_allclose(got.astype(float), wanted, 0, 1e-3 * scale)


def passes(file, load):
    """Check in a child process, since Paddle may crash or hang on what it cannot load."""
    if not os.fork():
        signal.alarm(SECONDS)
        try:
            compare(load(file), np.load(file.with_suffix(".npz")))
        except Exception as error:
            print(f"  {' '.join(str(error).split())[-300:]}", flush=True)
            os._exit(1)
        os._exit(0)
    return not os.wait()[1]


def main():
    failures = 0
    for file in map(Path, sys.argv[1:]):
        for name, load in (("jit.load", as_layer), ("inference", as_predictor)):
            passed = passes(file, load)
            failures += not passed
            print(f"{'ok' if passed else 'FAILED':8}{name:11}{file.name}", flush=True)
    print(f"Paddle {paddle.__version__}: {failures} of {2 * len(sys.argv[1:])} checks failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
