"""The statements of an `aoa_config`, such as `q^T, k^T -> qk, axis=1`, which convert weights."""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from sampan import tensor
from sampan.runtime.tensor import Tensor

Config = Mapping[str, Any] | None

_NOTHING = "_"
_ITEM = re.compile(r"""(?:'[^']*'|"[^"]*"|[^,])+""")
_NAME = re.compile(r"(?:[\w.*-]|\$(?:LAYER|EXPERT)_ID\b)+(?:\^T)?")
_NUMBER = re.compile(r"\$(\w+)")
_FUSIONS = ("fused_ffn", "fused_qkv", "fused_qkv_old")
_OPTIONS = ("axis", "dtype", "dst_dtype", "src_dtype", "permute", "num_heads")
_OPTIONS += ("num_key_value_groups", *_FUSIONS)  # type: ignore[assignment]


class Arrow(NamedTuple):
    """One statement. A name that ends in `^T` is transposed."""

    text: str
    inputs: list[str]
    outputs: list[str]
    options: dict[str, str]

    def error(self, problem: str) -> ValueError:
        return ValueError(f"aoa_config: {self.text!r} {problem}")


def _parsed(text: str) -> Arrow:
    left, _, right = text.partition("->")
    arrow = Arrow(text, [name.strip() for name in left.split(",")], [], {})
    for item in _ITEM.findall(right):
        key, assigns, value = (part.strip() for part in item.partition("="))
        if assigns or key in _FUSIONS:
            arrow.options[key] = value.strip("'\"")
        elif key:
            arrow.outputs.append(key)
    if not arrow.outputs or not all(map(_NAME.fullmatch, arrow.inputs + arrow.outputs)):
        raise arrow.error("is not of the form `name, ... -> name, ..., option=value`")
    if unknown := arrow.options.keys() - _OPTIONS:
        raise arrow.error(f"has the unknown option {min(unknown)}")
    return arrow


def _reversed(arrow: Arrow) -> Arrow:
    options = dict(arrow.options)
    if "dtype" in options:
        raise arrow.error("cannot be reversed; give src_dtype and dst_dtype in place of dtype")
    if "src_dtype" in options:
        options["dst_dtype"] = options["src_dtype"]
    if order := json.loads(options.get("permute", "[]")):
        options["permute"] = str(sorted(range(len(order)), key=order.__getitem__))
    return Arrow(arrow.text, arrow.outputs, arrow.inputs, options)


def _bare(name: str) -> str:
    return name.removesuffix("^T")


def _numbers(pattern: str, names: Collection[str]) -> list[dict[str, str]]:
    """The numbers for which a pattern spells one of the names, in rising order."""
    pieces = re.split(r"(\$\w+|\*)", _bare(pattern))
    expression = re.compile(r"(\d+)".join(map(re.escape, pieces[::2])))
    found = [match.groups() for match in map(expression.fullmatch, names) if match]
    return [dict(zip(pieces[1::2], each)) for each in sorted(found, key=lambda x: [*map(int, x)])]


def _spelled(patterns: list[str], numbers: dict[str, str], known: Collection[str]) -> list[str]:
    names = []
    for pattern in patterns:
        name = _NUMBER.sub(lambda match: numbers.get(match[0], match[0]), pattern)
        stars = _numbers(name, known) if "*" in name else []
        names += [name.replace("*", each["*"]) for each in stars] or [name]
    return names


def _expanded(arrow: Arrow, present: Collection[str], wanted: Collection[str]) -> Iterator[Arrow]:
    """The statement for each layer and expert that there is."""
    adds = arrow.inputs == [_NOTHING]
    pattern, known = (arrow.outputs[0], wanted) if adds else (arrow.inputs[0], present)
    found = _numbers(pattern, known) if "$" in pattern else [{}]
    for numbers in {str({**each, "*": ""}): each for each in found}.values():
        inputs = _spelled(arrow.inputs, numbers, present)
        outputs = _spelled(arrow.outputs, numbers, wanted)
        if any("$" in name or "*" in name for name in outputs):
            raise arrow.error("has a number on its right that no weight's name gives")
        yield arrow._replace(inputs=inputs, outputs=outputs)


