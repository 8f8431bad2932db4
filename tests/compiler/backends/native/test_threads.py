"""The pool under many callers, forks and signals. What could hang runs in a process of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from compiler.backends.test_serving import linux, run
from engines import compiled, every_axis
from optimizing import normal
from sampan.compiler.backends.native.running import pool
from sampan.runtime import ops
from sampan.runtime.ops import activation


def attend(x):
    return activation.softmax(x @ ops.matrix_transpose(x), 1) @ x


def test_many_callers_share_the_workers_and_get_their_own_results(many_cores):
    inputs = [normal(rows, 40) for rows in (3, 150, 211, 260, 301)]
    single, *shared = (
        compiled(attend, inputs[0], opened=every_axis, backend="native", threads=n)
        for n in (1, 2, 7)
    )
    expected = [single.run([x])[0].tobytes() for x in inputs]

    def call(n):
        return shared[n % 2].run([inputs[n % 5]])[0].tobytes() == expected[n % 5]

    with ThreadPoolExecutor(12) as callers:
        assert all(callers.map(call, range(400)))
    assert not any(executable.reruns for executable in shared)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_worker_that_does_not_start_holds_nobody_up(error, many_cores, monkeypatch):
    def refuse(thread):
        raise error

    x = normal(300, 40)
    (expected,) = compiled(attend, x, backend="native", threads=1).run([x])
    monkeypatch.setattr(pool, "_pools", type(pool._pools)())
    executable = compiled(attend, x, backend="native", threads=4)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        try:
            executable.run([x])
        except KeyboardInterrupt:
            assert error is KeyboardInterrupt
    assert executable.run([x])[0].tobytes() == expected.tobytes() and not executable.reruns


@linux
def test_workers_are_shared_sleep_and_go_with_the_last_graph():
    script = """
        def workers():
            return [each for each in threading.enumerate() if each.name == "sampan"]

        def activity():
            paths = (f"/proc/self/task/{each.native_id}/status" for each in workers())
            return [x for path in paths for x in open(path) if "ctxt" in x or "State" in x]

        def settled():
            before = activity()
            time.sleep(0.1)
            return activity() == before and "running" not in str(before)

        compiled(ops.exp, x[0]).run([x[0]])
        compiled(lambda x: ops.matmul(x, x), x, threads=1).run([x])
        assert not workers()
        kept = [large() for _ in range(20)]
        assert all(each.run([x])[0][0, 0] == 301 and not each.reruns for each in kept)
        assert 2 <= len(workers()) <= 7
        assert any(settled() for _ in range(600))
        del kept[1:]
        assert workers() and kept[0].run([x])[0][0, 0] == 301
        del kept
        assert not workers()
        assert large().run([x])[0][0, 0] == 301
        assert "onnxruntime" not in sys.modules
    """
    run(script, "native")


@linux
def test_a_fork_while_other_threads_run_and_compile():
    script = """
        shared, done = large(), threading.Event()
        shared.run([x])

        def chain(count):
            def function(x):
                for bit in bin(count)[2:]:
                    x = ops.absolute(x) if bit == "1" else x * x
                return x

            assert compiled(function, x[0]).run([x[0]])[0][0] == 1

        def repeat(work):
            for count in range(10**9):
                work(count)
                if done.is_set():
                    return

        works = chain, lambda _: shared.run([x])
        threads = [threading.Thread(target=repeat, args=[work]) for work in works]
        for thread in threads:
            thread.start()
        try:
            for number in range(6):
                time.sleep(0.01)
                if not (child := os.fork()):
                    signal.alarm(100)
                    chain(10**6 + number)
                    os._exit(7 * (shared.run([x])[0][-1, -1] == 301 and not shared.reruns))
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        finally:
            done.set()
    """
    run(script, "native")


@linux
def test_handlers_run_during_a_loop_whatever_its_kernels():
    script = """
        big, places = np.ones(1 << 20, "f4"), np.arange(1 << 20)
        bodies = {
            "shared": lambda y, big, places: ops.tanh(ops.matmul(y, y)),
            "scatter": lambda y, big, places: ops.reshape(
                ops.scatter(ops.reshape(y, (-1,)), [places], big, 0, "add"), y.dims
            ),
        }
        calls = []

        def handler(*_):
            calls.append(1)
            if len(calls) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)

        signal.signal(signal.SIGALRM, handler)
        for body in bodies.values():
            def function(y, big, places, n):
                return loop(n > 0, [y, n], lambda y, n: [n > 1, body(y, big, places), n - 1])

            arrays = [x, big, places % x.size]
            executable = compiled(function, *arrays, np.array(1))
            (expected, _) = executable.run([*arrays, np.array(2)])
            calls.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                executable.run([*arrays, np.array(2**62)])
            except TimeoutError:
                pass
            assert len(calls) == 3 and (x == 1).all()
            assert (executable.run([*arrays, np.array(2)])[0] == expected).all()
            assert (executable.backend, executable.reruns) == ("native", 0)
    """
    run(script, "native")
