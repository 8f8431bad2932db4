"""Sampan's names and signatures against Paddle's recorded ones, and which names are tested."""

import ast
import functools
from pathlib import Path

import sampan
from recorded import harness, training
from surface.names import MISSING, find, parameters, recorded

TESTS = Path(__file__).parents[1]
# What the recorded cases call these modules.
SHORT_NAMES = {"paddle": "paddle", "sampan": "paddle", "nn": "paddle.nn"}
SHORT_NAMES["F"] = "paddle.nn.functional"


@functools.cache
def present():
    """Sampan's object for each of Paddle's names that it has."""
    found = {name: find(sampan, name) for name in recorded()}
    return {name: value for name, value in found.items() if value is not MISSING}


def _own_parameters(name):
    listed = parameters(present()[name])
    if listed != ["x", "*args", "**kwargs"]:
        return listed
    # A method that hands its arguments to a module that loads late.
    target = present()[name].__name__
    return parameters(getattr(sampan.linalg, target, None) or getattr(sampan.signal, target))


def _split(listed):
    """The parameters that can be given by position, and the others."""
    listed = ["*args" if p[0] == "*" and p[1:2].isalpha() else p for p in listed]
    end = next((i for i, p in enumerate(listed) if p[0] == "*"), len(listed))
    return listed[:end], set(listed[end:]) - {"*"}


def fits(theirs, ours, is_method=False):
    """Whether every call of Paddle's signature means the same on ours, which may take more."""
    (their_ordered, their_rest), (our_ordered, our_rest) = _split(theirs), _split(ours)
    if is_method and their_ordered and our_ordered:
        their_ordered[0] = our_ordered[0]
    extra = {*our_ordered[len(their_ordered) :], *our_rest}
    return (
        our_ordered[: len(their_ordered)] == their_ordered
        and their_rest <= extra
        and all("=" in p or p[0] == "*" for p in extra - their_rest)
    )


def other_signatures():
    """The names whose signature does not fit Paddle's. Its compiled functions state none."""
    return [
        name
        for name in present()
        if recorded()[name] not in (None, ["*args", "**kwargs"])
        and not fits(recorded()[name], _own_parameters(name), name.startswith("paddle.Tensor."))
    ]


def _mentions(source):
    """The full Paddle names in some code. An attribute of an unknown value may be a method."""
    nodes, roots = list(ast.walk(ast.parse(source))), dict(SHORT_NAMES)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "sampan":
            module = node.module.replace("sampan", "paddle", 1)
            roots |= {name.asname or name.name: f"{module}.{name.name}" for name in node.names}

    def full_name(node):
        if isinstance(node, ast.Attribute):
            return f"{full_name(node.value) or 'paddle.Tensor'}.{node.attr}"
        return roots.get(node.id) if isinstance(node, ast.Name) else None

    return {full_name(node) for node in nodes}


def _covered(sources):
    """The names in `sources`, and other names for the same objects: `x.abs` is `paddle.abs`."""
    mentioned = set().union(*map(_mentions, sources)) & present().keys()
    objects = {id(present()[name]) for name in mentioned}
    return {name for name, value in present().items() if id(value) in objects}


def in_recorded_cases():
    """The names whose results are compared with results that Paddle gave."""
    sources = [path.read_text() for path in (harness.HERE / "cases").glob("*.txt")]
    sources += [f"paddle.optimizer.{case}" for case in training.OPTIMIZERS]
    sources += [f"paddle.optimizer.lr.{case}" for case in training.SCHEDULES]
    return _covered(sources)


def in_tests():
    """The names that a test uses."""
    return _covered(path.read_text() for path in TESTS.rglob("test_*.py"))
