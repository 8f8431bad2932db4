"""Compiled models on disk."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engines import COMPILING, assert_equal, compiled, eager
from sampan.compiler.backends import choice, disk_cache, executable
from sampan.runtime import ops

X = np.linspace(-1, 1, 400, dtype="f4").reshape(20, 20)
passes = threading.local()


@pytest.fixture(params=COMPILING)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "default_backend", lambda: request.param)
    monkeypatch.setenv(disk_cache.SETTING, str(tmp_path / "缓存"))
    monkeypatch.setattr(disk_cache, "MIN_NODES", 0)
    prepared = executable.prepared
    noting = lambda *given: setattr(passes, "ran", True) or prepared(*given)
    monkeypatch.setattr(executable, "prepared", noting)
    return tmp_path / "缓存" / "compiled"


def check(weight=X, shift=-X, step=ops.tanh):
    """Compile with the cache, check the results, and return whether the passes were skipped."""
    function = lambda x, w: [step(ops.matmul(x, w)) + ops.constant(shift), ops.reduce_max(x)]
    opened = lambda position, axis: position == axis == 0
    passes.ran = False
    result = compiled(function, X, weight, constants={1: weight}, opened=opened, cached=True)
    assert_equal(result.run([X]), eager(function, [X, weight]))
    assert (result.backend, result.reruns) == (choice.default_backend(), 0)
    skipped = not passes.ran
    assert_equal(result.run([X * np.nan]), eager(function, [X * np.nan, weight]))
    assert result.reruns == (result.backend == "onnxruntime")
    return skipped


def test_only_the_very_same_program_is_found(folder, monkeypatch):
    assert [check(), check()] == [False, True]
    nudged = np.nextafter(X, 1)
    assert not any([check(weight=nudged), check(shift=-nudged), check(step=ops.sin)])
    monkeypatch.setattr(disk_cache, "_compiler_version", lambda: "another")
    assert not check()


def test_a_damaged_entry_is_rebuilt(folder):
    check()
    (entry,) = folder.iterdir()
    whole, middle = entry.read_bytes(), entry.stat().st_size // 4
    for damaged in (b"", whole[:-30], whole[:middle] + b"damage" + whole[middle + 6 :]):
        entry.write_bytes(damaged)
        assert [check(), check()] == [False, True]


def test_the_least_recently_used_go_first(folder, monkeypatch):
    check()
    monkeypatch.setitem(
        disk_cache.MAX_BYTES, "compiled", 2.5 * next(folder.iterdir()).stat().st_size
    )
    monkeypatch.setattr(disk_cache, "_room", {})
    (folder / "notes.txt").write_text("not ours")
    assert [check(X * 2), check(), check(X * 3), check(), check(X * 2)] == [0, 1, 0, 1, 0]
    assert len(list(folder.iterdir())) == 3


def test_writers_may_race(folder):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: check(), range(12)))
    assert len(list(folder.iterdir())) == 1


def test_it_may_be_off_or_unwritable(folder, monkeypatch):
    folder.parent.write_text("a file")
    assert [check(), check()] == [False, False]
    monkeypatch.setenv(disk_cache.SETTING, "")
    assert [check(), check()] == [False, False]
