"""A saved model: finding its files, loading them, and running it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from sampan.compiler.graph import Graph
from sampan.formats import legacy_decoding, pir_decoding
from sampan.formats.assumptions import Answers, Contradiction, Question
from sampan.formats.description import Declared, Description, ModelError
from sampan.formats.pairing import STALE, is_being_saved, is_outdated, owner_of_weights
from sampan.formats.pairing import SUFFIXES as SUFFIXES
from sampan.formats.pairing import WEIGHTS as WEIGHTS
from sampan.formats.parameters import read_parameters
from sampan.formats.reading import Reading, read
from sampan.formats.retyping import Retyped
from sampan.runtime import mutation, ops, symbolic
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.locks import turn_at_state
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor

PathLike = str | os.PathLike[str]
# How many programs one model keeps beside the first: for training, for undeclared types, and for
# other assumptions.
MAX_VARIANTS = 8
_LFS_POINTER = b"version https://git-lfs"
# How often a load tries while a save replaces the files, and the seconds between the tries.
_TRIES, _PAUSE = 200, 0.005


@dataclasses.dataclass
class Model:
    """The contents of a model's two files."""

    source: str
    format: str
    description: Description
    weights: dict[str, Array]
    # It came from memory, perhaps decrypted, so nothing of it may reach the disk.
    private: bool = False

    def read(
        self,
        training: bool = False,
        retyped: Retyped = (),
        answers: Answers | None = None,
    ) -> Reading:
        """Build the program. It takes the weights in their order here."""
        types = {name: Declared(DTYPES[a.dtype], a.shape) for name, a in self.weights.items()}
        with blaming(self.source):
            return read(self.description, types, training, retyped, answers)

    def declared(self, names: Sequence[str]) -> list[Declared]:
        """Return the types that the file gives to variables."""
        with blaming(self.source):
            return [self.description.types[name] for name in names]


@contextlib.contextmanager
def blaming(source: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong with a file's contents into one error that names the file."""
    try:
        yield
    except ModelError as error:
        raise ModelError(str(error), source) from error.__cause__
    except OSError as error:
        raise ModelError(f"it cannot be read: {error.strerror}", source) from error
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as e:
        raise ModelError(f"it is damaged ({type(e).__name__}: {e})", source) from e


def locate(path: PathLike) -> Path:
    """Find the program file, given it, its weights, their common prefix or their folder."""
    given = Path(path)
    if given.is_file() and given.suffix in SUFFIXES.values():
        return given
    prefix = os.fspath(given).removesuffix(WEIGHTS)
    found = [file for suffix in SUFFIXES.values() if (file := Path(prefix + suffix)).is_file()]
    if not found and given.is_file() and given.suffix != WEIGHTS:
        return given
    if not found and given.is_dir():
        programs = filter(_is_program, given.glob("*.json"))
        found = [*given.glob("*.pdmodel"), *programs, *given.glob("__model__")]
        # `net.embed.json` beside `net.json` is a method of that model.
        found = [f for f in found if all(f.stem.rpartition(".")[0] != x.stem for x in found)]
        if len(stems := sorted({file.stem for file in found})) > 1:
            raise ModelError(
                f"the folder holds several models ({', '.join(stems)}); name one", path
            )
    if not found:
        expected = "a .json or .pdmodel file, the path of one without its suffix, or its folder"
        if is_being_saved(os.fspath(path)):
            expected += f". A save that replaced the weights, or was killed, left a {STALE} file"
        raise ModelError(f"there is no model here; expected {expected}", path)
    return owner_of_weights(found)


def _is_program(file: Path) -> bool:
    """Tell a program from the other JSON files of a model's folder."""
    with blaming(file), file.open("rb") as opened:
        return file.with_suffix(WEIGHTS).exists() or b'"base_code"' in opened.read(256)


def weights_file(program: Path) -> Path:
    """Return where the weights of a program file lie."""
    plain = program.name == "__model__"
    return program.with_name("__params__") if plain else program.with_suffix(WEIGHTS)


def _refuse_stand_ins(start: bytes) -> None:
    if not start:
        raise ModelError("the file is empty")
    if start.startswith(_LFS_POINTER):
        raise ModelError("it is a Git LFS pointer and not the data; fetch that with `git lfs pull`")


def decode(data: bytes) -> tuple[str, Description]:
    """Decode a program of either format, and say which it is."""
    _refuse_stand_ins(data)
    # A legacy file starts with a line feed and a length, which may happen to read as "{".
    text = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"{") and text[1:].lstrip()[:1] in b'"}':
        return "pir", pir_decoding.decode(data)
    return "legacy", legacy_decoding.decode(data)


