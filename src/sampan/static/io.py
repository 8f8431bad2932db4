"""Saving and loading the state of static programs."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sampan.formats import checkpoint
from sampan.formats.model import PathLike
from sampan.runtime.files import write_atomically
from sampan.runtime.tensor import Tensor
from sampan.static.migration import migrated
from sampan.static.program import Program

_STATE_SUFFIXES = {"param": ".pdparams", "opt": ".pdopt"}


def save_to_file(path: PathLike, content: bytes) -> None:
    """Write bytes to a file."""
    if not isinstance(content, bytes):
        raise ValueError(f"save_to_file takes bytes, but got a {type(content).__name__}")
    with write_atomically(path) as file:
        file.write(content)


def load_from_file(path: PathLike) -> bytes:
    """Return the bytes of a file."""
    return Path(path).read_bytes()


def save(program: Program, model_path: PathLike, protocol: int = 4) -> None:
    """Save the parameters as `.pdparams`, and the other stored tensors as `.pdopt`."""
    states = {suffix: program.state_dict(part) for part, suffix in _STATE_SUFFIXES.items()}
    for suffix, state in states.items():
        checkpoint.save(state, os.fspath(model_path) + suffix, protocol)


def load_program_state(
    model_path: PathLike, var_list: Sequence[Tensor] | None = None
) -> dict[str, Any]:
    """Return the arrays that `save` wrote, by name."""
    parameters, others = (
        os.fspath(model_path).removesuffix(".pdparams") + suffix
        for suffix in _STATE_SUFFIXES.values()
    )
    state = checkpoint.load(parameters, return_numpy=True)
    state |= checkpoint.load(others, return_numpy=True) if os.path.exists(others) else {}
    return state if var_list is None else {x.name: state[x.name] for x in var_list}


def set_program_state(program: Program, state_dict: dict[str, Any]) -> None:
    """Set the stored tensors that `state_dict` names, and warn of names that the program lacks."""
    state = migrated(state_dict, stored := program._stored())
    if unused := [name for name in state if name not in stored and name != checkpoint.NAME_TABLE]:
        warnings.warn(f"the program has no variables {unused}, so they are not set", stacklevel=2)
    program.set_state_dict(state)


def load(
    program: Program,
    model_path: PathLike,
    executor: Any = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Load what `save` wrote. Every parameter, or all of `var_list`, must be in it."""
    state = migrated(load_program_state(model_path), program._stored())
    if missing := [x.name for x in var_list or program.all_parameters() if x.name not in state]:
        raise ValueError(f"{os.fspath(model_path)} lacks the parameters {missing}")
    others = [name for name in program._stored() if name not in state]
    others = [name for name in others if not name.startswith("learning_rate_")]
    if others and var_list is None:
        warnings.warn(f"{os.fspath(model_path)} has no values for {others}", stacklevel=2)
    program.set_state_dict(state if var_list is None else {x.name: state[x.name] for x in var_list})
