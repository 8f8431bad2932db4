"""NumPy's values. Its own `__setstate__` methods trust their input, even with pointers, so
everything is made through checked calls.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.formats.unpickling.records import Parts
from sampan.runtime import dtypes
from sampan.runtime.op import Array

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

_SCALARS = {*np.sctypeDict.values(), *(dtype.numpy.type for dtype in dtypes.DTYPES.values())}
CLASSES: dict[str, Any] = {f"{kind.__module__}.{kind.__name__}": kind for kind in _SCALARS}
CLASSES |= {"numpy.bool_": np.bool_, "numpy.record": np.record}


def _dtype(parts: Parts) -> np.dtype[Any]:
    code, state = parts.args[0], parts.state
    if not (isinstance(code, str) or code in CLASSES.values()):
        raise TypeError("expected the code of a dtype")
    if state[2] is not None:
        return np.dtype((_checked(state[2][0]), state[2][1]))
    if state[3] is not None:
        fields = [state[4][name] for name in state[3]]
        formats, offsets = [_checked(field[0]) for field in fields], [field[1] for field in fields]
        layout: Any = {"names": state[3], "formats": formats, "offsets": offsets}
        return np.dtype(layout | {"itemsize": state[5]})
    if code in ("M8", "m8") and (unit := _bytes(state[8][1][0]).decode()) != "generic":
        code = f"{code}[{state[8][1][1]}{unit}]"
    dtype = np.dtype(code).newbyteorder(state[1])
    return np.dtype(code) if dtype.isnative else dtype


def _checked(dtype: Any) -> np.dtype[Any]:
    if not isinstance(dtype, np.dtype):
        raise TypeError("expected a dtype")
    return dtype


def _bytes(data: Any) -> Any:
    return data.encode("latin1") if isinstance(data, str) else data


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any = "C") -> Array:
    if _checked(dtype).hasobject:
        if type(data) is not list or len(data) != math.prod(map(int, shape)):
            raise ValueError("the objects do not fill the array")
        return np.fromiter(data, dtype, len(data)).reshape(shape)
    if not dtype.itemsize:
        return np.zeros(shape, dtype)
    array = np.frombuffer(_bytes(data), dtype).reshape(shape, order=order)
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _filled(shape: Any, dtype: Any, fortran: Any, data: Any) -> Array:
    return _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _array(parts: Parts) -> Array:
    array = _filled(*parts.state[-4:])
    kind = parts.args[0]
    return array.view(kind) if kind is np.matrix or kind is np.recarray else array


def _masked(parts: Parts) -> Array:
    _, shape, dtype, fortran, data, mask, fill = parts.state
    hidden = _filled(shape, np.ma.make_mask_descr(_checked(dtype)), fortran, mask)
    return np.ma.MaskedArray(_filled(shape, dtype, fortran, data), hidden, fill_value=fill)


def _seed_sequence(parts: Parts) -> Any:
    entropy, spawned, _, pool_size, key = (parts.state or parts.args[2])[:5]
    if pool_size > 1024:
        raise ValueError("the pool is too large")
    return np.random.SeedSequence(
        entropy, spawn_key=key, pool_size=pool_size, n_children_spawned=spawned
    )


def _bit_generator(state: Any) -> Any:
    state, seeds = state if type(state) is tuple else (state, None)
    name = state["bit_generator"]
    # NumPy would read memory at whatever positions it is given.
    inside = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if name not in _BIT_GENERATORS or not inside:
        raise ValueError("expected the state of one of NumPy's generators")
    made = getattr(np.random, name)(seeds if isinstance(seeds, np.random.SeedSequence) else 0)
    made.state = state
    return made


def _generator(parts: Parts) -> Any:
    source = _bit_generator(parts.state) if parts.state else parts.args[0]
    if not isinstance(source, np.random.BitGenerator):
        raise TypeError("expected a bit generator")
    return np.random.Generator(source)


def _random_state(parts: Parts) -> Any:
    made = np.random.RandomState(_bit_generator(parts.state))
    made.set_state(parts.state)
    return made


CLASSES |= {"numpy.ndarray": np.ndarray, "numpy.matrix": np.matrix}
CLASSES |= {"numpy.recarray": np.recarray, "numpy.rec.recarray": np.recarray}
# A failure of these means that the file is damaged, where any other gives a placeholder.
ELEMENTS: dict[str, Callable[[Parts], Any]] = {
    "numpy.core.multiarray._reconstruct": _array,
    "numpy.core.numeric._frombuffer": lambda parts: _from_buffer(*parts.args),
}
MAKERS: dict[str, Callable[[Parts], Any]] = ELEMENTS | {
    "numpy.dtype": _dtype,
    "numpy.core.multiarray.scalar": lambda parts: _from_buffer(parts.args[1], parts.args[0], ())[
        ()
    ],
    "numpy.ma.core._mareconstruct": _masked,
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence": _seed_sequence,
    "numpy.random._pickle.__bit_generator_ctor": lambda parts: _bit_generator(parts.state),
    "numpy.random._pickle.__generator_ctor": _generator,
    "numpy.random._pickle.__randomstate_ctor": _random_state,
}
