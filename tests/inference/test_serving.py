"""Predictors and compiled functions as a server uses them, each case in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

from sampan.runtime.processors import thread_count

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")

PRELUDE = """
import contextlib, gc, multiprocessing, os, signal, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import numpy as np
import sampan as paddle
from sampan import inference, jit, nn

pages = lambda: int(open("/proc/self/statm").read().split()[1])
megabytes = lambda: pages() * os.sysconf("SC_PAGESIZE") / 2**20

def thread_total():
    '''A thread that Python has seen end stays listed until it has had the processor again.'''
    for _ in range(500):
        others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        with contextlib.suppress(OSError):
            if all("(sleeping)" in open(f"/proc/self/task/{n}/status").read() for n in others):
                break
        time.sleep(0.01)
    return len(others) + 1

def predictor_of(layer, shape):
    jit.save(layer, "model", [paddle.static.InputSpec(shape)])
    return inference.create_predictor(inference.Config("model.json", "model.pdiparams"))

def predict(predictor, x):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

def call(layer, x):
    with paddle.no_grad():
        return layer(paddle.to_tensor(x)).numpy()

def served(make, shape):
    '''A predictor and a layer on each route, with the function that runs each.'''
    yield predictor_of(make(), shape), predict
    for full_graph in (True, False):
        yield jit.to_static(make(), full_graph=full_graph), call

def doubler(width=2):
    layer = nn.Linear(width, width)
    layer.weight.set_value(2 * np.eye(width, dtype="f4"))
    return layer

def ran(model):
    return isinstance(model, inference.Predictor) or any(g.calls for g in jit.report(model).graphs)
"""


@pytest.fixture
def run(tmp_path):
    def run(script, threads="2"):
        guarded = "if __name__ == '__main__':" + textwrap.indent(textwrap.dedent(script), "    ")
        (tmp_path / "server.py").write_text(PRELUDE + guarded)
        done = subprocess.run(
            [sys.executable, "-W", "ignore", "server.py"],
            cwd=tmp_path,
            env=os.environ | {"SAMPAN_NUM_THREADS": threads},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")

    return run


def test_eight_threads_make_ten_thousand_calls_from_the_first(run):
    run("""
        for model, use in served(doubler, [None, 2]):
            def is_right(n):
                x = np.full((n % 7 + 1, 2), n, "f4")
                return np.array_equal(use(model, x), 2 * x)
            with ThreadPoolExecutor(8) as pool:
                assert all(pool.map(is_right, range(10_000))) and ran(model)
    """)


def test_memory_is_flat_over_two_thousand_sizes(run):
    run("""
        make = lambda: nn.Sequential(nn.Conv2D(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2D(8, 1, 1))
        for model, use in served(make, [1, 1, None, None]):
            for _ in range(2):
                use(model, np.ones((1, 1, 96, 96), "f4"))
            peak = megabytes()
            for size in np.random.default_rng(0).integers(1, 96, (2000, 2)):
                use(model, np.ones((1, 1, *size), "f4"))
            assert megabytes() < peak + 30 and ran(model), (peak, megabytes())
    """)


def test_dropped_models_free_their_weights_and_threads(run):
    run("""
        import onnxruntime
        x = np.ones((64, 3000), "f4")
        for model, use in served(doubler, [None, 2]):
            use(model, x[:, :2])
        del model
        gc.collect()
        threads, memory = thread_total(), megabytes()
        for model, use in served(lambda: doubler(3000), [None, 3000]):
            assert all(use(model, x)[0, 0] == 2 for _ in range(2)) and ran(model)
            assert thread_total() > threads and megabytes() > memory + 30
            del model
            gc.collect()
            assert thread_total() == threads, use
            assert megabytes() < memory + 30, (use, memory, megabytes())
    """)


def test_a_fork_finds_no_lock_held_by_a_thread_that_compiles_or_draws(run):
    run("""
        x = np.ones((300, 300), "f4")
        def work(model, use):
            paddle.rand([300, 300])
            return use(model, x)[0, 0] == 2
        def keep_working():
            while not done.is_set():
                work(model, use)
        for model, use in served(lambda: doubler(300), [None, 300]):
            done = threading.Event()
            (thread := threading.Thread(target=keep_working, daemon=True)).start()
            for _ in range(2):
                time.sleep(0.005)
                if not (child := os.fork()):
                    signal.alarm(20)
                    os._exit(7 if work(model, use) and work(model, use) and ran(model) else 1)
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
            done.set()
            thread.join()
    """)


def test_models_go_to_spawned_workers_before_and_after_a_call(run):
    run("""
        x = np.ones((3, 2), "f4")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for model, use in [(doubler(), call), *served(doubler, [None, 2])]:
                for _ in range(2):
                    assert (pool.submit(use, model, x).result() == 2).all()
                    assert (use(model, x) == 2).all()
    """)


def test_threads_sleep_when_idle_and_leave_onnx_runtime_to_others(run):
    run("""
        x = np.ones((300, 300), "f4")
        predictor = predictor_of(doubler(300), [None, 300])
        predict(predictor, x)
        time.sleep(0.3)
        predict(predictor, x)
        start = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - start < 0.03

        import onnxruntime
        paddle.onnx.export(doubler(300), "other", [paddle.static.InputSpec([None, 300], name="x")])
        other = onnxruntime.InferenceSession("other.onnx", providers=["CPUExecutionProvider"])
        assert (other.run(None, {"x": x})[0] == predict(predictor, x)).all()
    """)


@pytest.mark.parametrize("count", [1, 1000])
def test_blas_follows_the_thread_setting(run, count):
    run(
        f"""
        import threadpoolctl
        libraries = [x for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"]
        assert [library["num_threads"] for library in libraries] == [{thread_count(count)}]
        """,
        str(count),
    )
