"""Folds parameters into an executable, for as long as their versions stay the same."""

from collections.abc import Callable, Sequence

from sampan.compiler.backends import Executable
from sampan.runtime.anatomy import storages_at, view_of
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array
from sampan.runtime.storage import Storage
from sampan.runtime.tensor import Tensor, payload

# How many sets of parameters one graph keeps baked into an engine.
MAX_BAKED = 4


class _Baked:
    """An executable with the parameters of one moment folded in."""

    def __init__(self, storages: list[Storage], versions: list[int]) -> None:
        self.storages, self.versions = storages, versions
        self.executable: Executable | None = None
        self.calls = 0


class Baker:
    """Keeps the executables of one program, whose parameters are the inputs at `positions`."""

    def __init__(self, positions: list[int], lock: Lock) -> None:
        self._positions, self._lock = positions, lock
        self._baked: list[_Baked] = []
        # Parameters must stay the same for this many calls before they are baked in.
        self._patience = 0

    def executable(
        self, inputs: Sequence[Tensor], compile: Callable[[dict[int, Array]], Executable]
    ) -> Executable | None:
        """Return one that takes only the other inputs, or None where baking would not pay."""
        storages = storages_at(inputs, self._positions)
        versions = [-1 if storage.shared else storage.version for storage in storages]
        for baked in self._baked:
            if baked.executable and baked.storages == storages and baked.versions == versions:
                baked.calls += 1
                return baked.executable
        if -1 in versions or any(view_of(inputs[position]) for position in self._positions):
            return None
        with self._lock:
            baked = self._entry(storages, versions)
            baked.calls += 1
            if baked.executable is None and baked.calls > self._patience:
                constants = {position: payload(inputs[position]) for position in self._positions}
                baked.executable = compile(constants)
            return baked.executable

    def _entry(self, storages: list[Storage], versions: list[int]) -> _Baked:
        old = next((baked for baked in self._baked if baked.storages == storages), None)
        if old is not None and old.versions == versions:
            return old
        if old is None and len(self._baked) == MAX_BAKED:
            old = self._baked[0]
        if old is not None and old.executable is not None and old.calls < 100:
            # Baking did not pay for itself, as between the steps of a training run.
            self._patience = 4 * self._patience + 4
        new = _Baked(storages, versions)
        self._baked = [*(baked for baked in self._baked if baked is not old), new]
        return new
