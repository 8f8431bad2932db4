"""The processors and the numbers of threads that the tests of the native engine pretend to have."""

import platform

import pytest

from sampan.compiler.backends.choice import is_installed
from sampan.runtime import processors

collect_ignore_glob = [] if is_installed("native") else ["test_*.py"]
IS_X86 = platform.machine() in ("x86_64", "AMD64")


def _widen(monkeypatch):
    """Run the tiles of AVX-512 in this processor's instructions, and compile them for its own."""
    from sampan.compiler.backends.native.code import compiling, objects, target

    own, source = target.target(), compiling._source
    wide = own._replace(lanes=16, registers=32, cache=1 << 20)
    real = wide._replace(cpu="icelake-server", features="")

    def narrowed(kernel, processor, hasty=False):
        if IS_X86:
            assert all(objects.emitted([source(kernel, real, hasty)]))
        return source(kernel, own, hasty)

    monkeypatch.setattr(target, "_target", lambda limit: wide)
    monkeypatch.setattr(compiling, "_source", narrowed)


@pytest.fixture(params=["avx2", "baseline", "wide"])
def processor(request, monkeypatch):
    """Generate the code of another processor."""
    from sampan.compiler.backends.native.code import target

    if request.param == "wide":
        _widen(monkeypatch)
    elif IS_X86:
        monkeypatch.setenv(target.SETTING, request.param)
    else:
        pytest.skip("it is a kind of x86")
    return request.param


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(processors, "usable_processors", lambda: 8)
