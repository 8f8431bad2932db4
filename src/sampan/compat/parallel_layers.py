"""The named random streams of fleet's models that are split over devices."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.framework.random import get_rng_state, set_rng_state
from sampan.framework.random import seed as set_seed


class RNGStatesTracker:
    """Named streams of random numbers."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every stream."""
        self.states_: dict[str, Any] = {}
        self.seeds_: set[int] = set()

    def get_states_tracker(self) -> dict[str, Any]:
        """Return the state of each stream."""
        return dict(self.states_)

    def set_states_tracker(self, states: dict[str, Any]) -> None:
        """Go back to states from `get_states_tracker`."""
        self.states_ = dict(states)

    def add(self, name: str, seed: int) -> None:
        """Start the stream `name` from a seed."""
        if name in self.states_:
            raise ValueError(f"the random state {name!r} exists already")
        if seed in self.seeds_:
            raise ValueError(f"the seed {seed} has started another random state")
        self.seeds_.add(seed)
        self.states_[name] = get_rng_state()
        with self.rng_state(name):
            set_seed(seed)

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """Draw from the stream `name` inside the block."""
        if name not in self.states_:
            raise ValueError(f"there is no random state {name!r}; add() makes one")
        outer = get_rng_state()
        set_rng_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = get_rng_state()
            set_rng_state(outer)


_TRACKER = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """Return the tracker of this process."""
    return _TRACKER
