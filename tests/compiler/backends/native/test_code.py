"""Machine code is read only from a cache that can be trusted, and is freed when nothing uses it."""

import ctypes
import gc
import os
import re
import sys
import threading

import numpy as np
import pytest

from sampan.compiler.backends import disk_cache
from sampan.compiler.backends.native.code import compiling, objects, target
from sampan.compiler.backends.native.code.compiling import compiled, generator

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses modes, owners and /proc")


@generator
def constant(k, number):
    k.finish(number)


def called(code):
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(code.address)(0, 0, 0)


@pytest.fixture
def is_read(tmp_path, monkeypatch):
    """Give a function that loads a kernel anew, and says whether that came from the disk."""
    monkeypatch.setenv(disk_cache.SETTING, str(tmp_path))
    monkeypatch.setattr(compiling, "MAX_SPARE", 0)
    monkeypatch.setattr(compiling, "_latest", {})
    written, loops = [], compiling.Recipe.loops
    monkeypatch.setattr(compiling.Recipe, "loops", lambda self: written.append(1) or loops(self))

    def load(number=1):
        written.clear()
        assert called(compiled(constant(number))) == number
        return not written

    assert [load(), load()] == [False, True]
    return load


@pytest.fixture
def entry(is_read, tmp_path):
    (path,) = (tmp_path / "kernels").iterdir()
    return path


def test_entries_are_private_whatever_the_umask(is_read, entry):
    entry.unlink()
    entry.parent.rmdir()
    old = os.umask(0)
    try:
        assert [is_read(), is_read()] == [False, True]
    finally:
        os.umask(old)
    assert [path.stat().st_mode & 0o777 for path in (entry.parent, entry)] == [0o700, 0o600]


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(mode, is_read, entry):
    entry.parent.chmod(mode)
    assert not any([is_read(), is_read(2), is_read(2)])
    assert list(entry.parent.iterdir()) == [entry]


@pytest.mark.parametrize("mode", [0o660, 0o606])
def test_an_entry_that_others_can_write_is_replaced(mode, is_read, entry):
    entry.chmod(mode)
    assert [is_read(), is_read()] == [False, True]


@pytest.mark.parametrize("part", ["entry", "folder"])
def test_what_another_user_owns_is_not_read(part, is_read, entry, monkeypatch):
    foreign, is_private = (
        (entry if part == "entry" else entry.parent).stat(),
        disk_cache._is_private,
    )

    def with_owner(status):
        fields = list(status)
        fields[4] += 4321 * os.path.samestat(status, foreign)
        return is_private(os.stat_result(fields))

    monkeypatch.setattr(disk_cache, "_is_private", with_owner)
    assert not is_read()


def test_an_entry_under_another_name_is_not_read(is_read, entry):
    is_read(2)
    (other,) = set(entry.parent.iterdir()) - {entry}
    other.replace(entry)
    assert [is_read(), is_read()] == [False, True]


def test_no_damage_reaches_the_code(entry):
    whole, stored = entry.read_bytes(), disk_cache.Entry(entry)
    code = stored.load()["code"].tobytes()
    for place in range(0, len(whole), 3):
        entry.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert (found := stored.load()) is None or found["code"].tobytes() == code


def test_a_damaged_shape_does_not_cut_the_code_short(entry):
    stored = disk_cache.Entry(entry)
    stored.store({"code": np.zeros(90_000, np.uint8)})
    entry.write_bytes(entry.read_bytes().replace(b"(90000,)", b"(10000,)"))
    assert stored.load() is None


def test_code_for_another_processor_or_llvm_is_not_read(is_read, monkeypatch):
    own = target.target()
    for other in (own._replace(features=f"{own.features},-crc32"), own._replace(cache=1 << 13)):
        with monkeypatch.context() as patch:
            patch.setattr(target, "_target", lambda limit: other)
            assert not is_read()
    assert is_read()
    monkeypatch.setattr(compiling.llvm, "llvm_version_info", (1, 0, 0))
    assert not is_read()


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv(target.SETTING, "avx3")
    with pytest.raises(ValueError, match="SAMPAN_MAX_ISA must be .* but is 'avx3'"):
        target.target()


def executable_bytes():
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "x" in line.split()[1]]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def test_code_that_nothing_uses_is_unloaded(monkeypatch):
    monkeypatch.setattr(compiling, "MAX_SPARE", 4)
    monkeypatch.setattr(compiling, "_latest", {})
    gc.collect()
    kept = compiled(constant(-1))
    before = executable_bytes()
    codes = [compiled(constant(number), hasty=True) for number in range(100)]
    added = executable_bytes() - before
    del codes
    compiled(constant(-2))
    assert 0 < added and executable_bytes() - before < added / 10
    assert called(kept) == -1


def test_kernels_that_are_compiled_side_by_side_keep_their_places(many_cores, monkeypatch):
    monkeypatch.setenv(disk_cache.SETTING, "")
    numbers = range(1000, 1040)
    codes = compiling.filled([compiling.Order(constant(n), n % 3 == 0) for n in numbers])
    assert list(map(called, codes)) == list(numbers)


def test_a_compile_waits_for_the_thread_that_an_interrupted_one_left(monkeypatch):
    monkeypatch.setenv(disk_cache.SETTING, "")
    emit, inside, crowds = objects._emit, [], []
    entered, overlapped, left = threading.Event(), threading.Event(), threading.Event()
    start = objects._thread.start_new_thread

    def watched(machine, module):
        inside.append(machine)
        crowds.append(len(inside))
        if entered.is_set():
            overlapped.set()
            left.wait()
        else:
            entered.set()
            overlapped.wait(0.3)
        image = emit(machine, module)
        inside.pop()
        left.set()
        return image

    def interrupted(*call):
        start(*call)
        entered.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(objects, "_emit", watched)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(objects._thread, "start_new_thread", interrupted)
        compiled(constant(3000))
    assert called(compiled(constant(3001))) == 3001
    assert crowds == [1, 1]


def resident_llvm():
    with open("/proc/self/smaps") as maps:
        return sum(
            map(int, re.findall(r"r-xp .*libllvmlite.so\n(?:.*\n)+?Rss: +(\d+)", maps.read()))
        )


def test_llvm_leaves_resident_memory_and_comes_back(monkeypatch):
    monkeypatch.setenv(disk_cache.SETTING, "")
    compiled(constant(2000))
    before = resident_llvm()
    objects.put_away()
    assert resident_llvm() < before
    assert called(compiled(constant(2001))) == 2001
