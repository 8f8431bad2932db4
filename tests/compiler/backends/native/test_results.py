"""The memory of large results."""

import numpy as np

from sampan.compiler.backends.native.running import results


def test_live_results_never_overlap_and_dropped_ones_serve_other_sizes(monkeypatch):
    store, rng, live = results._Store(), np.random.default_rng(0), []
    monkeypatch.setattr(results, "store", lambda: store)

    def make(size):
        return results.maker((size,), np.dtype("f4"))()

    for turn in range(300):
        live.append((turn, make(int(rng.integers(1 << 14, 1 << 17)))))
        live[-1][1][:] = turn
        assert not live[-1][1].ctypes.data % 64
        if len(live) > 20:
            number, array = live.pop(rng.integers(len(live)))
            assert (array == number).all()
    held = store._held
    del live, array
    assert make(1 << 20).size and store._held == held <= 1 << 24
