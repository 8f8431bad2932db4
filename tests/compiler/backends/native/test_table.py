"""The table of ops on the native engine, with all its memory against guard pages."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pytest

import guards
from compiler.backends.test_ops import CASES, FAILURES
from engines import assert_equal, capture, eager, every_axis
from sampan.compiler.backends import compile_program

# The dtypes, and the ops of any dtype, that may be left to NumPy.
ODD_DTYPES = ("float16", "bfloat16", "complex64")
ON_NUMPY = {"scatter_product", "erfinv", "i0e", "i1e", "lgamma"}


def check(function, arrays, opened, sides=guards.SIDES):
    expected, program = eager(function, arrays), capture(function, arrays, opened)
    for side in sides:
        executable = guards.Guarded(program, side)
        assert_equal(executable.run(arrays), expected)
        # NumPy decides whether an extreme of nothing is an error.
        assert not executable.reruns or not arrays[0].size, executable.rerun_reason
    assert executable.backend == "native" + "+numpy" * bool(executable.fallbacks)
    if not any(x.dtype.label in ODD_DTYPES for x in program.values()):
        for op, reason in executable.fallbacks.items():
            assert op in ON_NUMPY, (op, reason)


@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), CASES)
def test_it_agrees_with_the_kernels(function, arrays, engine, opened):
    check(function, arrays, opened)


def some(cases, share, first=0):
    """Mark all but one in `share` as slow."""
    return [
        pytest.param(*case.values, id=case.id, marks=[pytest.mark.slow] * (at % share != first))
        for at, case in enumerate(cases)
    ]


@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), some(CASES, 3))
def test_at_fixed_sizes(function, arrays, engine, opened):
    check(function, arrays, ())


@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), some(CASES, 40, 7))
def test_on_other_processors(function, arrays, engine, opened, processor):
    for sizes in ((), opened):
        check(function, arrays, sizes, ["end"])


@pytest.mark.parametrize("side", guards.SIDES)
@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_run_stays_inside_its_memory(name, side):
    function, *arrays = FAILURES[name]
    arrays = list(map(np.asarray, arrays))
    with pytest.raises(Exception) as expected:
        eager(function, arrays)
    with pytest.raises(expected.type):
        guards.Guarded(capture(function, arrays, every_axis), side).run(arrays)


def outcome(run, arrays):
    try:
        return run(arrays)
    except Exception as error:
        return error


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "arrays", "engine", "opened"), some(CASES, 4, 1))
def test_open_sizes_that_turn_out_otherwise(function, arrays, engine, opened):
    """With any sizes, a run does what the same program does on NumPy."""
    program, rng = capture(function, arrays, opened), np.random.default_rng(len(arrays))
    reference = compile_program(program, "numpy")
    sides = itertools.cycle([guards.Guarded(program, side) for side in guards.SIDES])
    axes = [(n, a) for n, x in enumerate(arrays) for a in range(x.ndim) if opened and opened(n, a)]
    for (position, axis), size in itertools.product(axes[:8], (0, 1, 9)):
        given, old = list(arrays), arrays[position].shape[axis]
        if old and arrays[position].size:
            given[position] = np.take(arrays[position], rng.integers(0, old, size), axis)
            executable = next(sides)
            got, expected = outcome(executable.run, given), outcome(reference.run, given)
            if isinstance(expected, Exception):
                assert isinstance(got, type(expected)), (position, axis, size, expected)
            else:
                assert not isinstance(got, Exception), (position, axis, size, got)
                assert_equal(got, expected, 5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("side", "place"), [("end", 5), ("start", -1)])
def test_a_guard_ends_the_process(side, place):
    script = f"""
import ctypes, guards
x = guards.empty(5, "u1", {side!r})
ctypes.string_at(x.ctypes.data, 5)
print("inside", flush=True)
ctypes.string_at(x.ctypes.data + {place}, 1)
"""
    folder = guards.__file__.removesuffix("guards.py")
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert done.stdout == b"inside\n" and -done.returncode in (signal.SIGSEGV, signal.SIGBUS)
