"""Threads, processes and memory. What could hang runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import engines
from sampan.compiler.backends.onnx import session
from sampan.runtime import ops, processors

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
each_engine = pytest.mark.parametrize("backend", engines.COMPILING)

PRELUDE = """
import functools, gc, os, signal, sys, threading, time
from sampan.runtime import processors
processors.usable_processors = lambda: 8
import numpy as np
from engines import compiled, every_axis
from sampan.compiler.ir import loop
from sampan.runtime import ops

compiled = functools.partial(compiled, backend=backend)
x = np.ones((300, 300), "f4")
large = lambda: compiled(lambda x: ops.matmul(x, x) + 1, x)
thread_total = lambda: len(os.listdir("/proc/self/task"))
pages = lambda: int(open("/proc/self/statm").read().split()[1])
megabytes = lambda: pages() * os.sysconf("SC_PAGESIZE") / 2**20
"""


def run(script, backend):
    prelude = f"backend = {backend!r}{PRELUDE}"
    settings = {"PYTHONPATH": str(Path(engines.__file__).parent), processors.SETTING: "3"}
    command = [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")


@each_engine
def test_many_threads_share_one_executable(backend):
    square = lambda x: ops.matmul(x, x)
    executable = engines.compiled(square, np.eye(2), opened=engines.every_axis, backend=backend)

    def call(n):
        return executable.run([np.eye(n % 50 + 1) * n])[0].sum() == n * n * (n % 50 + 1)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(2000)))
    assert not executable.reruns


@linux
def test_the_pools_of_onnx_runtime_are_few_and_go_with_their_executables():
    run(
        f"""
        compiled(ops.exp, x[0]).run([x[0]])
        before = thread_total()
        small = [compiled(ops.exp, x[0]) for _ in range(5)]
        single = compiled(lambda x: ops.matmul(x, x), x, threads=1)
        assert thread_total() == before
        kept = [large() for _ in range({session.MAX_POOLS} + 5)]
        assert all(each.run([x])[0][0, 0] == 301 and not each.reruns for each in kept)
        assert thread_total() == before + 2 * {session.MAX_POOLS}
        del kept[1:]
        assert thread_total() == before
        kept[0].run([x])
        assert thread_total() == before + 2
        assert "onnx" not in sys.modules
    """,
        "onnxruntime",
    )


@linux
@each_engine
def test_a_forked_child_runs_frees_and_exits(backend):
    run(
        """
        used, unused, dropped = large(), large(), large()
        used.run([x])
        if not (child := os.fork()):
            del dropped
            for each in (used, unused, large()):
                assert each.run([x])[0][0, 0] == 301 and not each.reruns
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert used.run([x])[0][0, 0] == 301
    """,
        backend,
    )


@linux
@each_engine
def test_memory_is_flat_over_sizes_and_is_given_back(backend):
    run(
        """
        def function(x):
            y = ops.tanh(x)
            return ops.reduce_sum(ops.concat([y, ops.exp(y)]) * ops.concat([x, y]), 0)

        executable, rng = compiled(function, x, opened=every_axis), np.random.default_rng(0)
        source = np.ones(2000 * 2000, "f4")
        start = megabytes()
        for _ in range(2):
            executable.run([source.reshape(2000, 2000)])
        peak = megabytes()
        for rows, columns in rng.integers(1, 2000, (150, 2)):
            executable.run([source[: rows * columns].reshape(rows, columns)])
        assert megabytes() < peak + 30, (peak, megabytes())
        del executable
        assert megabytes() < start + 20, (start, megabytes())
    """,
        backend,
    )


@linux
@each_engine
def test_ctrl_c_stops_a_native_loop(backend):
    run(
        """
        endless = compiled(lambda n: loop(n > 0, [n], lambda n: [n > 0, n + 0.5]), np.array(1.0))
        assert endless.backend == backend
        def time_out(*_):
            raise TimeoutError
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, time_out)
        for number, error in [(signal.SIGINT, KeyboardInterrupt), (signal.SIGALRM, TimeoutError)]:
            try:
                threading.Timer(0.2, os.kill, [os.getpid(), number]).start()
                endless.run([np.array(1.0)])
            except error:
                pass
        assert endless.run([np.array(-1.0)]) == [-1] and not endless.reruns
        assert signal.set_wakeup_fd(-1) == -1
    """,
        backend,
    )
