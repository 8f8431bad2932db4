"""Seeding the random generator, and saving and restoring its state."""

from collections.abc import Sequence
from typing import Any, Self

from sampan.runtime import generator, gpus, ops
from sampan.runtime.context import context, static_program
from sampan.runtime.place import check_device
from sampan.runtime.tensor import Tensor, adopt


class GeneratorState(Tensor):
    """The generator's seed and its place in the draws."""

    def __init__(self, state: Tensor) -> None:
        adopt(self, state)

    def current_seed(self) -> int:
        """Return the seed that the generator started from."""
        return ops.as_int(self[0])


class Generator:
    """A handle on the one global generator, which serves every device."""

    def __init__(self, device: Any = None) -> None:
        check_device(device)

    def manual_seed(self, seed: int) -> Self:
        """Restart from `seed`."""
        generator.set_state(generator.state_for(seed))
        return self

    def initial_seed(self) -> int:
        """Return the seed that the generator started from."""
        return ops.as_int(generator.STATE[0])

    def get_state(self) -> Tensor:
        """Return what `set_state` needs to repeat the draws that follow."""
        state = ops.copy(generator.STATE)
        # A graph's values are plain tensors.
        return GeneratorState(state) if context.recorder is None else state

    def set_state(self, state: Any) -> None:
        """Go back to a state from `get_state`."""
        state = ops.as_tensor(state)
        if state.dims != generator.STATE.dims or state.dtype is not generator.STATE.dtype:
            raise ValueError(f"expected a state from get_rng_state(), but got {state}")
        generator.set_state(state)


def seed(seed: int) -> Generator:
    """Make every later random draw repeatable."""
    if program := static_program():
        return program.now(manual_seed, seed)
    return Generator().manual_seed(seed)


manual_seed = seed


def get_rng_state(device: Any = None) -> list[Tensor]:
    """Return the generator's state, in a list with one entry per device."""
    return [Generator(device).get_state()]


def set_rng_state(state_list: Sequence[Any], device: Any = None) -> None:
    """Go back to a state from `get_rng_state`."""
    if len(state_list) != 1:
        raise ValueError(f"expected the state of one device, but got {len(state_list)}")
    Generator(device).set_state(state_list[0])


def get_cuda_rng_state() -> list[Tensor]:
    """Return the generator's state once for each GPU."""
    return [Generator().get_state() for _ in gpus.find().devices]


def set_cuda_rng_state(state_list: Sequence[Any]) -> None:
    """Go back to a state from `get_cuda_rng_state`: that of the current or first GPU."""
    if len(state_list) != (count := len(gpus.find().devices)):
        raise ValueError(f"got the states of {len(state_list)} GPUs, but there are {count}")
    if state_list:
        Generator().set_state(state_list[context.gpu or 0])