def _regrouped(arrow: Arrow, given: list[Tensor]) -> list[Tensor]:
    """Join or split. `fused_qkv` keeps the query heads of a group beside its key and value."""
    options, count = arrow.options, len(arrow.outputs)
    if len(given) == count == 1 and "fused_qkv" not in options:
        return given
    if options.keys().isdisjoint(("axis", *_FUSIONS)):
        raise arrow.error("needs an axis")
    axis = int(options.get("axis", 1)) % given[0].ndim
    groups, shares = 1, [1] * count
    if "fused_qkv" in options or "fused_qkv_old" in options:
        if sorted([len(given), count]) != [1, 3]:
            raise arrow.error("needs one name on one side and three on the other")
        if not options.keys() >= {"num_heads", "num_key_value_groups"}:
            raise arrow.error("needs num_heads and num_key_value_groups")
        heads, pairs = int(options["num_heads"]), int(options["num_key_value_groups"])
        groups = pairs if "fused_qkv" in options else 1
        shares = [heads // pairs, 1, 1] if count == 3 else shares
    whole = tensor.concat([x.unflatten(axis, [groups, -1]) for x in given], axis + 1)
    unit, rest = divmod(whole.dims[axis + 1], sum(shares))
    if rest:
        raise arrow.error(f"cannot divide an axis of {whole.dims[axis + 1] * groups} evenly")
    parts = tensor.split(whole, [unit * share for share in shares], axis + 1)
    return [part.flatten(axis, axis + 1) for part in parts]


def _applied(arrow: Arrow, given: list[Tensor]) -> list[Tensor]:
    def turned(names: list[str], values: list[Tensor]) -> list[Tensor]:
        return [x.T if name.endswith("^T") else x for name, x in zip(names, values)]

    results = _regrouped(arrow, turned(arrow.inputs, given))
    if "permute" in arrow.options:
        order = json.loads(arrow.options["permute"])
        results = [x.transpose(order) if order else x.T for x in results]
    if dtype := arrow.options.get("dtype") or arrow.options.get("dst_dtype"):
        results = [x.astype(dtype) for x in results]
    return turned(arrow.outputs, results)


class Conversion:
    """The weights that the statements make of some others. Each is computed when it is read."""

    def __init__(
        self,
        sources: Mapping[str, Callable[[], Tensor]],
        config: Config,
        wanted: Collection[str] = (),
    ) -> None:
        self.readers = dict(sources)
        # The names that no later statement reads, and those that `_ -> name` leaves as they are.
        self.results, self.kept = set(sources), set[str]()
        # The parts of a split share one computation, and no more than a few stay in memory.
        self._computed = functools.lru_cache(4)(lambda compute: compute())
        arrows = list(map(_parsed, (config or {}).get("aoa_statements", ())))
        if (config or {}).get("aoa_config_reverse"):
            arrows = list(map(_reversed, arrows[::-1]))
        for arrow in arrows:
            for each in list(_expanded(arrow, self.readers, wanted)):
                self._follow(each)

    def _follow(self, arrow: Arrow) -> None:
        names = list(map(_bare, arrow.inputs))
        self.results.difference_update(names)
        if names == [_NOTHING]:
            self.kept.update(arrow.outputs)
        elif self.kept.intersection(names):
            self.kept.update(map(_bare, arrow.outputs))
        elif arrow.outputs != [_NOTHING]:
            if absent := [name for name in names if name not in self.readers]:
                raise arrow.error(f"reads {absent[0]!r}, but there is no such weight")
            readers = [self.readers[name] for name in names]

            def compute() -> list[Tensor]:
                return _applied(arrow, [read() for read in readers])

            for index, name in enumerate(map(_bare, arrow.outputs)):
                self.readers[name] = functools.partial(self._part, compute, index)
                self.results.add(name)

    def _part(self, compute: Callable[[], list[Tensor]], index: int) -> Tensor:
        return self._computed(compute)[index]  # type: ignore[no-any-return]