def _own_file(program: Path, name: str) -> Path:
    """Return where a parameter lies if each has a file. No name leads out of the folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
        raise ModelError(f"the parameter {name!r} names no file in the model's folder", program)
    return program.parent / name


def _read_weights(
    file: BinaryIO, description: Description, chosen: dict[str, str] | None = None
) -> dict[str, Array]:
    _refuse_stand_ins(file.read(len(_LFS_POINTER)))
    variables = (chosen or description.parameters).items()
    return read_parameters(file, {name: description.types[key] for name, key in variables})


def load_model(path: PathLike, weights: PathLike | None = None) -> Model:
    """Load a model. Its weights are looked for beside it unless `weights` names their file."""
    for attempt in range(1, _TRIES + 1):
        with contextlib.ExitStack() as stack:
            try:
                program = locate(path)
                held = Path(weights) if weights else weights_file(program)
                opened = _open_pair(stack, program, held)
            except (ModelError, FileNotFoundError):
                # A save may also have ended just before this look at it.
                if attempt == _TRIES or (attempt > 2 and not is_being_saved(os.fspath(path))):
                    raise
            else:
                return _read_pair(program, held, *opened)
        time.sleep(_PAUSE)
    raise AssertionError("the last attempt returns or raises")


def _open_pair(
    stack: contextlib.ExitStack, program: Path, weights: Path
) -> tuple[BinaryIO, BinaryIO | None]:
    """Open both files as they were at one moment."""
    with blaming(program):
        first = stack.enter_context(program.open("rb"))
    with blaming(weights):
        second = stack.enter_context(weights.open("rb")) if weights.is_file() else None
    with blaming(program):
        if weights == program.with_suffix(WEIGHTS) and is_outdated(program):
            raise ModelError(f"it is from an earlier save than {weights}; save the model again")
        if not os.path.samestat(os.fstat(first.fileno()), program.stat()):
            raise ModelError("it is replaced again and again while it is being read")
    return first, second


def _read_pair(program: Path, weights: Path, first: BinaryIO, second: BinaryIO | None) -> Model:
    with blaming(program):
        model = Model(str(program), *decode(first.read()), {})
    names = model.description.parameters
    beside = second is None and weights == weights_file(program)
    if beside and any(_own_file(program, name).is_file() for name in names):
        for name, variable in names.items():
            with blaming(file := _own_file(program, name)), file.open("rb") as opened:
                model.weights |= _read_weights(opened, model.description, {name: variable})
    elif names:
        with blaming(weights):
            if second is None:
                raise ModelError(f"this file, which holds the weights of {program}, is missing")
            model.weights = _read_weights(second, model.description)
    return model


def load_named(folder: PathLike, program: str | None, weights: str | None) -> Model:
    """Load a model whose files may have names of their own in a folder."""
    return load_model(Path(folder, program or ""), weights and Path(folder, weights))


def model_from_bytes(program: bytes, weights: bytes) -> Model:
    """Load a model from the contents of its two files."""
    with blaming("the model buffer"):
        model = Model("the model buffer", *decode(program), {}, private=True)
    if model.description.parameters:
        with blaming("the buffer of weights"):
            model.weights = _read_weights(io.BytesIO(weights), model.description)
    return model


# What runs a graph in place of its engine.
Runner = Callable[[Graph, Sequence[Tensor]], list[Tensor]]


class ModelGraph(Graph):
    """Runs a model on its inputs followed by its weights.

    Like Paddle it takes other types of input than the file declares, wherever the ops allow them.
    """

    def __init__(self, model: Model, threads: int | None = None, bfloat16: bool = False) -> None:
        self.model, self._reading, self.bfloat16 = model, model.read(answers={}), bfloat16
        self._types = model.declared(model.description.body.arguments)
        self._variants: dict[tuple[object, ...], tuple[Graph, Reading]] = {}
        # The values of `training` for which a run draws or updates statistics.
        self._updating = {True, False} if self._reading.updated else {True}
        count = len(self._types)
        weights = range(count, count + len(model.weights))
        super().__init__(self._reading.program, weights, threads=threads)

    def __reduce__(self) -> tuple[object, ...]:
        return ModelGraph, (self.model, self.threads, self.bfloat16)

    def __call__(
        self, inputs: Sequence[Tensor], training: bool = False, run: Runner | None = None
    ) -> list[Tensor]:
        retyped = self._undeclared_types(inputs)
        if training not in self._updating:
            reading, results = self._answered(inputs, training, retyped, run)
            if not reading.updated:
                return results
            self._updating.add(training)
        with turn_at_state():
            reading, results = self._answered(inputs, training, retyped, run)
            inputs = [*inputs, *reading.outside]
            count = len(results) - len(reading.updated)
            with no_grad():
                for position, value in zip(reading.updated, results[count:]):
                    mutation.write(inputs[position], value)
            if not reading.updated:
                self._updating.discard(training)
        return results[:count]

    def _answered(
        self,
        inputs: Sequence[Tensor],
        training: bool,
        retyped: Retyped,
        run: Runner | None,
    ) -> tuple[Reading, list[Tensor]]:
        """Find the program whose assumptions hold for these inputs, and run it."""
        answers: dict[Question, Any] = {}
        while True:
            graph: Graph = self
            reading = self._reading
            if training or retyped or answers:
                graph, reading = self._variant(training, retyped, answers)
            if corrections := reading.assumptions.corrections(inputs):
                answers.update(corrections)
                continue
            try:
                results = (run or Graph.__call__)(graph, [*inputs, *reading.outside])
            except Contradiction as error:
                question, answer = reading.assumptions.checked[str(error)]
                # Neither answer holds where the turns of a loop differ.
                if question in answers:
                    raise
                answers[question] = not answer
                continue
            self._latest = graph._latest
            if reading.question is None:
                return reading, results
            answers[reading.question] = symbolic.concrete(ops.item(results[0]))

    def _undeclared_types(self, inputs: Sequence[Tensor]) -> Retyped:
        names, given = self.model.description.input_names, len(inputs) - len(self._parameters)
        if given != len(names):
            raise ValueError(f"the model takes the inputs {names}, but got {given} inputs")
        retyped = []
        for position, (x, (dtype, declared)) in enumerate(zip(inputs, self._types)):
            shape = (-1,) * x.ndim
            if x.ndim == len(declared):
                pairs = zip(x.dims, declared)
                shape = tuple(-1 if n < 0 or symbolic.differ(size, n) else n for size, n in pairs)
            if x.dtype is not dtype or shape != declared:
                retyped.append((position, Declared(x.dtype, shape)))
        return tuple(retyped)

    def _read_variant(self, training: bool, retyped: Retyped, answers: Answers) -> Reading:
        try:
            return self.model.read(training, retyped, answers)
        except ModelError as error:
            for position, given in retyped:
                name, declared = self.model.description.input_names[position], self._types[position]
                if given.dtype is not declared.dtype or len(given.shape) != len(declared.shape):
                    expected = f"the input {name!r} is {declared}"
                    raise ValueError(f"{expected}, but got {given}, with which {error}") from None
            raise

    def _variant(self, training: bool, retyped: Retyped, answers: Answers) -> tuple[Graph, Reading]:
        key = training, retyped, frozenset(answers.items())
        with self._lock:
            if key not in self._variants:
                reading = self._read_variant(training, retyped, answers)
                if len(self._variants) == MAX_VARIANTS:
                    del self._variants[next(iter(self._variants))]
                graph = Graph(reading.program, self._parameters, threads=self.threads)
                graph.bfloat16 = self.bfloat16
                self._variants[key] = graph, reading
            return self._variants[key]
